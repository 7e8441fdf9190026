package darter

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/internal/msg/promote"
	"github.com/darter-rdma/darter/internal/mux"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/provider/emulated"
	"github.com/darter-rdma/darter/verbs"
)

// sharedName is that of the shared transport.
const sharedName = "emulated"

// A hub is a node's shared transport. The peers on it have one link, and are engaged only while they are busy.
type hub struct {
	node      *Node
	exchange  *mux.Exchange
	link      *progress.Link
	transport int
	// sleepers counts the goroutines that sleep until a peer has news that is here, or may come here.
	sleepers atomic.Int32
	tasks    sync.WaitGroup

	// These belong to the owner of the link.
	caller  *Peer   // for whom that has last taken it
	touched []*Peer // by the present pass
	engaged int

	reviews
	doors
}

// newShared returns the shared transport, which costs nothing until an end asks for it.
func (n *Node) newShared() *handshake.Transport {
	t := &handshake.Transport{Name: sharedName, Wire: sharedName + "/roce", Shared: true}
	var given *verbs.Device
	if s := n.options.Sharing; s != nil && s.Device != nil {
		given, t.Wire = s.Device, s.Device.Wire()
	}
	wake := n.waker(t, func() (_ *verbs.Device, owned bool, _ error) {
		if given != nil {
			return given, false, nil
		}
		device, err := emulated.Open(n.transport("roce").Device, emulated.Options{Logger: n.options.Logger})
		return device, true, err
	}, func() error { return n.openHub(t) })
	t.Wake = func() error {
		if given == nil {
			if err := n.checkTransport("roce"); err != nil {
				return err
			}
		}
		return wake()
	}
	return t
}

func (n *Node) openHub(t *handshake.Transport) error {
	provider, ok := driver.Unwrap(t.Device).(mux.Provider)
	if !ok {
		return fmt.Errorf("%w: Sharing.Device is %s, but must come from emulated.Open", ErrInvalid, t.Device.Transport())
	}
	exchange, err := provider.OpenExchange(n.options.Timeout)
	if err != nil {
		return err
	}
	h := &hub{node: n, exchange: exchange, link: exchange.Link(), transport: n.indexOf(t)}
	h.initReviews(n.options.Sharing)
	set := n.setFor(h.link.Monitor())
	h.link.Lock()
	defer h.link.Unlock()
	h.link.Client = h
	h.link.Join(set)
	n.hub.Store(h)
	return nil
}

// farewell is how long a node that closes waits, only so that its peers learn of that.
const farewell = 200 * time.Millisecond

// close follows that of the peers.
func (h *hub) close() error {
	h.stopReviews()
	err := h.closeDoors()
	h.tasks.Wait()
	for waited := time.Duration(0); waited < farewell && h.leaving(); waited += time.Millisecond {
		time.Sleep(time.Millisecond)
	}
	h.link.Lock()
	defer h.link.Release()
	h.exchange.Abandon(errNodeClosed)
	return err
}

func (h *hub) leaving() bool {
	h.link.Lock()
	defer h.link.Release()
	h.link.Advance()
	_, leaving := h.exchange.Len()
	return leaving > 0
}

// admit puts a new peer on the shared transport, and leaves the caller owning the link, unless it fails.
func (h *hub) admit(p *Peer, conn *handshake.Conn, how joining) (err error) {
	r := &roaming{hub: h, fixed: how.insist == sharedName, Switch: promote.Switch{Leads: how.greeted == nil}}
	r.current.Store(h.link)
	p.roaming, p.link = r, h.link
	if r.line, err = driver.Behind(conn.QP).(mux.Splicer).Splice((*tenant)(p)); err != nil {
		return errors.Join(err, conn.Close())
	}
	h.peers.Add(1)
	h.link.Release()
	if err := conn.Close(); err != nil {
		h.hangUp(r.line)
		return err
	}
	p.lock()
	return nil
}

// hangUp ends a line. It takes the link itself.
func (h *hub) hangUp(line *mux.Line) {
	h.link.Lock()
	defer h.link.Release()
	line.End(nil)
}

// A tenant is a peer as its line sees it, whichever link the peer itself is on.
type tenant Peer

// Inlet implements mux.Tenant. A line calls it only while the peer is on it.
func (t *tenant) Inlet() *channel.Inlet {
	t.Stirred()
	(*Peer)(t).engage()
	return &t.inlet
}

// Stirred implements mux.Tenant.
func (t *tenant) Stirred() {
	r := t.roaming
	if h := r.hub; r.current.Load() == h.link {
		if h.link.Unsettled = true; !r.touched {
			r.touched, h.touched = true, append(h.touched, (*Peer)(t))
		}
	}
}

// Settle implements progress.Client. Nothing is left over, since any one peer may clear the link's flag.
func (h *hub) Settle() {
	if p := h.caller; p != nil && p.engaged != nil {
		h.settle(p)
	}
	for i := 0; i < len(h.touched); i++ {
		p := h.touched[i]
		p.roaming.touched, h.touched[i] = false, nil
		if p.roaming.current.Load() != h.link {
			continue
		}
		if _, _, err := p.roaming.line.Status(); err != nil && !p.ended {
			p.engage()
		}
		if h.warmUp(p); p.engaged != nil {
			if h.settle(p); h.engaged > fewEngaged && p != h.caller {
				p.disengage()
			}
		}
	}
	h.touched = h.touched[:0]
}

func (h *hub) settle(p *Peer) {
	for p.settle(); h.link.Unsettled; {
		p.settle()
	}
}

// watched is Peer.watched for all that are on the link.
func (h *hub) watched() bool { return h.sleepers.Load()|h.node.sleepers.Load() != 0 }
