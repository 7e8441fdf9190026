//go:build linux

package scale

import (
	"context"
	"encoding/binary"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/emulated"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

var (
	secret   = []byte("what every node of the test knows")
	loopback = netip.MustParseAddr("127.0.0.1")
)

const (
	// processes is how many the hub's peers live in.
	processes = 8
	// timeout leaves room for a machine on which ten thousand nodes share two cores.
	timeout = 2 * time.Minute
	window  = 32
)

// openNode returns a node on a socket of its own. One with a single peer needs few buffers.
func openNode(t *testing.T, options darter.Options, buffers emulated.Options) *darter.Node {
	udp, err := roce.Open(roce.Options{Addr: loopback})
	rig.Check(t, err)
	rig.CloseAtEnd(t, udp)
	options.Sharing.Device, err = emulated.Open(udp, buffers)
	rig.Check(t, err)
	rig.CloseAtEnd(t, options.Sharing.Device)
	options.Secret, options.Timeout, options.Devices = secret, timeout, []*verbs.Device{udp}
	node, err := darter.Open(options)
	rig.Check(t, err)
	rig.CloseAtEnd(t, node)
	return node
}

// An order tells a process to open so many nodes, each of which connects so many times.
type order struct {
	Hub         string
	Nodes, Each int
}

// declareCrowd declares the role of a process whose nodes send every message back.
func declareCrowd(t *testing.T) rig.Role {
	return rig.Declare(t, "crowd", func(parent *rig.Pipe) {
		o := rig.Hear[order](parent)
		buffers := emulated.Options{}
		if o.Each == 1 {
			buffers = emulated.Options{QueuePairs: 1, Depth: 8}
		}
		for range o.Nodes {
			node := openNode(t, darter.Options{Sharing: &darter.Sharing{Budget: 1}}, buffers)
			go echo(node)
			for range o.Each {
				_, err := node.Dial(context.Background(), o.Hub)
				rig.Check(t, err)
			}
		}
		time.Sleep(time.Hour) // it is killed
	})
}

func echo(node *darter.Node) {
	for buf := make([]byte, 8); ; {
		msg, err := node.Recv(context.Background(), darter.Match{Ignore: ^uint64(0)}, buf)
		if err != nil || msg.Peer.Send(context.Background(), msg.Tag, buf) != nil {
			return
		}
	}
}

// A hub is the node under test.
type hub struct {
	t     *testing.T
	node  *darter.Node
	ln    *darter.Listener
	queue *darter.Queue
	peers []*darter.Peer
	crowd []*rig.Process
	sent  uint64
}

func newHub(t *testing.T, sharing darter.Sharing, peers int) *hub {
	h := &hub{t: t, node: openNode(t, darter.Options{Sharing: &sharing}, emulated.Options{}), peers: make([]*darter.Peer, 0, peers)}
	var err error
	h.ln, err = h.node.Listen("127.0.0.1:0")
	rig.Check(t, err)
	h.queue, err = h.node.NewQueue(darter.QueueOptions{})
	rig.Check(t, err)
	rig.CloseAtEnd(t, h.queue)
	return h
}

// gather has each process connect its share of so many peers, which are nodes unless they are simulated.
func (h *hub) gather(peers int, simulated bool) {
	o := order{h.ln.Addr().String(), peers / len(h.crowd), 1}
	if simulated {
		o.Nodes, o.Each = 1, o.Nodes
	}
	for _, process := range h.crowd {
		rig.Tell(process.Pipe, o)
	}
	for range o.Nodes * o.Each * len(h.crowd) {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		p, err := h.ln.Accept(ctx)
		cancel()
		rig.Check(h.t, err)
		h.peers = append(h.peers, p)
	}
}

// hire starts the processes, which are killed once the hub has closed its peers.
func (h *hub) hire(role rig.Role) {
	for range processes {
		h.crowd = append(h.crowd, role.Start())
	}
	h.t.Cleanup(func() {
		rig.Check(h.t, h.queue.Close(), h.node.Close())
		var killing sync.WaitGroup
		for _, process := range h.crowd {
			killing.Go(process.Kill)
		}
		killing.Wait()
	})
}

// exchange has count messages echoed, a window at a time, and checks who answers with what.
func (h *hub) exchange(count int, next func() *darter.Peer) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	const sendID = window
	var slots [window]struct {
		peer    *darter.Peer
		out, in [8]byte
	}
	post := func(id uint64) {
		s := &slots[id]
		s.peer, h.sent, count = next(), h.sent+1, count-1
		binary.LittleEndian.PutUint64(s.out[:], h.sent)
		if err := h.queue.Recv(id, darter.Match{Tag: id}, s.in[:]); err != nil {
			h.t.Fatal(err)
		}
		if err := h.queue.Send(sendID, s.peer, id, s.out[:]); err != nil {
			h.t.Fatal(err)
		}
	}
	left := 2 * count
	for id := uint64(0); id < window && count > 0; id++ {
		post(id)
	}
	for done := make([]darter.Completion, 2*window); left > 0; {
		n, err := h.queue.Wait(ctx, done)
		if left -= n; err != nil {
			h.t.Fatal(err)
		}
		for _, c := range done[:n] {
			switch {
			case c.Err != nil:
				h.t.Fatal(c.Err)
			case c.ID == sendID:
			case c.Peer != slots[c.ID].peer || slots[c.ID].in != slots[c.ID].out:
				h.t.Fatalf("%v was sent %x, but %v answered %x", slots[c.ID].peer, slots[c.ID].out, c.Peer, slots[c.ID].in)
			case count > 0:
				post(c.ID)
			}
		}
	}
}
