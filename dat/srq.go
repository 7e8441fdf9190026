package dat

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/verbs"
)

// SRQOptions configures a shared receive queue. The zero value works.
type SRQOptions struct {
	// Depth is how many receives can be posted; by default 128.
	Depth int
	// Segments is the most that a receive has; by default 4.
	Segments int
}

// SRQAttrs describes a shared receive queue. It is a plain value.
type SRQAttrs struct {
	// IA and PZ are its adapter and its zone.
	IA *IA
	PZ *PZ
	// SRQOptions are its present ones, with the defaults filled in.
	SRQOptions
	// LowWatermark is the one that is waiting to fire, or zero.
	LowWatermark int
	// Available is the receives that haven't completed, and Outstanding those whose events haven't been taken.
	Available, Outstanding int
}

// An SRQ is a shared receive queue: one pool of receives for many endpoints of a zone. A receive completes on the
// dispatcher of the endpoint whose message took it. It is safe for concurrent use.
type SRQ struct {
	object
	pz          *PZ
	srq         *verbs.SRQ
	outstanding atomic.Int64

	// These are under ia.mu.
	watermark   int
	dispatchers map[*EVD]int // with the number of its connected endpoints that each serves

	mu      sync.Mutex // taken last
	options SRQOptions
	cookies []uint64
	free    []uint32 // places in cookies
	request [1]verbs.RecvRequest
}

// NewSRQ creates a shared receive queue, which the caller must close. It needs [verbs.Capabilities.SharedReceive].
func (pz *PZ) NewSRQ(options SRQOptions) (*SRQ, error) {
	ia, err := enter(pz, SubHandlePZ)
	if err != nil {
		return nil, err
	}
	defer ia.mu.Unlock()
	limits := &ia.attrs.Limits
	err = cmp.Or(checkCount("the depth", options.Depth, limits.QueueDepth, SubArg3), checkCount("Segments", options.Segments, limits.Pieces, SubArg3))
	if err != nil {
		return nil, err
	}
	options.Depth = cmp.Or(options.Depth, min(defaultDepth, limits.QueueDepth))
	options.Segments = cmp.Or(options.Segments, min(defaultSegments, limits.Pieces))
	shared, err := pz.pd.NewSRQ(verbs.SRQOptions{Depth: options.Depth, Pieces: options.Segments})
	if err != nil {
		return nil, translate(err, SubResourceSRQ, SubArg3)
	}
	srq := &SRQ{pz: pz, srq: shared, options: options, dispatchers: map[*EVD]int{}}
	srq.request[0].Local = make([]verbs.Piece, 0, options.Segments)
	ia.srqs[shared] = srq
	ia.admit(srq, kindSRQ, &pz.object)
	return srq, nil
}

// PostRecv offers memory for one message to any of the queue's endpoints. With Depth of them posted it
// returns [ErrInsufficientResources].
func (srq *SRQ) PostRecv(cookie uint64, local ...verbs.Piece) error {
	if err := live(srq, SubHandleSRQ); err != nil {
		return err
	}
	srq.mu.Lock()
	defer srq.mu.Unlock()
	if len(local) > srq.options.Segments {
		return tooManySegments(len(local), srq.options.Segments)
	}
	// The device frees a place before its completion is taken, so its own limit wouldn't bound those.
	if srq.posted() >= srq.options.Depth {
		if err := srq.makeRoom(); err != nil {
			return err
		}
	}
	if len(srq.free) == 0 {
		srq.free = append(srq.free, uint32(len(srq.cookies)))
		srq.cookies = append(srq.cookies, 0)
	}
	place := srq.free[len(srq.free)-1]
	r := &srq.request[0]
	r.ID, r.Local = sharedID|uint64(place), append(r.Local[:0], local...)
	if _, err := srq.srq.PostRecv(srq.request[:]); err != nil {
		return translate(err, SubResourceSRQ, SubArg3)
	}
	srq.cookies[place], srq.free = cookie, srq.free[:len(srq.free)-1]
	srq.outstanding.Add(1)
	return nil
}

// posted counts the receives whose completions haven't been seen. It needs mu.
func (srq *SRQ) posted() int { return len(srq.cookies) - len(srq.free) }

// makeRoom looks for completions that the program hasn't asked for yet. It gives up mu meanwhile.
func (srq *SRQ) makeRoom() error {
	srq.mu.Unlock()
	ia, err := enter(srq, SubHandleSRQ)
	if err == nil {
		srq.available()
		ia.mu.Unlock()
	}
	if srq.mu.Lock(); err == nil && srq.posted() >= srq.options.Depth {
		return errSRQFull
	}
	return err
}

var errSRQFull = &Error{
	Code: ErrInsufficientResources, Subtype: SubResourceSRQ,
	Reason: "the shared receive queue is full; take events, then post again",
}

// completed frees a place, and returns its cookie.
func (srq *SRQ) completed(place uint32) uint64 {
	srq.mu.Lock()
	defer srq.mu.Unlock()
	srq.free = append(srq.free, place)
	return srq.cookies[place]
}

// taken notes that the event of a receive is gone, if that was one of a shared queue.
func (srq *SRQ) taken() {
	if srq != nil {
		srq.outstanding.Add(-1)
	}
}

// available counts the receives that haven't completed. The caller has ia.mu.
func (srq *SRQ) available() int {
	for evd := range srq.dispatchers {
		evd.lock()
		evd.reap(evd.length)
		evd.mu.Unlock()
	}
	srq.mu.Lock()
	defer srq.mu.Unlock()
	return srq.posted()
}

// SetLowWatermark asks for one [EventLowWatermark] on [IA.AsyncEVD] when fewer than so many receives are available,
// which may be at once. Zero withdraws the request.
func (srq *SRQ) SetLowWatermark(watermark int) error {
	ia, err := enter(srq, SubHandleSRQ)
	if err != nil {
		return err
	}
	defer ia.mu.Unlock()
	if err := checkCount("the watermark", watermark, srq.options.Depth, SubArg2); err != nil {
		return err
	}
	if err := srq.srq.SetLimit(watermark); err != nil {
		return translate(err, SubResourceSRQ, SubArg2)
	}
	if srq.watermark = watermark; srq.available() < watermark {
		srq.reportLow()
		return translate(srq.srq.SetLimit(0), SubResourceSRQ, SubArg2)
	}
	return nil
}

// reportLow needs ia.mu.
func (srq *SRQ) reportLow() {
	if srq.watermark > 0 {
		srq.watermark = 0
		srq.ia.async.deliver(EventLowWatermark, nil, EventDetail{SRQ: srq})
	}
}

// Resize changes the depth, and keeps the receives. It fails with [ErrInvalidState] if that is below the number outstanding,
// or the watermark. Growing needs [verbs.Capabilities.SharedResize].
func (srq *SRQ) Resize(depth int) error {
	ia, err := enter(srq, SubHandleSRQ)
	if err != nil {
		return err
	}
	defer ia.mu.Unlock()
	if limit := ia.attrs.Limits.QueueDepth; depth < 1 || depth > limit {
		return failure(ErrInvalidParameter, SubArg2, "the depth is %d, but this adapter takes 1 to %d", depth, limit)
	}
	srq.mu.Lock()
	defer srq.mu.Unlock()
	if outstanding := int(srq.outstanding.Load()); depth < max(outstanding, srq.watermark) {
		return failure(ErrInvalidState, SubSRQInUse, "%d receives are outstanding and the watermark is %d; the depth can't be less", outstanding, srq.watermark)
	}
	if err := srq.srq.Resize(depth); err != nil {
		return translate(err, SubResourceSRQ, SubArg2)
	}
	srq.options.Depth = depth
	return nil
}

// Query describes the queue.
func (srq *SRQ) Query() (SRQAttrs, error) {
	ia, err := enter(srq, SubHandleSRQ)
	if err != nil {
		return SRQAttrs{}, err
	}
	defer ia.mu.Unlock()
	available := srq.available()
	return SRQAttrs{
		IA: ia, PZ: srq.pz, SRQOptions: srq.options, LowWatermark: srq.watermark,
		Available: available, Outstanding: int(srq.outstanding.Load()),
	}, nil
}

// Close releases the queue, and drops its receives without events. It fails with [ErrInvalidState] while an endpoint uses it.
func (srq *SRQ) Close() error {
	return closeMember(srq, SubHandleSRQ, func() error { return srq.unused(SubSRQInUse, "endpoints") })
}

func (srq *SRQ) destroy() error {
	err := srq.srq.Close()
	srq.ia.mu.Lock()
	defer srq.ia.mu.Unlock()
	delete(srq.ia.srqs, srq.srq)
	srq.ia.dismiss(srq, &srq.pz.object)
	return translate(err, NoSubtype, NoSubtype)
}
