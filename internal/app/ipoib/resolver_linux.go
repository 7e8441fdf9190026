package ipoib

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/app/ipoib/neighbour"
	"github.com/darter-rdma/darter/internal/app/ipoib/tun"
	wire "github.com/darter-rdma/darter/internal/wire/ipoib"
)

const (
	// mailbox is how many messages wait for the resolver, or from it. Those that find no room are repeated in time.
	mailbox = 1024
	// forAnswers is the part of that room that the interface's own questions leave free.
	forAnswers = mailbox / 4
	// crowd is the most messages that are taken for one view.
	crowd = 64
	// calm is the least time between two listings of the routes.
	calm = 20 * time.Millisecond
	// warnEvery keeps a neighbour from filling the log.
	warnEvery = time.Second
)

// A resolver runs the table of neighbours, and is its [neighbour.Host]. Workers use only the first group of fields.
type resolver struct {
	fabric   *fabric
	view     atomic.Pointer[view]
	wanted   chan netip.Addr
	arrivals chan arrival

	tun     *tun.Interface
	workers []*worker
	table   *neighbour.Table
	binder  *binder
	made    *link // for the message that the table is taking
	routes  []tun.Route
	router  bool
	links   map[netip.Addr]*link
	retired []*link // those that only the published view still has
	changed bool    // since that was published
	warn    func(string)
	warned  time.Time
}

// An arrival is a message that a worker has received.
type arrival struct {
	wire.Message
	lid, udpPort uint16
}

func (a *arrival) peer() *neighbour.Peer {
	return &neighbour.Peer{Link: a.From, Traits: a.Traits, LID: a.lid, UDPPort: a.udpPort}
}

// A notice is one that a worker is to send. It holds its link.
type notice struct {
	frame []byte
	link  *link
}

func newResolver(f *fabric, t *tun.Interface, warn func(string)) *resolver {
	r := &resolver{
		fabric: f, wanted: make(chan netip.Addr, mailbox), arrivals: make(chan arrival, mailbox),
		tun: t, binder: newBinder(f.linkTo), links: make(map[netip.Addr]*link), warn: warn,
	}
	r.table = neighbour.NewTable(r)
	return r
}

// start publishes the first view.
func (r *resolver) start() error {
	err := r.followSettings()
	r.publish()
	return err
}

func (r *resolver) run(ctx context.Context) error {
	var tick, relist <-chan time.Time
	var listed time.Time
	for {
		if tick == nil && !r.table.Idle() {
			tick = time.After(neighbour.TickEvery)
		}
		select {
		case <-ctx.Done():
			return nil
		case addr := <-r.wanted:
			r.table.Want(addr, time.Now())
		case a := <-r.arrivals:
			r.take(&a)
			for range min(len(r.arrivals), crowd-1) {
				a = <-r.arrivals
				r.take(&a)
			}
		case job := <-r.binder.done:
			r.resume(job)
			for range len(r.binder.done) {
				r.resume(<-r.binder.done)
			}
		case <-tick:
			tick = nil
			r.table.Tick(time.Now())
		case <-r.tun.Changed():
			if relist == nil {
				relist = time.After(calm - time.Since(listed))
			}
		case <-relist:
			if err := r.followSettings(); err != nil {
				return err
			}
			relist, listed = nil, time.Now()
		}
		if r.changed {
			r.publish()
		}
	}
}

// take gives a message to the table, or first to the binder if it needs a link.
func (r *resolver) take(a *arrival) {
	switch {
	case !r.binder.busyWith(a.Sender) && !r.table.Binds(&a.Message, a.lid, a.udpPort):
		r.table.Take(&a.Message, a.lid, a.udpPort, time.Now())
	case !r.binder.add(a, time.Now()):
		r.workers[0].count(DroppedRefused, 1)
	}
}

// resume takes the messages that have waited for a link.
func (r *resolver) resume(job *binding) {
	a := &job.cause
	if r.binder.finish(job, time.Now()); job.err != nil {
		r.complain(fmt.Sprintf("the neighbour %v can't be reached: %v", a.Sender, job.err))
	}
	r.made = job.link
	if r.table.Take(&a.Message, a.lid, a.udpPort, time.Now()); r.made != nil { // the table has lost interest meanwhile
		r.made.release()
		r.made = nil
	}
	for i := range job.held {
		r.take(&job.held[i])
	}
}

func (r *resolver) followSettings() error {
	settings, err := r.tun.Settings()
	if err == nil {
		r.routes, r.router, r.changed = settings.Routes, settings.Forwards, true
		r.table.SetAddresses(settings.Addresses, time.Now())
	}
	return err
}

// publish lets go of the old links last, so a worker that finds one closed has been told of the new view.
func (r *resolver) publish() {
	r.view.Store(&view{r.routes, maps.Clone(r.links), r.fabric.broadcast})
	for _, w := range r.workers {
		w.alert()
	}
	for _, l := range r.retired {
		l.release()
	}
	r.retired, r.changed = nil, false
}

func (r *resolver) releaseLinks() {
	r.binder.close()
	for addr := range r.links {
		r.Unbind(addr)
	}
	r.publish()
}

// Send leaves that to the first worker, whose queue pair is the one in the link-layer address.
func (r *resolver) Send(m wire.Message) {
	m.From, m.Traits, m.Router = r.fabric.self.Link, r.fabric.self.Traits, r.router
	l, first := r.fabric.broadcast, r.workers[0]
	if m.Unicast() {
		l = r.links[m.Target]
	}
	if room := mailbox - len(first.notices); room == 0 || room <= forAnswers && m.Kind == wire.Question {
		first.count(DroppedRefused, 1)
		return
	}
	l.hold()
	first.notices <- notice{m.Append(nil), l} // nobody else takes that room
	offer(first.wake, struct{}{})
}

func (r *resolver) Bind(addr netip.Addr, _ neighbour.Peer) bool {
	if r.made == nil {
		return false
	}
	r.Unbind(addr)
	r.links[addr], r.made, r.changed = r.made, nil, true
	return true
}

func (r *resolver) Unbind(addr netip.Addr) {
	if l := r.links[addr]; l != nil {
		delete(r.links, addr)
		r.retired, r.changed = append(r.retired, l), true
	}
}

func (r *resolver) Used(addr netip.Addr) bool { return r.links[addr].used.Swap(false) }

func (r *resolver) Conflict(addr netip.Addr, other wire.LinkAddr) {
	r.complain(fmt.Sprintf("the interface at %v has the address %v too; give one of them another", other, addr))
}

func (r *resolver) complain(text string) {
	if r.warn != nil && time.Since(r.warned) >= warnEvery {
		r.warned = time.Now()
		r.warn(text)
	}
}

// offer sends a value if there is room, and reports whether there was.
func offer[T any](c chan<- T, value T) bool {
	select {
	case c <- value:
		return true
	default:
		return false
	}
}
