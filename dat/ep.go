package dat

import (
	"errors"
	"net/netip"
	"sync/atomic"
)

// An EP is an endpoint: one end of a connection, or a socket for datagrams. It starts in [StateUnconnected], and takes the
// device's resources only when it connects or accepts. It is safe for concurrent use; transfers take the order of their posts.
type EP struct {
	object
	requests, recvs stream
	shown           atomic.Uint32 // the State, for those without the lock
	watermarks      atomic.Uint32 // those that the next message passes

	// The rest is under ia.mu.
	state                 State // never an unconfigured one
	options               EPOptions
	session               *session
	local, remote         netip.AddrPort
	qualifier             uint64 // that it connected to, if it did so itself
	soft, hard            int
	peers                 map[*AH]struct{}
	connects, disconnects uint64
}

// EPAttrs describes an endpoint. It is a plain value.
type EPAttrs struct {
	// IA is its adapter.
	IA *IA
	// EPOptions are its present ones, with the defaults filled in.
	EPOptions
	// State is its state.
	State State
	// Local and Remote are the ends of its connection, or of its last. Before that, Local has the adapter's address.
	Local, Remote netip.AddrPort
	// SoftWatermark and HardWatermark are as [EP.SetWatermarks] left them.
	SoftWatermark, HardWatermark int
	// Recvs and Requests are the transfers that haven't completed. Those of a shared receive queue count there.
	Recvs, Requests int
}

// NewEP creates an endpoint, which the caller must close.
func (ia *IA) NewEP(options EPOptions) (*EP, error) {
	if _, err := enter(ia, SubHandleIA); err != nil {
		return nil, err
	}
	defer ia.mu.Unlock()
	return ia.newEP(options, StateUnconnected)
}

func (ia *IA) newEP(options EPOptions, state State) (*EP, error) {
	if err := options.settle(ia); err != nil {
		return nil, err
	}
	if err := ia.room(kindEP, ia.attrs.Limits.QueuePairs, SubResourceEP); err != nil {
		return nil, err
	}
	ep := &EP{state: state, local: netip.AddrPortFrom(ia.attrs.Addr, 0), soft: NoWatermark, hard: NoWatermark}
	ep.requests.ep, ep.recvs.ep, ep.recvs.receives = ep, ep, true
	ia.admit(ep, kindEP)
	ep.configure(options)
	return ep, nil
}

// configure gives options to an endpoint that has no session. The caller has ia.mu, and the streams' locks if others can post.
func (ep *EP) configure(o EPOptions) {
	o.hold(1)
	ep.options.hold(-1)
	ep.options = o
	ep.setState(ep.state)
	set := func(s *stream, evd *EVD, depth, segments int, flags Flags) {
		s.mode, s.pz, s.datagrams = modeEarly, o.PZ, o.Datagram
		s.evd, s.depth, s.segments = evd, uint32(depth), segments
		s.forbidden = ^allFlags | Unsignalled&^flags
	}
	set(&ep.requests, o.RequestEVD, o.RequestDepth, o.RequestSegments, o.RequestFlags)
	set(&ep.recvs, o.RecvEVD, o.RecvDepth, o.RecvSegments, o.RecvFlags)
	ep.recvs.srq, ep.recvs.solicited = o.SRQ, o.RecvFlags == Solicited && ep.ia.attrs.Capabilities.ExactSolicited
}

func (ep *EP) lockStreams() {
	ep.requests.mu.Lock()
	ep.recvs.mu.Lock()
}

func (ep *EP) unlockStreams() {
	ep.recvs.mu.Unlock()
	ep.requests.mu.Unlock()
}

// Modify replaces the options of an endpoint that has yet to connect or accept: all of them or, if one is wrong, none.
// Start from those of [EP.Query]. The receives that are posted stay, and must fit.
func (ep *EP) Modify(options EPOptions) error {
	ia, err := enter(ep, SubHandleEP)
	if err != nil {
		return err
	}
	defer ia.mu.Unlock()
	if !ep.state.beforeSession() {
		return ep.wrongState("be modified")
	}
	if options.SRQ != ep.options.SRQ {
		return failure(ErrInvalidParameter, SubArg3, "an endpoint keeps the shared receive queue that it was made with")
	}
	if err := options.settle(ia); err != nil {
		return err
	}
	ep.lockStreams()
	defer ep.unlockStreams()
	for i, held := range ep.recvs.held {
		if i >= options.RecvDepth || len(held.local) > options.RecvSegments || options.PZ == nil ||
			options.RecvFlags != ep.options.RecvFlags || options.Datagram != ep.options.Datagram {
			return failure(ErrInvalidState, SubEPEVDRecv, "the %d receives that are posted don't fit the new options", len(ep.recvs.held))
		}
	}
	ep.configure(options)
	return nil
}

// Reset takes an endpoint from [StateDisconnected] back to [StateUnconnected], where it does nothing.
func (ep *EP) Reset() error {
	ia, err := enter(ep, SubHandleEP)
	if err != nil {
		return err
	}
	defer ia.mu.Unlock()
	if ep.state != StateDisconnected && ep.state != StateUnconnected {
		return ep.wrongState("be reset")
	}
	ep.lockStreams()
	defer ep.unlockStreams()
	ep.state, ep.local, ep.remote = StateUnconnected, netip.AddrPortFrom(ia.attrs.Addr, 0), netip.AddrPort{}
	ep.configure(ep.options)
	return nil
}

// NoWatermark is the default for both of [EP.SetWatermarks].
const NoWatermark = -1

const (
	softWatermark = 1 << iota
	hardWatermark
)

// SetWatermarks limits the receives that messages have taken and not yet completed. Passing soft gives one [EventHighWatermark] on
// [IA.AsyncEVD], and passing hard breaks the connection. Every transport completes a receive before it takes the next, so only a watermark
// of zero is ever passed, by the next message whose completion is seen.
func (ep *EP) SetWatermarks(soft, hard int) error {
	ia, err := enter(ep, SubHandleEP)
	if err != nil {
		return err
	}
	defer ia.mu.Unlock()
	var passed uint32
	for i, watermark := range []int{soft, hard} {
		switch {
		case watermark < NoWatermark:
			return failure(ErrInvalidParameter, SubArg2+Subtype(i), "a watermark is %d, but must be NoWatermark or more", watermark)
		case watermark == 0:
			passed |= softWatermark << i
		}
	}
	ep.soft, ep.hard = soft, hard
	ep.watermarks.Store(passed)
	return nil
}

var errHardWatermark = errors.New("a message passed the endpoint's hard watermark")

// passWatermarks runs under a dispatcher's lock.
func (ep *EP) passWatermarks(s *session) {
	passed := ep.watermarks.And(^uint32(softWatermark))
	if passed&softWatermark != 0 {
		ep.ia.async.deliver(EventHighWatermark, ep, EventDetail{})
	}
	if passed&hardWatermark != 0 {
		s.cancel(errHardWatermark)
	}
}

// Query describes the endpoint.
func (ep *EP) Query() (EPAttrs, error) {
	if err := live(ep, SubHandleEP); err != nil {
		return EPAttrs{}, err
	}
	recvs, requests := ep.recvs.outstanding(), ep.requests.outstanding()
	ia, err := enter(ep, SubHandleEP)
	if err != nil {
		return EPAttrs{}, err
	}
	defer ia.mu.Unlock()
	return EPAttrs{
		IA: ia, EPOptions: ep.options, State: State(ep.shown.Load()), Local: ep.local, Remote: ep.remote,
		SoftWatermark: ep.soft, HardWatermark: ep.hard, Recvs: recvs, Requests: requests,
	}, nil
}

// Counters returns, in a new map, the number of connections begun and ended ("connect", "disconnect"), of transfers posted ("post_" and the
// name of an [Op]), and of receives completed (its name alone). With "_data" after it, a name counts their bytes.
func (ep *EP) Counters() (map[string]uint64, error) {
	ia, err := enter(ep, SubHandleEP)
	if err != nil {
		return nil, err
	}
	counters := map[string]uint64{"connect": ep.connects, "disconnect": ep.disconnects}
	ia.mu.Unlock()
	add := func(name string, t tally) { counters[name], counters[name+"_data"] = t.transfers, t.bytes }
	ep.lockStreams()
	defer ep.unlockStreams()
	if ep.recvs.qp != nil {
		ep.recvs.evd.lock()
		defer ep.recvs.evd.mu.Unlock()
	}
	for _, op := range []Op{OpSend, OpWrite, OpRead, OpBind, OpWriteImmediate, OpFetchAdd, OpCompareSwap, OpSendDatagram} {
		add("post_"+op.String(), ep.requests.posted[op])
	}
	add("post_recv", ep.recvs.posted[ep.recvs.recvOp()])
	for _, op := range []Op{OpRecv, OpRecvInvalidate, OpRecvWrite, OpRecvImmediate, OpRecvDatagram, OpRecvDatagramImmediate} {
		add(op.String(), ep.recvs.arrived[op])
	}
	return counters, nil
}

// Close ends the endpoint's connection abruptly and without an event, flushes its transfers, and releases it. A frozen peer delays that by
// a few seconds. It fails with [ErrInvalidState] while a service point or an unanswered request has the endpoint.
func (ep *EP) Close() error {
	return closeMember(ep, SubHandleEP, func() error {
		if ep.state.beforeSession() && ep.state != StateUnconnected {
			return ep.wrongState("be closed")
		}
		return nil
	})
}

func (ep *EP) destroy() error {
	ia := ep.ia
	ia.mu.Lock()
	if s := ep.session; s != nil {
		s.abort()
		ia.mu.Unlock()
		<-s.done
		ia.mu.Lock()
	}
	defer ia.mu.Unlock()
	return ep.release()
}

// release closes an endpoint that has no session. The caller has ia.mu.
func (ep *EP) release() (err error) {
	ep.stopStreams(modeClosed)
	for ah := range ep.peers {
		err = errors.Join(err, ah.release())
	}
	ep.options.hold(-1)
	ep.ia.dismiss(ep)
	return err
}

func (ep *EP) stopStreams(next mode) {
	ep.lockStreams()
	defer ep.unlockStreams()
	ep.requests.stop(next)
	ep.recvs.stop(next)
}
