package bench

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime/debug"
	"sync"

	"github.com/darter-rdma/darter/internal/app/transport"
)

// respond answers the initiator's hello, and serves its cases until it hangs up.
// Data connections are taken at local, or at an adapter's own address.
func respond(c *control, local netip.Addr, secret []byte) error {
	if err := c.send(message{Kind: kindHello}); err != nil {
		return err
	}
	for {
		request, err := c.await(kindOpen)
		if errors.Is(err, errHungUp) {
			return nil
		}
		if err != nil {
			return err
		}
		last, err := respondToCase(c, request.Case, local, request.Nonce.token(secret))
		debug.FreeOSMemory() // so that the buffers of successive cases don't add up
		if err == nil {
			err = c.send(last)
		}
		if err != nil {
			return fmt.Errorf("%v: %w", request.Case, err)
		}
	}
}

// respondToCase serves a case, and returns the message that ends it.
func respondToCase(c *control, of Case, local netip.Addr, t token) (last message, err error) {
	op, err := findOperation(of.Op)
	if err != nil {
		return message{}, err
	}
	e, err := op.open(of, responder, t)
	if errors.As(err, new(unusableError)) {
		return message{Kind: kindUnusable, Text: err.Error()}, nil
	}
	if err != nil {
		return message{}, err
	}
	defer func() {
		if err != nil {
			c.fail(err) // before the peer sees its data connection break
		}
		err = errors.Join(err, e.close())
	}()
	address, failure := e.listen(local)
	if failure != nil {
		return message{Kind: kindUnusable, Text: failure.Error()}, nil
	}
	ready := message{Kind: kindReady, Port: address.Port()}
	if of.Transport == transport.Hardware {
		ready.Host = address.Addr()
	}
	next, err := offer(c, e, ready)
	for err == nil && next.Kind == kindRound {
		next, err = respondToRound(c, e, of, next.Round)
	}
	return message{Kind: kindClose}, err
}

// offer invites the data connection, and returns the initiator's next message:
// a round if it has connected, and close if it has given up.
func offer(c *control, e endpoint, ready message) (message, error) {
	ctx, cancel := context.WithTimeout(c.ctx, 2*patience)
	defer cancel()
	var failure error
	var accepting sync.WaitGroup
	accepting.Go(func() { failure = e.accept(ctx) })

	next, err := c.ask(ready, kindRound, kindClose)
	if err != nil || next.Kind == kindClose {
		cancel()
		accepting.Wait()
		return next, err
	}
	accepting.Wait()
	return next, failure
}

// respondToRound plays and verifies a round, and returns the next message.
func respondToRound(c *control, e endpoint, of Case, r round) (message, error) {
	t, err := c.play(e, of, r)
	if err != nil {
		return message{}, err
	}
	sent, err := c.await(kindCount)
	if err != nil {
		return message{}, err
	}
	if !t.passive && t.count != sent.Count {
		return message{}, fmt.Errorf("%w: %d messages were sent, but %d arrived", errMismatch, sent.Count, t.count)
	}
	if err := e.verify(r, sent.Count); err != nil {
		return message{}, err
	}
	return c.ask(message{Kind: kindCount}, kindRound, kindClose)
}
