//go:build linux

package shm

import (
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// This file is a shortcut for plain messages that fit a slot, and for writes of a word,
// whose cost is all in instructions. Its loops make no calls, so their state stays in
// registers. Whatever is unusual or faulty they leave to the general path.

// postTiny sends the leading run of such messages, and returns their number. The
// send queue must be Open.
//
// The first slot is published last. So the peer finds the whole run at once, instead
// of pulling each line away while the next is being written.
func (c *conn) postTiny(requests []verbs.SendRequest) int {
	w := &c.requests
	sys.PrefetchToWrite(w.lane.run(w.sent, 1)) // the peer is watching this line, so it takes longest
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
		s.ack, s.total, s.flags, s.carrier, s.small = uint32(c.inRequests.taken), 0, r.Flags, wholeSend, uint8(len(src))
		if i > 0 {
			w.publish(at)
		}
		at++
	}
	if at == w.sent {
		return 0
	}
	w.slot(w.sent).total = uint32(at - w.sent)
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
	if len(run) > 1 {
		// Another run is likely. Its first line is left to the peer, which is watching it.
		sys.PrefetchToWrite(w.lane.run(at+1, len(run)))
	}
	return len(run)
}

// betweenRequests reports whether none of the peer's requests is under way or waiting.
func (c *conn) betweenRequests() bool { return c.inRequests.offset == 0 && !c.starved && !c.blocked }

// takeTiny receives a run of such messages, up to one that wants an acknowledgement,
// and returns their number. The next slot must be ready.
func (c *conn) takeTiny() (n int) {
	in, qp := &c.inRequests, c.qp
	if !c.betweenRequests() {
		return 0
	}
	if run := in.lane.slots[in.taken%slotCount].total; run > 1 {
		sys.Prefetch(in.lane.run(in.taken+1, int(min(run, slotCount))))
	}
	receives, completions := qp.Receives(), qp.Link.Outlet.Vacant(qp.Link.Outlet.RecvCQ)
	receives = receives[:min(len(receives), len(completions))]
	completions = completions[:len(receives)]
	var last *slot
	for at := in.taken; n < len(receives); at++ {
		s, r := &in.lane.slots[at%slotCount], &receives[n]
		if s.lap.Load() != uint32(at/slotCount)+1 || s.carrier != wholeSend || !r.Flat() {
			break
		}
		dst, length := qp.Memory.RecentSink(&r.Pieces[0]), int(s.small)
		if dst == nil || length > len(dst) || length > bodySize {
			break
		}
		sys.CopyTiny(dst, s.body[:length])
		done := &completions[n]
		*done = verbs.Completion{}
		done.ID, done.Len, done.QPN, done.Op, done.Solicited = r.ID, length, qp.Number(), verbs.OpRecv, s.flags&verbs.Solicited != 0
		if n, last = n+1, s; urgent(s.flags) {
			break
		}
	}
	if last != nil {
		c.tookTiny(n, last)
	}
	return n
}

func (c *conn) tookTiny(n int, last *slot) {
	sys.NoteArrival()
	c.qp.Consume(n)
	c.took(n, last.ack, urgent(last.flags))
}

// took accounts for a run of n slots, whose last one had the given ack.
func (c *conn) took(n int, ack uint32, urgent bool) {
	c.inRequests.taken += uint64(n)
	if !c.requests.ack(ack) {
		c.corrupt(impossibleAck)
	} else if urgent || c.inRequests.taken-c.told >= ackEvery {
		c.acknowledge()
	}
}

// lingerPauses makes about half a microsecond.
const lingerPauses = 16

// watchLines spins on just the lines that the peer is about to write. The pause
// leaves the peer time to finish its stores before a line is pulled away again.
func (c *conn) watchLines() {
	// No answer can come this soon after a message, and a look now would take the line back from
	// a peer that has just asked for it; see claimAnswerLine.
	if c.lingered != c.sendMark && !c.eager {
		c.lingered = c.sendMark
		sys.Pause()
		sys.Pause()
	}
	for pauses := 0; pauses < lingerPauses && !c.inRequests.ready(); pauses++ {
		if c.eager && (c.unfinished || c.requests.hasNews() || c.inResponses.ready()) {
			return
		}
		sys.Pause()
	}
}

// claimAnswerLine follows the arrival of a lone message. An answer is likely, and its line takes
// about as long to get as the program takes to write it.
func (c *conn) claimAnswerLine() { sys.PrefetchToWrite(&c.requests.slot(c.requests.sent).body[0], 1) }

// Linger expects one such message, and prepares for it before it arrives.
func (c *conn) Linger() bool {
	in, qp := &c.inRequests, c.qp
	if qp.Inlet != nil {
		return c.lingerForMessage()
	}
	var dst []byte
	receives := qp.Receives()
	if len(receives) > 0 && receives[0].Flat() && c.betweenRequests() {
		dst = qp.Memory.RecentSink(&receives[0].Pieces[0])
	}
	if dst == nil || c.peer.attention.Load() != c.attended || c.gone {
		c.watchLines()
		return c.Advance()
	}
	done := &qp.Link.Outlet.Vacant(qp.Link.Outlet.RecvCQ)[0]
	*done = verbs.Completion{}
	done.ID, done.QPN, done.Op = receives[0].ID, qp.Number(), verbs.OpRecv
	s, lap, room := &in.lane.slots[in.taken%slotCount], uint32(in.taken/slotCount)+1, min(len(dst), bodySize)

	c.watchLines()
	if s.lap.Load() != lap || s.carrier != wholeSend || s.total > 1 {
		return c.advance(false)
	}
	c.claimAnswerLine()
	length := int(s.small)
	if length > room {
		return c.advance(false)
	}
	sys.CopyTiny(dst, s.body[:length])
	done.Len, done.Solicited = length, s.flags&verbs.Solicited != 0
	if c.tookTiny(1, s); !c.ended && (c.eager || c.news != 0 || in.ready()) {
		c.advance(true)
	}
	return true
}

// writeWord is accessAtOnce for the write by which programs signal one another: eight
// bytes inline, unsignalled, through the grant that was used last.
func (c *conn) writeWord(r *verbs.SendRequest) bool {
	if r.Op != verbs.OpWrite || len(r.Inline) != 8 || urgent(r.Flags) || !c.requests.drained() || c.qp.Send.Fetches() > 0 {
		return false
	}
	dst := c.mapping.view.slice(r.Remote.Addr, 8, verbs.RemoteWrite)
	c.own.writing.Store(r.Remote.Key)
	ok := dst != nil && c.views(r.Remote.Key)
	if ok {
		sys.CopyWord(dst, r.Inline)
	}
	sys.Release32(&c.own.writing, 0)
	return ok
}
