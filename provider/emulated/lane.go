package emulated

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/verbs"
)

// A lane is one of the shared queue pairs. It is safe for concurrent use, and its lock is taken after any link.
//
// Datagrams are built in a ring of slots, which are free again as soon as they have left this host.
type lane struct {
	device  *device
	qp      *verbs.QP
	cq      *verbs.CQ // of the sends
	buffers *verbs.MR // the slots, and one more for a datagram that finds none
	stride  int

	mu                    sync.Mutex
	slots                 []slot
	requests              []verbs.SendRequest
	sealed, posted, freed uint64
	opened                int // bytes, or -1 without a slot
	completions           [16]verbs.Completion

	// These can be read without the lock.
	vacant    atomic.Bool
	unflushed atomic.Bool
}

type slot struct {
	piece [1]verbs.Piece
	route *route
}

// maxSlots is a few trains of RoCE's.
const maxSlots = 64

func (p *port) openLane(depth int) (*lane, error) {
	over, slots := p.device.over, min(depth, maxSlots)
	l := &lane{device: p.device, stride: p.stride, slots: make([]slot, slots), requests: make([]verbs.SendRequest, slots)}
	l.vacant.Store(true)
	var err error
	if l.cq, err = over.NewCQ(verbs.CQOptions{Depth: slots}); err == nil {
		l.buffers, err = p.pd.Register(make([]byte, (slots+1)*l.stride), verbs.MROptions{})
	}
	if err == nil {
		l.qp, err = p.pd.NewQP(verbs.QPOptions{
			Type: verbs.Datagram, SendCQ: l.cq, RecvCQ: p.cq, SendDepth: slots, RecvDepth: depth, SendPieces: 1, RecvPieces: 1, MaxInline: 1,
		})
	}
	for _, state := range [...]verbs.State{verbs.StateReadyToReceive, verbs.StateReadyToSend} {
		if err == nil {
			err = l.qp.Modify(verbs.QPAttrs{State: state}, verbs.AttrState)
		}
	}
	if err != nil {
		return nil, errors.Join(err, l.close())
	}
	if bouncing, ok := driver.Behind(l.qp).(driver.Bouncing); ok {
		bouncing.ReportBounces(p.noteBounce)
	}
	return l, nil
}

func (l *lane) close() (err error) {
	if l.qp != nil {
		err = l.qp.Close()
	}
	l.free(l.sealed)
	if l.buffers != nil {
		err = errors.Join(err, l.buffers.Close())
	}
	if l.cq != nil {
		err = errors.Join(err, l.cq.Close())
	}
	return err
}

func (l *lane) full() bool { return l.sealed-l.freed == uint64(len(l.slots)) }

// makeRoom reports whether a slot is free. Like the methods up to flush, it needs the lock.
func (l *lane) makeRoom() bool {
	if l.full() {
		l.post()
		n, _ := l.cq.Poll(l.completions[:]) // a failure shows on the receiving side too
		for _, c := range l.completions[:n] {
			l.free(c.ID)
		}
		l.vacant.Store(!l.full())
	}
	return !l.full()
}

// free takes back the slots before a position.
func (l *lane) free(position uint64) {
	for ; l.freed < position; l.freed++ {
		s := &l.slots[l.freed%uint64(len(l.slots))]
		s.route.release()
		s.route = nil
	}
}

// post has only the last datagram of a run signalled, which frees them all.
func (l *lane) post() {
	for size := uint64(len(l.slots)); l.posted < l.sealed; {
		run := l.requests[l.posted%size:]
		run = run[:min(uint64(len(run)), l.sealed-l.posted)]
		run[len(run)-1].Flags = 0
		n, err := l.qp.PostSend(run)
		if l.posted += uint64(n); err != nil { // it has room for every slot, so it has failed, which ends the port
			break
		}
	}
	l.unflushed.Store(false)
}

func (l *lane) flush() {
	if l.unflushed.Load() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.post()
	}
}

// A route is the way to one peer, and implements mux.Path. It is safe for concurrent use.
type route struct {
	lane *lane
	to   verbs.Destination
	// users counts its owner, and the slots that need its handle. The lane's lock guards it.
	users int
}

// newRoute can take seconds on an adapter.
func (l *lane) newRoute(path verbs.Path, qpn uint32) (*route, error) {
	ah, err := l.device.port.pd.NewAH(path)
	if err != nil {
		return nil, err
	}
	return &route{lane: l, to: verbs.Destination{AH: ah, QPN: qpn, QKey: verbs.OwnQKey}, users: 1}, nil
}

func (r *route) Room() bool {
	l := r.lane
	if l.vacant.Load() {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.makeRoom()
}

// Open keeps the lane's lock until Seal.
func (r *route) Open(n int) []byte {
	l := r.lane
	l.mu.Lock()
	index := len(l.slots)
	if l.opened = -1; l.makeRoom() {
		index, l.opened = int(l.sealed%uint64(index)), n
	}
	return l.buffers.Bytes()[index*l.stride:][:n]
}

func (r *route) Seal(keep bool) {
	l := r.lane
	defer l.mu.Unlock()
	if l.opened < 0 {
		l.device.noRoom.Add(1)
	}
	if !keep || l.opened < 0 {
		return
	}
	index := int(l.sealed % uint64(len(l.slots)))
	s, request := &l.slots[index], &l.requests[index]
	s.piece[0], s.route = l.buffers.Slice(index*l.stride, l.opened), r
	l.sealed++
	r.users++
	request.ID, request.Flags, request.Local, request.To = l.sealed, verbs.Unsignalled, s.piece[:], r.to
	if !l.unflushed.Load() {
		l.unflushed.Store(true)
	}
	if l.full() {
		l.vacant.Store(false)
	}
}

func (r *route) Close() {
	r.lane.mu.Lock()
	defer r.lane.mu.Unlock()
	r.release()
}

func (r *route) release() {
	if r.users--; r.users == 0 {
		_ = r.to.AH.Close() // one that stays open is reported when its domain is closed
	}
}
