package printable

import "testing"

func TestLine(t *testing.T) {
	const text, want = "é 東\x1b[2J\u009b\r\n\u202e<b>", `é 東\x1b[2J\u009b\r\n\u202e<b>`
	if got := Line(text); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
