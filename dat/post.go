package dat

import "github.com/darter-rdma/darter/verbs"

// Flags modify a transfer or a binding, with DAT's values. A transfer that fails always has an event that notifies.
type Flags uint8

const (
	// Suppress leaves out the event of a request that succeeds.
	Suppress Flags = 1 << iota
	// Solicited has a message notify at a peer that asks for that in [EPOptions.RecvFlags].
	Solicited
	// Unsignalled gives an event that notifies nobody: it ends no wait, and doesn't reach the CNO.
	// The endpoint must have this flag in its options.
	Unsignalled
	// Fence holds a request back until earlier reads and atomics have finished.
	Fence
	// Threshold has every event notify, as it does by default.
	Threshold
	// InvalidateFence is Fence, for a request that revokes a key.
	InvalidateFence

	allFlags = InvalidateFence<<1 - 1
)

func (f Flags) forDevice() (flags verbs.Flags) {
	if f&Solicited != 0 {
		flags |= verbs.Solicited
	}
	if f&(Fence|InvalidateFence) != 0 {
		flags |= verbs.Fence
	}
	return flags
}

// PostRecv offers memory for one incoming message, in any state. Post before connecting: on iWARP a message that finds
// no receive breaks the connection. A datagram takes [verbs.GRHSize] bytes more than were sent. Of the flags, only Unsignalled counts.
//
// No post blocks. With its queue full it returns [ErrInsufficientResources]. In [StateDisconnected] it succeeds, and is flushed at once.
// Keys, bounds and privileges are checked later, and show in the event's status.
func (ep *EP) PostRecv(cookie uint64, flags Flags, local ...verbs.Piece) (err error) {
	if ep == nil {
		return invalidHandle(SubHandleEP)
	}
	s := &ep.recvs
	s.mu.Lock()
	if s.srq == nil || s.mode == modeClosed {
		err = s.post(slot{cookie: cookie, op: s.recvOp(), flags: flags}, local)
	} else {
		err = failure(ErrInvalidHandle, SubHandleEP, "this endpoint's receives are posted to its shared receive queue")
	}
	s.mu.Unlock()
	return err
}

// operands is what a request has beside its local segments.
type operands struct {
	op          verbs.Op
	value       uint32 // immediate data, or a key to revoke
	remote      verbs.Remote
	first, swap uint64
}

func (ep *EP) request(p slot, o *operands, local []verbs.Piece) (err error) {
	if ep == nil {
		return invalidHandle(SubHandleEP)
	}
	s := &ep.requests
	s.mu.Lock()
	if r := &s.send[0]; !s.datagrams || s.mode == modeClosed {
		if r.Op = o.op; o.op != verbs.OpSend {
			r.Immediate, r.Key, r.Remote, r.Add, r.Compare, r.Swap = o.value, o.value, o.remote, o.first, o.first, o.swap
		}
		err = s.post(p, local)
	} else {
		err = failure(ErrInvalidHandle, SubHandleEP, "a datagram endpoint takes no request but PostSendTo")
	}
	s.mu.Unlock()
	return err
}

// PostSend sends a message to the peer's next receive. Like every request, it is carried out in the order of posting, and reports
// as [EP.PostRecv] does. A request needs [StateConnected], but may be taken just before [EventEstablished], since a message can come that early.
func (ep *EP) PostSend(cookie uint64, flags Flags, local ...verbs.Piece) error {
	return ep.request(slot{cookie: cookie, op: OpSend, flags: flags}, &operands{op: verbs.OpSend}, local)
}

// PostSendInvalidate is [EP.PostSend], and unbinds the peer's remote region with a key, which must be of [ScopeEP].
func (ep *EP) PostSendInvalidate(cookie uint64, flags Flags, key uint32, local ...verbs.Piece) error {
	return ep.request(slot{cookie: cookie, op: OpSend, flags: flags}, &operands{op: verbs.OpSendInvalidate, value: key}, local)
}

// PostWrite stores the local segments at the start of the remote one. If they are longer, it returns [ErrLength].
func (ep *EP) PostWrite(cookie uint64, flags Flags, to RemoteSegment, local ...verbs.Piece) error {
	return ep.write(slot{cookie: cookie, op: OpWrite, flags: flags}, &operands{op: verbs.OpWrite}, to, local)
}

// PostWriteImmediate is [EP.PostWrite], and then uses up one of the peer's receives to hand it a value.
// It needs [verbs.Capabilities.WriteImmediate].
func (ep *EP) PostWriteImmediate(cookie uint64, flags Flags, to RemoteSegment, immediate uint32, local ...verbs.Piece) error {
	return ep.write(slot{cookie: cookie, op: OpWriteImmediate, flags: flags}, &operands{op: verbs.OpWriteImmediate, value: immediate}, to, local)
}

func (ep *EP) write(p slot, o *operands, to RemoteSegment, local []verbs.Piece) error {
	if n := totalLen(local); n > to.Len {
		return ep.refuse(failure(ErrLength, NoSubtype, "%d bytes don't fit a remote segment of %d", n, to.Len))
	}
	o.remote = to.start()
	return ep.request(p, o, local)
}

// PostRead fills the local segments, in order, from the remote one. It moves as many bytes as the shorter side has.
func (ep *EP) PostRead(cookie uint64, flags Flags, from RemoteSegment, local ...verbs.Piece) error {
	if from.Len < 0 {
		return ep.refuse(failure(ErrInvalidParameter, SubArg5, "the remote segment has a negative length"))
	}
	if totalLen(local) > from.Len {
		var room [32]verbs.Piece
		local = truncate(room[:0], local, from.Len)
	}
	return ep.request(slot{cookie: cookie, op: OpRead, flags: flags}, &operands{op: verbs.OpRead, remote: from.start()}, local)
}

// PostReadToRMR is [EP.PostRead] into memory of this end's that is named as a peer would name it, with the privilege RemoteWrite.
func (ep *EP) PostReadToRMR(cookie uint64, flags Flags, from, to RemoteSegment) error {
	ia, err := enter(ep, SubHandleEP)
	if err != nil {
		return err
	}
	pz := ep.options.PZ
	ia.mu.Unlock()
	if pz == nil {
		return ep.wrongState("post a request")
	}
	local, err := pz.localPiece(to)
	if err != nil {
		return err
	}
	return ep.PostRead(cookie, flags, from, local)
}

// PostFetchAdd adds to the aligned 64-bit word that starts the remote segment. The old value lands in result, of 8 bytes, in this
// host's byte order. It needs [verbs.Capabilities.Atomics], and the privilege [RemoteAtomic].
func (ep *EP) PostFetchAdd(cookie uint64, flags Flags, word RemoteSegment, add uint64, result verbs.Piece) error {
	return ep.atomic(slot{cookie: cookie, op: OpFetchAdd, flags: flags}, &operands{op: verbs.OpFetchAdd, first: add}, word, result)
}

// PostCompareSwap replaces the word with swap if it equals compare, and is otherwise as [EP.PostFetchAdd].
func (ep *EP) PostCompareSwap(cookie uint64, flags Flags, word RemoteSegment, compare, swap uint64, result verbs.Piece) error {
	o := &operands{op: verbs.OpCompareSwap, first: compare, swap: swap}
	return ep.atomic(slot{cookie: cookie, op: OpCompareSwap, flags: flags}, o, word, result)
}

func (ep *EP) atomic(p slot, o *operands, word RemoteSegment, result verbs.Piece) error {
	const wordSize = 8
	if word.Len < wordSize || result.Len < wordSize {
		return ep.refuse(failure(ErrLength, NoSubtype, "an atomic needs 8 bytes in both segments, but they have %d and %d", word.Len, result.Len))
	}
	o.remote, result.Len = word.start(), wordSize
	return ep.request(p, o, []verbs.Piece{result})
}

// refuse returns an error about an argument, unless the endpoint itself is wrong.
func (ep *EP) refuse(err error) error {
	if invalid := live(ep, SubHandleEP); invalid != nil {
		return invalid
	}
	return err
}

func (r RemoteSegment) start() verbs.Remote { return verbs.Remote{Addr: r.Addr, Key: r.Key} }

func totalLen(pieces []verbs.Piece) (n int) {
	for _, piece := range pieces {
		n += piece.Len
	}
	return n
}

// truncate appends the first n bytes of pieces to out.
func truncate(out, pieces []verbs.Piece, n int) []verbs.Piece {
	for _, piece := range pieces {
		if n == 0 {
			break
		}
		piece.Len = min(piece.Len, n)
		out, n = append(out, piece), n-piece.Len
	}
	return out
}
