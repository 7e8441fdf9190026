package bench

import (
	"fmt"
	"strconv"
	"strings"
)

var sizeUnits = []struct {
	suffix string
	bytes  int
}{{"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"B", 1}}

// ParseSize reads a payload size from 1 to [MaxSize]: a whole number, with an
// optional unit of B, KiB, MiB or GiB.
func ParseSize(text string) (int, error) {
	digits, unit := strings.TrimSpace(text), 1
	for _, u := range sizeUnits {
		if rest, ok := strings.CutSuffix(digits, u.suffix); ok {
			digits, unit = strings.TrimSpace(rest), u.bytes
			break
		}
	}
	if digits == "" || strings.Trim(digits, "0123456789") != "" {
		return 0, fmt.Errorf("%q isn't a size; write a whole number, as in 8, 4KiB or 1MiB", text)
	}
	n, err := strconv.Atoi(digits)
	if err != nil || n < 1 || n > MaxSize/unit {
		return 0, fmt.Errorf("the size is %q, but must be from 1 B to %s", text, FormatSize(MaxSize))
	}
	return n * unit, nil
}

// FormatSize writes size exactly, in the largest unit that divides it.
func FormatSize(size int) string {
	for _, u := range sizeUnits {
		if size >= u.bytes && size%u.bytes == 0 {
			return fmt.Sprintf("%d %s", size/u.bytes, u.suffix)
		}
	}
	return fmt.Sprintf("%d B", size)
}
