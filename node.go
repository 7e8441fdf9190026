package darter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/match"
	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/internal/msg/memlock"
	"github.com/darter-rdma/darter/internal/msg/plain"
	"github.com/darter-rdma/darter/internal/printable"
	"github.com/darter-rdma/darter/internal/soft/progress"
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

// String names the node by the number that its keys show, and leaves the secret out.
func (n *Node) String() string { return fmt.Sprintf("node %08x", n.incarnation) }

// Format prints String, also for verbs such as %d and %#v.
func (n *Node) Format(f fmt.State, verb rune) { printable.Format(f, verb, n.String()) }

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
