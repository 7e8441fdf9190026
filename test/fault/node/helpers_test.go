//go:build linux

package node

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/roce"
)

func TestMain(m *testing.M) {
	// Most tests spend their time waiting for a timeout, so more run than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

// A path is a transport, with offload or without.
type path struct {
	transport string
	plain     bool
}

var (
	overShm    = path{transport: "shm"}
	overIWARP  = path{transport: "iwarp"}
	overRoCE   = path{transport: "roce"}
	shared     = path{transport: "emulated"}
	transports = []path{overShm, overIWARP, overRoCE, shared}
	shmPaths   = []path{overShm, {"shm", true}}
	paths      = rig.Usually([]path{overShm, overIWARP, {"iwarp", true}, overRoCE, shared}, path{"shm", true}, path{"roce", true})
)

func (p path) String() string {
	if p.plain {
		return p.transport + "-plain"
	}
	return p.transport
}

// unconnected reports whether the kernel knows of no connection. It then neither reports a
// process's death, nor delivers what that had left to send.
func (p path) unconnected() bool { return p.transport == "roce" || p == shared }

func (p path) options() darter.Options {
	if p == shared { // insisting would rule streams out
		return darter.Options{Sharing: &darter.Sharing{}}
	}
	return darter.Options{Transport: p.transport, DisableOffload: p.plain}
}

func (p path) open(t *testing.T) *darter.Node {
	t.Helper()
	return open(t, p.options())
}

// openWatchful returns a node that gives up a peer after silence.
func (p path) openWatchful(t *testing.T) *darter.Node {
	t.Helper()
	options := p.options()
	options.Timeout = silence
	return open(t, options)
}

func open(t *testing.T, options darter.Options) *darter.Node {
	t.Helper()
	if options.Transport == overRoCE.transport || options.Sharing != nil {
		device, err := roce.Open(roce.Options{UDPPort: rig.SparePort()})
		rig.Check(t, err)
		rig.CloseAtEnd(t, device)
		options.Devices = append(options.Devices, device)
	}
	node, err := darter.Open(options)
	rig.Check(t, err)
	rig.CloseAtEnd(t, node)
	return node
}

const (
	loopback = "127.0.0.1:0"
	// silence is a Timeout that live peers are held to as well, so it leaves room for load.
	silence = 3 * time.Second
	// moment is time enough for a call to block. No test fails if it isn't.
	moment = 100 * time.Millisecond
	// grace is what package darter gives a transfer that nobody wants any more.
	grace = 2 * time.Second

	short = 8
	// medium is lent by a queue instead of copied, and with offload still goes eagerly.
	medium = 16 << 10
	// long goes by rendezvous, in more than one piece.
	long = 1<<20 + 4096
)

// What a buffer holds before it is taken back, what its owner puts there afterwards, and what
// the peer writes.
const (
	original = 0x11
	reused   = 0xee
	foreign  = 0x77
)

// together is [rig.Each] for subtests that also run beside one another.
func together[T any](t *testing.T, values []T, test func(*testing.T, T)) {
	rig.Each(t, values, func(t *testing.T, value T) {
		t.Parallel()
		test(t, value)
	})
}

// inTurn is [rig.Each] for a test that keeps the cores busy, and so runs beside no other.
func inTurn[T any](t *testing.T, values []T, test func(*testing.T, T)) {
	for _, value := range values {
		t.Run(fmt.Sprint(value), func(t *testing.T) { test(t, value) })
	}
}

// A memoryKind is a way to come by memory.
type memoryKind string

const (
	allocated memoryKind = "allocated"
	heap      memoryKind = "heap"
)

var memoryKinds = []memoryKind{allocated, heap}

func (k memoryKind) buffer(t *testing.T, node *darter.Node, size int) []byte {
	t.Helper()
	if k == heap {
		return make([]byte, size)
	}
	return k.region(t, node, size).Bytes()
}

func (k memoryKind) region(t *testing.T, node *darter.Node, size int) (region *darter.Region) {
	t.Helper()
	var err error
	if k == heap {
		region, err = node.Register(make([]byte, size))
	} else {
		region, err = node.Alloc(size)
	}
	rig.Check(t, err)
	return region
}

// mapRegion registers memory that it has mapped.
func mapRegion(t *testing.T, node *darter.Node, size int) (_ *darter.Region, free func()) {
	t.Helper()
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	rig.Check(t, err)
	region, err := node.Register(memory)
	rig.Check(t, err)
	return region, func() { rig.Check(t, region.Close(), unix.Munmap(memory)) }
}

func grantAll(t *testing.T, region *darter.Region) *darter.Grant {
	t.Helper()
	grant, err := region.Grant(0, len(region.Bytes()), darter.Read|darter.Write|darter.Atomic)
	rig.Check(t, err)
	return grant
}

func newQueue(t *testing.T, node *darter.Node, depth int) *darter.Queue {
	t.Helper()
	q, err := node.NewQueue(darter.QueueOptions{Depth: depth})
	rig.Check(t, err)
	rig.CloseAtEnd(t, q)
	return q
}

// next waits for a completion.
func next(ctx context.Context, t *testing.T, q *darter.Queue) darter.Completion {
	var out [1]darter.Completion
	if _, err := q.Wait(ctx, out[:]); err != nil {
		t.Helper()
		t.Fatalf("no completion: %v", err)
	}
	return out[0]
}

func listen(t *testing.T, node *darter.Node, address string) *darter.Listener {
	t.Helper()
	ln, err := node.Listen(address)
	rig.Check(t, err)
	return ln
}

// host tells another process an address, and accepts its connection.
func host(t *testing.T, node *darter.Node, guest *rig.Pipe) *darter.Peer {
	t.Helper()
	ln := listen(t, node, loopback)
	rig.Tell(guest, ln.Addr().String())
	peer, err := ln.Accept(rig.Context(t))
	rig.Check(t, err, ln.Close())
	return peer
}

// join connects to a process that calls host.
func join(t *testing.T, node *darter.Node, host *rig.Pipe) *darter.Peer {
	t.Helper()
	peer, err := node.Dial(rig.Context(t), rig.Hear[string](host))
	rig.Check(t, err)
	return peer
}

// aside starts a call in another goroutine, and returns where its error will be.
func aside(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

func await(t *testing.T, what string, result <-chan error) error {
	t.Helper()
	select {
	case err := <-result:
		return err
	case <-time.After(rig.Patience):
		t.Fatalf("%s never ends", what)
		return nil
	}
}

// repeat makes a call until it fails.
func repeat(call func() error) (err error) {
	for err == nil {
		err = call()
	}
	return err
}

func errorOf[T any](_ T, err error) error { return err }

func filled(n int, value byte) []byte {
	b := make([]byte, n)
	rig.Fill(b, value)
	return b
}

func hasReused(b []byte) bool { return bytes.IndexByte(b, reused) >= 0 }

func same(t *testing.T, what string, got, want []byte) {
	if !bytes.Equal(got, want) {
		t.Helper()
		t.Fatalf("%s: the %d bytes differ from the %d wanted", what, len(got), len(want))
	}
}
