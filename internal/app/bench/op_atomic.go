package bench

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/darter-rdma/darter/verbs"
)

// The counter is the responder's destination; old values land in the initiator's.
var atomicLoops = &verbsLoops{
	latency: [2]loop{initiator: atomicLatency, responder: passive},
	rate:    [2]loop{initiator: atomicStream, responder: passive},
	prepare: prepareCounter,
	verify:  verifyCounter,
}

// addend is odd, so that no two counts give the same sum modulo 2⁶⁴.
func (r round) addend() uint64 { return r.pattern(initiator).word(0) | 1 }

func (r round) sumAfter(count uint64) uint64 { return r.pattern(responder).word(0) + count*r.addend() }

func (l *link) addRequest(r round) verbs.SendRequest {
	old := []verbs.Piece{l.dst.Slice(0, wordSize)}
	return verbs.SendRequest{Op: verbs.OpFetchAdd, Local: old, Remote: l.peerDst, Add: r.addend()}
}

func atomicLatency(ctx context.Context, l *link, r round) (tally, error) {
	return l.oneByOne(ctx, r, l.addRequest(r))
}

func atomicStream(ctx context.Context, l *link, r round) (tally, error) {
	return l.stream(ctx, r, l.addRequest(r))
}

func prepareCounter(l *link, r round) {
	value := r.sumAfter(0)
	if l.role == initiator {
		value -= r.addend() // a value that the counter never has
	}
	binary.NativeEndian.PutUint64(l.dst.Bytes(), value)
}

func verifyCounter(l *link, r round, count uint64) error {
	what, want := "the sum", r.sumAfter(count)
	if l.role == initiator {
		what, want = "the last value fetched", r.sumAfter(count-1)
	}
	if got := binary.NativeEndian.Uint64(l.dst.Bytes()); got != want {
		return fmt.Errorf("%w: after %d additions %s is %#x, not %#x", errMismatch, count, what, got, want)
	}
	return nil
}
