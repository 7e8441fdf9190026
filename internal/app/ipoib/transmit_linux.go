package ipoib

import (
	"net/netip"
	"slices"

	"github.com/darter-rdma/darter/internal/wire/inet"
	wire "github.com/darter-rdma/darter/internal/wire/ipoib"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// A batch takes packets until it has so many bytes or requests. Then it stays in the cache from reading to sending.
	enoughBytes, enoughRequests = 48 << 10, 128
	// maxHeaders is the most bytes of IP and TCP in a packet that is split.
	maxHeaders = 252
	maxRead    = inet.OffloadSize + inet.MaxPacket

	// So it has room for one more packet, and the headers of its segments.
	batchRequests = enoughRequests + inet.MaxSegments
	batchSize     = (enoughBytes + maxRead + inet.MaxSegments*(wire.HeaderSize+maxHeaders) + 2*cacheLine) &^ (cacheLine - 1)
)

// A transmitter is the half of a worker that takes packets from the kernel, and sends datagrams. It reads them into
// registered memory, and sends them from where they lie.
type transmitter struct {
	batches [batches]batch
	free    []*batch // the last one was used last, and so is warm

	// These are of the batch that is being filled.
	open     *batch
	filled   int
	requests []verbs.SendRequest
	pieces   [batchRequests][2]verbs.Piece

	view *view
	// The last look-up in that.
	lastDest, lastHop netip.Addr
	lastLink          *link
}

// A batch is the memory of requests that are posted together, and the links that they hold.
type batch struct {
	id     uint64
	offset int // in the lane's memory
	memory []byte
	links  []*link
}

func (w *worker) initTransmitter() {
	w.requests = make([]verbs.SendRequest, 0, batchRequests)
	for n := range w.batches {
		w.batches[n] = batch{uint64(n), n * batchSize, w.lane.mr.Bytes()[n*batchSize:][:batchSize], make([]*link, 0, batchRequests)}
		w.free = append(w.free, &w.batches[n])
	}
}

// transmit sends one batch, and reports whether there was anything for it.
func (w *worker) transmit() (moved bool, err error) {
	if len(w.free) == 0 {
		return false, nil
	}
	w.open, w.filled, w.requests = w.free[len(w.free)-1], 0, w.requests[:0]
	for turn := 0; turn < enoughRequests && len(w.requests) < enoughRequests && w.filled < enoughBytes; turn++ {
		found, err := w.stageNext()
		if err != nil {
			return false, err
		}
		if !found {
			break
		}
		moved, w.filled = true, alignUp(w.filled)
	}
	if len(w.requests) == 0 {
		w.open.releaseLinks()
		return moved, nil
	}
	w.free = w.free[:len(w.free)-1]
	w.requests[len(w.requests)-1].Flags = 0
	w.count(TxDatagrams, len(w.requests))
	for post := range slices.Chunk(w.requests, w.stride) {
		if _, err := w.lane.qp.PostSend(post); err != nil {
			return false, err
		}
	}
	return true, nil
}

// stageNext takes a notice, a packet that has waited, or a new one, and reports whether there was any.
func (w *worker) stageNext() (bool, error) {
	room := w.open.memory[w.filled:][:maxRead]
	if len(w.notices) > 0 {
		n := <-w.notices
		w.open.links = append(w.open.links, n.link)
		w.request(n.link, n.link.qpns[0], w.piece(w.filled, copy(room, n.frame)))
		w.count(TxBytes, len(n.frame))
		w.filled += len(n.frame)
		return true, nil
	}
	n := w.admit(room)
	if n == 0 {
		var err error
		if n, err = w.tun.Read(room); n == 0 {
			return false, err
		}
		w.count(TxPackets, 1)
	}
	if w.stage(room[:n]) != nil {
		w.count(DroppedMalformed, 1)
	}
	return true, nil
}

// stage makes the requests for a packet, which lies with its offload where the batch is filled to.
func (w *worker) stage(read []byte) error {
	var (
		o inet.Offload
		p inet.Packet
		s inet.Split
	)
	if len(read) < inet.OffloadSize || p.Parse(read[inet.OffloadSize:]) != nil {
		return inet.ErrMalformed
	}
	if o.Parse(read); o.Kind == 0 {
		s.Longest = len(p.Bytes)
	} else if s.Init(&p, &o) != nil || s.Count > inet.MaxSegments || s.Headers > maxHeaders {
		return inet.ErrMalformed
	}
	l := w.linkFor(p.Dest)
	switch {
	case l == nil:
		w.detain(w.lastHop, p.Dest, read)
		return nil
	case s.Longest > l.mtu && p.MayFragment():
		fragments, err := p.Fragments(&o, l.mtu)
		w.readmit(fragments)
		return err
	case s.Longest > l.mtu:
		if w.count(DroppedTooBig, 1); l != w.view.broadcast {
			w.bounce(p.AppendTooBig(nil, l.mtu))
		}
		return nil
	}
	kind, qpn, start := wire.TypeFor(p.Source), l.qpns[p.Queue(len(l.qpns))], w.filled+inet.OffloadSize
	w.filled += len(read)
	if o.Kind == 0 {
		if err := o.Complete(&p); err != nil {
			return err
		}
		kind.Put(w.open.memory[start-wire.HeaderSize:])
		w.request(l, qpn, w.piece(start-wire.HeaderSize, wire.HeaderSize+len(p.Bytes)))
		w.count(TxBytes, wire.HeaderSize+len(p.Bytes))
		return nil
	}
	for i := range s.Count {
		headers := w.open.memory[w.filled:][:wire.HeaderSize+s.Headers]
		kind.Put(headers)
		offset, length := s.Segment(i, headers[wire.HeaderSize:])
		w.request(l, qpn, w.piece(w.filled, len(headers)), w.piece(start+offset, length))
		w.filled += len(headers)
	}
	w.count(TxBytes, s.Count*(wire.HeaderSize+s.Headers)+len(p.Bytes)-s.Headers)
	return nil
}

// linkFor returns the link for a destination, which the batch then holds, or nil. It sets lastHop.
func (w *worker) linkFor(dest netip.Addr) *link {
	if dest != w.lastDest {
		w.lastDest = dest
		w.lastHop, w.lastLink = w.view.next(dest)
	}
	l, b := w.lastLink, w.open
	if l == nil || len(b.links) > 0 && b.links[len(b.links)-1] == l {
		return l
	}
	if !l.hold() {
		return nil
	}
	if b.links = append(b.links, l); !l.used.Load() {
		l.used.Store(true)
	}
	return l
}

func (w *worker) piece(offset, n int) verbs.Piece { return w.lane.mr.Slice(w.open.offset+offset, n) }

func (w *worker) request(l *link, qpn uint32, pieces ...verbs.Piece) {
	local := w.pieces[len(w.requests)][:len(pieces)]
	copy(local, pieces)
	w.requests = append(w.requests, verbs.SendRequest{
		ID: w.open.id, Flags: verbs.Unsignalled, Local: local, To: verbs.Destination{AH: l.ah, QPN: qpn, QKey: QKey},
	})
}

// bounce gives the kernel an ICMP error, if there is one.
func (w *worker) bounce(icmp []byte) {
	if len(icmp) > 0 {
		_ = w.tun.Write([][]byte{make([]byte, inet.OffloadSize), icmp}) // the drop that it reports has been counted
	}
}

// finish follows the completion of a batch's last request.
func (w *worker) finish(b *batch) {
	b.releaseLinks()
	w.free = append(w.free, b)
}

func (b *batch) releaseLinks() {
	for _, l := range b.links {
		l.release()
	}
	b.links = b.links[:0]
}

// releaseLinks is for a worker that has stopped, and whose queue pair is closed.
func (w *worker) releaseLinks() {
	for n := range w.batches {
		w.batches[n].releaseLinks()
	}
	for range len(w.notices) {
		(<-w.notices).link.release()
	}
}
