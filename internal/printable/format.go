package printable

import "fmt"

// Format is the Format method of a value that must show as text and nothing else, where a verb such as %d
// would print its fields. It keeps widths, and the quotes of %q. It is safe for concurrent use, and keeps nothing.
func Format(f fmt.State, verb rune, text string) {
	if verb != 'q' {
		verb = 's'
	}
	_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), text) // a State only fills a buffer
}
