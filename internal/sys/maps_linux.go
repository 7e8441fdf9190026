package sys

import (
	"bufio"
	"io"
	"os"
	"strconv"
	"strings"
)

// ReadOnly reports whether any of b is known to lie in a mapping that can't be written.
func ReadOnly(b []byte) bool {
	maps, err := os.Open("/proc/self/maps")
	if err != nil {
		return false
	}
	defer func() { _ = maps.Close() }() // it was only read
	return readOnlyIn(maps, Address(b), Address(b)+uint64(len(b)))
}

func readOnlyIn(maps io.Reader, from, to uint64) bool {
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		// A line starts like "7f00-7f10 r--p", and they are in order.
		span, rights, _ := strings.Cut(lines.Text(), " ")
		first, last, _ := strings.Cut(span, "-")
		start, _ := strconv.ParseUint(first, 16, 64)
		end, _ := strconv.ParseUint(last, 16, 64)
		if start >= to {
			break
		}
		if end > from && len(rights) > 1 && rights[1] != 'w' {
			return true
		}
	}
	return false
}
