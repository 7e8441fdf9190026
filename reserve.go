package darter

import (
	"errors"
	"fmt"
	"slices"

	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// newReserve returns software RoCE as a transport that costs nothing until an end asks for it.
func (n *Node) newReserve() *handshake.Transport {
	t := &handshake.Transport{Name: "roce"}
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
	}
	index := slices.Index(n.transports, t)
	for _, r := range n.regions.all() {
		if err := r.extend(index, t.PD); err != nil {
			return fmt.Errorf("register the node's memory: %w", err)
		}
	}
	return nil
}

// extend registers a region and its grants on one more transport, unless they are on their way out.
func (r *Region) extend(transport int, pd *verbs.PD) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closing && r.mrs[transport] == nil {
		if r.mrs[transport], err = r.register(pd); err != nil {
			return err
		}
	}
	for g := range r.grants {
		if !g.revoked && g.mrs[transport] == nil {
			if g.mrs[transport], err = g.register(pd); err != nil {
				return err
			}
		}
	}
	return nil
}
