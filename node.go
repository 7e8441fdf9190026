package darter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/cure"
	"github.com/darter-rdma/darter/internal/match"
	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/internal/msg/memlock"
	"github.com/darter-rdma/darter/internal/msg/plain"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// A Node is one end of any number of connections, and holds what they share: devices,
// memory, and messages that wait. Most programs need one. It is safe for concurrent use.
type Node struct {
	options      Options
	incarnation  uint32
	transports   []*handshake.Transport       // best first
	domains      [maxTransports]*plain.Domain // of those that are open
	pinners      [maxTransports]*pinner       // of those that pin memory
	confidential bool                         // the port has TLS, and so no transport may do with less
	opened       []*verbs.Device              // by the node itself
	waking       sync.RWMutex                 // held to show a device the memory it lacks, and shared to register memory

	master *match.Master
	// The domains of the blocking calls that don't go through a peer. Probes have no head,
	// since a device can't place a message for them.
	receives, probes match.Domain
	sets             atomic.Pointer[[]*progress.Set] // the links of peers, by monitor
	sleepers         atomic.Int32                    // goroutines that sleep until any peer has news
	hub              atomic.Pointer[hub]             // nil until the shared transport is needed

	regions regionIndex
	grants  grantTable
	share   *memlock.Share // of locked memory, for regions

	lifetime context.Context
	end      context.CancelCauseFunc
	makers   sync.WaitGroup // calls that are making something for Close to close
	holders  sync.WaitGroup // of holds
	closing  sync.Mutex

	abandoned abandoned

	mu        sync.Mutex
	peers     map[*Peer]struct{}
	settled   map[*Peer]struct{} // those of them that began on connections of their own
	arriving  int                // peers that are about to join those
	departed  Stats              // the sum of those that have left
	listeners map[*Listener]struct{}
	queues    map[*Queue]struct{}
	holds     map[*hold]struct{}
	spare     []*Queue          // for blocking calls
	monitor   *progress.Monitor // of plain channels, once there is one
}

// maxTransports is what a handshake can offer.
const maxTransports = 8

// Open returns a new node, which the caller must close. A transport that is unusable on
// this host is no error, unless the options insist on it.
func Open(options Options) (*Node, error) {
	if err := options.settle(); err != nil {
		return nil, fmt.Errorf("open a node: %w", err)
	}
	n := &Node{
		options: options, incarnation: rand.Uint32(), master: match.NewMaster(),
		peers: make(map[*Peer]struct{}), listeners: make(map[*Listener]struct{}), queues: make(map[*Queue]struct{}),
		settled: make(map[*Peer]struct{}), holds: make(map[*hold]struct{}), share: memlock.Process,
	}
	n.lifetime, n.end = context.WithCancelCause(context.Background())
	n.receives.Init(n.master, match.HeadSize)
	n.probes.Init(n.master, 0)
	n.sets.Store(new([]*progress.Set))
	err := n.openTransports()
	if err == nil {
		err = n.checkTransport(options.Transport)
	}
	if err == nil && options.Sharing != nil {
		err = n.checkSharing()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open a node: %w", err), n.Close())
	}
	return n, nil
}

func (n *Node) checkSharing() error {
	if device := n.options.Sharing.Device; n.confidential && (device == nil || !device.Capabilities().Confidential) {
		return fmt.Errorf("%w: TLS rules Sharing out, whose datagrams would cross the network in clear; set only one of them", ErrInvalid)
	}
	if err := n.checkTransport(n.options.Sharing.Transport); err != nil {
		return err
	}
	return n.transport(sharedName).Wake()
}

func (n *Node) openTransports() error {
	o := &n.options
	first, last := &handshake.Transport{Name: "shm"}, &handshake.Transport{Name: "iwarp"}
	n.transports = []*handshake.Transport{first, last}
	for _, device := range o.Devices {
		if device == nil {
			return fmt.Errorf("%w: one of Devices is nil", ErrInvalid)
		}
		if device.Transport() == sharedName {
			return fmt.Errorf("%w: an emulated device belongs in Sharing.Device, not in Devices", ErrInvalid)
		}
		t := n.transport(device.Transport())
		if t == nil {
			t = &handshake.Transport{Name: device.Transport()}
			n.transports = slices.Insert(n.transports, len(n.transports)-1, t)
		}
		if t.Device != nil {
			return fmt.Errorf("%w: two devices are called %q, but each needs a name of its own", ErrInvalid, t.Name)
		}
		t.Device = device
	}
	if reserve := n.newReserve(); n.transport(reserve.Name) == nil {
		n.transports = slices.Insert(n.transports, len(n.transports)-1, reserve)
	}
	if n.transports = slices.Insert(n.transports, len(n.transports)-1, n.newShared()); len(n.transports) > maxTransports {
		return fmt.Errorf("%w: a node has at most %d devices, with shm, iwarp, roce and emulated", ErrInvalid, maxTransports)
	}
	if o.TLS != nil && last.Device != nil {
		return fmt.Errorf("%w: TLS can't apply to the iwarp in Devices; set it in that device's options only", ErrInvalid)
	}
	n.openDefault(first, func() (*verbs.Device, error) { return shm.Open(shm.Options{Logger: o.Logger}) })
	n.openDefault(last, func() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{Logger: o.Logger, TLS: o.TLS}) })
	if last.Err != nil {
		return last.Err
	}
	n.confidential = last.Device.Capabilities().Confidential
	for i, t := range n.transports {
		if t.Device != nil {
			n.openDomain(i)
		}
	}
	return last.Err
}

// openDomain readies a transport's device, or else marks the transport as unusable.
func (n *Node) openDomain(transport int) {
	t := n.transports[transport]
	if most := t.Device.Limits().MessageSize; most < chunkSize {
		t.Err = fmt.Errorf("%w: %s moves at most %d bytes in a request, and a node needs %d", ErrLimit, t.Name, most, chunkSize)
		return
	}
	if t.PD, t.Err = t.Device.NewPD(); t.Err != nil {
		return
	}
	// Linux's siw, when busy, answers an empty read with the bytes of another request.
	if can := t.Device.Capabilities(); t.Device.Adapter() != "" && !can.Acknowledged && !can.QPAccess {
		if t.Landmark, t.Err = t.PD.Register(make([]byte, 1), verbs.MROptions{Access: verbs.RemoteRead}); t.Err != nil {
			t.PD, t.Err = nil, errors.Join(t.Err, t.PD.Close())
			return
		}
	}
	if n.domains[transport] = plain.NewDomain(t.Device, t.PD); t.Device.Capabilities().Pinning {
		n.pinners[transport] = &pinner{insisted: n.options.Transport == t.Name}
		t.Equip = func() (io.Closer, error) { return n.equip(transport) }
	}
}

func (n *Node) openDefault(t *handshake.Transport, open func() (*verbs.Device, error)) {
	if t.Device == nil {
		if t.Device, t.Err = open(); t.Err == nil {
			n.opened = append(n.opened, t.Device)
		}
	}
}

func (n *Node) transport(name string) *handshake.Transport {
	if i := slices.IndexFunc(n.transports, func(t *handshake.Transport) bool { return t.Name == name }); i >= 0 {
		return n.transports[i]
	}
	return nil
}

func (n *Node) indexOf(t *handshake.Transport) int { return slices.Index(n.transports, t) }

// checkTransport returns an error unless name is empty or usable.
func (n *Node) checkTransport(name string) error {
	t := n.transport(name)
	switch {
	case name == "":
	case t == nil:
		var names []string
		for _, t := range n.transports {
			names = append(names, t.Name)
		}
		return fmt.Errorf("%w: this node has no transport %q, only %q; check the address and DARTER_TRANSPORT"+cure.SetTransport,
			ErrTransport, name, names)
	case t.Err != nil:
		return fmt.Errorf("%w: %w", ErrTransport, t.Err)
	case t.Wake != nil:
		if err := t.Wake(); err != nil {
			return fmt.Errorf("%w: %w", ErrTransport, err)
		}
	}
	return nil
}

// begin holds Close back until the caller calls Done on one of the node's groups.
func (n *Node) begin(group *sync.WaitGroup) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed() {
		return errNodeClosed
	}
	group.Add(1)
	return nil
}

func (n *Node) closed() bool { return n.lifetime.Err() != nil }

func (n *Node) plainMonitor() (_ *progress.Monitor, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.monitor == nil {
		n.monitor, err = progress.NewMonitor(plain.Tuning)
	}
	return n.monitor, err
}

// setFor returns the set that a peer's link joins.
func (n *Node) setFor(monitor *progress.Monitor) *progress.Set {
	n.mu.Lock()
	defer n.mu.Unlock()
	sets := *n.sets.Load()
	if i := slices.IndexFunc(sets, func(s *progress.Set) bool { return s.Monitor() == monitor }); i >= 0 {
		return sets[i]
	}
	set := new(progress.Set)
	set.Init(monitor)
	grown := append(slices.Clip(sets), set)
	n.sets.Store(&grown)
	return set
}

// members returns the keys of one of the node's maps.
func members[T comparable](n *Node, set map[T]struct{}) []T {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(set))
}

func join[T comparable](n *Node, set map[T]struct{}, member T) {
	n.mu.Lock()
	defer n.mu.Unlock()
	set[member] = struct{}{}
}

func leave[T comparable](n *Node, set map[T]struct{}, member T) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(set, member)
}

// Close closes the node's listeners, peers, streams and regions, and ends every operation
// with [ErrClosed]. Memory from [Node.Alloc] is gone afterwards. If a frozen peer keeps a
// region from closing, or the kernel is still trying a connection that a dial has given up on
// an adapter, the result is [ErrTimeout]. The devices are then still in use, and Close can be
// called again.
func (n *Node) Close() error {
	n.closing.Lock()
	defer n.closing.Unlock()
	n.mu.Lock()
	n.end(errNodeClosed)
	n.mu.Unlock()
	n.makers.Wait()
	n.master.Close(errNodeClosed)

	var errs []error
	for _, ln := range members(n, n.listeners) {
		errs = append(errs, ln.Close())
	}
	errs = append(errs, closeAtOnce(members(n, n.peers)))
	if h := n.hub.Load(); h != nil {
		errs = append(errs, h.close())
	}
	n.holders.Wait()
	var held error
	for _, r := range n.regions.all() {
		held = errors.Join(held, r.release())
	}
	if held == nil {
		held = n.abandoned.wait()
	}
	if held == nil {
		held = n.closeTransports()
	}
	return errors.Join(append(errs, held)...)
}

func closeAtOnce(peers []*Peer) error {
	errs := make([]error, len(peers))
	var closers sync.WaitGroup
	for i, p := range peers {
		closing := func() {
			if p.stream != nil {
				p.stream.sayFinish()
			}
			errs[i] = p.Close()
		}
		if p.closesAtOnce() {
			closing()
		} else {
			closers.Go(closing)
		}
	}
	closers.Wait()
	return errors.Join(errs...)
}

func (n *Node) closeTransports() (err error) {
	if n.monitor != nil {
		err, n.monitor = n.monitor.Close(), nil
	}
	for _, t := range n.transports {
		if t.Landmark != nil {
			err = errors.Join(err, t.Landmark.Close())
		}
		if t.PD != nil {
			err = errors.Join(err, t.PD.Close())
		}
	}
	for _, device := range slices.Backward(n.opened) { // one may run over another
		err = errors.Join(err, device.Close())
	}
	return err
}
