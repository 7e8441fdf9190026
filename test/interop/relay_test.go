//go:build interop

package interop

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/capture"
)

// A relay passes one TCP connection on and records it, which needs no privilege.
type relay struct {
	address string
	done    chan error

	mu   sync.Mutex
	conn capture.Conn
}

func newRelay(t *testing.T, server netip.AddrPort) *relay {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	rig.Check(t, err)
	rig.CloseAtEnd(t, listener)
	rig.Check(t, listener.SetDeadline(time.Now().Add(patience)))
	r := &relay{address: listener.Addr().String(), done: make(chan error, 1)}
	go func() { r.done <- r.serve(listener, server) }()
	return r
}

func (r *relay) serve(listener *net.TCPListener, address netip.AddrPort) error {
	client, err := listener.AcceptTCP()
	if err != nil {
		return err
	}
	server, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(address))
	if err != nil {
		return errors.Join(err, client.Close())
	}
	// tshark picks a dissector by port before it looks at the bytes, so the recording
	// has ports that none claims.
	loopback := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	r.conn.Client, r.conn.Server = netip.AddrPortFrom(loopback, 40000), netip.AddrPortFrom(loopback, 7174)
	back := make(chan error)
	go func() { back <- r.pass(client, server, true) }()
	return errors.Join(r.pass(server, client, false), <-back, client.Close(), server.Close())
}

func (r *relay) pass(to, from *net.TCPConn, fromServer bool) error {
	err := from.SetDeadline(time.Now().Add(patience))
	for buffer := make([]byte, 64<<10); err == nil; {
		var n int
		if n, err = from.Read(buffer); n > 0 {
			r.record(buffer[:n], fromServer)
			_, err = to.Write(buffer[:n])
		}
	}
	_ = to.CloseWrite() // the other end may be gone already
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// record joins what one end sends in a row, so that timing doesn't shape the packets.
func (r *relay) record(b []byte, fromServer bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if n := len(r.conn.Chunks); n == 0 || r.conn.Chunks[n-1].FromServer != fromServer {
		r.conn.Chunks = append(r.conn.Chunks, capture.Chunk{FromServer: fromServer})
	}
	last := &r.conn.Chunks[len(r.conn.Chunks)-1]
	last.Data = append(last.Data, b...)
}

// recording waits for both ends to close.
func (r *relay) recording(t *testing.T) *capture.Conn {
	t.Helper()
	rig.Check(t, <-r.done)
	return &r.conn
}
