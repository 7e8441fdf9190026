//go:build linux

package fault

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// A transport is a provider with its options.
type transport struct {
	name string
	open func() (*verbs.Device, error)
	// dial reaches a listener's socket without speaking its protocol.
	dial func(address string) (net.Conn, error)
	// unconnected means that the kernel knows of no connection, so a death shows only when a packet bounces.
	unconnected bool
}

func sharedMemory(name string, options shm.Options) transport {
	return transport{
		name: name,
		open: func() (*verbs.Device, error) { return shm.Open(options) },
		dial: func(address string) (net.Conn, error) { return net.Dial("unixpacket", shmSocket(address)) },
	}
}

var (
	overShm   = sharedMemory("shm", shm.Options{})
	overRings = sharedMemory("shm-copying", shm.Options{DisableMapping: true, DisableProcessReads: true})
	overIWARP = transport{
		name: "iwarp",
		open: func() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{}) },
		dial: func(address string) (net.Conn, error) { return net.Dial("tcp", address) },
	}

	overRoCE = transport{
		name:        "roce",
		open:        func() (*verbs.Device, error) { return roce.Open(roce.Options{UDPPort: rig.SparePort()}) },
		dial:        func(address string) (net.Conn, error) { return net.Dial("udp", address) },
		unconnected: true,
	}

	providers = []transport{overShm, overIWARP, overRoCE}
	networks  = []transport{overIWARP, overRoCE}
	dataPaths = []transport{overShm, overRings, overIWARP, overRoCE}
)

func (tr transport) String() string { return tr.name }

func (tr transport) host(t *testing.T) *rig.Host {
	t.Helper()
	return rig.NewHost(t, tr.open)
}

// prod has an end send something to a peer that was killed while idle, if only that can show it.
func (tr transport) prod(e *rig.End) {
	if tr.unconnected {
		_, _ = e.QP.PostSend([]verbs.SendRequest{rig.Probe}) // it may know already
	}
}

// A memoryKind is a way to come by a region.
type memoryKind string

const (
	allocated  memoryKind = "allocated"
	registered memoryKind = "registered"
)

var memoryKinds = []memoryKind{allocated, registered}

// region returns a region that the test may close, and its memory, which lasts.
func (k memoryKind) region(h *rig.Host, size int) *verbs.MR {
	if k == allocated {
		return h.Register(h.Alloc(size).Bytes())
	}
	return h.Heap(size)
}

const (
	// shortTimeout is given only to a queue pair whose peer is frozen, so load
	// can't make it expire wrongly.
	shortTimeout = 100 * time.Millisecond
	// hugeMessage is more than any ring or socket buffer holds.
	hugeMessage = 32 << 20
	// offerSize is the size of a server's regions, unless a test needs more.
	offerSize = 1 << 20
)

// An offer is what a server tells its parent. Messages land at the start of Heap.
type offer struct {
	Address         string
	Allocated, Heap verbs.Remote
}

// A server is a passive end with a region of each kind.
type server struct {
	*rig.End
	allocated, heap *verbs.MR
}

// serve listens, tells the parent its offer, and accepts one client.
func serve(h *rig.Host, parent *rig.Pipe, address string, size int) server {
	s := server{allocated: h.Alloc(size), heap: h.Heap(size), End: h.NewEnd()}
	for id := range uint64(rig.Depth) {
		s.Receive(id, s.heap.Slice(0, size))
	}
	ln := h.Listen(address, verbs.ListenOptions{})
	rig.Tell(parent, offer{ln.Addr().String(), s.allocated.Remote(0), s.heap.Remote(0)})
	s.Accept(ln)
	parent.Signal()
	return s
}

const loopback = "127.0.0.1:0"

// declareServer declares a role that serves one client until the test ends.
func declareServer(t *testing.T, tr transport, name string, size int) rig.Role {
	return rig.Declare(t, name, func(parent *rig.Pipe) {
		serve(tr.host(t), parent, loopback, size)
		parent.Linger()
	})
}

// A client is an end that is connected to a server.
type client struct {
	*rig.End
	offer
	t    *testing.T
	host *rig.Host
}

// visit connects to a process that has called serve.
func visit(t *testing.T, h *rig.Host, server *rig.Process) client {
	t.Helper()
	c := client{End: h.NewEnd(), offer: rig.Hear[offer](server.Pipe), t: t, host: h}
	c.Connect(c.Address)
	server.Await()
	return c
}

// exercise checks every operation, at sizes that take every path, between both
// kinds of memory.
func (c client) exercise() {
	c.t.Helper()
	var seed uint64
	for _, local := range []*verbs.MR{c.host.Alloc(offerSize), c.host.Heap(offerSize)} {
		for _, size := range []int{8, 3000, offerSize} {
			seed += 3
			c.roundTrip(verbs.OpWrite, local, c.Allocated, rig.Pattern(seed, size))
			c.roundTrip(verbs.OpWrite, local, c.Heap, rig.Pattern(seed+1, size))
			c.roundTrip(verbs.OpSend, local, c.Heap, rig.Pattern(seed+2, size))
		}
		for _, word := range []verbs.Remote{c.Allocated, c.Heap} {
			add := rig.Request(verbs.OpFetchAdd, local, 8, word)
			add.Add = 5
			c.Do(add)
			before := binary.NativeEndian.Uint64(local.Bytes())
			if c.Do(add); binary.NativeEndian.Uint64(local.Bytes()) != before+add.Add {
				c.t.Fatal("an atomic returned the wrong value")
			}
		}
	}
}

// roundTrip sends or writes a payload to a place, and reads it back.
func (c client) roundTrip(op verbs.Op, local *verbs.MR, at verbs.Remote, payload []byte) {
	c.t.Helper()
	n := copy(local.Bytes(), payload)
	c.Do(rig.Request(op, local, n, at))
	clear(local.Bytes()[:n])
	if c.Do(rig.Request(verbs.OpRead, local, n, at)); !bytes.Equal(local.Bytes()[:n], payload) {
		c.t.Fatalf("a %v of %d bytes came back changed", op, n)
	}
}

// failedWith ends the test unless err is a QPError with the status.
func failedWith(t *testing.T, err error, status verbs.Status) {
	t.Helper()
	if fault, ok := errors.AsType[*verbs.QPError](err); !ok || fault.Status != status {
		t.Fatalf("the queue pair's error is %q, want %q", err, status)
	}
}

// shmSocket returns the name of the socket of shm's listener at address.
func shmSocket(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return "@darter/shm/port/" + port
}
