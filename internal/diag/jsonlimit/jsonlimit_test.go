package jsonlimit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestLimits(t *testing.T) {
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	long := `"` + strings.Repeat("x", 20) + `"`
	for _, c := range []struct{ text, want string }{
		{list(long, 10000), "<nil>"},
		{list(long, 10001), "over 10000 items"},
		{list("{}", 9000), "items"},
		{list("null", 9000), "items"},
		{list(`{"a":1}`, 10), "<nil>"},
		{list(`{"a":1}`, 11), "over 10 fields"},
		{`"` + strings.Repeat(":", MaxString) + `"`, "<nil>"},
		{`{"` + strings.Repeat(`\"`, MaxString) + `":1}`, "string of over"},
	} {
		if err := (Limits{Elements: 10000, Members: 10}).Check([]byte(c.text)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%.30s, of %d bytes: got %v, want %s", c.text, len(c.text), err, c.want)
		}
	}
}

// Of a valid text's tokens, all but the first and the closing brackets are an element, or half a member.
func FuzzMeasure(f *testing.F) {
	for _, seed := range []string{`{"a":[1, {}, [ ], null],"b\\":{"c":"\",:["}}`, `[[[]]]`, `7`, `"\`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		elements, members, _ := measure(text)
		if !json.Valid(text) {
			return
		}
		decoder, tokens := json.NewDecoder(bytes.NewReader(text)), 0
		decoder.UseNumber()
		for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
			if token != json.Delim(']') && token != json.Delim('}') {
				tokens++
			}
		}
		if tokens != 1+elements+2*members {
			t.Errorf("%d elements and %d members in %d tokens", elements, members, tokens)
		}
	})
}
