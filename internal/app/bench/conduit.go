package bench

import (
	"context"
	"io"
	"net"
	"net/netip"

	"github.com/darter-rdma/darter"
)

// A conduit is an endpoint on one stream of the package darter.
type conduit struct {
	nodeSide
	listener net.Listener
	stream   *darter.Stream
}

func openConduit(of Case, r role, t token) (endpoint, error) {
	c := new(conduit)
	c.side = side{Case: of, role: r, token: t, payload: pushed}
	if err := c.open(of.Size); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *conduit) listen(wanted netip.Addr) (netip.AddrPort, error) {
	local, err := c.node.ListenAddress(wanted)
	if err == nil {
		c.listener, err = c.node.ListenStream(netip.AddrPortFrom(local, 0).String())
	}
	if err != nil {
		return netip.AddrPort{}, err
	}
	return netip.AddrPortFrom(local, c.listener.Addr().(*net.TCPAddr).AddrPort().Port()), nil
}

func (c *conduit) accept(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = c.listener.Close() })()
	conn, err := c.listener.Accept()
	if err != nil {
		return err
	}
	c.stream = conn.(*darter.Stream)
	return c.listener.Close()
}

func (c *conduit) connect(ctx context.Context, peer netip.AddrPort) error {
	conn, err := c.node.DialStream(ctx, peer.String())
	if err == nil {
		c.stream = conn.(*darter.Stream)
	}
	return err
}

func (c *conduit) run(ctx context.Context, r round) (tally, error) {
	defer context.AfterFunc(ctx, func() { _ = c.stream.Close() })()

	// Neither side starts until the other has prepared its memory.
	if err := c.exchange(0); err != nil {
		return tally{}, err
	}
	switch {
	case c.role == responder:
		return c.respond(r)
	case c.Mode == Latency:
		return c.ping(r)
	}
	return c.pour(r)
}

// exchange writes one byte, and waits for one.
func (c *conduit) exchange(b byte) error {
	buf := []byte{b}
	if _, err := c.stream.Write(buf); err != nil {
		return err
	}
	_, err := io.ReadFull(c.stream, buf)
	return err
}
