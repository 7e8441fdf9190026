package datconf

import (
	"fmt"
	"strconv"
)

// A Problem is a mistake in a file. Text from the file is quoted in it.
type Problem struct { //nolint:errname // mostly a row of a report
	// Path is the file's.
	Path string
	// Line counts from 1, and is 0 if the whole file is concerned.
	Line int
	// Name is the first field of the line, if that could be read.
	Name string
	// Cause says what is wrong, and Cure what to do.
	Cause, Cure string
}

// Error returns one line, as in "/etc/dat.conf:7: cause; cure".
func (p Problem) Error() string {
	if p.Line == 0 {
		return fmt.Sprintf("%s: %s; %s", p.Path, p.Cause, p.Cure)
	}
	return fmt.Sprintf("%s:%d: %s; %s", p.Path, p.Line, p.Cause, p.Cure)
}

// A mistake is a problem that doesn't know its place yet.
type mistake struct{ cause, cure string }

func (m mistake) Error() string { return m.cause + "; " + m.cure }

// show quotes the start of a user's text.
func show(text string) string {
	const most = 60
	if len(text) > most {
		return strconv.Quote(text[:most]) + "..."
	}
	return strconv.Quote(text)
}
