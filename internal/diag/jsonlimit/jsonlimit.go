// Package jsonlimit bounds the memory that JSON takes once it is decoded. Its length doesn't: the
// three bytes of "{}," can become a struct of hundreds.
package jsonlimit

import "fmt"

// MaxString is the most bytes that a string or a name is written with.
const MaxString = 16 << 10

// Beyond the first few, there may be one element for so many bytes. Real reports have over 25 for each.
const (
	freeElements    = 4096
	bytesPerElement = 16
)

// Limits is what a text may hold. It is a plain value.
type Limits struct {
	// Elements is for all arrays together.
	Elements int
	// Members is for all objects together.
	Members int
}

// Check returns an error if a text holds too much. It leaves the syntax to the decoder, which
// allocates nothing for a text that isn't JSON. It is safe for concurrent use.
func (l Limits) Check(text []byte) error {
	elements, members, longest := measure(text)
	switch most := min(l.Elements, freeElements+len(text)/bytesPerElement); {
	case elements > most:
		return fmt.Errorf("its lists have over %d items", most)
	case members > l.Members:
		return fmt.Errorf("it has over %d fields", l.Members)
	case longest > MaxString:
		return fmt.Errorf("it has a string of over %d KiB", MaxString>>10)
	}
	return nil
}

// measure counts each value where it begins: after a comma, or after a bracket that isn't closed at once.
// Those that have a colon are members, and the rest are elements.
func measure(text []byte) (elements, members, longest int) {
	values, due := 0, false
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c <= ' ' {
			continue
		}
		if due && c != ']' && c != '}' {
			values++
		}
		due = c == ',' || c == '[' || c == '{'
		switch c {
		case ':':
			members++
		case '"':
			start := i + 1
			for i = start; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			longest = max(longest, i-start)
		}
	}
	return values - members, members, longest
}
