package darter

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/verbs"
)

// This file keeps a device that pins memory, as an adapter does, from costing a node anything but
// speed when the limit on that is reached. A region does without the device. So does a grant while
// no connection uses it, and none then can until the grant has been pinned or revoked.

// A pinner is the state of one such device.
type pinner struct {
	// connections rises only under the node's waking lock, and so never while memory is registered.
	connections atomic.Int32
	behind      atomic.Bool // it may lack a grant
}

// pinned is what a connection holds on such a device.
type pinned struct {
	buffers *verbs.MR
	release func()
}

// Close implements io.Closer.
func (p *pinned) Close() error {
	p.release()
	return p.buffers.Close()
}

// equip pins all that a new connection on a transport needs.
func (n *Node) equip(transport int) (io.Closer, error) {
	if err := n.catchUp(transport); err != nil {
		return nil, fmt.Errorf("pin a grant: %w", err)
	}
	release := sync.OnceFunc(func() { n.pinners[transport].connections.Add(-1) })
	buffers, err := n.domains[transport].NewBuffers()
	if err != nil {
		release()
		return nil, err
	}
	return &pinned{buffers, release}, nil
}

// catchUp pins the grants that a device lacks, and then counts a connection.
func (n *Node) catchUp(transport int) error {
	n.waking.Lock()
	defer n.waking.Unlock()
	p := n.pinners[transport]
	if p.behind.Load() {
		for _, r := range n.regions.all() {
			r.mu.Lock()
			err := r.extendGrants(transport)
			if r.mu.Unlock(); err != nil {
				return err
			}
		}
		p.behind.Store(false)
	}
	p.connections.Add(1)
	return nil
}

// excuseRegion reports whether a region can do without a transport.
func (n *Node) excuseRegion(transport int) bool { return n.pinners[transport] != nil }

// excuseGrant is excuseRegion for a grant. The caller shares n.waking.
func (n *Node) excuseGrant(transport int) bool {
	p := n.pinners[transport]
	if p == nil || p.connections.Load() > 0 || n.options.Transport == n.transports[transport].Name {
		return false
	}
	p.behind.Store(true)
	return true
}
