//go:build linux

package shm

// This file keeps the datagrams that wait for a ring, and shares the fetchers and the room out among GIDs,
// so that a frozen device can't take them all.

const (
	// A queue pair fetches so many rings at once: in all, and from one GID.
	maxFetchers, maxFetchersPerGID = 64, 8
	// The copies that wait meanwhile are bounded likewise. Each takes parcelOverhead more than its payload.
	maxWaitingBytes, maxWaitingBytesPerGID = 32 << 20, 8 << 20
	parcelOverhead                         = 256
	// For a route's first fewParcels, both those bounds are doubled.
	fewParcels = 4
)

// A parcel is a datagram that waits for a ring.
type parcel struct {
	label
	payload []byte
}

func (p *parcel) size() int { return parcelOverhead + len(p.payload) }

// A backlog is the routes to one GID that wait for a ring. It lasts while there are any.
type backlog struct {
	admitted int      // those that are wanted, or have a fetcher
	queued   []*route // the others
	bytes    int
}

// hold copies the first n requests for a route without a ring.
func (s *station) hold(r *route, to *ah, n int) {
	b, asked := s.backlogs[r.gid], len(r.waiting) > 0
	if b == nil {
		b = new(backlog)
	}
	for i := range n {
		if !s.hasRoom(b, r) {
			s.qp.device.counters.noRoom.Add(uint64(n - i))
			break
		}
		request := s.qp.Send.At(i)
		p := parcel{payload: make([]byte, request.Length)}
		s.pack(&p.label, p.payload, request, to)
		r.waiting, b.bytes, s.waitingBytes = append(r.waiting, p), b.bytes+p.size(), s.waitingBytes+p.size()
	}
	switch {
	case len(r.waiting) == 0:
		s.forget(r)
	case asked:
	case b.admitted == maxFetchersPerGID:
		b.queued = append(b.queued, r)
	default:
		s.backlogs[r.gid] = b
		b.admitted++
		if s.wanted = append(s.wanted, r); s.fetchers < maxFetchers {
			s.fetchers++
			s.fetching.Add(1)
			s.qp.device.Go(s.fetch)
		}
	}
}

func (s *station) hasRoom(b *backlog, r *route) bool {
	scale := 1
	if len(r.waiting) < fewParcels {
		scale = 2
	}
	return len(r.waiting) < cellCount && b.bytes < scale*maxWaitingBytesPerGID && s.waitingBytes < scale*maxWaitingBytes
}

// release drops the first n of a route's parcels.
func (s *station) release(r *route, n int) {
	b := s.backlogs[r.gid]
	for _, p := range r.waiting[:n] {
		b.bytes, s.waitingBytes = b.bytes-p.size(), s.waitingBytes-p.size()
	}
	if r.waiting = r.waiting[n:]; len(r.waiting) == 0 {
		r.waiting = nil
	}
}

// passTurn follows a route's fetch, and admits the next of its GID. If it still has parcels, it queues again.
func (s *station) passTurn(r *route) {
	b := s.backlogs[r.gid]
	if len(r.waiting) > 0 {
		b.queued = append(b.queued, r)
	}
	if len(b.queued) > 0 {
		s.wanted = append(s.wanted, b.queued[0])
		b.queued[0], b.queued = nil, b.queued[1:]
	} else if b.admitted--; b.admitted == 0 {
		delete(s.backlogs, r.gid)
	}
}
