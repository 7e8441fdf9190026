package filecopy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/darter-rdma/darter"
)

const (
	tagControl = 0x636f7079_00000000 + iota // "copy"
	tagData
)

const (
	// greetingTime is how long either end waits for the other's first message.
	greetingTime = 10 * time.Second
	// partingTime is how long an end waits for the other to take its last one.
	partingTime = 2 * time.Second
)

// A link is the control side of a transfer. It listens in the background, so that the
// other end's failure stops this one whatever it is doing.
type link struct {
	peer *darter.Peer
	ctx  context.Context // its cause is why the transfer can't go on
	oks  chan struct{}   // closed when the listening has ended
	stop context.CancelCauseFunc
}

// newLink takes over peer, which is to send a number of oks.
func newLink(ctx context.Context, peer *darter.Peer, oks int) *link {
	ctx, cancel := context.WithCancelCause(ctx)
	l := &link{peer: peer, ctx: ctx, oks: make(chan struct{}, oks), stop: cancel}
	go func() {
		defer close(l.oks)
		for {
			err := hear(ctx, peer, codeOK)
			if oks--; err == nil && oks < 0 {
				err = fmt.Errorf("%w: an answer to no question", ErrProtocol)
			}
			if err != nil {
				cancel(err)
				return
			}
			l.oks <- struct{}{}
		}
	}()
	return l
}

// hear receives a control message, which must have the wanted code.
func hear(ctx context.Context, peer *darter.Peer, want byte) error {
	buf := make([]byte, maxControlSize)
	message, err := peer.Recv(ctx, tagControl, buf)
	if errors.Is(err, darter.ErrTruncated) {
		return fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	if err != nil {
		return err
	}
	return checkControl(buf[:message.Len], want)
}

func (l *link) say(code byte) error {
	return l.explain(l.peer.Send(l.ctx, tagControl, encodeControl(code)))
}

// awaitOK takes the next ok, also one that came before the link ended.
func (l *link) awaitOK() error {
	if _, ok := <-l.oks; !ok {
		return context.Cause(l.ctx)
	}
	return nil
}

// explain replaces the error of a call to the peer with the reason behind it. A peer
// that hung up may have said why.
func (l *link) explain(err error) error {
	if err == nil {
		return nil
	}
	if l.peer.Err() != nil {
		<-l.ctx.Done()
	}
	if cause := context.Cause(l.ctx); cause != nil {
		return cause
	}
	return err
}

// close tells the other end of a failure at this one, and closes the peer.
func (l *link) close(failure error) {
	part(l.peer, failure)
	l.stop(nil)
	for range l.oks { // until the listening has ended
	}
}

func part(peer *darter.Peer, failure error) {
	if failure != nil && !errors.As(failure, new(*peerError)) {
		sayLast(peer, encodeFailure(failure))
	}
	_ = peer.Close() // the outcome is settled
}

// sayLast tells the other end the outcome, even if this one has been interrupted.
func sayLast(peer *darter.Peer, message []byte) {
	ctx, cancel := context.WithTimeout(context.Background(), partingTime)
	defer cancel()
	_ = peer.Send(ctx, tagControl, message) // it may be gone
}

// interruption turns what failed because ctx ended into an [ErrInterrupted].
func interruption(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return ErrInterrupted
	}
	return err
}

// withPeer names the peer in an error, unless package darter has.
func withPeer(doing string, peer *darter.Peer, err error) error {
	if errors.Is(err, darter.ErrDisconnected) {
		return fmt.Errorf("the transfer is unfinished: %w", err)
	}
	return fmt.Errorf("%s %v: %w", doing, peer.Route().Remote, err)
}
