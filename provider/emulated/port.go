package emulated

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/mux"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft/mail"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/sys"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

// A port is the receiving side of all lanes. Queue pairs share it as package mail describes, and the
// lines of an exchange run under its own link.
type port struct {
	device  *device
	pd      *verbs.PD
	cq      *verbs.CQ
	buffers *verbs.MR // depth for each lane
	lanes   []*lane
	depth   int
	stride  int
	turn    atomic.Uint32 // of the lanes, for new connections

	// These belong to the owner of the office's link.
	office      mail.Office[wire.Header]
	crowd       rc.Crowd
	alarm       progress.Alarm
	armed       bool
	completions [32]verbs.Completion
	polled      []verbs.Completion // those yet to be handled
	header      wire.Header        // of the datagram at hand
	emptied     []refill           // by lane
	exchange    *mux.Exchange      // nil until it is opened
	answering   chan struct{}      // has a token for each answer to a stranger

	// bounces has the headers of datagrams that nobody was there for, and bounced wakes the watcher.
	bounces chan wire.Header
	bounced chan struct{}

	mu       sync.RWMutex
	sessions map[wire.ID]*session
	failure  atomic.Pointer[verbs.QPError]
	failed   chan struct{} // is closed once there is one
}

// A refill is the receives that a lane is to get back.
type refill struct {
	requests [32]verbs.RecvRequest
	pieces   [32]verbs.Piece
	count    int
}

func openPort(d *device, options Options) (_ *port, err error) {
	const line = 64 // which also keeps short datagrams from sharing one set of the cache
	p := &port{
		device: d, depth: options.Depth, stride: line + d.over.Limits().DatagramSize, emptied: make([]refill, options.QueuePairs),
		sessions: make(map[wire.ID]*session), answering: make(chan struct{}, maxAnswers), failed: make(chan struct{}),
		bounces: make(chan wire.Header, options.Depth), bounced: make(chan struct{}, 1),
	}
	receives := options.QueuePairs * p.depth
	if p.pd, err = d.over.NewPD(); err != nil {
		return nil, err
	}
	if p.cq, err = d.over.NewCQ(verbs.CQOptions{Depth: receives}); err == nil {
		p.buffers, err = p.pd.Register(make([]byte, receives*p.stride), verbs.MROptions{Access: verbs.LocalWrite})
	}
	for len(p.lanes) < options.QueuePairs && err == nil {
		var l *lane
		if l, err = p.openLane(p.depth); err == nil {
			p.lanes = append(p.lanes, l)
		}
	}
	for i := 0; i < receives && err == nil; i++ {
		p.repost(i)
		err = p.postReceives()
	}
	if err != nil {
		return nil, errors.Join(err, p.close())
	}
	link := &p.office.Link
	link.InitAlone(d.Monitor())
	p.alarm.Init(link)
	d.Guard(link)
	link.Lock()
	defer link.Release()
	d.Go(p.watch)
	return p, link.Attach(p, nil)
}

func (p *port) watch(ctx context.Context) {
	for {
		select {
		case <-p.cq.Notified():
			p.office.Link.Signal()
		case <-p.bounced:
			p.office.Link.Signal()
		case <-ctx.Done():
			return
		}
	}
}

// stop ends all receiving, once there is no queue pair.
func (p *port) stop() {
	link := &p.office.Link
	link.Lock()
	defer link.Release()
	link.Detach()
	if p.alarm.Stop(); p.exchange != nil {
		p.exchange.Abandon(verbs.ErrClosed)
	}
}

func (p *port) close() (err error) {
	for _, l := range p.lanes {
		err = errors.Join(err, l.close())
	}
	if p.buffers != nil {
		err = errors.Join(err, p.buffers.Close())
	}
	if p.cq != nil {
		err = errors.Join(err, p.cq.Close())
	}
	return errors.Join(err, p.pd.Close())
}

func (p *port) nextLane() *lane { return p.lanes[p.turn.Add(1)%uint32(len(p.lanes))] }

func (p *port) flush() {
	for _, l := range p.lanes {
		l.flush()
	}
}

// share returns how many packets a peer may have on their way. It needs no link.
func (p *port) share() int { return max(p.depth/p.crowd.Size(), 1) }

// OpenExchange implements mux.Provider.
func (d *device) OpenExchange(timeout time.Duration) (*mux.Exchange, error) {
	p := d.port
	p.office.Link.Lock()
	defer p.office.Link.Unlock()
	if p.exchange != nil {
		return nil, fmt.Errorf("the emulated device is %w by another node, or has been; open one for each", verbs.ErrInUse)
	}
	p.office.Enter() // whoever sleeps on its lines relies on the background
	p.exchange = mux.New(mux.Config{Link: &p.office.Link, Now: progress.Now, Flush: p.flush, Room: p.depth, Crowd: &p.crowd, Timeout: timeout})
	return p.exchange, nil
}

// countLines returns the exchange's counters. It takes the link itself.
func (p *port) countLines() (_ rc.Counters, malformed uint64) {
	p.office.Link.Lock()
	defer p.office.Link.Unlock()
	if p.exchange == nil {
		return rc.Counters{}, 0
	}
	return p.exchange.Counters, p.exchange.Malformed
}

// The rest of this file is for the owner of the link.

func (p *port) poll() bool {
	n, err := p.cq.Poll(p.completions[:])
	p.fail(err)
	p.polled = p.completions[:n]
	return n > 0
}

func (p *port) repost(buffer int) {
	r := &p.emptied[buffer/p.depth]
	r.pieces[r.count] = p.buffers.Slice(buffer*p.stride, p.stride)
	r.requests[r.count] = verbs.RecvRequest{ID: uint64(buffer), Local: r.pieces[r.count:][:1]}
	r.count++
}

func (p *port) postReceives() (err error) {
	for i, l := range p.lanes {
		if r := &p.emptied[i]; r.count > 0 {
			_, failed := l.qp.PostRecv(r.requests[:r.count])
			r.count, err = 0, cmp.Or(err, failed)
		}
	}
	return err
}

// fail ends every connection, unless err is nil.
func (p *port) fail(err error) {
	if err == nil || p.failure.Load() != nil {
		return
	}
	failure := &verbs.QPError{Status: verbs.StatusRetryExceeded, Reason: fmt.Sprintf("the datagrams of %s have failed: %v", p.device.over.Transport(), err)}
	p.failure.Store(failure)
	close(p.failed)
	p.device.LogAside(slog.LevelError, "device failed", slog.Any("error", err))
	if p.exchange != nil {
		p.exchange.Abandon(failure)
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, s := range p.sessions {
		if c := s.conn.Load(); c != nil {
			p.office.List(&c.box)
		}
	}
}

// Advance implements progress.Engine.
func (p *port) Advance() bool {
	if p.exchange == nil {
		p.office.Link.Outlet.Queued = true // spinning is left to the queue pairs' links, which needn't copy
	}
	_, received := p.dispatch(nil, progress.Now())
	return received
}

func (p *port) Linger() bool { return p.Advance() }

func (p *port) Rest() (sys.Interest, bool) {
	if !p.armed {
		p.armed = true
		if p.fail(p.cq.Arm(verbs.ArmNext)); len(p.polled) == 0 {
			p.poll()
		}
	}
	idle := len(p.polled)+len(p.bounces) == 0 && !p.office.Listed()
	if x := p.exchange; x != nil {
		idle = x.Settle() && idle
		p.flush()
		p.alarm.Set(x.Deadline())
	}
	return 0, idle
}

// Rouse implements progress.Engine. A queue can't be disarmed, so it fires once more.
func (*port) Rouse() {}

func (p *port) Signalled() sys.Interest {
	p.armed = false
	return 0
}
