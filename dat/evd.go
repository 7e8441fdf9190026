package dat

import (
	"cmp"
	"errors"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/verbs"
)

// Streams is a set of the sources of events that a dispatcher takes, with DAT's values. Any can be combined.
type Streams uint16

const (
	// StreamSoftware is [EVD.Post].
	StreamSoftware Streams = 0x001
	// StreamRequest is a service point's connection requests.
	StreamRequest Streams = 0x010
	// StreamTransfer is an endpoint's completions.
	StreamTransfer Streams = 0x020
	// StreamConnection is an endpoint's changes of state.
	StreamConnection Streams = 0x040
	// StreamBind is the completions of [RMR.Bind], which come among an endpoint's other requests.
	StreamBind Streams = 0x080
	// StreamAsync is errors and watermarks. Only [IA.AsyncEVD] gets any.
	StreamAsync Streams = 0x100

	allStreams = StreamSoftware | StreamRequest | StreamTransfer | StreamConnection | StreamBind | StreamAsync
)

const (
	defaultLength = 1024
	maxLength     = 1 << 20
	// maxEvents is what a dispatcher that has overflowed keeps.
	maxEvents = 2 * maxLength
	// minCQDepth leaves room for suppressed completions, which the program needn't count in a dispatcher's length.
	minCQDepth = 256
)

// EVDOptions configures an event dispatcher. The zero value works.
type EVDOptions struct {
	// Length is how many events can wait; by default 1024, or the adapter's limit. At that, [EVD.Post] fails and connection
	// requests are held back. Other events are kept beyond it, with an [EventOverflow].
	Length int
	// Streams is what it takes; by default all.
	Streams Streams
	// CNO, if set, is told of its events.
	CNO *CNO
}

// EVDAttrs describes an event dispatcher. It is a plain value.
type EVDAttrs struct {
	// IA is its adapter.
	IA *IA
	// EVDOptions are its present ones, with the defaults filled in.
	EVDOptions
	// Enabled and Waitable are as [EVD.SetEnabled] and [EVD.SetWaitable] left them.
	Enabled, Waitable bool
	// Notification has Unsignalled and Solicited if one of its endpoints has them in its options.
	Notification Flags
}

// An EVD is an event dispatcher: a queue of events, in the order in which each source had them. It is safe for
// concurrent use, but while one goroutine waits on it, no other can take events.
type EVD struct {
	object
	cq       *verbs.CQ // nil without StreamTransfer or StreamBind
	streams  Streams
	discards bool

	mu      progress.Owner
	wanted  atomic.Int32  // goroutines that are blocked on mu, which a waiter holds while it spins
	waiting atomic.Uint32 // 1 during Wait
	wake    chan struct{} // for a waiter that sleeps

	// The rest is under mu.
	queue                  eventQueue
	length, cqDepth        int
	dead                   bool
	disabled, unwaitable   bool
	asleep                 bool
	evicted                bool // the waiter must go, even if the dispatcher is waitable again
	notified               bool // an event that ends a wait has come during it
	overflowed, lost       bool // each is reported once, until the queue is empty again
	behind                 bool // the watcher left completions in cq
	unsignalled, solicited int  // streams that can have events which notify nobody
	roomMade               chan struct{}
	cno                    *CNO
	reaper
	watcher
	spin   spinContext
	counts struct{ waits, blocked, found, notFound, connections uint64 }
}

// NewEVD creates an event dispatcher, which is enabled and waitable. The caller must close it.
func (ia *IA) NewEVD(options EVDOptions) (*EVD, error) {
	if _, err := enter(ia, SubHandleIA); err != nil {
		return nil, err
	}
	defer ia.mu.Unlock()
	if options.CNO != nil {
		if err := memberOf(ia, options.CNO, SubHandleCNO); err != nil {
			return nil, err
		}
	}
	if err := ia.room(kindEVD, ia.attrs.Limits.CompletionQueues, SubResourceEVD); err != nil {
		return nil, err
	}
	evd, err := ia.newEVD(options)
	if err != nil {
		return nil, err
	}
	ia.admit(evd, kindEVD)
	evd.attachCNO(options.CNO)
	return evd, nil
}

func (ia *IA) newEVD(options EVDOptions) (*EVD, error) {
	limit := ia.attrs.Limits.CQDepth
	if err := checkCount("the length", options.Length, limit, SubArg2); err != nil {
		return nil, err
	}
	if unknown := options.Streams &^ allStreams; unknown != 0 {
		return nil, failure(ErrInvalidParameter, SubArg4, "the streams %#x are unknown", uint16(unknown))
	}
	evd := &EVD{streams: cmp.Or(options.Streams, allStreams), length: cmp.Or(options.Length, min(defaultLength, limit)), wake: make(chan struct{}, 1)}
	evd.ia, evd.spin.wanted = ia, &evd.wanted
	if evd.streams&(StreamTransfer|StreamBind) != 0 {
		evd.cqDepth = min(max(evd.length, minCQDepth), limit)
		cq, err := ia.device.NewCQ(verbs.CQOptions{Depth: evd.cqDepth})
		if err != nil {
			return nil, translate(err, SubResourceEVD, SubArg2)
		}
		evd.cq = cq
	}
	return evd, nil
}

// lock takes mu, from a spinning waiter too.
func (evd *EVD) lock() {
	if !evd.mu.TryLock() {
		evd.lockSlowly()
	}
}

func (evd *EVD) lockSlowly() {
	evd.wanted.Add(1)
	evd.mu.Lock()
	evd.wanted.Add(-1)
}

// acquire locks the dispatcher, if it is open.
func (evd *EVD) acquire() error {
	if err := live(evd, SubHandle1); err != nil {
		return err
	}
	if evd.lock(); evd.dead {
		evd.mu.Unlock()
		return invalidHandle(SubHandle1)
	}
	return nil
}

// Post adds an [EventSoftware] with a cookie. It needs [StreamSoftware], and returns [ErrQueueFull] at the dispatcher's length.
func (evd *EVD) Post(cookie uint64) error {
	if err := evd.acquire(); err != nil {
		return err
	}
	defer evd.mu.Unlock()
	switch {
	case evd.streams&StreamSoftware == 0:
		return failure(ErrInvalidHandle, SubHandle1, "the dispatcher was made without StreamSoftware")
	case evd.queue.len() >= evd.length:
		return ErrQueueFull
	}
	evd.push(Event{Kind: EventSoftware, Cookie: cookie}, nil, true)
	return nil
}

// Resize changes the length, and loses no event. It fails with [ErrInvalidState] if more than that are waiting, or a goroutine is.
func (evd *EVD) Resize(length int) error {
	if err := evd.acquire(); err != nil {
		return err
	}
	defer evd.mu.Unlock()
	limit := evd.ia.attrs.Limits.CQDepth
	if length < 1 || length > limit {
		return failure(ErrInvalidParameter, SubArg2, "the length is %d, but this adapter takes 1 to %d", length, limit)
	}
	if evd.waiting.Load() != 0 {
		return errWaiter
	}
	if evd.reap(evd.length); evd.queue.len() > length {
		return failure(ErrInvalidState, SubEVDInUse, "%d events wouldn't fit; dequeue some first", evd.queue.len())
	}
	// A deep completion queue harms nothing, so it only ever grows.
	if evd.cq != nil && length > evd.cqDepth {
		if err := evd.cq.Resize(length); err != nil {
			return translate(err, SubResourceEVD, SubArg2)
		}
		evd.cqDepth = length
	}
	evd.length = length
	evd.offerRoom()
	return nil
}

// SetEnabled says whether events reach the dispatcher's CNO. It changes nothing for [EVD.Wait].
func (evd *EVD) SetEnabled(enabled bool) error {
	if err := evd.acquire(); err != nil {
		return err
	}
	defer evd.mu.Unlock()
	if evd.disabled == enabled {
		evd.disabled = !enabled
		evd.announceAll()
	}
	return nil
}

// SetWaitable says whether [EVD.Wait] works. Without, it returns [ErrInvalidState], and so does a wait that is under way.
func (evd *EVD) SetWaitable(waitable bool) error {
	if err := evd.acquire(); err != nil {
		return err
	}
	defer evd.mu.Unlock()
	if evd.unwaitable = !waitable; evd.unwaitable && evd.waiting.Load() != 0 {
		evd.evicted = true
		signal(evd.wake)
	}
	return nil
}

// SetCNO replaces the dispatcher's notification object, which may be nil. The new one is told of the events that are waiting.
func (evd *EVD) SetCNO(cno *CNO) error {
	ia, err := enter(evd, SubHandle1)
	if err != nil {
		return err
	}
	defer ia.mu.Unlock()
	if cno != nil {
		if err := memberOf(ia, cno, SubHandleCNO); err != nil {
			return err
		}
	}
	evd.attachCNO(cno)
	return nil
}

// attachCNO needs ia.mu.
func (evd *EVD) attachCNO(cno *CNO) {
	evd.lock()
	defer evd.mu.Unlock()
	old := evd.cno
	if old == cno {
		return
	}
	if evd.cno = cno; cno != nil {
		cno.users++
		evd.announceAll()
		evd.watch()
	}
	if old != nil {
		old.users--
		old.retract(evd, 0)
		evd.unwatch()
	}
}

// Query describes the dispatcher.
func (evd *EVD) Query() (EVDAttrs, error) {
	if err := evd.acquire(); err != nil {
		return EVDAttrs{}, err
	}
	defer evd.mu.Unlock()
	attrs := EVDAttrs{
		IA: evd.ia, EVDOptions: EVDOptions{Length: evd.length, Streams: evd.streams, CNO: evd.cno},
		Enabled: !evd.disabled, Waitable: !evd.unwaitable,
	}
	if evd.unsignalled > 0 {
		attrs.Notification |= Unsignalled
	}
	if evd.solicited > 0 {
		attrs.Notification |= Solicited
	}
	return attrs, nil
}

// Counters returns, in a new map, the number of waits ("wait"), of those that slept ("wait_blocked"), of dequeues ("dequeue",
// "dequeue_found", "dequeue_not_found"), and of the events about connections ("conn_callback").
func (evd *EVD) Counters() (map[string]uint64, error) {
	if err := evd.acquire(); err != nil {
		return nil, err
	}
	defer evd.mu.Unlock()
	c := &evd.counts
	return map[string]uint64{
		"wait": c.waits, "wait_blocked": c.blocked, "conn_callback": c.connections,
		"dequeue": c.found + c.notFound, "dequeue_found": c.found, "dequeue_not_found": c.notFound,
	}, nil
}

// Close releases the dispatcher with its events, and ends a wait with [ErrAbort]. It fails with [ErrInvalidState] while
// an endpoint or a service point uses it. Connection requests among the events are refused.
func (evd *EVD) Close() error {
	return closeMember(evd, SubHandle1, func() error {
		if evd == evd.ia.async {
			return failure(ErrInvalidState, SubEVDAsync, "the asynchronous dispatcher is closed with its adapter")
		}
		return evd.unused(SubEVDInUse, "endpoints or service points")
	})
}

func (evd *EVD) destroy() error {
	evd.ia.mu.Lock()
	evd.attachCNO(nil)
	evd.ia.dismiss(evd)
	evd.ia.mu.Unlock()
	return evd.shut()
}

func (evd *EVD) shut() error {
	evd.lock()
	evd.dead = true
	signal(evd.wake)
	var unseen []*CR
	for evd.queue.len() > 0 {
		var event Event
		if evd.pop(&event); event.Detail != nil && event.Detail.CR != nil {
			unseen = append(unseen, event.Detail.CR)
		}
	}
	evd.mu.Unlock()
	var errs []error
	for _, cr := range unseen {
		errs = append(errs, cr.abandon())
	}
	if evd.cq != nil {
		evd.watchers.Wait()
		errs = append(errs, translate(evd.cq.Close(), NoSubtype, NoSubtype))
	}
	return errors.Join(errs...)
}
