package filecopy

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/darter-rdma/darter"
)

// maxCallers is how many peers may be connected that have yet to say hello.
const maxCallers = 64

var errBusy = errors.New("another sender came first; start darter recv again")

// Accept waits for a sender, and returns it for [Receive]. A peer that is silent, or
// speaks another protocol or version, holds up nobody: it is closed and reported to
// dropped, perhaps from several goroutines at once. The listener stays the caller's.
func Accept(ctx context.Context, listener *darter.Listener, dropped func(error)) (*darter.Peer, error) {
	var callers sync.WaitGroup
	defer callers.Wait()
	waiting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	sender, places := make(chan *darter.Peer), make(chan struct{}, maxCallers)

	callers.Go(func() {
		for {
			places <- struct{}{}
			peer, err := listener.Accept(waiting)
			if err != nil {
				stop(err)
				return
			}
			callers.Go(func() {
				defer func() { <-places }()
				err := awaitHello(waiting, peer)
				if err == nil {
					select {
					case sender <- peer:
						return
					case <-waiting.Done():
					}
				}
				if waiting.Err() != nil {
					err = interruption(ctx, context.Cause(waiting))
				}
				dropped(fmt.Errorf("%v: %w", peer.Route().Remote, err))
				part(peer, err)
			})
		}
	})
	select {
	case peer := <-sender:
		stop(errBusy)
		return peer, nil
	case <-waiting.Done():
		return nil, interruption(ctx, context.Cause(waiting))
	}
}

func awaitHello(ctx context.Context, peer *darter.Peer) error {
	ctx, cancel := context.WithTimeout(ctx, greetingTime)
	defer cancel()
	err := hear(ctx, peer, codeHello)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w: no greeting within %v; is it darter send?", ErrProtocol, greetingTime)
	}
	return err
}

// Receive stores the transfer of a sender from [Accept], and closes that. After a
// failure, every file under a final name is whole, and nothing else is left but the
// folders that hold them and links. The node and the destination stay the caller's.
func Receive(ctx context.Context, node *darter.Node, sender *darter.Peer, to *Destination, progress Progress) (Result, error) {
	start := time.Now()
	l := newLink(ctx, sender, 0)
	var totals Totals
	var stored int
	r, err := newRing(node, l)
	if err == nil {
		defer r.close()
		totals, stored, err = receive(l, &inbound{ring: r}, to, progress)
	}
	if err = interruption(ctx, err); err != nil && stored > 0 {
		err = fmt.Errorf("%w (%d of %d files were stored)", err, stored, totals.Files)
	}
	elapsed := time.Since(start)
	if l.close(err); err != nil {
		return Result{}, withPeer("receive from", sender, err)
	}
	return Result{totals, sender.Route(), elapsed}, nil
}

func receive(l *link, in *inbound, to *Destination, progress Progress) (totals Totals, stored int, err error) {
	if err := l.say(codeOK); err != nil {
		return totals, 0, err
	}
	m, err := readManifest(in)
	if err != nil {
		return totals, 0, err
	}
	if err := to.admit(l.ctx, m); err != nil {
		return totals, 0, err
	}
	if err := l.say(codeOK); err != nil {
		return totals, 0, err
	}
	if stored, err = to.store(l.ctx, m, in, progress.counter(m.Bytes)); err == nil {
		sayLast(l.peer, encodeControl(codeOK)) // the files are safe, even if the sender never hears of it
	}
	return m.Totals, stored, err
}
