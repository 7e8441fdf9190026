package darter

import (
	"errors"
	"fmt"
	"slices"

	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/internal/msg/plain"
	"github.com/darter-rdma/darter/provider/roce"
)

// newReserve returns software RoCE as a transport that costs nothing until an end asks for it.
func (n *Node) newReserve() *handshake.Transport {
	t := &handshake.Transport{Name: "roce", Wire: "roce"}
	awake := false
	t.Wake = func() error {
		n.waking.Lock()
		defer n.waking.Unlock()
		if awake {
			return nil
		}
		err := n.openReserve(t)
		awake = err == nil
		return err
	}
	return t
}

// openReserve opens the device, and shows it the node's memory. After a failure, the next
// call goes on from there.
func (n *Node) openReserve(t *handshake.Transport) error {
	index := slices.Index(n.transports, t)
	if t.Device == nil {
		device, err := roce.Open(roce.Options{Logger: n.options.Logger})
		if err != nil {
			return err
		}
		pd, err := device.NewPD()
		if err != nil {
			return errors.Join(err, device.Close())
		}
		t.Device, t.PD, n.opened = device, pd, append(n.opened, device)
		n.domains[index] = plain.NewDomain(device, pd)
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
