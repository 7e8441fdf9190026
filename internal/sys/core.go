package sys

import (
	"fmt"
	"strings"
)

// A CoreError reports a core that a thread can't be pinned to. It belongs to the caller.
type CoreError struct {
	core    int
	allowed []int // ascending
}

// Error implements the error interface.
func (e *CoreError) Error() string {
	var runs []string
	for rest := e.allowed; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n] == rest[0]+n {
			n++
		}
		run := fmt.Sprint(rest[0])
		if n > 1 {
			run += fmt.Sprint("-", rest[n-1])
		}
		runs, rest = append(runs, run), rest[n:]
	}
	return fmt.Sprintf("core %d doesn't exist, or this thread isn't allowed on it; choose from %s", e.core, strings.Join(runs, ","))
}
