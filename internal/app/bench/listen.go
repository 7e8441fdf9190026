package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/sys"
)

// maxClients is how many control connections a listener holds at once. One is
// served; the rest have yet to say hello, or are about to be turned away.
const maxClients = 64

// A Listener is a responder for initiators on any host, one at a time.
type Listener struct {
	node   *darter.Node
	socket net.Listener
	secret []byte
	turn   chan struct{} // held by the session being served
}

// Listen starts listening at address, a "host:port", for initiators that know
// secret. Without one it serves whoever can reach it. The caller must call Serve,
// and leave secret unchanged.
func Listen(address string, secret []byte) (*Listener, error) {
	node, err := openControlNode(secret)
	if err != nil {
		return nil, err
	}
	socket, err := node.ListenStream(address)
	if err != nil {
		return nil, errors.Join(withListenCure(err), node.Close())
	}
	return &Listener{node: node, socket: socket, secret: secret, turn: make(chan struct{}, 1)}, nil
}

func withListenCure(err error) error {
	switch {
	case sys.IsErrno(err, syscall.EACCES):
		return fmt.Errorf("%w; choose a port from 1024 up", err)
	case sys.IsErrno(err, syscall.EADDRNOTAVAIL):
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
	defer func() { _ = ln.node.Close() }() // each client has been reported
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
	return respond(c, conn.(*darter.Stream).Route().Local.Addr(), ln.secret)
}
