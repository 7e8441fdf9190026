package shm

import (
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// This file is a shortcut for plain messages that fit a slot, whose cost is all in
// instructions. Its loops make no calls, so their state stays in registers. Whatever
// is unusual or faulty they leave to the general path.

// postTiny sends the leading run of such messages, and returns their number. The
// send queue must be Open.
//
// The first slot is published last. So the peer finds the whole run at once, instead
// of pulling each line away while the next is being written.
func (c *conn) postTiny(requests []verbs.SendRequest) int {
	w := &c.requests
	at := w.sent
	for i := range min(len(requests), w.room(), c.qp.Send.Room()) {
		r := &requests[i]
		src := r.Inline
		if len(r.Local) > 0 {
			if src = c.qp.Memory.RecentSource(&r.Local[0]); src == nil || len(r.Local) > 1 {
				break
			}
		}
		if r.Op != verbs.OpSend || r.Flags&verbs.Fence != 0 || len(src) > bodySize {
			break
		}
		s := w.slot(at)
		sys.CopyTiny(s.body[:], src)
		s.ack, s.flags, s.carrier, s.small = uint32(c.inRequests.taken), r.Flags, wholeSend, uint8(len(src))
		if i > 0 {
			w.publish(at)
		}
		at++
	}
	if at == w.sent {
		return 0
	}
	w.publish(w.sent)
	return c.trackTiny(requests[:at-w.sent])
}

// trackTiny does the bookkeeping for a run, while that is on its way.
func (c *conn) trackTiny(run []verbs.SendRequest) int {
	w, send := &c.requests, &c.qp.Send
	at := w.sent
	for i := range run {
		r := &run[i]
		length := len(r.Inline)
		if len(r.Local) > 0 {
			length = r.Local[0].Len
		}
		w.arenaEnds[at%slotCount] = w.arenaHead
		at++
		send.Track(r, length, at)
		if urgent(r.Flags) {
			c.eager, c.urgentMark = true, at
		}
	}
	w.sent, c.sendMark, c.told = at, at, c.inRequests.taken
	c.news |= wakeForRequests
	return len(run)
}

// takeTiny receives a run of such messages, up to one that wants an acknowledgement,
// and returns their number. With linger it first watches for one, once everything
// else is ready.
func (c *conn) takeTiny(linger bool) (n int) {
	in, qp := &c.inRequests, c.qp
	receives, completions := qp.Receives(), qp.Link.Outlet.Vacant(qp.Link.Outlet.RecvCQ)
	if in.offset != 0 || c.starved || c.blocked {
		receives = nil
	}
	receives = receives[:min(len(receives), len(completions))]
	completions = completions[:len(receives)]
	if linger {
		c.watchLines()
	}
	var last *slot
	for at := in.taken; n < len(receives); at++ {
		s, r := &in.lane.slots[at%slotCount], &receives[n]
		if s.lap.Load() != uint32(at/slotCount)+1 || s.carrier != wholeSend || len(r.Pieces) == 0 {
			break
		}
		dst, length := qp.Memory.RecentSink(&r.Pieces[0]), int(s.small)
		if dst == nil || length > len(dst) || length > bodySize {
			break
		}
		sys.CopyTiny(dst, s.body[:length])
		done := &completions[n]
		*done = verbs.Completion{}
		done.ID, done.Len, done.QP, done.Op, done.Solicited = r.ID, length, qp.Number(), verbs.OpRecv, s.flags&verbs.Solicited != 0
		if n, last = n+1, s; urgent(s.flags) {
			break
		}
	}
	if last == nil {
		return 0
	}
	qp.Consume(n)
	in.taken += uint64(n)
	if !c.requests.ack(last.ack) {
		c.corrupt(impossibleAck)
	} else if urgent(last.flags) || in.taken-c.told >= ackEvery {
		c.acknowledge()
	}
	return n
}

// lingerPauses makes about half a microsecond.
const lingerPauses = 16

// watchLines spins on just the lines that the peer is about to write. The pause
// leaves the peer time to finish its stores before a line is pulled away again.
func (c *conn) watchLines() {
	for pauses := 0; pauses < lingerPauses && !c.inRequests.ready(); pauses++ {
		if c.eager && (c.unfinished || c.requests.hasNews() || c.inResponses.ready()) {
			return
		}
		sys.Pause()
	}
}

func (c *conn) Linger() bool {
	if c.peer.attention.Load() != c.attended || c.gone {
		return c.Advance()
	}
	moved := c.takeTiny(true) > 0
	if moved && !c.eager && c.news == 0 && !c.inRequests.ready() || c.ended {
		return true
	}
	return c.advance(moved)
}
