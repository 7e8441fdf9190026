package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/darter-rdma/darter"
)

// patience is how long a peer may be silent. Tests shorten it.
var patience = 10 * time.Second

var (
	errHungUp = errors.New("the peer closed the control connection, or died")
	errEnded  = errors.New("the session has ended")
)

// A control is a connection for messages, which also watches the peer: its
// context ends, with the reason as its cause, when the peer dies, freezes or
// reports a failure. So whatever waits under that context can't hang.
type control struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	conn    io.ReadWriteCloser
	inbox   chan message
	writing sync.Mutex
}

// newControl takes conn over, and closes it when the context ends.
func newControl(ctx context.Context, conn io.ReadWriteCloser) *control {
	// The protocol never has more than two messages unanswered.
	c := &control{conn: conn, inbox: make(chan message, 2)}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	context.AfterFunc(c.ctx, func() { _ = conn.Close() })
	go c.read(patience)
	go c.beat(patience / 10)
	return c
}

func (c *control) close() { c.cancel(errEnded) }

func (c *control) read(limit time.Duration) {
	silence := time.AfterFunc(limit, func() { c.cancel(fmt.Errorf("the peer was silent for %v", limit)) })
	defer silence.Stop()
	for {
		m, err := readMessage(c.conn)
		silence.Reset(limit)
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, darter.ErrDisconnected):
			c.cancel(errHungUp)
			return
		case err != nil:
			c.fail(err)
			return
		case m.Kind == kindFail:
			c.cancel(fmt.Errorf("the peer reports: %s", m.Text))
			return
		case m.Kind == kindBeat:
			continue
		}
		select {
		case c.inbox <- m:
		default:
			c.fail(errors.New("the peer sent messages out of turn"))
			return
		}
	}
}

func (c *control) beat(every time.Duration) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = c.write(message{Kind: kindBeat}) // the reader finds out why
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *control) write(m message) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	stuck := time.AfterFunc(writeLimit, func() { c.cancel(errors.New("the peer has stopped reading")) })
	defer stuck.Stop()
	return writeMessage(c.conn, m)
}

const (
	// writeLimit bounds a write, which blocks only if the peer ignores thousands.
	writeLimit = 10 * time.Second
	// explainLimit is how long a reason may lag behind the failure that it caused.
	explainLimit = 250 * time.Millisecond
)

func (c *control) send(m message) error {
	if err := c.write(m); err != nil {
		return c.explain(err)
	}
	return nil
}

// receive returns the next message, which must be of one of the given kinds.
func (c *control) receive(limit time.Duration, kinds ...kind) (message, error) {
	select {
	case m := <-c.inbox:
		if !slices.Contains(kinds, m.Kind) {
			return message{}, fmt.Errorf("the peer sent %q out of turn", m.Kind)
		}
		return m, nil
	case <-c.ctx.Done():
		return message{}, context.Cause(c.ctx)
	case <-time.After(limit):
		return message{}, fmt.Errorf("the peer didn't send %q within %v", kinds[0], limit)
	}
}

// await is receive with time for the peer to fill or check the largest buffers.
func (c *control) await(kinds ...kind) (message, error) { return c.receive(6*patience, kinds...) }

func (c *control) ask(m message, answers ...kind) (message, error) {
	if err := c.send(m); err != nil {
		return message{}, err
	}
	return c.await(answers...)
}

// fail tells the peer why this side gives up, and ends the connection.
func (c *control) fail(err error) {
	if c.ctx.Err() == nil {
		_ = c.write(message{Kind: kindFail, Text: err.Error()})
	}
	c.cancel(err)
}

// explain returns the reason why the session ended, if it has or is about to,
// and otherwise err. A broken data connection is mostly a symptom.
func (c *control) explain(err error) error {
	select {
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	case <-time.After(explainLimit):
		return err
	}
}

// play runs one side of a round.
func (c *control) play(e endpoint, of Case, r round) (tally, error) {
	e.prepare(r)
	ctx, cancel := r.bound(c.ctx, of)
	defer cancel()
	t, err := e.run(ctx, r)
	switch {
	case err == nil, errors.Is(err, errMismatch):
		return t, err
	case ctx.Err() != nil:
		return t, context.Cause(ctx)
	}
	return t, c.explain(err)
}
