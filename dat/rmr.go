package dat

import (
	"errors"
	"sync"

	"github.com/darter-rdma/darter/verbs"
)

// A Scope says through which endpoints a remote memory region can be reached. The values are DAT's.
type Scope uint8

const (
	// ScopeEP is the endpoint that bound it, while its connection lasts. The region must be unbound, or invalidated
	// by the peer with [EP.PostSendInvalidate], before it is bound again.
	ScopeEP Scope = iota
	// ScopePZ is every endpoint of its zone. The region can be bound again at any time.
	ScopePZ
)

// An RMR is a remote memory region: a key that opens a part of an [LMR] to peers, with rights of its own, and
// that each binding replaces. It is safe for concurrent use.
type RMR struct {
	object
	pz    *PZ
	scope Scope
	turn  sync.Mutex // one binding is posted at a time; taken before a stream's lock

	// These are under pz.mu, and change when a binding is posted.
	mw      *verbs.MW
	binds   uint32 // numbers the bindings, so that only the failure of the latest counts
	binding Binding
	key     uint32
	through *session
	lastKey uint32 // outlasts its binding
}

// A Binding is what a remote memory region opens. It is a plain value, whose zero opens nothing.
type Binding struct {
	// LMR is the region, and Local the part of it. Peers use the region's addresses.
	LMR   *LMR
	Local verbs.Piece
	// Privileges is the peers' rights. Writing and atomics need a region that can be written locally.
	Privileges Privileges
}

// RMRAttrs describes a remote memory region. It is a plain value.
type RMRAttrs struct {
	// IA and PZ are its adapter and its zone.
	IA *IA
	PZ *PZ
	// Scope is what it was made with.
	Scope Scope
	// Binding is the one that was last posted, and Key its key. Both are zero if it isn't bound.
	Binding Binding
	Key     uint32
}

// NewRMR creates an unbound remote memory region, which the caller must close. It needs [verbs.Capabilities.Windows].
func (pz *PZ) NewRMR(scope Scope) (*RMR, error) {
	ia, err := enter(pz, SubHandlePZ)
	if err != nil {
		return nil, err
	}
	defer ia.mu.Unlock()
	if scope > ScopePZ {
		return nil, failure(ErrInvalidParameter, SubArg2, "the scope %d is unknown; choose ScopeEP or ScopePZ", scope)
	}
	mw, err := pz.pd.NewMW(verbs.MWOptions{DomainWide: scope == ScopePZ})
	if err != nil {
		return nil, translate(err, SubResourceMemoryRegion, SubArg1)
	}
	rmr := &RMR{pz: pz, mw: mw, scope: scope}
	ia.admit(rmr, kindRMR, &pz.object)
	return rmr, nil
}

// Bind posts a new binding among the requests of a connected endpoint, and returns what a peer needs to use it. That can be
// sent at once, since later requests wait their turn. A binding of no bytes unbinds the region. [EventBind] reports the outcome.
// A binding that was started and fails leaves the region unbound.
func (rmr *RMR) Bind(ep *EP, binding Binding, cookie uint64, flags Flags) (RemoteSegment, error) {
	if err := live(rmr, SubHandleRMR); err != nil {
		return RemoteSegment{}, err
	}
	if err := memberOf(rmr.ia, ep, SubHandleEP); err != nil {
		return RemoteSegment{}, err
	}
	if binding.Local.Len == 0 {
		binding = Binding{}
	} else if err := rmr.check(binding); err != nil {
		return RemoteSegment{}, err
	}
	rmr.turn.Lock()
	defer rmr.turn.Unlock()
	s := &ep.requests
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pz != rmr.pz && s.pz != nil && s.mode != modeClosed {
		return RemoteSegment{}, failure(ErrProtectionViolation, SubProtectionRDMAWrite, "the endpoint is of another zone than the remote region")
	}
	if s.mode != modeLive {
		return RemoteSegment{}, s.post(slot{cookie: cookie, op: OpBind, flags: flags, bind: &bindRequest{rmr: rmr}}, nil)
	}
	number, err := rmr.prepare(s, binding)
	if err != nil {
		return RemoteSegment{}, err
	}
	var local []verbs.Piece
	if s.send[0].Op == verbs.OpBind {
		local = []verbs.Piece{binding.Local}
	}
	err = s.post(slot{cookie: cookie, op: OpBind, flags: flags, bind: &bindRequest{rmr, number}}, local)
	rmr.pz.mu.Lock()
	defer rmr.pz.mu.Unlock()
	switch {
	case rmr.binds != number: // it has failed already
	case err != nil:
		rmr.binds--
	case binding.LMR == nil:
		rmr.unbind()
	default:
		rmr.unbind()
		rmr.binding, rmr.key, rmr.through = binding, s.send[0].Key, s.session
		rmr.pz.rmrs[rmr.key], rmr.lastKey = rmr, rmr.key
		return RemoteSegment{Addr: binding.Local.Addr, Len: binding.Local.Len, Key: rmr.key}, nil
	}
	return RemoteSegment{}, err
}

func (rmr *RMR) check(binding Binding) error {
	lmr := binding.LMR
	if err := memberOf(rmr.ia, lmr, SubHandleLMR); err != nil {
		return err
	}
	switch whole := lmr.Slice(0, len(lmr.Bytes())); {
	case lmr.pz != rmr.pz:
		return failure(ErrProtectionViolation, SubProtectionRDMAWrite, "the local region is of another zone than the remote one")
	case binding.Local.Key != whole.Key || !contains(whole, binding.Local):
		return failure(ErrInvalidParameter, SubArg3, "%d bytes at %#x aren't a segment of that local region", binding.Local.Len, binding.Local.Addr)
	case binding.Privileges&(RemoteWrite|RemoteAtomic) != 0 && !lmr.options.Privileges.writable():
		return failure(ErrPrivilegesViolation, SubPrivilegesWrite, "the local region needs LocalWrite before peers may write to it")
	}
	return binding.Privileges.check(SubArg4)
}

// prepare fills in the request for a binding, and returns its number.
func (rmr *RMR) prepare(s *stream, binding Binding) (uint32, error) {
	rmr.pz.mu.Lock()
	defer rmr.pz.mu.Unlock()
	r := &s.send[0]
	switch unbinding := binding.LMR == nil; {
	case rmr.scope == ScopePZ, !unbinding && !rmr.bound():
		r.Op, r.Window, r.Access, r.Key = verbs.OpBind, rmr.mw, binding.Privileges.remoteAccess(), rmr.mw.NextKey()
		if r.Key == rmr.lastKey { // posts that were refused have taken the keys once round
			r.Key = rmr.mw.NextKey()
		}
	case !unbinding:
		return 0, failure(ErrInvalidState, NoSubtype, "a remote region of ScopeEP is bound already; unbind it first")
	case !rmr.bound() || rmr.through != s.session:
		return 0, failure(ErrInvalidState, NoSubtype, "the remote region isn't bound through this endpoint")
	default:
		r.Op, r.Key = verbs.OpInvalidate, rmr.key
	}
	rmr.binds++
	return rmr.binds, nil
}

// bound, unbind and renew need pz.mu.
func (rmr *RMR) bound() bool { return rmr.binding.LMR != nil }

func (rmr *RMR) unbind() {
	if rmr.pz.rmrs[rmr.key] == rmr {
		delete(rmr.pz.rmrs, rmr.key)
	}
	rmr.binding, rmr.key, rmr.through = Binding{}, 0, nil
}

// renew unbinds the region when no request can, by replacing its window.
func (rmr *RMR) renew() {
	rmr.unbind()
	rmr.binds++
	if !rmr.open.Load() {
		return
	}
	err := rmr.mw.Close()
	mw, failed := rmr.pz.pd.NewMW(verbs.MWOptions{DomainWide: rmr.scope == ScopePZ})
	if err = errors.Join(err, failed); err != nil {
		rmr.ia.log.Error("a remote region can't be renewed", "error", err)
	}
	if failed == nil {
		rmr.mw = mw
	}
}

// A bindRequest is a binding among an endpoint's requests.
type bindRequest struct {
	rmr    *RMR
	number uint32 // zero if it was never started
}

// failed leaves the region unbound, whatever became of the key that it had before.
func (b *bindRequest) failed() {
	rmr := b.rmr
	rmr.pz.mu.Lock()
	defer rmr.pz.mu.Unlock()
	if b.number != 0 && b.number == rmr.binds {
		rmr.renew()
	}
}

// unbindThrough ends the bindings that lasted only as long as a connection.
func (pz *PZ) unbindThrough(s *session) {
	pz.mu.Lock()
	defer pz.mu.Unlock()
	for _, rmr := range pz.rmrs {
		if rmr.scope == ScopeEP && rmr.through == s {
			rmr.renew()
		}
	}
}

// invalidated notes that a peer has unbound the remote region with a key.
func (pz *PZ) invalidated(key uint32) {
	pz.mu.Lock()
	defer pz.mu.Unlock()
	if rmr := pz.rmrs[key]; rmr != nil {
		rmr.unbind()
	}
}

// Query describes the region.
func (rmr *RMR) Query() (RMRAttrs, error) {
	if err := live(rmr, SubHandleRMR); err != nil {
		return RMRAttrs{}, err
	}
	rmr.pz.mu.Lock()
	defer rmr.pz.mu.Unlock()
	attrs := RMRAttrs{IA: rmr.ia, PZ: rmr.pz, Scope: rmr.scope}
	if rmr.bound() {
		attrs.Binding, attrs.Key = rmr.binding, rmr.key
	}
	return attrs, nil
}

// Close unbinds the region, and releases it.
func (rmr *RMR) Close() error { return closeMember(rmr, SubHandleRMR, nil) }

func (rmr *RMR) destroy() error {
	defer rmr.ia.forget(rmr, &rmr.pz.object)
	rmr.pz.mu.Lock()
	defer rmr.pz.mu.Unlock()
	rmr.unbind()
	return translate(rmr.mw.Close(), NoSubtype, NoSubtype)
}
