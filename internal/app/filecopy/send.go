package filecopy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/darter-rdma/darter"
)

// A Result describes a transfer that succeeded.
type Result struct {
	Totals
	Route   darter.Route
	Elapsed time.Duration // from the greeting until everything was on disk
}

// A Progress is told how many bytes of the files have moved so far, first with none.
// It is called on the goroutine of the transfer, and may be nil.
type Progress func(done, total int64)

// counter returns a function that adds to the progress.
func (p Progress) counter(total int64) func(n int) {
	if p == nil {
		return func(int) {}
	}
	var done int64
	p(0, total)
	return func(n int) {
		done += int64(n)
		p(done, total)
	}
}

// Send copies a source to the receiver at address. It succeeds only once that has
// confirmed that everything is on its disk. The node stays the caller's.
func Send(ctx context.Context, node *darter.Node, address string, source *Source, progress Progress) (Result, error) {
	peer, err := dial(ctx, node, address, greetingTime)
	if err != nil {
		return Result{}, err
	}
	start := time.Now()
	l := newLink(ctx, peer, 3) // for the hello, the manifest and the contents
	r, err := newRing(node, l)
	if err == nil {
		defer r.close()
		err = interruption(ctx, send(l, &outbound{ring: r}, source, progress))
	}
	elapsed := time.Since(start)
	if l.close(err); err != nil {
		return Result{}, withPeer("send to", peer, err)
	}
	return Result{source.Totals(), peer.Route(), elapsed}, nil
}

func dial(ctx context.Context, node *darter.Node, address string, patience time.Duration) (*darter.Peer, error) {
	dialing, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	peer, err := node.Dial(dialing, address)
	switch {
	case errors.Is(err, darter.ErrRefused):
		return nil, fmt.Errorf("%w; start darter recv there first", err)
	case err != nil && dialing.Err() != nil && ctx.Err() == nil:
		return nil, fmt.Errorf("dial %q: %w: no greeting within %v; is it darter recv that listens there?",
			address, darter.ErrTimeout, patience)
	}
	return peer, err
}

func send(l *link, out *outbound, source *Source, progress Progress) error {
	if err := greet(l); err != nil {
		return err
	}
	if err := source.manifest.send(out); err != nil {
		return err
	}
	if err := confirm(l, out); err != nil {
		return err
	}
	if err := source.sendContents(l.ctx, out, progress.counter(source.manifest.Bytes)); err != nil {
		return err
	}
	return confirm(l, out)
}

func greet(l *link) error {
	silence := fmt.Errorf("%w: no greeting within %v; is it darter recv that listens there?", ErrProtocol, greetingTime)
	defer time.AfterFunc(greetingTime, func() { l.stop(silence) }).Stop()
	if err := l.say(codeHello); err != nil {
		return err
	}
	return l.awaitOK()
}

// confirm waits for the receiver to accept what has been written.
func confirm(l *link, out *outbound) error {
	// The receiver may accept and hang up before the buffers are back. So once the link
	// has ended, what counts is whether its answer came first.
	if err := out.flush(); err != nil && l.ctx.Err() == nil {
		return err
	}
	return l.awaitOK()
}
