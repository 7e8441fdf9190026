package iwarp

import (
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/verbs"
)

const (
	stagingSize = 128 << 10
	// minInPlace is the payload from which a buffer of its own in the system call
	// costs less than a copy.
	minInPlace = 2 << 10
	// framing is the most that a frame adds to its payload.
	framing = mpa.LengthSize + ddp.UntaggedSize + mpa.MaxTrailerSize
)

// An outbox holds frames until TCP takes them. Framing and small payloads are
// staged back to back, so that many share one system call. Large payloads stay in
// the program's memory, and are named by key, which is checked again at each
// attempt to write.
type outbox struct {
	crc    bool
	staged []byte
	spans  workq.Ring[span]
	// queued and written are positions in the stream.
	queued, written uint64
	// preface is a frame that goes ahead of the next, if there ever is one.
	preface []byte
}

// A span is a stretch of the stream: in the staging buffer, or in a region.
type span struct {
	verbs.Piece
	source  source
	last    bool  // in the last frame of its message
	trailer uint8 // the size of the trailer that follows
}

type source uint8

const (
	fromStaging source = iota // Addr is an offset
	fromRequest
	fromPeersRead
)

func newOutbox(crc bool) outbox {
	return outbox{crc: crc, staged: make([]byte, 0, stagingSize), spans: workq.NewRing[span](sys.VectorSize)}
}

func (o *outbox) pending() int { return int(o.queued - o.written) }

// hasRoom reports whether a frame fits that stages n bytes of payload.
func (o *outbox) hasRoom(n int) bool {
	return len(o.staged)+framing+n <= cap(o.staged) && o.spans.Len()+3 <= sys.VectorSize && o.pending() < passBudget
}

// spareSpans returns how many runs a frame can leave in place; at least one if it hasRoom.
func (o *outbox) spareSpans() int { return sys.VectorSize - o.spans.Len() - 2 }

// stage appends n bytes to the stream, for the caller to fill.
func (o *outbox) stage(n int) []byte {
	if preface := o.preface; preface != nil {
		o.preface = nil
		copy(o.stage(len(preface)), preface)
	}
	start := len(o.staged)
	o.staged = o.staged[:start+n]
	o.queued += uint64(n)
	if count := o.spans.Len(); count > 0 && o.spans.At(count-1).source == fromStaging {
		o.spans.At(count - 1).Len += n
	} else {
		*o.spans.Push() = span{Piece: verbs.Piece{Addr: uint64(start), Len: n}}
	}
	return o.staged[start:]
}

// add appends a frame with a copy of payload.
func (o *outbox) add(h *ddp.Header, payload []byte) {
	encodeFrame(o.stage(mpa.FrameSize(h.Size()+len(payload))), h, payload, o.crc)
}

// open appends a frame with n bytes of payload, which the caller fills before it seals the frame.
func (o *outbox) open(h *ddp.Header, n int) (frame, payload []byte) {
	frame = o.stage(mpa.FrameSize(h.Size() + n))
	mpa.PutLength(frame, h.Size()+n)
	return frame, frame[mpa.LengthSize+h.Put(frame[mpa.LengthSize:]):][:n]
}

func (o *outbox) seal(frame []byte) { sealFrame(frame, mpa.LengthSize+mpa.Length(frame), o.crc) }

// retract undoes open.
func (o *outbox) retract(frame []byte) {
	o.staged, o.queued = o.staged[:len(o.staged)-len(frame)], o.queued-uint64(len(frame))
	o.spans.At(o.spans.Len() - 1).Len -= len(frame)
}

// encodeFrame fills frame, which has exactly the right size.
func encodeFrame(frame []byte, h *ddp.Header, payload []byte, crc bool) {
	mpa.PutLength(frame, h.Size()+len(payload))
	end := mpa.LengthSize + h.Put(frame[mpa.LengthSize:])
	sealFrame(frame, end+copy(frame[end:], payload), crc)
}

// sealFrame writes the trailer of a frame that is filled up to end.
func sealFrame(frame []byte, end int, crc bool) {
	if crc {
		mpa.SealTrailer(frame[end:], mpa.UpdateCRC(0, frame[:end]))
	} else {
		clear(frame[end:])
	}
}

// addInPlace appends a frame whose payload stays where it is, which is at piece.
func (o *outbox) addInPlace(h *ddp.Header, payload []byte, piece verbs.Piece, from source) {
	ulpdu := h.Size() + len(payload)
	head := o.stage(mpa.LengthSize + h.Size())
	mpa.PutLength(head, ulpdu)
	h.Put(head[mpa.LengthSize:])

	piece.Len = len(payload)
	*o.spans.Push() = span{piece, from, h.Last, uint8(mpa.TrailerSize(ulpdu))}
	o.queued += uint64(piece.Len)

	if trailer := o.stage(mpa.TrailerSize(ulpdu)); o.crc {
		mpa.SealTrailer(trailer, mpa.UpdateCRC(mpa.UpdateCRC(0, head), payload))
	} else {
		clear(trailer)
	}
}

// addRuns is addInPlace for a request's payload that is in several pieces, all valid, behind a prefix.
func (o *outbox) addRuns(h *ddp.Header, prefix []byte, runs []verbs.Piece, n int, memory *region.View) {
	ulpdu := h.Size() + len(prefix) + n
	head := o.stage(mpa.LengthSize + h.Size() + len(prefix))
	mpa.PutLength(head, ulpdu)
	copy(head[mpa.LengthSize+h.Put(head[mpa.LengthSize:]):], prefix)
	var crc uint32
	if o.crc {
		crc = mpa.UpdateCRC(0, head)
	}
	o.queued += uint64(n)
	for _, run := range runs {
		if run.Len = min(run.Len, n); run.Len == 0 {
			break
		}
		*o.spans.Push(), n = span{Piece: run, source: fromRequest}, n-run.Len
		if o.crc {
			b, _ := memory.Local(run, 0)
			crc = mpa.UpdateCRC(crc, b)
		}
	}
	if trailer := o.stage(mpa.TrailerSize(ulpdu)); o.crc {
		mpa.SealTrailer(trailer, crc)
	} else {
		clear(trailer)
	}
}

// bytes returns a span's bytes, or nil if their key has been revoked.
func (o *outbox) bytes(s *span, memory *region.View) (b []byte) {
	switch s.source {
	case fromStaging:
		b = o.staged[s.Addr:][:s.Len]
	case fromRequest:
		b, _ = memory.Local(s.Piece, 0)
	default:
		b, _, _ = memory.Remote(verbs.Remote{Addr: s.Addr, Key: s.Key}, s.Len, verbs.RemoteRead)
	}
	return b
}

// consume drops the n bytes that TCP has taken.
func (o *outbox) consume(n int) {
	if o.written += uint64(n); o.written == o.queued {
		o.staged = o.staged[:0]
		o.spans.Clear()
		return
	}
	for n >= o.spans.At(0).Len {
		n -= o.spans.Pop().Len
	}
	s := o.spans.At(0)
	s.Addr, s.Len = s.Addr+uint64(n), s.Len-n
}

// remainder returns a copy of what is unwritten, up to the first revoked key, and
// whether that ends between two frames.
func (o *outbox) remainder(memory *region.View) (rest []byte, whole bool) {
	for i := range o.spans.Len() {
		s := o.spans.At(i)
		b := o.bytes(s, memory)
		if b != nil {
			rest = append(rest, b...)
			continue
		}
		// A read that won't complete can be padded out, so that a Terminate can follow.
		// Its frame has no CRC, or it wouldn't have been left in place.
		if s.source != fromPeersRead || s.last {
			return rest, false
		}
		return append(rest, make([]byte, s.Len+int(s.trailer))...), true
	}
	return rest, true
}
