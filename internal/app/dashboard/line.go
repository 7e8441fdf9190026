package dashboard

import (
	"fmt"

	"github.com/darter-rdma/darter/internal/printable"
)

// A line is text that may come from a device or an agent. The page's scripts keep it from being markup;
// its encoding keeps it from hiding characters, reordering its neighbours or filling the page.
type line string

const maxLine = 1000 // characters

func linef(format string, args ...any) line { return line(fmt.Sprintf(format, args...)) }

func (l line) MarshalText() ([]byte, error) {
	text := fmt.Sprintf("%.*s", maxLine, string(l))
	if len(text) < len(l) {
		text += "…"
	}
	return []byte(printable.Line(text)), nil
}

// counted writes a number and its noun, as in "1 switch" or "2 switches".
func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
