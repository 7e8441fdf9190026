package verbs

import "github.com/darter-rdma/darter/internal/layout"

// This file turns a request into parts.

const (
	// maxBatch bounds the parts that are made in vain when the device is full.
	maxBatch = 32
	// maxPacked is the bytes of packed messages in flight from which the next one waits.
	maxPacked = 16 << 20
)

// A splitRequest is a tracked request. One without a pattern is only waiting its turn, and
// is its own one part.
type splitRequest struct {
	SendRequest
	queue  *splitQueue
	id     uint64
	size   int // 0 without a pattern
	offset int // how much of the stream has been posted
	parts  int // in how many parts
	known  int // how many of those are known to be complete
	status Status
	buffer packBuffer
}

func (s *splitQueue) newRequest(from *SendRequest) splitRequest {
	r := splitRequest{SendRequest: *from, queue: s}
	var need Access
	if r.Op == OpRead {
		need = LocalWrite
	}
	switch {
	case !r.patterned():
	case !s.qp.pd.covers(r.Local, need):
		r.Local, r.LocalPattern, r.RemotePattern = nowhere(1), nil, nil
	case r.LocalPattern != nil:
		r.size = r.LocalPattern.Size()
	default:
		r.size = r.RemotePattern.Size()
	}
	return r
}

func (s *splitQueue) signalEvery() int { return max(s.qp.options.SendDepth/2, 1) }

func (s *splitQueue) clearBatch() { s.parts, s.ends, s.pieces = s.parts[:0], s.ends[:0], s.pieces[:0] }

func (s *splitQueue) addPart(part SendRequest, end int) {
	s.parts, s.ends = append(s.parts, part), append(s.ends, end)
}

// plan makes the batch of r's next parts, which is empty if they have to wait.
func (s *splitQueue) plan(r *splitRequest) {
	s.clearBatch()
	room := min(s.qp.options.SendDepth-s.inFlight, maxBatch)
	switch {
	case s.failed:
		// One empty part comes back in the right place among the flushed requests.
		r.fail(StatusFlushed)
		s.addPart(SendRequest{ID: r.id, Op: OpWrite}, r.size)
	case room <= 0:
	case r.Op < OpWrite && r.LocalPattern != nil && r.LocalPattern.Runs() > s.qp.options.SendPieces:
		s.planPacked(r)
	default:
		s.planRuns(r, room)
	}
}

func (s *splitQueue) planRuns(r *splitRequest, room int) {
	offset := r.offset
	for i := range room {
		offset = s.cut(r, offset)
		part, index := &s.parts[i], r.parts+i
		if part.Flags &^= Unsignalled; index > 0 {
			part.Flags &^= Fence
		}
		if part.ID = r.id; offset == r.size {
			return
		}
		part.ID, part.Flags = r.id|interim, part.Flags&^Solicited
		if index%s.signalEvery() != 0 {
			part.Flags |= Unsignalled
		}
		if part.Op == OpWriteImmediate {
			part.Op = OpWrite
		}
	}
}

// cut adds the longest part from offset on that the device can take, and returns its end.
func (s *splitQueue) cut(r *splitRequest, offset int) (end int) {
	part := r.SendRequest
	part.LocalPattern, part.RemotePattern, end = nil, nil, r.size
	if r.RemotePattern != nil {
		at, n := (*layout.Layout)(r.RemotePattern).Run(offset)
		part.Remote, end = r.Remote.At(at), offset+n
	} else {
		part.Remote = r.Remote.At(offset)
	}
	switch {
	case !r.patterned():
	case len(r.Inline) > 0:
		part.Inline = r.Inline[offset:end]
	default:
		first, limit := len(s.pieces), s.qp.options.SendPieces
		if r.Op == OpRead {
			limit = min(limit, s.qp.pd.device.limits.ReadPieces)
		}
		s.pieces, end = appendRuns(s.pieces, r.Local, (*layout.Layout)(r.LocalPattern), offset, end, limit)
		part.Local = s.pieces[first:]
	}
	s.addPart(part, end)
	return end
}

// appendRuns appends up to limit pieces for the stream of local and l, from offset towards end,
// and returns how far they reach.
func appendRuns(pieces, local []Piece, l *layout.Layout, offset, end, limit int) (_ []Piece, reached int) {
	for ; offset < end && limit > 0; limit-- {
		rest, at := local, offset
		var n int
		if l != nil {
			at, n = l.Run(offset)
		} else {
			for at >= rest[0].Len {
				rest, at = rest[1:], at-rest[0].Len
			}
			n = rest[0].Len - at
		}
		n = min(n, end-offset)
		pieces, offset = append(pieces, Piece{Addr: rest[0].Addr + uint64(at), Len: n, Key: rest[0].Key}), offset+n
	}
	return pieces, offset
}

// planPacked gathers a message. A fenced one first sends an empty write ahead, whose completion
// shows that the reads before it have landed.
func (s *splitQueue) planPacked(r *splitRequest) {
	switch {
	case r.Flags&Fence != 0 && r.parts == 0 && s.qp.options.Type == Reliable:
		s.addPart(SendRequest{ID: r.id | interim, Op: OpWrite}, 0)
	case r.known < r.parts, r.buffer.region == nil && s.packed >= maxPacked:
	default:
		part := r.SendRequest
		part.ID, part.Flags, part.Local, part.LocalPattern = r.id, r.Flags&^Unsignalled, s.pack(r), nil
		s.addPart(part, r.size)
	}
}

// pack returns r's message as one piece, which is faulty if that can't be done.
func (s *splitQueue) pack(r *splitRequest) []Piece {
	if r.buffer.local != nil {
		return r.buffer.local
	}
	pd := s.qp.pd
	var err error
	if r.buffer, err = pd.newPackBuffer(r.size); err != nil {
		pd.device.log.Warn("can't register a buffer to pack a message into", "qp", s.qp.number, "bytes", r.size, "error", err)
	}
	s.packed += len(r.buffer.bytes)
	gather := func(source layout.Area) { source.Gather(r.buffer.bytes, 0) }
	if err != nil || !pd.borrow(r.Local[0], (*layout.Layout)(r.LocalPattern), 0, gather) {
		r.buffer.local = nowhere(1)
	}
	return r.buffer.local
}
