package darter

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/darter-rdma/darter/verbs"
)

// This file decides what is registered on a device that pins memory, as an adapter does. Nothing is
// until a connection uses the device. That then needs every grant, and fails without. A region is only
// faster for being pinned, and so gets no more than a share of the limit.

// A pinner is the state of one such device. It is safe for concurrent use.
type pinner struct {
	insisted bool // every connection will use it, so nothing is put off

	mu          sync.Mutex
	connections int
	behind      bool // something has been put off; only while there is no connection
}

// putOff reports whether new memory can wait for the next connection. The caller shares the node's
// waking lock until catchUp could find that memory.
func (p *pinner) putOff() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.connections == 0 && !p.insisted {
		p.behind = true
	}
	return p.behind
}

// enter counts a connection, unless the device is behind and hasn't just caught up.
func (p *pinner) enter(caughtUp bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.behind && !caughtUp {
		return false
	}
	p.behind = false
	p.connections++
	return true
}

func (p *pinner) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connections--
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
	buffers, err := n.domains[transport].NewBuffers()
	if err != nil {
		return nil, err
	}
	p := n.pinners[transport]
	if !p.enter(false) {
		if err := n.catchUp(transport); err != nil {
			return nil, errors.Join(fmt.Errorf("pin a grant: %w", err), buffers.Close())
		}
	}
	return &pinned{buffers, sync.OnceFunc(p.leave)}, nil
}

// catchUp pins what has been put off, the grants first, and then counts a connection. Until then
// there is none that could read what it sets.
func (n *Node) catchUp(transport int) error {
	n.waking.Lock()
	defer n.waking.Unlock()
	p := n.pinners[transport]
	if p.enter(false) { // another connection was first
		return nil
	}
	regions := n.regions.all()
	for _, r := range regions {
		r.mu.Lock()
		err := r.extendGrants(transport)
		if r.mu.Unlock(); err != nil {
			return err
		}
	}
	for _, r := range regions {
		r.pin(transport)
	}
	p.enter(true)
	return nil
}

// putsOff reports whether a transport pins memory, and can do so later. The caller shares n.waking.
func (n *Node) putsOff(transport int) bool {
	return n.pinners[transport] != nil && n.pinners[transport].putOff()
}

// pinsRegionsApart reports whether a transport gets regions through pin. The last one doesn't, so
// that there is always one to allocate.
func (n *Node) pinsRegionsApart(transport int) bool {
	return n.pinners[transport] != nil && transport < len(n.transports)-1
}

var errShareUsed = fmt.Errorf("%w: regions may pin only a quarter of the memory that the process may lock; raise that with ulimit -l", ErrLimit)

// pin registers a region on a transport that pins memory, if there is room.
func (r *Region) pin(transport int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closing || r.mrs[transport] != nil {
		return
	}
	n, size, err := r.node, len(r.bytes), errShareUsed
	if n.share.Take(size) {
		if r.mrs[transport], err = r.register(n.transports[transport]); err == nil {
			r.shared += size
			return
		}
		n.share.Give(size)
	}
	n.options.Logger.Warn("region not pinned", "transport", n.transports[transport].Name, "bytes", size, "error", err)
}
