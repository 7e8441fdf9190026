//go:build linux

package shm

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// The sockets are in Linux's abstract namespace, which needs no clean-up.
const (
	network    = "unixpacket"
	namePrefix = "@darter/shm/"
)

const (
	connectingEnd = iota
	acceptingEnd
)

// An installer gives a queue pair its new connection.
type installer func(c *conn, peer *hello) error

func dial(ctx context.Context, name string) (*net.UnixConn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, namePrefix+name)
	if err != nil {
		return nil, soft.Classify(err)
	}
	return conn.(*net.UnixConn), nil
}

// ask sends a request on conn, which it closes, and returns the acceptance.
func (q *qp) ask(ctx context.Context, conn *net.UnixConn, privateData []byte, address func(*hello), install installer) (*hello, error) {
	var reply *hello
	var peer neighbour
	fd := -1
	err := soft.Exchange(ctx, conn, func() (err error) {
		if peer, err = identify(conn); err != nil {
			return err
		}
		request := q.device.introduce(helloRequest, peer, q.Query(), privateData)
		address(request)
		reply, fd, err = exchangeHellos(conn, request)
		return err
	})
	if err != nil {
		sys.CloseFD(fd)
		return nil, soft.Unanswered(ctx, err)
	}
	memory, err := mapExactly(fd, sys.SizeOf[shared]())
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return reply, q.join(conn, memory, connectingEnd, peer, reply, install)
}

// exchangeHellos returns the answer to a request, unless that is a rejection, and a descriptor as readHello does.
func exchangeHellos(conn *net.UnixConn, request *hello) (reply *hello, fd int, err error) {
	if err = sys.WriteMessage(conn, request.encode(), -1); err == nil {
		reply, fd, err = readHello(conn)
	}
	switch {
	case err != nil:
		return nil, -1, soft.Classify(err)
	case reply.Kind == helloReject:
		return nil, -1, &verbs.RejectError{PrivateData: reply.privateData}
	}
	return reply, fd, nil
}

// mapExactly maps the memory that came with an acceptance, and closes fd.
func mapExactly(fd, size int) (*sys.SharedMemory, error) {
	if fd < 0 {
		return nil, errors.New("the listener's shared memory didn't arrive; this process may be out of descriptors (ulimit -n)")
	}
	memory, err := sys.MapSharedMemory(fd, size)
	if err == nil && len(memory.Bytes()) != size {
		return nil, errors.Join(fmt.Errorf("the listener's shared memory has %d bytes, not %d", len(memory.Bytes()), size), memory.Close())
	}
	return memory, err
}

// A request is a client whose hello has been read.
type request struct {
	device *device
	conn   *net.UnixConn
	peer   neighbour
	hello  *hello
	info   verbs.ConnInfo
}

func (d *device) readRequest(conn *net.UnixConn) (*request, error) {
	h, fd, err := readHello(conn)
	sys.CloseFD(fd)
	if errors.Is(err, errVersion) { // the answer tells the client this end's version
		return nil, errors.Join(err, sys.WriteMessage(conn, rejection(nil), -1))
	}
	if err != nil {
		return nil, err
	}
	if h.Kind != helloRequest {
		return nil, errNotHello
	}
	peer, err := identify(conn)
	return &request{device: d, conn: conn, peer: peer, hello: h}, err
}

func rejection(privateData []byte) []byte {
	return (&hello{helloFields{Kind: helloReject}, privateData}).encode()
}

func (r *request) Reject(privateData []byte) error {
	return soft.Reject(r.conn, rejection(privateData))
}

// accept makes the channel, and sends it to the client.
func (r *request) accept(ctx context.Context, q *qp, privateData []byte, install installer) error {
	memory, err := sys.NewSharedMemory("darter-channel", sys.SizeOf[shared]())
	if err != nil {
		return errors.Join(err, r.conn.Close())
	}
	reply := r.device.introduce(helloAccept, r.peer, q.Query(), privateData)
	reply.From, reply.MaxReads = q.Number(), min(reply.MaxReads, r.hello.MaxPeerReads)
	err = soft.Exchange(ctx, r.conn, func() error { return sys.WriteMessage(r.conn, reply.encode(), memory.FD()) })
	if err != nil {
		return errors.Join(soft.ClassifyAccept(err), memory.Close())
	}
	memory.CloseFD()
	return q.join(r.conn, memory, acceptingEnd, r.peer, r.hello, install)
}

// join turns a finished handshake into a connection. It takes conn and memory.
func (q *qp) join(conn *net.UnixConn, memory *sys.SharedMemory, end int, peer neighbour, h *hello, install installer) error {
	socket, err := sys.TakeSocket(conn)
	if err != nil {
		return errors.Join(err, memory.Close())
	}
	peer.Nonce, peer.NonceAddr = h.Nonce, h.NonceAddr
	c := q.device.newConn(q.QP, socket, memory, end, peer)
	if err = install(c, h); err != nil {
		socket.Close()
		c.release()
	}
	return err
}
