//go:build linux

package node

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// A client's orders to a server are the tags of messages, or the first byte of a stream.
const (
	orderEcho  = iota // send this message back, or the rest of this stream
	orderOffer        // send a long message of foreign bytes
	orderTake         // from now on, take every message with tagData, or the rest of this stream
	orderBits  = 3

	tagEchoed = iota
	tagData
	tagNever // which no server sends or receives
)

// An offer is what a server tells its parent. Each key opens a region that is long.
type offer struct {
	Address, StreamAddress string
	Allocated, Registered  darter.Key
}

// A server obeys any number of clients in the background.
type server struct {
	t         *testing.T
	node      *darter.Node
	allocated *darter.Region
	// registered lies outside the heap, since clients race for it, as they may.
	registered *darter.Region
	workers    sync.WaitGroup
	foreign    []byte
	// tainted means that a receive that failed has left reused bytes in its buffer.
	tainted atomic.Bool
}

// serve starts a server, and tells the parent its offer.
func serve(t *testing.T, node *darter.Node, parent *rig.Pipe, address string) *server {
	s := &server{t: t, node: node, allocated: allocated.region(t, node, long), foreign: filled(long, foreign)}
	s.registered, _ = mapRegion(t, node, long) // the process's end frees it
	ln := listen(t, node, address)
	streams, err := node.ListenStream(netip.AddrPortFrom(ln.Addr().Addr(), 0).String())
	rig.Check(t, err)
	s.workers.Go(func() {
		for peer, err := ln.Accept(t.Context()); err == nil; peer, err = ln.Accept(t.Context()) {
			s.workers.Go(func() { s.obey(peer) })
		}
	})
	s.workers.Go(func() {
		for conn, err := streams.Accept(); err == nil; conn, err = streams.Accept() {
			s.workers.Go(func() { s.obeyStream(conn) })
		}
	})
	t.Cleanup(s.stop)
	rig.Tell(parent, offer{ln.Addr().String(), streams.Addr().String(), grantAll(t, s.allocated).Key(), grantAll(t, s.registered).Key()})
	return s
}

func (s *server) stop() {
	rig.Check(s.t, s.node.Close())
	s.workers.Wait()
}

// obey ignores errors, since clients come to all sorts of ends.
func (s *server) obey(peer *darter.Peer) {
	ctx, buf := s.t.Context(), make([]byte, long)
	var helpers sync.WaitGroup
	for {
		m, err := s.node.Recv(ctx, darter.Match{Peer: peer, Ignore: orderBits}, buf)
		switch {
		case err != nil:
			helpers.Wait()
			_ = peer.Close()
			return
		case m.Tag == orderEcho:
			_ = peer.Send(ctx, tagEchoed, buf[:m.Len])
		case m.Tag == orderOffer:
			helpers.Go(func() { _ = peer.Send(ctx, tagData, s.foreign) })
		case m.Tag == orderTake:
			helpers.Go(func() {
				s.take(func(b []byte) (int, error) {
					m, err := peer.Recv(ctx, tagData, b)
					return m.Len, err
				})
			})
		}
	}
}

func (s *server) obeyStream(conn net.Conn) {
	var order [1]byte
	if _, err := conn.Read(order[:]); err == nil && order[0] == orderEcho {
		_, _ = io.Copy(conn, conn)
	} else {
		s.take(conn.Read)
	}
	_ = conn.Close()
}

func (s *server) take(receive func([]byte) (int, error)) {
	buf := make([]byte, long)
	for n, err := receive(buf); err == nil; n, err = receive(buf) {
		if hasReused(buf[:n]) {
			s.t.Error("a receive succeeded with bytes of a buffer that its sender had back")
		}
	}
	if hasReused(buf) {
		s.tainted.Store(true)
	}
}

// declareServer declares a role that serves until the test ends.
func declareServer(t *testing.T, p path) rig.Role {
	return rig.Declare(t, "server", func(parent *rig.Pipe) {
		serve(t, p.open(t), parent, loopback)
		parent.Linger()
	})
}

// A client is a connection to a server.
type client struct {
	*darter.Peer
	offer
	t    *testing.T
	node *darter.Node
}

// visit connects to a process that calls serve.
func visit(t *testing.T, node *darter.Node, server *rig.Process) client {
	t.Helper()
	return client{t: t, node: node, offer: rig.Hear[offer](server.Pipe)}.again()
}

// again returns another connection to the same server.
func (c client) again() client {
	c.t.Helper()
	var err error
	c.Peer, err = c.node.Dial(rig.Context(c.t), c.Address)
	rig.Check(c.t, err)
	return c
}

func (c client) stream(order byte) net.Conn {
	c.t.Helper()
	conn, err := c.node.DialStream(rig.Context(c.t), c.StreamAddress)
	rig.Check(c.t, err)
	rig.Check(c.t, errorOf(conn.Write([]byte{order})))
	return conn
}

// echo sends buf, and receives it again.
func (c client) echo(ctx context.Context, buf []byte) error {
	if err := c.Send(ctx, orderEcho, buf); err != nil {
		return err
	}
	clear(buf)
	m, err := c.Recv(ctx, tagEchoed, buf)
	if err == nil && m.Len != len(buf) {
		return fmt.Errorf("%d bytes came back as %d", len(buf), m.Len)
	}
	return err
}

// exercise checks every operation, at lengths that take every way, between both kinds of memory.
func (c client) exercise() {
	t := c.t
	t.Helper()
	ctx, conn, pattern := rig.Context(t), c.stream(orderEcho), rig.Pattern(1, long+100)
	rig.Check(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	for _, kind := range memoryKinds {
		region := kind.region(t, c.node, long)
		for _, n := range []int{0, 1, 3000, medium, long} {
			buf := region.Bytes()[:n]
			roundTrip := func(what string, there, back func() error) {
				t.Helper()
				pattern = pattern[1:]
				copy(buf, pattern)
				rig.Check(t, there())
				clear(buf)
				rig.Check(t, back())
				same(t, what, buf, pattern[:n])
			}
			roundTrip("a message",
				func() error { return c.Send(ctx, orderEcho, buf) },
				func() error { return errorOf(c.Recv(ctx, tagEchoed, buf)) })
			roundTrip("a stream",
				func() error { return errorOf(conn.Write(buf)) },
				func() error { return errorOf(io.ReadFull(conn, buf)) })
			for _, key := range []darter.Key{c.Allocated, c.Registered} {
				roundTrip("a put and a get",
					func() error { return c.Put(ctx, key.At(0), buf) },
					func() error { return c.Get(ctx, buf, key.At(0)) })
			}
		}
		rig.Check(t, region.Close())
	}
	for _, key := range []darter.Key{c.Allocated, c.Registered} {
		before, err := c.FetchAdd(ctx, key.At(0), 5)
		rig.Check(t, err)
		after, err := c.CompareSwap(ctx, key.At(0), before+5, 0)
		if rig.Check(t, err); after != before+5 {
			t.Fatal("an atomic returned the wrong value")
		}
	}
	rig.Check(t, conn.Close())
}
