package ipoib

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"sync"

	"github.com/darter-rdma/darter/internal/app/ipoib/tun"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// usualQueues is the most that an interface has unasked.
const usualQueues = 4

// An Interface exists from [Open] to [Interface.Close], and carries packets during [Interface.Run].
type Interface struct {
	name     string
	fabric   *fabric
	tun      *tun.Interface
	resolver *resolver
	workers  []*worker
}

// Open makes an interface on a device, which remains the caller's. The caller must close the interface first.
func Open(device *verbs.Device, o Options) (*Interface, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	cores, err := coresFor(&o)
	if err != nil {
		return nil, err
	}
	i := &Interface{name: o.Name}
	if err := i.open(device, &o, cores); err != nil {
		return nil, errors.Join(err, i.Close())
	}
	return i, nil
}

// open starts with the fabric, since a device might take the interface's address for its own.
func (i *Interface) open(device *verbs.Device, o *Options, cores []int) (err error) {
	if i.fabric, err = openFabric(device, len(cores), o.Group); err != nil {
		return err
	}
	if err := i.fabric.admits(o); err != nil {
		return err
	}
	i.tun, err = tun.Create(tun.Options{
		Name: o.Name, Addresses: o.Addresses, Namespace: o.Namespace, MTU: i.fabric.mtu(), Queues: len(cores), Offload: !o.Singly,
	})
	if err != nil {
		return err
	}
	i.resolver = newResolver(i.fabric, i.tun, o.Warn)
	for n, core := range cores {
		i.workers = append(i.workers, newWorker(i.resolver, i.fabric.lanes[n], i.tun.Queues[n], core, o.Singly))
	}
	i.resolver.workers = i.workers
	return i.resolver.start()
}

// coresFor returns the core of each queue.
func coresFor(o *Options) ([]int, error) {
	choice := o.Cores
	for _, core := range choice {
		unpin, err := sys.PinThread(core)
		if err == nil {
			err = unpin()
		}
		if err != nil {
			return nil, fmt.Errorf("--cpus: %w", err)
		}
	}
	if len(choice) == 0 {
		var err error
		if choice, err = sys.AllowedCores(); err != nil {
			return nil, err
		}
	}
	cores := make([]int, cmp.Or(o.Queues, len(o.Cores), min(len(choice), usualQueues)))
	for n := range cores {
		cores[n] = choice[n%len(choice)]
	}
	return cores, nil
}

// Run carries packets until ctx ends, and then returns nil. It can be called once. It raises GOMAXPROCS if need
// be, so that each worker can keep a processor.
func (i *Interface) Run(ctx context.Context) error {
	const background = 2 // the resolver, and the device's own goroutine
	if needed := len(i.workers) + background; runtime.GOMAXPROCS(0) < needed {
		runtime.GOMAXPROCS(needed)
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var all sync.WaitGroup
	for _, w := range i.workers {
		all.Go(func() { stop(w.run(running)) })
	}
	stop(i.resolver.run(running))
	if all.Wait(); ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("%s: %w", i.name, context.Cause(running))
}

// Report describes the interface. It is safe for concurrent use, until Close.
func (i *Interface) Report() (Report, error) {
	f := i.fabric
	r := Report{
		SchemaVersion: 1,
		Name:          i.name, MTU: f.mtu(), LinkAddress: f.self.Link.String(), GID: f.gid(), Group: netip.AddrFrom16(f.broadcast.ah.Path().GID).Unmap(),
		Neighbours: len(i.resolver.view.Load().links),
	}
	for _, w := range i.workers {
		r.Queues = append(r.Queues, w.report())
	}
	var err error
	r.Device, err = f.device.Counters()
	return r, err
}

// Close removes the interface. Run must have returned.
func (i *Interface) Close() error {
	if i.tun != nil {
		i.tun.Close()
	}
	if i.fabric == nil {
		return nil
	}
	err := i.fabric.closeLanes() // and so no request needs a link any more
	for _, w := range i.workers {
		w.releaseLinks()
	}
	if i.resolver != nil {
		i.resolver.releaseLinks()
	}
	return errors.Join(err, i.fabric.close())
}
