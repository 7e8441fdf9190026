package bench

import (
	"context"
	"math"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// stream is the initiator's loop of every rate case on verbs. It keeps up to a window
// of copies of request uncompleted, and posts all that there is room for in one call.
func (l *link) stream(ctx context.Context, r round, request verbs.SendRequest) (tally, error) {
	window := l.Window
	if r.Duration == 0 {
		window = 1
	}
	requests, group := newWindow(request, window)
	room, credits := window, int64(math.MaxInt64)
	if l.credited {
		credits = initialCredits
	}
	clockStride := l.clockStride()
	qp, cq, completions := l.qp, l.cq, l.completions[:]

	var count, nextClock uint64
	start := sys.Elapsed()
	for posting := true; posting || room < window; {
		batch := room
		if int64(batch) > credits {
			batch = int(credits) / group * group
		}
		if posting && batch > 0 {
			if _, err := qp.PostSend(requests[:batch]); err != nil {
				return tally{}, err
			}
			room, credits, count = room-batch, credits-int64(batch), count+uint64(batch)
			if count >= nextClock {
				posting, nextClock = sys.Elapsed()-start < r.Duration, count+clockStride
			}
		}
		n, err := cq.Wait(ctx, completions)
		if err != nil {
			return tally{}, err
		}
		for i := range completions[:n] {
			switch c := &completions[i]; {
			case c.Status != verbs.StatusSuccess:
				return tally{}, l.failure(c)
			case c.Op != verbs.OpRecv:
				room += group
			default:
				credits += creditGrant
				if err := l.replace(1); err != nil {
					return tally{}, err
				}
			}
		}
	}
	err := l.exchangeMarkers(ctx)
	return tally{count: count, elapsed: sys.Elapsed() - start}, err
}

// newWindow returns window copies of request in equal groups, of which only the
// last request is signalled. There are two groups or more, so that one is in
// flight while another is replaced.
func newWindow(request verbs.SendRequest, window int) (requests []verbs.SendRequest, group int) {
	group = max(1, window/2)
	for window%group != 0 {
		group--
	}
	requests = make([]verbs.SendRequest, window)
	for i := range requests {
		requests[i] = request
		if (i+1)%group != 0 {
			requests[i].Flags = verbs.Unsignalled
		}
	}
	return requests, group
}
