package darter

import (
	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// A posted is a request that the channel has, or a marker that retires with the one before it.
type posted struct {
	op     *op
	key    *remoteKey // of an access
	bytes  int
	marker bool
	reads  bool // through the key
}

// minInRegion is the buffer from which it is worth looking for its region.
const minInRegion = 1 << 10

// prepare returns the request for post to post.
func (p *Peer) prepare(op verbs.Op, buf []byte, remote verbs.Remote) *channel.Request {
	r := &p.request
	r.Op, r.Fence, r.Local.Bytes, r.Remote = op, false, buf, remote
	return r
}

// prepareChunk is prepare for n bytes of an op from its offset on, whose far side starts at remote.
func (p *Peer) prepareChunk(op verbs.Op, o *op, n int, remote verbs.Remote) *channel.Request {
	if o.Area != nil {
		return p.preparePatterned(op, o, n, remote)
	}
	return p.prepare(op, o.Buf[o.offset:][:n], remote.At(o.offset))
}

// post hands the prepared request to the channel, and reports whether there was room.
func (p *Peer) post(o *op, key *remoteKey) bool {
	r := &p.request
	n := r.Local.Size()
	ok := !p.posted.Full() && p.inFlight+n <= maxInFlight
	if r.Piece = (verbs.Piece{}); ok && n >= minInRegion {
		r.Piece = p.node.regions.piece(r.Local.Bytes, p.transport, r.Op == verbs.OpRead)
	}
	ok = ok && p.channel.Post(r)
	if ok {
		entry := p.track(o, key, n, false)
		if entry.reads = key != nil && r.Op != verbs.OpWrite; entry.reads {
			p.reads.add(r.Remote.Addr, r.Reach())
		}
		p.unflushed = true
		p.turns++
		p.requests++
	}
	r.Local, r.RemotePattern = layout.Area{}, nil
	return ok
}

// postReceipt posts a read that succeeds once the peer has all that went before, and reports whether
// there was room.
func (p *Peer) postReceipt(o *op) bool {
	if at := p.conn.Landmark; at != (verbs.Remote{}) { // the shared transport needs no receipts
		p.prepare(verbs.OpRead, p.receipt[:], at)
	} else {
		p.prepare(verbs.OpRead, nil, p.recent.remote)
	}
	return p.post(o, nil)
}

func (p *Peer) track(o *op, key *remoteKey, bytes int, marker bool) *posted {
	entry := p.posted.Push()
	entry.op, entry.key, entry.bytes, entry.marker = o, key, bytes, marker
	p.inFlight += bytes
	if o.pending++; key != nil {
		key.busy++
		p.accessing++
	}
	return entry
}

// retire accounts for the requests that have succeeded, of which there are so many in all.
func (p *Peer) retire(succeeded uint64) {
	for p.posted.Len() > 0 {
		if !p.posted.At(0).marker {
			if p.succeeded == succeeded {
				return
			}
			p.succeeded++
		}
		p.retireOldest()
	}
}

func (p *Peer) retireOldest() {
	entry := p.posted.Pop()
	o := entry.op
	if p.inFlight -= entry.bytes; entry.key != nil {
		p.release(entry.key)
	}
	if entry.reads {
		p.reads.requests--
	}
	entry.op, entry.key, entry.reads = nil, nil, false
	if o.pending--; o.pending == 0 && o.issued {
		if o.action == actPull && o.offset == o.Len {
			p.notify(&message.Control{Kind: message.Taken, Word: o.serial})
		}
		chunk := o.chunk // a finished op is its owner's again
		if p.finish(o); chunk {
			p.chunkDone(o)
		}
	}
}
