package rdmap

import "testing"

// A change here needs a new ExtensionVersion.
func TestNumbersOfTheExtension(t *testing.T) {
	if got := uint64(Greeting + AwaitMyEnd + ExtensionVersion); got != 0x4461_7274_6572_8001 {
		t.Errorf("the greeting is %#x", got)
	}
	for control, want := range map[byte]Opcode{0x4e: PatternWrite, 0x4f: PatternRead} {
		if got, err := ParseExtended(control); got != want || err != nil {
			t.Errorf("%#x is read as %v, with the error %v", control, got, err)
		}
	}
}
