package darter

import (
	"math"

	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// This file knows what a peer's keys open. The first use of a key asks the peer. After that
// every access is checked here, so that a bad one fails alone instead of with the connection.

const (
	// maxKeys is how many answers are remembered for each peer.
	maxKeys = 1 << 16
	// maxAsked is how many lookups, and how many atomics, may await the peer's processor.
	maxAsked = 64
)

type keyCache struct {
	recent    *remoteKey // never nil
	askedKeys int

	accessing    int    // requests outstanding that have a key
	hostAtomics  bool   // the device has atomics that interlock with this host's
	acknowledged bool   // a write succeeds only once the peer has it
	unconfirmed  bool   // a write may have succeeded that the peer has yet to see
	askedAtomics opList // for the peer's processor, in order
	askedCount   int
	reads        readSpan
}

// A remoteKey is what the peer has said of a key.
type remoteKey struct {
	key    Key
	rights Rights // none if the key is bad, or the answer is awaited
	// direct is the rights that can be used without the peer's processor.
	direct Rights
	size   int
	remote verbs.Remote

	asking   bool
	revoking bool // the peer waits for busy to reach zero
	busy     int  // requests outstanding
}

// noKey opens nothing, and is only read.
var noKey remoteKey

func (k *remoteKey) covers(offset, n int) bool {
	return uint(offset) <= uint(k.size) && n <= k.size-offset
}

// resolve returns what a key opens. If that is nil, the verdict says why the op has to wait,
// or that it has failed.
func (p *Peer) resolve(o *op) (*remoteKey, verdict) {
	key, k := o.at.key, p.recent
	if k.key != key || k.rights == 0 {
		k = p.keys[key]
	}
	switch {
	case k == nil && key.incarnation() != p.terms.Incarnation:
		return nil, p.abort(o, p.foreign(key))
	case k == nil:
		return nil, p.lookUp(key)
	case k.asking:
		return nil, held
	case k.rights == 0:
		return nil, p.abort(o, p.errorf(ErrKey, "%v has been revoked, or was never granted", key))
	}
	p.recent = k
	return k, issued
}

// foreign returns the error for a key that this run of the peer hasn't made.
func (p *Peer) foreign(key Key) error {
	if key == (Key{}) {
		return p.errorf(ErrKey, "it was never set; have the peer send you its Grant.Key")
	}
	return p.errorf(ErrKey, "%v is of another node, or from before this one restarted; get a new one", key)
}

func (p *Peer) lookUp(key Key) verdict {
	if p.askedKeys == maxAsked {
		return held
	}
	if !p.sendControl(&message.Control{Kind: message.Lookup, Key: key.wire}) {
		return full
	}
	if p.keys == nil {
		p.keys = make(map[Key]*remoteKey)
	}
	if len(p.keys) >= maxKeys {
		p.evictKey()
	}
	p.keys[key] = &remoteKey{key: key, asking: true}
	p.askedKeys++
	return held
}

// evictKey forgets any one idle key.
func (p *Peer) evictKey() {
	for key, k := range p.keys {
		if !k.asking && k.busy == 0 {
			k.rights, k.direct = 0, 0
			delete(p.keys, key)
			return
		}
	}
}

func (p *Peer) takeFound(c *message.Control) {
	k := p.keys[Key{c.Key}]
	if k == nil || !k.asking || c.Length > math.MaxInt {
		p.violate("an answer that fits no lookup")
		return
	}
	k.asking, k.rights, k.size = false, Rights(c.Word)&allRights, int(c.Length)
	k.direct, k.remote = k.rights, verbs.Remote{Addr: c.Addr, Key: uint32(c.DeviceKey)}
	if c.Word&message.DeviceAtomics == 0 || !p.node.transports[p.transport].Device.Capabilities().Atomics {
		k.direct &^= Atomic
	}
	p.askedKeys--
	p.link.Unsettled = true
}

// giveKeyUp stops using a key, and says so behind the last access.
func (p *Peer) giveKeyUp(key Key) {
	if k := p.keys[key]; k != nil {
		if k.rights, k.direct, k.revoking = 0, 0, k.busy > 0; k.revoking {
			return
		}
		if !k.asking { // or a peer that makes a grant for each request would fill the cache
			delete(p.keys, key)
		}
	}
	p.notify(&message.Control{Kind: message.Revoked, Key: key.wire})
}

// release accounts for the end of a request through k.
func (p *Peer) release(k *remoteKey) {
	p.accessing--
	if k.busy--; k.busy == 0 && k.revoking {
		p.giveKeyUp(k.key)
	}
}

// A readSpan covers the peer's addresses that gets and atomics may still be reading, through
// whichever keys. A write there has to wait for them, or it could overtake.
type readSpan struct {
	requests int
	from, to uint64
}

func (s *readSpan) add(addr uint64, n int) {
	if s.requests++; s.requests == 1 {
		s.from, s.to = addr, addr
	}
	s.from, s.to = min(s.from, addr), max(s.to, addr+uint64(n))
}

func (s *readSpan) overlaps(addr uint64, n int) bool {
	return s.requests > 0 && addr < s.to && addr+uint64(n) > s.from
}
