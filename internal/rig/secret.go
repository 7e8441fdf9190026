package rig

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

// HidesSecret fails the test if what fmt or slog shows of a value depends on the secret that it was made with.
func HidesSecret(t testing.TB, holding func(secret []byte) any) {
	t.Helper()
	shown := func(secret string) string {
		value := holding([]byte(secret))
		var out strings.Builder
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]s %[1]q %[1]x %[1]d\n", value)
		var record slog.Record
		record.Add("value", value)
		Check(t, slog.NewTextHandler(&out, nil).Handle(t.Context(), record), slog.NewJSONHandler(&out, nil).Handle(t.Context(), record))
		return out.String()
	}
	if one, other := shown("what both ends know"), shown("something that is longer"); one != other {
		t.Fatalf("the secret shows:\n%s\n%s", one, other)
	}
}
