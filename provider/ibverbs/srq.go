package ibverbs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/verbs"
)

// An srq keeps its receives in slots, since they complete in any order.
type srq struct {
	device   *device
	raw      *ibv.SRQ
	notify   driver.Notifier
	pieces   int
	resizing sync.RWMutex // shared by the queue pairs that are making room for it

	mu     sync.Mutex
	batch  *ibv.RecvBatch
	slots  []slot
	vacant []uint32
	depth  int
	cqs    map[*cq]int // with the number of queue pairs that receive there
	closed bool
}

type slot struct {
	id    uint64
	taken bool
}

func (p *pd) NewSRQ(options verbs.SRQOptions, notify driver.Notifier) (driver.SRQ, error) {
	d := p.device
	raw, err := p.raw.NewSRQ(ibv.SRQAttr{Depth: uint32(options.Depth), Pieces: uint32(options.Pieces)})
	if err != nil {
		return nil, d.explain("create a shared receive queue", err)
	}
	s := &srq{
		device: d, raw: raw, notify: notify, pieces: options.Pieces, cqs: map[*cq]int{},
		batch: ibv.NewRecvBatch(batchSize, options.Pieces),
	}
	s.setDepth(options.Depth)
	enrol(d, d.srqs, raw, s)
	return s, nil
}

func (s *srq) setDepth(depth int) {
	for s.depth = depth; len(s.slots) < depth; s.slots = append(s.slots, slot{}) {
		s.vacant = append(s.vacant, uint32(len(s.slots)))
	}
	s.vacant = slices.Grow(s.vacant, len(s.slots)-len(s.vacant))
}

func (s *srq) outstanding() int { return len(s.slots) - len(s.vacant) }

// capacity returns the depth of the adapter's queue, which never shrinks.
func (s *srq) capacity() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.slots)
}

func (s *srq) PostRecv(requests []verbs.RecvRequest) (int, error) {
	posted, err := s.post(requests)
	if errors.Is(err, verbs.ErrQueueFull) {
		s.collect()
		var more int
		more, err = s.post(requests[posted:])
		posted += more
	}
	return posted, err
}

func (s *srq) post(requests []verbs.RecvRequest) (posted int, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, verbs.ErrClosed
	}
	for posted < len(requests) {
		n := min(len(requests)-posted, s.depth-s.outstanding(), len(s.batch.WRs))
		if n <= 0 {
			return posted, verbs.ErrQueueFull
		}
		for i := range n {
			r, wr, index := &requests[posted+i], &s.batch.WRs[i], s.vacant[len(s.vacant)-1-i]
			wr.ID, s.slots[index].id = sharedBit|uint64(index), r.ID
			wr.Pieces, _ = s.device.list(s.batch.SGEs[i*s.pieces:], r.Local)
		}
		taken, err := s.batch.PostShared(s.raw, n)
		for _, index := range s.vacant[len(s.vacant)-taken:] {
			s.slots[index].taken = true
		}
		s.vacant, posted = s.vacant[:len(s.vacant)-taken], posted+taken
		if errors.Is(err, syscall.ENOMEM) {
			return posted, verbs.ErrQueueFull
		} else if err != nil {
			return posted, s.device.explain("post a shared receive", err)
		}
	}
	return posted, nil
}

// vacate frees the slot of a receive that has completed, and returns its ID.
func (s *srq) vacate(index uint32) (id uint64, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if index >= uint32(len(s.slots)) || !s.slots[index].taken {
		return 0, false
	}
	s.slots[index].taken, s.vacant = false, append(s.vacant, index)
	return s.slots[index].id, true
}

// use counts the queue pairs that receive at c.
func (s *srq) use(c *cq, change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cqs[c] += change; s.cqs[c] == 0 {
		delete(s.cqs, c)
	}
}

func (s *srq) users() []*cq {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.cqs))
}

// collect frees the slots of the receives that have completed, even if nobody has polled.
func (s *srq) collect() {
	for _, c := range s.users() {
		c.collect()
	}
}

func (s *srq) SetLimit(limit int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return verbs.ErrClosed
	}
	if err := s.raw.Modify(ibv.SRQAttr{Limit: uint32(min(limit, len(s.slots)))}, ibv.SRQLimit); err != nil {
		return s.device.explain("set the limit of a shared receive queue", err)
	}
	return nil
}

func (s *srq) Resize(depth int) error {
	s.resizing.Lock()
	defer s.resizing.Unlock()
	s.collect()
	if depth > s.capacity() {
		if !s.device.caps.SharedResize {
			return fmt.Errorf("%w: %s can't make a shared receive queue deeper than it was made; see its Capabilities",
				verbs.ErrUnsupported, s.device.name)
		}
		for _, c := range s.users() {
			if err := c.widen(s, depth); err != nil {
				return err
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return verbs.ErrClosed
	case depth < s.outstanding():
		return fmt.Errorf("%w: %d receives are posted, which don't fit a depth of %d", verbs.ErrInvalid, s.outstanding(), depth)
	case depth > len(s.slots):
		if err := s.raw.Modify(ibv.SRQAttr{Depth: uint32(depth)}, ibv.SRQDepth); err != nil {
			return s.device.explain("resize a shared receive queue", err)
		}
	}
	s.setDepth(depth)
	return nil
}

func (s *srq) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	strike(s.device, s.device.srqs, s.raw)
	return s.device.released("a shared receive queue", s.raw.Close())
}
