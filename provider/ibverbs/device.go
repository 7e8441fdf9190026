package ibverbs

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/verbs"
)

// The vendors of Linux's software adapters.
const (
	siwVendor = 0x626d74
	rxeVendor = 0xffffff
)

// siwPadding is the depth of a queue that fills the first MiB of a context's mappings. siw's library takes
// one offset in there for a failure, and could then create nothing more.
const siwPadding = 1 << 15

// A device has a context of its own, so that it shares events with no other.
//
// Locks are taken in this order: a queue pair's handshake, its mu, a completion queue's, a shared receive
// queue's or a domain's, the device's.
type device struct {
	options  Options
	log      *slog.Logger
	name     string
	context  *ibv.Context
	attr     ibv.DeviceAttr
	iwarp    bool
	siw, rxe bool
	wire     string
	inline   int // that the adapter itself takes
	caps     verbs.Capabilities
	limits   verbs.Limits

	padding  *ibv.CQ // on siw
	channel  *ibv.CompChannel
	readers  []*reader
	eventMu  sync.Mutex // held from taking an asynchronous event until it has had its effect
	notify   atomic.Pointer[func(verbs.Event)]
	fatal    atomic.Bool
	disowned atomic.Bool          // that is because of changedUser
	lost     chan struct{}        // closed once fatal is set
	home     atomic.Pointer[port] // nil if it must be read again
	numbers  atomic.Uint32        // of the queue pairs on iWARP

	life   sync.RWMutex // shared by the calls that hold no object, and so can meet Close
	closed bool

	mu      sync.Mutex
	qps     map[ibv.Ref]*qp
	cqs     map[ibv.Ref]*cq
	srqs    map[ibv.Ref]*srq
	manager *manager // nil until it is needed
}

func openDevice(adapter *ibv.Device, options Options) (*device, error) {
	context, err := adapter.Open()
	if err != nil {
		return nil, explainNode(adapter.Name(), adapter.Node(), "ib_uverbs", err)
	}
	d := &device{
		options: options, name: adapter.Name(), context: context, iwarp: adapter.Transport == ibv.TransportIWARP,
		log:  options.Logger.With("device", "ibverbs", "adapter", adapter.Name()),
		lost: make(chan struct{}), qps: map[ibv.Ref]*qp{}, cqs: map[ibv.Ref]*cq{}, srqs: map[ibv.Ref]*srq{},
	}
	if err := d.start(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *device) start() (err error) {
	if d.attr, err = d.context.Query(); err != nil {
		return d.explain("query the adapter", err)
	}
	d.siw, d.rxe = d.iwarp && d.attr.Vendor == siwVendor, !d.iwarp && d.attr.Vendor == rxeVendor
	home, err := d.homePort()
	if err != nil {
		return err
	}
	if d.channel, err = d.context.NewCompChannel(); err != nil {
		return d.explain("create a completion channel", err)
	}
	if d.siw {
		if d.padding, err = d.context.NewCQ(siwPadding, nil); err != nil {
			return d.explain("create a completion queue", err)
		}
	}
	if err := d.describe(home); err != nil {
		return err
	}
	receiver := ibv.NewReceiver()
	for fd, next := range map[int32]func() error{
		d.context.EventFD: d.takeEvent,
		d.channel.FD:      func() error { return d.takeNotification(receiver) },
	} {
		r, err := startReader(fd, next, d.lose)
		if err != nil {
			return d.explain("watch for events", err)
		}
		d.readers = append(d.readers, r)
	}
	return nil
}

func (d *device) Describe() (string, verbs.Capabilities, verbs.Limits) {
	return "ibverbs", d.caps, d.limits
}

func (d *device) Identify() (wire, adapter string) { return d.wire, d.name }

func (d *device) Logger() *slog.Logger { return d.log }

func (d *device) Watch(notify func(verbs.Event)) { d.notify.Store(&notify) }

// enrol lets events find the owner of an object.
func enrol[Object, Owner any](d *device, table map[ibv.Ref]*Owner, object *Object, owner *Owner) {
	d.mu.Lock()
	defer d.mu.Unlock()
	table[ibv.RefOf(object)] = owner
}

// strike undoes enrol, before the object is destroyed and another can take its address.
func strike[Object, Owner any](d *device, table map[ibv.Ref]*Owner, object *Object) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(table, ibv.RefOf(object))
}

func ownerOf[Owner any](d *device, table map[ibv.Ref]*Owner, object ibv.Ref) *Owner {
	d.mu.Lock()
	defer d.mu.Unlock()
	return table[object]
}

// released returns the result of destroying an object. Those of a lost adapter are gone already.
func (d *device) released(what string, err error) error {
	if err == nil || d.fatal.Load() {
		return nil
	}
	return fmt.Errorf("destroy %s on %s: %w", what, d.name, err)
}

func (d *device) Close() (err error) {
	d.life.Lock()
	defer d.life.Unlock()
	d.closed = true
	d.mu.Lock()
	m := d.manager
	d.mu.Unlock()
	if m != nil {
		m.release()
	}
	for _, r := range d.readers {
		r.stop()
	}
	if d.padding != nil {
		err = d.released("a completion queue", d.padding.Close())
	}
	if d.channel != nil {
		err = errors.Join(err, d.released("the completion channel", d.channel.Close()))
	}
	return errors.Join(err, d.released("the context", d.context.Close()))
}
