package darter_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// One key in both forms. Programs store and exchange these, so they must not change.
const (
	keyBinary = "\x01" + "\x07\x00\x00\x00\xdd\xcc\xbb\xaa" + "\xff\xfe\xfd\xfc\xfb\xfa\xf9\xf8" + "\x01\x02\x03\x04\x05\x06\x07\x08"
	keyText   = "AQcAAADdzLuq__79_Pv6-fgBAgMEBQYHCA"
)

func TestKeyForms(t *testing.T) {
	var key, parsed darter.Key
	rig.Check(t, key.UnmarshalBinary([]byte(keyBinary)), parsed.UnmarshalText([]byte(keyText)))
	if key != parsed || key.String() != "key aabbccdd/7" {
		t.Fatalf("the forms give %v and %v", key, parsed)
	}
	binary, err := key.AppendBinary([]byte("before"))
	rig.Check(t, err)
	same(t, binary, []byte("before"+keyBinary))
	text, err := key.MarshalText()
	rig.Check(t, err)
	same(t, text, []byte(keyText))
}

func TestPrintingAKeyHidesItsSecret(t *testing.T) {
	// printed returns a key in all the ways that a program may log it.
	printed := func(binary string) string {
		var key darter.Key
		var out strings.Builder
		rig.Check(t, key.UnmarshalBinary([]byte(binary)))
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]d %[1]x %v %+[2]v %#[2]v %[2]d %[2]x", key, key.At(8))
		var record slog.Record
		record.Add("key", key, "at", key.At(8))
		rig.Check(t, slog.NewTextHandler(&out, nil).Handle(t.Context(), record), slog.NewJSONHandler(&out, nil).Handle(t.Context(), record))
		return out.String()
	}
	if one, other := printed(keyBinary), printed(keyBinary[:9]+"a different one!"); one != other {
		t.Fatalf("the secret shows:\n%s\n%s", one, other)
	}
	if got := fmt.Sprintf("%-16v|%[1]q", darter.Key{}); got != `key 00000000/0  |"key 00000000/0"` {
		t.Fatalf("with a width and with quotes it prints as %s", got)
	}
}

func TestMalformedKeysChangeNothing(t *testing.T) {
	var key darter.Key
	for _, b := range []string{"", keyBinary[:darter.KeySize-1], keyBinary + "\x00", "\x00" + keyBinary[1:]} {
		rig.Is(t, key.UnmarshalBinary([]byte(b)), darter.ErrKey)
	}
	rig.Is(t, key.UnmarshalBinary([]byte("\x02 is a later version")), darter.ErrVersion)
	for _, text := range []string{"", keyText[:32], keyText + "==", keyText[:33] + "B", strings.ReplaceAll(keyText, "_", "/"), "\x1b[2J"} {
		rig.Is(t, key.UnmarshalText([]byte(text)), darter.ErrKey)
	}
	if key != (darter.Key{}) {
		t.Fatalf("the key has become %v", key)
	}
}

func TestPrintingAGrantHidesItsSecretAndBytes(t *testing.T) {
	grant := end{node: open(t, darter.Options{})}.grant(t, []byte("private"), darter.Read|darter.Atomic)
	if got, want := fmt.Sprintf("%+v%#[1]v%[1]d", grant), strings.Repeat(grant.Key().String()+": Read|Atomic on 7 bytes", 3); got != want {
		t.Fatalf("it prints as %q, not %q", got, want)
	}
	if got := fmt.Sprint(darter.Rights(0), darter.Write, darter.Rights(9)); got != "Rights(0) Write Rights(9)" {
		t.Fatalf("the rights print as %q", got)
	}
}

func TestKeysThatNeverArrivedAreExplained(t *testing.T) {
	a, b := pair(t, darter.Options{})
	var key darter.Key
	printed := b.grant(t, make([]byte, 8), darter.Read).Key().String()
	rig.Is(t, key.UnmarshalText([]byte(printed)), darter.ErrKey, "use MarshalText")
	rig.Is(t, a.Get(rig.Context(t), make([]byte, 8), key.At(0)), darter.ErrKey, "never set")
}

func FuzzKey(f *testing.F) {
	for _, seed := range []string{"", "\x02", keyBinary, keyText, keyText + "\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var key darter.Key
		check := func(err error, marshal func(darter.Key) ([]byte, error), want []byte) {
			if err != nil {
				rig.Is(t, err, darter.ErrKey)
			} else if got, err := marshal(key); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("the key comes back as %q, with the error %v", got, err)
			}
		}
		check(key.UnmarshalBinary(input), darter.Key.MarshalBinary, input)
		unbroken := strings.NewReplacer("\r", "", "\n", "").Replace(string(input)) // base64 skips line ends
		check(key.UnmarshalText(input), darter.Key.MarshalText, []byte(unbroken))
	})
}
