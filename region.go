package darter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A Region is memory from [Node.Alloc] or [Node.Register], parts of which can be granted to peers. This
// end's own buffers needn't lie in one, but on an adapter those that do are spared a copy or a
// registration, as far as the limit on locked memory allows; see docs/messaging.md.
//
// The handle is safe for concurrent use; the program orders its own accesses to the bytes.
type Region struct {
	node   *Node
	bytes  []byte
	start  uint64
	serial uint64      // in the order of making
	mrs    []*verbs.MR // a region for each of the node's transports, or nil
	owner  *verbs.MR   // the one of them that has allocated the memory, if any
	// readOnly means that some device may not store into it.
	readOnly atomic.Bool
	usable   atomic.Bool // buffers are to be found in it
	indexed  bool        // guarded by the node's index

	closers  sync.Mutex
	mu       sync.Mutex
	grants   map[*Grant]struct{}
	shared   int  // bytes of the node's share of locked memory
	writable bool // known to be
	closing  bool
}

// maxRegions is how many regions a node can have.
const maxRegions = 1 << 16

// Alloc returns a region of size zeroed bytes, page-aligned and outside Go's heap. It is the
// fastest kind: a peer on the same host reaches it with plain loads and stores. The region
// owns the memory, and one descriptor, until the caller closes it.
func (n *Node) Alloc(size int) (*Region, error) {
	return n.newRegion(&Region{writable: true}, func(r *Region, t *handshake.Transport) (_ *verbs.MR, err error) {
		if r.owner != nil {
			return r.register(t)
		}
		if r.owner, err = t.PD.Alloc(size, verbs.MROptions{Access: verbs.LocalWrite}); err == nil {
			r.bytes = r.owner.Bytes()
		}
		return r.owner, err
	})
}

// Register returns a region over buf, which must stay mapped until the caller closes it. Any
// slice will do, also one of a read-only mapping.
func (n *Node) Register(buf []byte) (*Region, error) {
	return n.newRegion(&Region{bytes: slices.Clip(buf)}, (*Region).register)
}

func (r *Region) register(t *handshake.Transport) (*verbs.MR, error) {
	mr, err := t.PD.Register(r.bytes, verbs.MROptions{Access: verbs.LocalWrite})
	if err == nil || r.owner != nil || errors.Is(err, ErrLimit) {
		return mr, err
	}
	r.readOnly.Store(true)
	return t.PD.Register(r.bytes, verbs.MROptions{}) // an adapter can pin read-only pages only so
}

func (n *Node) newRegion(r *Region, register func(*Region, *handshake.Transport) (*verbs.MR, error)) (_ *Region, err error) {
	if err := n.begin(&n.makers); err != nil {
		return nil, err
	}
	defer n.makers.Done()
	n.waking.RLock()
	defer n.waking.RUnlock()
	r.mrs, err = n.registerEverywhere(func(t *handshake.Transport) (*verbs.MR, error) { return register(r, t) }, n.pinsRegionsApart)
	if err != nil {
		return nil, err
	}
	r.node, r.start, r.grants = n, sys.Address(r.bytes), make(map[*Grant]struct{})
	for i := range n.transports {
		if n.pinsRegionsApart(i) && !n.putsOff(i) {
			r.pin(i)
		}
	}
	if !n.regions.add(r) {
		return nil, errors.Join(fmt.Errorf("%w: the node already has %d regions; close some first", ErrLimit, maxRegions), r.deregister())
	}
	return r, nil
}

// registerEverywhere returns a region on each open transport that isn't skipped, or none.
// The caller shares n.waking.
func (n *Node) registerEverywhere(register func(*handshake.Transport) (*verbs.MR, error), skip func(transport int) bool) (mrs []*verbs.MR, err error) {
	mrs = make([]*verbs.MR, len(n.transports))
	for i, t := range n.transports {
		if t.PD == nil || skip(i) {
			continue
		}
		if mrs[i], err = register(t); err != nil {
			return nil, errors.Join(err, closeAll(mrs))
		}
	}
	return mrs, nil
}

// closeAll closes regions, the first of them last.
func closeAll(mrs []*verbs.MR) (err error) {
	for _, mr := range slices.Backward(mrs) {
		if mr != nil {
			err = errors.Join(err, mr.Close())
		}
	}
	return err
}

// Bytes returns the region's memory. If that came from [Node.Alloc], touching it after Close,
// or after the node's, crashes the program.
func (r *Region) Bytes() []byte { return r.bytes }

// Close revokes the region's grants, and frees memory that came from [Node.Alloc].
//
// It fails with [ErrInUse] while an operation of this node has a buffer in the region, or
// another region lies in its allocation. It fails as [Grant.Revoke] does if a peer is frozen
// in the middle of a write. The memory then stays, and Close can be called again.
func (r *Region) Close() error {
	r.closers.Lock()
	defer r.closers.Unlock()
	// An operation that starts from here on doesn't find the region, so the search misses none.
	index := &r.node.regions
	if !index.setUsable(r, false) {
		return nil
	}
	var user string
	switch {
	case r.node.uses(r) || r.node.held(r):
		user = "an operation; wait for that, or cancel it"
	case r.owner != nil && index.hasWithin(r):
		user = "another region that lies in it; close that first"
	default:
		return r.release()
	}
	index.setUsable(r, !r.isClosing())
	return fmt.Errorf("close a region: %w by %s", ErrInUse, user)
}

func (r *Region) isClosing() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closing
}

func (r *Region) release() (err error) {
	r.mu.Lock()
	r.closing = true
	grants := slices.Collect(maps.Keys(r.grants))
	r.mu.Unlock()
	if err := r.node.revoke(context.Background(), grants...); err != nil {
		return fmt.Errorf("close a region: %w", err)
	}
	if err := r.deregister(); err != nil {
		return fmt.Errorf("close a region: %w", err)
	}
	r.node.regions.remove(r)
	return nil
}

func (r *Region) deregister() error {
	// A transport may have joined ahead of the owner, which must be closed last.
	others := slices.DeleteFunc(slices.Clone(r.mrs), func(mr *verbs.MR) bool { return mr == r.owner })
	err := closeAll(slices.Insert(others, 0, r.owner))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.node.share.Give(r.shared)
	r.shared = 0
	return err
}

func (r *Region) contains(address uint64) bool { return address-r.start < uint64(len(r.bytes)) }

// uses reports whether an unfinished operation has its buffer in r.
func (n *Node) uses(r *Region) bool {
	within := func(o *op) bool { return r.contains(o.address.Load()) }
	for _, q := range members(n, n.queues) {
		for i := range q.ops {
			if within(&q.ops[i]) {
				return true
			}
		}
	}
	return slices.ContainsFunc(n.engagedPeers(), func(p *Peer) bool {
		p.peek()
		defer p.link.Unlock()
		return p.engaged != nil && slices.ContainsFunc(p.made, within)
	})
}

// engagedPeers returns every peer that is engaged, and leaves out the idle ones of the shared transport.
func (n *Node) engagedPeers() []*Peer {
	peers := members(n, n.settled)
	if h := n.hub.Load(); h != nil {
		peers = append(peers, h.warmPeers()...)
	}
	return peers
}
