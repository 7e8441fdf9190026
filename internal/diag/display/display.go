// Package display writes what agents report for people to read.
package display

import (
	"strconv"
	"strings"
)

// Scaled writes a figure with three digits and a decimal prefix, as in "12.5 GB/s", or "-" if it is nil.
func Scaled(figure *float64, unit string) string {
	if figure == nil {
		return "-"
	}
	value, prefixes := *figure, []string{"", "k", "M", "G", "T", "P", "E"}
	for ; value >= 999.5 && len(prefixes) > 1; prefixes = prefixes[1:] {
		value /= 1000
	}
	return strings.TrimSpace(strconv.FormatFloat(value, 'g', 3, 64) + " " + prefixes[0] + unit)
}
