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
func (c *conn) postTiny(requests []verbs.SendRequest) (n int) {
	w, table := &c.requests, c.qp.Send.Vacant()
	first := w.sent
	table = table[:min(len(table), len(requests), w.room())]
	requests = requests[:len(table)]
	for ; n < len(requests); n++ {
		r := &requests[n]
		src := r.Inline
		if len(r.Local) > 0 {
			if src = c.qp.Memory.RecentSource(&r.Local[0]); src == nil || len(r.Local) > 1 {
				break
			}
		}
		if r.Op != verbs.OpSend || r.Flags&verbs.Fence != 0 || len(src) > bodySize {
			break
		}
		at := first + uint64(n)
		table[n].Track(r, len(src), at+1)
		w.arenaEnds[at%slotCount] = w.arenaHead
		flags := slotFlags(r.Flags)
		if flags&flagUrgent != 0 {
			c.eager, c.urgentMark = true, at+1
		}
		s := w.slot(at)
		s.ack, s.flags, s.carrier, s.small = uint32(c.inRequests.taken), flags, wholeSend, uint8(len(src))
		sys.CopyTiny(s.body[:], src)
		if n > 0 {
			w.publish(at)
		}
	}
	if n > 0 {
		w.publish(first)
		w.sent += uint64(n)
		c.qp.Send.Tracked(n)
		c.told, c.sendMark = c.inRequests.taken, w.sent
		c.news |= wakeForRequests
	}
	return n
}

// takeTiny receives a run of such messages, up to one that wants an acknowledgement,
// and returns their number.
func (c *conn) takeTiny() (n int) {
	in, qp := &c.inRequests, c.qp
	if in.offset != 0 || c.starved || c.blocked {
		return 0
	}
	receives, completions := qp.Receives(), qp.Link.Outlet.Vacant(qp.Link.Outlet.RecvCQ)
	receives = receives[:min(len(receives), len(completions))]
	completions = completions[:len(receives)]
	var flags uint8
	for n < len(receives) && flags&flagUrgent == 0 {
		at := in.taken + uint64(n)
		s, r := &in.lane.slots[at%slotCount], &receives[n]
		if s.lap.Load() != uint32(at/slotCount)+1 || s.carrier != wholeSend || len(r.Pieces) == 0 {
			break
		}
		dst, length := qp.Memory.RecentSink(&r.Pieces[0]), int(s.small)
		if dst == nil || length > len(dst) || length > bodySize {
			break
		}
		sys.CopyTiny(dst, s.body[:length])
		flags = s.flags
		done := &completions[n]
		*done = verbs.Completion{}
		done.ID, done.Len, done.QP, done.Op, done.Solicited = r.ID, length, qp.Number(), verbs.OpRecv, flags&flagSolicited != 0
		n++
	}
	if n == 0 {
		return 0
	}
	qp.Consume(n)
	in.taken += uint64(n)
	if !c.requests.ack(in.lane.slots[(in.taken-1)%slotCount].ack) {
		c.corrupt(impossibleAck)
	} else if flags&flagUrgent != 0 || in.taken-c.told >= ackEvery {
		c.acknowledge()
	}
	return n
}
