// Package printable makes values safe to print: another process's text for a terminal, and those that hold secrets for a log.
package printable

import (
	"strconv"
	"strings"
	"unicode"
)

// Line spells out the characters that would steer a terminal, reorder their neighbours or not show at all.
func Line(text string) string {
	var line strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			line.WriteRune(r)
		} else {
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return line.String()
}
