package verbstest

import "github.com/darter-rdma/darter/verbs"

func send(id int, local []verbs.Piece) verbs.SendRequest {
	return verbs.SendRequest{ID: uint64(id), Op: verbs.OpSend, Local: local}
}

func write(id int, local []verbs.Piece, remote verbs.Remote) verbs.SendRequest {
	return access(verbs.OpWrite, id, local, remote)
}

func read(id int, local []verbs.Piece, remote verbs.Remote) verbs.SendRequest {
	return access(verbs.OpRead, id, local, remote)
}

func fetchAdd(id int, local []verbs.Piece, remote verbs.Remote, add uint64) verbs.SendRequest {
	return verbs.SendRequest{ID: uint64(id), Op: verbs.OpFetchAdd, Local: local, Remote: remote, Add: add}
}

func compareSwap(id int, local []verbs.Piece, remote verbs.Remote, compare, swap uint64) verbs.SendRequest {
	return verbs.SendRequest{ID: uint64(id), Op: verbs.OpCompareSwap, Local: local, Remote: remote, Compare: compare, Swap: swap}
}

// access returns a request of any kind that moves data. An atomic one changes a
// word that is zero.
func access(op verbs.Op, id int, local []verbs.Piece, remote verbs.Remote) verbs.SendRequest {
	return verbs.SendRequest{
		ID: uint64(id), Op: op, Local: local, Remote: remote, Immediate: immediateOf(id), Add: 1, Swap: 1,
	}
}

// immediateOf has four different bytes, so that a wrong byte order shows.
func immediateOf(id int) uint32 { return 0xf1e2d300 + uint32(id) }

func flagged(r verbs.SendRequest, flags verbs.Flags) verbs.SendRequest {
	r.Flags |= flags
	return r
}

func isAtomic(op verbs.Op) bool { return op == verbs.OpFetchAdd || op == verbs.OpCompareSwap }

func awaitsResponse(op verbs.Op) bool { return op == verbs.OpRead || isAtomic(op) }

// arrivalOf returns what the peer sees of access(op, id, ...) with n bytes, in
// its receive of the same id, if it uses up a receive at all.
func arrivalOf(op verbs.Op, id, n int) (_ verbs.Completion, takesReceive bool) {
	arrival := verbs.Completion{ID: uint64(id), Len: n}
	switch op {
	case verbs.OpSend:
		arrival.Op = verbs.OpRecv
	case verbs.OpSendImmediate:
		arrival.Op, arrival.Immediate = verbs.OpRecvImmediate, immediateOf(id)
	case verbs.OpWriteImmediate:
		arrival.Op, arrival.Immediate = verbs.OpRecvWrite, immediateOf(id)
	default:
		return verbs.Completion{}, false
	}
	return arrival, true
}

// remoteOps lists the device's operations that need nothing but a key.
func (s *side) remoteOps() []verbs.Op {
	if s.caps.Atomics {
		return []verbs.Op{verbs.OpWrite, verbs.OpRead, verbs.OpFetchAdd, verbs.OpCompareSwap}
	}
	return []verbs.Op{verbs.OpWrite, verbs.OpRead}
}

// rightFor returns the right that op needs at the peer.
func rightFor(op verbs.Op) verbs.Access {
	switch {
	case op == verbs.OpRead:
		return verbs.RemoteRead
	case isAtomic(op):
		return verbs.RemoteAtomic
	}
	return verbs.RemoteWrite
}
