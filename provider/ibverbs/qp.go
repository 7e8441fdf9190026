package ibverbs

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// spareSends is the room in a send queue for the provider's own requests: the greetings, or a marker.
	spareSends = 4
	// batchSize is the most requests that a library gets in one call.
	batchSize = 32
	psnLimit  = 1 << 24
)

type qp struct {
	device     *device
	pd         *pd
	shared     *srq // or nil
	options    verbs.QPOptions
	notify     driver.Notifier
	number     uint32
	datagram   bool
	ethernet   bool
	plainOps   uint32    // a bit for each verbs.Op
	flags      [8]uint32 // by verbs.Flags
	send, recv ledger
	spoiled    []verbs.Completion // the shared receives that failed; under the lock of recv.cq

	// Signs of failure, which come from goroutines that can't take mu.
	suspected   atomic.Bool
	reported    atomic.Pointer[verbs.QPError] // by a completion
	announced   atomic.Pointer[verbs.QPError] // by an event
	foreseen    atomic.Pointer[verbs.QPError] // by a post
	lastReceive atomic.Bool
	connectedBy atomic.Uint32 // a port, or zero

	// handshake is full while a connection is being made, or an abandoned attempt cleared away.
	handshake chan struct{}

	mu         sync.Mutex
	raw        *ibv.QP // on iWARP, nil from the end of a connection until the next StateInit
	rawState   uint32
	sends      *ibv.SendBatch
	inline     int     // that raw takes
	bounce     *bounce // for more, or nil
	recvs      *ibv.RecvBatch
	gate       *gate // on siw
	sending    bool  // the adapter gets what is posted
	attrs      verbs.QPAttrs
	firstPSN   uint32
	err        error
	connecting bool
	early      []verbs.RecvRequest // those posted in StateInit, which must outlive a failed attempt
	endpoint   *endpoint           // of a connection by address
	watchdog   watchdog
	groups     map[verbs.GID]*membership
	closed     bool
}

func (p *pd) NewQP(options verbs.QPOptions, send, recv driver.CQ, shared driver.SRQ, notify driver.Notifier) (driver.QP, error) {
	d := p.device
	q := &qp{
		device: d, pd: p, options: options, notify: notify, handshake: make(chan struct{}, 1),
		datagram: options.Type == verbs.Datagram, ethernet: d.wire != "infiniband", flags: d.sendFlags(),
	}
	if q.shared, _ = shared.(*srq); !q.datagram {
		q.plainOps = connectedOps
	}
	sendDepth, recvDepth := options.SendDepth+options.InFlight, options.RecvDepth
	q.sends = ibv.NewSendBatch(min(sendDepth, batchSize), options.SendPieces)
	if q.shared == nil {
		q.recvs = ibv.NewRecvBatch(min(recvDepth, batchSize), options.RecvPieces)
	} else {
		recvDepth = 0
	}
	q.send.init(q, send.(*cq), sendDepth)
	q.recv.init(q, recv.(*cq), recvDepth)
	if d.siw {
		q.gate = newGate(sendDepth)
	}
	q.restoreDefaults()
	q.mu.Lock()
	defer q.mu.Unlock()
	err := q.attach()
	if err == nil {
		err = q.prepare()
	}
	if err != nil {
		return nil, errors.Join(err, q.release())
	}
	q.attrs.State = verbs.StateInit
	return q, nil
}

const (
	defaultReads   = 32
	defaultTimeout = 30 * time.Second
)

func (q *qp) restoreDefaults() {
	reads := min(defaultReads, q.device.limits.Reads)
	q.attrs = verbs.QPAttrs{
		Access:   verbs.RemoteRead | verbs.RemoteWrite | verbs.RemoteAtomic,
		MaxReads: reads, MaxPeerReads: reads, Timeout: defaultTimeout,
	}
	if q.datagram {
		q.attrs.QKey = ibv.DefaultQKey
	}
	q.firstPSN = rand.Uint32N(psnLimit)
}

func (q *qp) attach() error {
	if q.shared != nil {
		q.shared.resizing.RLock()
		defer q.shared.resizing.RUnlock()
		q.shared.use(q.recv.cq, 1)
	}
	if q.send.cq == q.recv.cq {
		return q.recv.cq.attach(q.shared, &q.send, &q.recv)
	}
	if err := q.send.cq.attach(nil, &q.send); err != nil {
		return err
	}
	return q.recv.cq.attach(q.shared, &q.recv)
}

// create makes the adapter's queue pair.
func (q *qp) create() error {
	d := q.device
	init := ibv.QPInit{
		Type: ibv.Reliable, SendCQ: q.send.part.raw, RecvCQ: q.recv.part.raw, Inline: uint32(min(q.options.MaxInline, d.inline)),
		SendDepth: uint32(q.send.places()), SendPieces: uint32(q.options.SendPieces),
	}
	if q.datagram {
		init.Type = ibv.Datagram
	}
	if q.shared != nil {
		init.SRQ = q.shared.raw
	} else {
		init.RecvDepth, init.RecvPieces = q.recv.limit, uint32(q.options.RecvPieces)
	}
	raw, err := q.pd.raw.NewQP(&init)
	if errors.Is(err, syscall.EINVAL) && !d.fatal.Load() {
		// The limits on a queue's depth and on the size of its requests needn't hold together.
		return fmt.Errorf("%w: %s refuses a queue pair so large; lower SendDepth, InFlight, SendPieces or MaxInline", verbs.ErrLimit, d.name)
	} else if err != nil {
		return d.explain("create a queue pair", err)
	}
	q.raw, q.rawState, q.inline = raw, ibv.StateReset, min(int(init.Inline), d.inline)
	if q.number == 0 {
		// On iWARP each connection takes a new queue pair of the adapter's, with a new number.
		number := raw.Number
		if d.iwarp {
			number = d.numbers.Add(1)
		}
		q.number = number
	}
	if c := q.recv.cq; q.shared != nil {
		c.mu.Lock()
		c.sharers[raw.Number] = q
		c.mu.Unlock()
	}
	enrol(d, d.qps, raw, q)
	if q.inline < q.options.MaxInline && q.bounce == nil {
		q.bounce, err = q.pd.newBounce(len(q.send.entries), q.options.MaxInline)
	}
	return err
}

// destroy undoes create.
func (q *qp) destroy() error {
	if q.raw == nil {
		return nil
	}
	d, c, number := q.device, q.recv.cq, q.raw.Number
	strike(d, d.qps, q.raw)
	err := q.raw.Close()
	if errors.Is(err, syscall.EBUSY) && q.pd.freeWindowsOf(q) == nil {
		err = q.raw.Close()
	}
	err, q.raw = d.released("a queue pair", err), nil
	q.drainQueues()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sharers[number] == q {
		delete(c.sharers, number)
	}
	return err
}

func (q *qp) release() error {
	if q.closed = true; q.gate != nil {
		signal(q.gate.news)
	}
	err := errors.Join(q.destroy(), q.bounce.close())
	if q.send.part != nil {
		q.send.cq.detach(nil, &q.send)
	}
	if q.recv.part != nil {
		q.recv.cq.detach(q.shared, &q.recv)
	}
	if q.shared != nil {
		q.shared.use(q.recv.cq, -1)
	}
	return err
}

func (q *qp) Number() uint32 { return q.number }

func (q *qp) Close() error {
	q.handshake <- struct{}{}
	defer func() { <-q.handshake }()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil
	}
	q.end(endedHere)
	q.dropEndpoint()
	return q.release()
}
