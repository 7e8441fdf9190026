package darter

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/internal/printable"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// Rights is a set of things that peers may do with a grant.
type Rights uint8

// The rights.
const (
	// Read allows gets.
	Read Rights = 1 << iota
	// Write allows puts.
	Write
	// Atomic allows FetchAdd and CompareSwap, which both read and write.
	Atomic

	allRights = Read | Write | Atomic
)

// String returns the rights as they are written in Go, such as "Read|Write".
func (r Rights) String() string {
	if r == 0 || r > allRights {
		return fmt.Sprintf("Rights(%d)", uint8(r))
	}
	var names []string
	for bit, name := range [...]string{"Read", "Write", "Atomic"} {
		if r&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, "|")
}

// remote returns the same rights as package verbs has them.
func (r Rights) remote() verbs.Access { return verbs.Access(r) * verbs.RemoteRead }

// A Grant opens part of a region to peers that have its key. It is safe for concurrent use.
type Grant struct {
	region  *Region
	key     Key
	bytes   []byte
	rights  Rights
	mrs     []*verbs.MR        // as in Region
	holders map[*Peer]struct{} // that have looked the key up; guarded by the table
	revoked bool               // mrs gains no more; guarded by the region

	recall  sync.Once
	answers []<-chan struct{} // of the holders, once they have been told
}

// Grant opens n bytes at offset, until the grant is revoked or the region closed. The peers'
// accesses run no code of this program's, and are carried out even while it sleeps. Over a
// read-only mapping, only Read can be granted. A node can have about a million grants.
//
// While a connection uses an adapter, or the node insists on it, that pins the bytes once more, and Grant
// fails if it can't. Otherwise the next connection pins them, or else takes the next transport.
func (r *Region) Grant(offset, n int, rights Rights) (*Grant, error) {
	switch {
	case offset < 0 || n < 0 || n > len(r.bytes)-offset:
		return nil, fmt.Errorf("grant: %w: %d bytes at offset %d don't lie in a region of %d", ErrInvalid, n, offset, len(r.bytes))
	case rights == 0 || rights > allRights:
		return nil, fmt.Errorf("grant: %w: the rights must be some of Read, Write and Atomic", ErrInvalid)
	}
	r.node.waking.RLock()
	defer r.node.waking.RUnlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closing {
		return nil, fmt.Errorf("grant: %w: the region", ErrClosed)
	}
	g := &Grant{region: r, bytes: r.bytes[offset:][:n], rights: rights}
	if rights != Read {
		if r.writable = r.writable || !sys.ReadOnly(r.bytes); !r.writable && sys.ReadOnly(g.bytes) {
			return nil, fmt.Errorf("grant: %w: the memory is mapped read-only, so only Read can be granted", ErrInvalid)
		}
	}
	var err error
	if g.mrs, err = r.node.registerEverywhere(g.register, r.node.putsOff); err != nil {
		return nil, fmt.Errorf("grant: %w", err)
	}
	r.grants[g] = struct{}{}
	r.node.grants.add(g, r.node.incarnation)
	return g, nil
}

func (g *Grant) register(t *handshake.Transport) (*verbs.MR, error) {
	can, options := t.Device.Capabilities(), verbs.MROptions{Access: g.rights.remote()}
	// With the memory's own addresses, a peer can tell when two grants overlap. A device that
	// offers no choice uses those anyway.
	if can.ChosenAddresses {
		options.Addr = sys.Address(g.bytes)
	}
	if !can.Atomics || !can.HostAtomics {
		options.Access &^= verbs.RemoteAtomic
	}
	if g.rights != Read {
		options.Access |= verbs.LocalWrite
	}
	return t.PD.Register(g.bytes, options)
}

// Key returns the grant's key.
func (g *Grant) Key() Key { return g.key }

// String describes the grant, and leaves out its bytes and the key's secret.
func (g *Grant) String() string {
	return fmt.Sprintf("%v: %v on %d bytes", g.key, g.rights, len(g.bytes))
}

// Format prints String, also for verbs such as %d and %#v.
func (g *Grant) Format(f fmt.State, verb rune) { printable.Format(f, verb, g.String()) }

// Revoke takes the grant back. Once it returns nil, no byte moves through the key.
//
// Peers that have used the key are told first, and finish what they have under way; their
// later accesses fail with [ErrKey]. Revoke waits for that until ctx ends, or for two seconds.
// A peer that takes longer loses its connection if it goes on using the key.
//
// If a peer on this host is frozen in the middle of a write, the result is [ErrTimeout]. The
// bytes aren't safe to reuse until a later Revoke succeeds.
func (g *Grant) Revoke(ctx context.Context) error {
	if err := g.region.node.revoke(ctx, g); err != nil {
		return fmt.Errorf("revoke %v: %w", g.key, err)
	}
	return nil
}

func (n *Node) revoke(ctx context.Context, grants ...*Grant) (err error) {
	var answers []<-chan struct{}
	for _, g := range grants {
		g.recall.Do(func() {
			for p := range n.grants.remove(g) {
				g.answers = append(g.answers, p.askToGiveUp(g.key))
			}
			g.region.mu.Lock()
			defer g.region.mu.Unlock()
			g.revoked = true
		})
		answers = append(answers, g.answers...)
	}
	awaitAll(ctx, answers)
	for _, g := range grants {
		if failed := closeAll(g.mrs); failed != nil {
			err = errors.Join(err, failed)
			continue
		}
		g.region.mu.Lock()
		delete(g.region.grants, g)
		g.region.mu.Unlock()
	}
	return err
}

func awaitAll(ctx context.Context, answers []<-chan struct{}) {
	if len(answers) == 0 {
		return
	}
	late := time.NewTimer(grace)
	defer late.Stop()
	for _, answer := range answers {
		select {
		case <-answer:
		case <-late.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

// askToGiveUp returns a channel that is closed once the peer has stopped using a key. It
// takes the link itself.
func (p *Peer) askToGiveUp(key Key) <-chan struct{} {
	p.lock()
	defer p.link.Unclaim()
	if p.ended {
		return p.ending()
	}
	if p.revoking == nil {
		p.revoking = make(map[Key]chan struct{})
	}
	given := make(chan struct{})
	p.revoking[key] = given
	p.notify(&message.Control{Kind: message.Revoke, Key: key.wire})
	return given
}

func (p *Peer) takeRevoked(key Key) {
	if given := p.revoking[key]; given != nil {
		delete(p.revoking, key)
		close(given)
		p.link.Outlet.Queued = true
	}
}

// lookedUp returns the answer to a lookup.
func (p *Peer) lookedUp(key Key) message.Control {
	answer := message.Control{Kind: message.Found, Key: key.wire}
	if g := p.node.grants.lend(key, p); g != nil {
		remote := g.mrs[p.transport].Remote(0)
		answer.Word, answer.Length, answer.Addr, answer.DeviceKey = uint64(g.rights), uint64(len(g.bytes)), remote.Addr, uint64(remote.Key)
		if p.hostAtomics {
			answer.Word |= message.DeviceAtomics
		}
	}
	return answer
}

func (p *Peer) answerAtomic(c *message.Control) {
	answer := message.Control{Kind: message.Refused}
	t := &p.node.grants
	t.mu.RLock() // so that a revocation waits for it
	if g := t.find(Key{c.Key}); g != nil && g.rights&Atomic != 0 && c.Addr < uint64(len(g.bytes)) {
		if word := g.bytes[c.Addr:]; len(word) >= 8 && sys.Address(word)%8 == 0 {
			answer.Kind = message.Fetched
			answer.Word = sys.Apply(sys.View[atomic.Uint64](word), c.Kind == message.CompareSwap, c.Word, c.Compare)
		}
	}
	t.mu.RUnlock()
	p.notify(&answer)
}
