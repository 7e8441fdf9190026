package job

import (
	"errors"
	"fmt"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/wire/roster"
)

// A RankError says that a rank has died, fallen silent, never joined, left, or can't be reached.
// Several calls may return the same one, so don't change it.
type RankError struct {
	// Rank is the one at fault.
	Rank int
	// Err says what has happened. If another rank saw that, it is only text.
	Err error
}

// Error implements the error interface.
func (e *RankError) Error() string { return fmt.Sprintf("rank %d: %v", e.Rank, e.Err) }

// Unwrap returns Err.
func (e *RankError) Unwrap() error { return e.Err }

var (
	errClosed     = fmt.Errorf("%w: the job", darter.ErrClosed)
	errAborted    = errors.New("it has aborted the job")
	errUnfinished = errors.New("it has closed the job without finishing it")
)

// A refusal is another rank's reason for ending an exchange, while the job goes on.
type refusal struct{ text string }

func (r *refusal) Error() string { return r.text }

// explanation returns an error as the body of a frame.
func explanation(err error) []byte {
	text := err.Error()
	return []byte(text[:min(len(text), roster.MaxBody)])
}
