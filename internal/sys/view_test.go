package sys

import "testing"

func TestView(t *testing.T) {
	memory := make([]byte, 64)
	if *View[uint32](memory[4:]) = 0x01010101; memory[3] != 0 || memory[4] != 1 || memory[7] != 1 || memory[8] != 0 {
		t.Errorf("a store through a view gave %x", memory[:12])
	}
	for name, b := range map[string][]byte{"short": memory[:3], "misaligned": memory[1:], "nil": nil} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("a view of %s memory was allowed", name)
				}
			}()
			View[uint32](b)
		}()
	}
}
