package darter

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/internal/msg/plain"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// newReserve returns software RoCE as a transport that costs nothing until an end asks for it.
func (n *Node) newReserve() *handshake.Transport {
	t := &handshake.Transport{Name: "roce", Wire: "roce"}
	t.Wake = n.waker(t, func() (_ *verbs.Device, owned bool, _ error) {
		device, err := roce.Open(roce.Options{Logger: n.options.Logger})
		return device, true, err
	}, func() error { return nil })
	return t
}

// An opener returns a device, and whether the node is to close it.
type opener func() (_ *verbs.Device, owned bool, _ error)

// waker returns the Wake of a transport in reserve, whose last step is finish.
func (n *Node) waker(t *handshake.Transport, open opener, finish func() error) func() error {
	var awake atomic.Bool
	return func() error {
		if awake.Load() {
			return nil
		}
		n.waking.Lock()
		defer n.waking.Unlock()
		if awake.Load() {
			return nil
		}
		err := n.openReserve(t, open)
		if err == nil {
			err = finish()
		}
		awake.Store(err == nil)
		return err
	}
}

// openReserve opens the device, and shows it the node's memory. After a failure, the next
// call goes on from there.
func (n *Node) openReserve(t *handshake.Transport, open opener) error {
	index := n.indexOf(t)
	if t.Device == nil {
		device, owned, err := open()
		if err != nil {
			return err
		}
		pd, err := device.NewPD()
		if err != nil && owned {
			err = errors.Join(err, device.Close())
		}
		if err != nil {
			return err
		}
		if t.Device, t.PD, n.domains[index] = device, pd, plain.NewDomain(device, pd); owned {
			n.opened = append(n.opened, device)
		}
	}
	for _, r := range n.regions.all() {
		if err := r.extend(index); err != nil {
			return fmt.Errorf("register the node's memory: %w", err)
		}
	}
	return nil
}

// extend registers a region and its grants on one more transport, unless they are on their way out.
func (r *Region) extend(transport int) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closing && r.mrs[transport] == nil {
		if r.mrs[transport], err = r.register(r.node.transports[transport]); err != nil {
			return err
		}
	}
	return r.extendGrants(transport)
}

// extendGrants is extend for the grants alone. The caller holds the region's lock.
func (r *Region) extendGrants(transport int) (err error) {
	for g := range r.grants {
		if !g.revoked && g.mrs[transport] == nil {
			if g.mrs[transport], err = g.register(r.node.transports[transport]); err != nil {
				return err
			}
		}
	}
	return nil
}
