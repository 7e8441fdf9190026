package handshake

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// A cuedContext ends when the test says so, in place of a time that a loaded machine could miss.
type cuedContext struct {
	context.Context
	cue chan struct{}
	err error
}

func (c cuedContext) Done() <-chan struct{} { return c.cue }

func (c cuedContext) Err() error {
	select {
	case <-c.cue:
		return c.err
	default:
		return nil
	}
}

// A stall starts a listener that falls silent, and closes reached when a dialer has got that far.
type stall func(t *testing.T, reached chan<- struct{}) (address string)

func stallAtGreeting(t *testing.T, reached chan<- struct{}) string {
	ln, err := net.Listen("tcp", loopback)
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, ln.Close()) })
	go func() {
		if conn, err := ln.Accept(); err == nil {
			_, _ = conn.Read(make([]byte, 1))
			close(reached)
			_, _ = io.Copy(io.Discard, conn) // until the dialer hangs up
			_ = conn.Close()
		}
	}()
	return ln.Addr().String()
}

func stallAtConfirmation(t *testing.T, reached chan<- struct{}) string {
	ln, err := Listen(newConfig(t), loopback, func(ctx context.Context, conn *Conn) {
		close(reached)
		<-ctx.Done()
		_ = conn.Close()
	})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, ln.Close()) })
	return ln.Addr().String()
}

func TestDialExplainsSilence(t *testing.T) {
	for stage, start := range map[string]stall{"the port is open": stallAtGreeting, "waiting to be taken": stallAtConfirmation} {
		for _, cause := range []error{context.DeadlineExceeded, context.Canceled} {
			t.Run(stage+"/"+cause.Error(), func(t *testing.T) {
				config, ctx := newConfig(t), cuedContext{context.Background(), make(chan struct{}), cause}
				address := start(t, ctx.cue)
				_, err := Dial(ctx, config, address)
				rig.Is(t, err, cause)
				explained := strings.Contains(err.Error(), stage) && strings.Contains(err.Error(), "; check ")
				if !strings.Contains(err.Error(), address) || explained != errors.Is(cause, context.DeadlineExceeded) {
					t.Fatalf("the error is %q", err)
				}
			})
		}
	}
}
