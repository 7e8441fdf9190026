package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"
)

// maxClients is how many control connections a listener holds at once. One is
// served; the rest have yet to say hello, or are about to be turned away.
const maxClients = 64

// ErrExposed means that an address is beyond loopback, and wasn't allowed to be.
var ErrExposed = errors.New("there is no authentication, so anyone who can reach it could use this host's memory and processors")

// A Listener is a responder for initiators on any host, one at a time.
type Listener struct {
	socket *net.TCPListener
	turn   chan struct{} // held by the session being served
}

// Listen starts listening at address, a "host:port". Unless insecure is set it
// fails with [ErrExposed] for any but a loopback address. The caller must call
// Serve.
func Listen(address string, insecure bool) (*Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listen at %q: %w", address, err)
	}
	if !resolved.IP.IsLoopback() && !insecure {
		return nil, fmt.Errorf("%q is beyond loopback, and %w", address, ErrExposed)
	}
	socket, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, withListenCure(err)
	}
	return &Listener{socket: socket, turn: make(chan struct{}, 1)}, nil
}

func withListenCure(err error) error {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("%w; choose another port, or port 0 for any free one", err)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("%w; choose a port from 1024 up", err)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("%w; choose an address of this host, such as one that darter info lists", err)
	}
	return err
}

// Addr returns the address listened on.
func (ln *Listener) Addr() net.Addr { return ln.socket.Addr() }

// Serve serves initiators until ctx ends, and then closes the listener. When one
// leaves or is dropped it calls left, perhaps from several goroutines at once,
// with an error that is nil after an orderly session and may hold a peer's text.
func (ln *Listener) Serve(ctx context.Context, left func(peer net.Addr, err error)) error {
	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = ln.socket.Close() })

	places := make(chan struct{}, maxClients)
	for {
		places <- struct{}{}
		conn, err := ln.socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil {
			return err
		}
		clients.Go(func() {
			defer func() { <-places }()
			if err := ln.serve(ctx, conn); ctx.Err() == nil {
				left(conn.RemoteAddr(), err)
			}
		})
	}
}

func (ln *Listener) serve(ctx context.Context, conn net.Conn) (err error) {
	c := newControl(ctx, conn)
	defer func() {
		if err != nil {
			c.fail(err)
		}
		c.close()
	}()
	if _, err := c.receive(patience, kindHello); err != nil {
		return err
	}
	select {
	case ln.turn <- struct{}{}:
		defer func() { <-ln.turn }()
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	case <-time.After(patience / 2): // enough for a session that is ending
		return errors.New("the listener is busy with another client; try again later")
	}
	return respond(c, hostOf(conn.LocalAddr()))
}
