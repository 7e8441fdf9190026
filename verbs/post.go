package verbs

import "fmt"

// PostSend starts requests, in order, and returns how many it took. If that
// isn't all, the error is about requests[posted], and none after it was taken.
// It doesn't block: when there is no room the error is [ErrQueueFull].
//
// One post of many requests costs far less than many posts of one. The queue
// pair must be in [StateReadyToSend], or in [StateError], where requests are
// taken and flushed.
func (qp *QP) PostSend(requests []SendRequest) (posted int, err error) {
	// The usual requests pass this loop, which makes no call.
	for i := range requests {
		r := &requests[i]
		if !qp.plainOps.has(r.Op) || r.Flags > allFlags || len(r.Inline) > qp.options.MaxInline || r.patterned() ||
			len(r.Local) > 0 && (len(r.Local)+len(r.Inline) > 1 || uint(r.Local[0].Len) > uint(qp.device.limits.MessageSize)) {
			return qp.postChecked(requests, i)
		}
	}
	return qp.driver.PostSend(requests)
}

// postChecked posts requests up to the first invalid one, which isn't before from.
func (qp *QP) postChecked(requests []SendRequest, from int) (posted int, err error) {
	var invalid error
	var patterned bool
	for i := from; i < len(requests); i++ {
		if invalid = qp.checkSend(&requests[i]); invalid == nil && qp.options.Type == Datagram {
			invalid = qp.checkDatagram(&requests[i])
		}
		if invalid != nil {
			requests = requests[:i]
		} else if requests[i].patterned() {
			patterned = true
		}
	}
	if patterned {
		posted, err = qp.driver.(driverPatterned).PostPatterned(requests)
	} else {
		posted, err = qp.driver.PostSend(requests)
	}
	if err != nil {
		return posted, err
	}
	return posted, invalid
}

// PostRecv adds receives, which messages take in order. It reports as
// [QP.PostSend] does, and works in every state but [StateReset].
func (qp *QP) PostRecv(requests []RecvRequest) (posted int, err error) {
	if qp.options.SRQ != nil {
		return 0, fmt.Errorf("%w: this queue pair's receives are posted to its SRQ", ErrInvalid)
	}
	for i := range requests {
		if local := requests[i].Local; len(local) != 1 || local[0].Len < 0 || requests[i].Pattern != nil {
			return postRecvs(qp.driver.PostRecv, requests, qp.options.RecvPieces)
		}
	}
	return qp.driver.PostRecv(requests)
}

type opSet uint16

func (s opSet) has(op Op) bool { return s>>op&1 != 0 }

const (
	atomicOps  opSet = 1<<OpFetchAdd | 1<<OpCompareSwap
	windowOps  opSet = 1<<OpBind | 1<<OpInvalidate | 1<<OpSendInvalidate
	payloadOps opSet = 1<<OpSend | 1<<OpSendImmediate | 1<<OpSendInvalidate | 1<<OpWrite | 1<<OpWriteImmediate
)

func supportedOps(caps Capabilities) opSet {
	var ops opSet = 1<<OpSend | 1<<OpWrite | 1<<OpRead
	for _, optional := range []struct {
		present bool
		ops     opSet
	}{
		{caps.Atomics, atomicOps},
		{caps.Windows, windowOps},
		{caps.SendImmediate, 1 << OpSendImmediate},
		{caps.WriteImmediate, 1 << OpWriteImmediate},
	} {
		if optional.present {
			ops |= optional.ops
		}
	}
	return ops
}

func (qp *QP) checkSend(r *SendRequest) error {
	switch {
	case r.Op > OpInvalidate:
		return fmt.Errorf("%w: %v can't be posted to a send queue", ErrInvalid, r.Op)
	case !qp.ops.has(r.Op):
		return qp.device.lacks(r.Op.String())
	case r.Flags&^allFlags != 0:
		return fmt.Errorf("%w: unknown flags %#x", ErrInvalid, r.Flags&^allFlags)
	case len(r.Inline) > 0 && (len(r.Local) > 0 || !payloadOps.has(r.Op)):
		return fmt.Errorf("%w: Inline is for a send or write that has no Local", ErrInvalid)
	case len(r.Inline) > qp.options.MaxInline:
		return fmt.Errorf("%w: %d bytes inline, but QPOptions.MaxInline is %d",
			ErrLimit, len(r.Inline), qp.options.MaxInline)
	case len(r.Local) > qp.options.SendPieces:
		return fmt.Errorf("%w: %d pieces, but QPOptions.SendPieces is %d",
			ErrLimit, len(r.Local), qp.options.SendPieces)
	case r.patterned():
		return qp.checkPatterns(r)
	case r.Op == OpRead && len(r.Local) > qp.device.limits.ReadPieces:
		return fmt.Errorf("%w: a read into %d pieces, but Limits.ReadPieces is %d; split it",
			ErrLimit, len(r.Local), qp.device.limits.ReadPieces)
	case r.Op == OpBind:
		return r.checkBind(qp.pd)
	case atomicOps.has(r.Op) && (len(r.Local) != 1 || r.Local[0].Len != 8):
		return fmt.Errorf("%w: an atomic needs one piece of 8 bytes in Local, for the old value", ErrInvalid)
	}
	_, err := qp.measure(r.Local)
	return err
}

// measure returns the length of a message that is made of pieces.
func (qp *QP) measure(pieces []Piece) (length int, _ error) {
	for _, piece := range pieces {
		if piece.Len < 0 {
			return 0, errNegativePiece
		}
		if piece.Len > qp.device.limits.MessageSize-length {
			return 0, qp.tooLong()
		}
		length += piece.Len
	}
	return length, nil
}

func (qp *QP) tooLong() error {
	return fmt.Errorf("%w: a message holds at most %d bytes; split it", ErrLimit, qp.device.limits.MessageSize)
}

var errNegativePiece = fmt.Errorf("%w: a piece has a negative length", ErrInvalid)

// postRecvs posts requests up to the first invalid one.
func postRecvs(post func([]RecvRequest) (int, error), requests []RecvRequest, pieces int) (int, error) {
	valid, invalid := checkRecvs(requests, pieces)
	posted, err := post(requests[:valid])
	if err != nil {
		return posted, err
	}
	return posted, invalid
}

// checkRecvs returns how many requests are valid, and what is wrong with the next.
func checkRecvs(requests []RecvRequest, pieces int) (int, error) {
	for i := range requests {
		local := requests[i].Local
		if len(local) > pieces {
			return i, fmt.Errorf("%w: %d pieces, but the receive queue was made for %d", ErrLimit, len(local), pieces)
		}
		for j := range local {
			if local[j].Len < 0 {
				return i, errNegativePiece
			}
		}
		if p := requests[i].Pattern; p != nil {
			if err := checkLocalPattern(p, local, true); err != nil {
				return i, err
			}
		}
	}
	return len(requests), nil
}
