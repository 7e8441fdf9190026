package verbs

import (
	"fmt"
	"math"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/pattern"
)

func (r *SendRequest) patterned() bool { return r.LocalPattern != nil || r.RemotePattern != nil }

// checkPatterns is the rest of checkSend for a request that has any.
func (qp *QP) checkPatterns(r *SendRequest) (err error) {
	switch {
	case r.Op > OpRead:
		return fmt.Errorf("%w: a %v takes no pattern", ErrInvalid, r.Op)
	case r.RemotePattern != nil && r.Op < OpWrite:
		return fmt.Errorf("%w: a %v takes no RemotePattern; the peer's receive has its own", ErrInvalid, r.Op)
	}
	size := len(r.Inline)
	if r.LocalPattern != nil {
		if size, err = r.LocalPattern.Size(), checkLocalPattern(r.LocalPattern, r.Local, r.Op == OpRead); size > qp.device.limits.MessageSize {
			err = qp.tooLong()
		}
	} else if size == 0 {
		size, err = qp.measure(r.Local)
	}
	if err != nil || r.RemotePattern == nil {
		return err
	}
	remote := (*layout.Layout)(r.RemotePattern)
	if r.Op == OpRead {
		return layout.Match(size, remote.Size())
	}
	// Sizes come first, so that the cost of looking for an overlap is bounded by the caller's own data.
	if err := layout.Match(remote.Size(), size); err != nil {
		return err
	}
	if err := remote.CheckSink(math.MaxInt); err != nil { // only the peer knows its bounds
		return fmt.Errorf("RemotePattern: %w", err)
	}
	return nil
}

func checkLocalPattern(p *pattern.Pattern, local []Piece, sink bool) (err error) {
	switch l := (*layout.Layout)(p); {
	case len(local) != 1:
		return fmt.Errorf("%w: a local pattern needs one piece in Local, not %d", ErrInvalid, len(local))
	case sink:
		err = l.CheckSink(local[0].Len)
	default:
		err = l.CheckSource(local[0].Len)
	}
	if err != nil {
		return fmt.Errorf("the local pattern: %w", err)
	}
	return nil
}
