package ibverbs

import (
	"errors"
	"math"
	"sort"
	"sync"

	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/verbs"
)

// These bound the limits of an adapter that states greater ones.
const (
	maxPieces     = 32
	maxInline     = 512
	maxQueueDepth = 1 << 16
	maxReads      = 128
	maxBacklog    = 4096
	maxGroups     = 64
)

// minInline is what programs count on. What an adapter doesn't take of that, a [bounce] does.
const minInline = 128

// What rdma_cm leaves for private data. On iWARP a byte holds its length, with four of the handshake's.
const (
	ibPrivateData    = 56
	iwarpPrivateData = 251
)

func (d *device) describe(home *port) (err error) {
	a, ib := &d.attr, !d.iwarp
	switch {
	case d.iwarp:
		d.wire = "iwarp"
	case home.ethernet():
		d.wire = "roce"
	default:
		d.wire = "infiniband"
	}
	d.caps = verbs.Capabilities{
		Atomics:       a.Atomics != ibv.AtomicNone,
		HostAtomics:   a.Atomics == ibv.AtomicGlobal,
		Windows:       a.MaxMW > 0 && a.Flags&ibv.DeviceWindows != 0 && a.Flags&(ibv.DeviceWindows2A|ibv.DeviceWindows2B) != 0,
		SharedReceive: a.MaxSRQ > 0,
		SharedResize:  a.MaxSRQ > 0 && a.Flags&ibv.DeviceSRQResize != 0,
		Pinning:       true,

		WriteImmediate: ib, SendImmediate: ib, Datagrams: ib, OutOfBand: ib,
		ReceiverNotReady: ib, Acknowledged: ib, ChosenAddresses: ib, QPAccess: ib,
	}
	// rxe lets a peer with a window's key reach the whole region.
	d.caps.Windows = d.caps.Windows && (!d.rxe || d.options.laxWindows)
	// A send queue takes SendDepth and InFlight, and must fit one completion queue with its receives.
	depth := min((a.MaxQPDepth-spareSends)/2, (a.MaxCQDepth-spareSends)/3, maxQueueDepth)
	pieces := min(a.MaxPieces, maxPieces)
	if d.caps.SharedReceive {
		depth, pieces = min(depth, a.MaxSRQDepth), min(pieces, a.MaxSRQPieces)
	}
	d.limits = verbs.Limits{
		MessageSize: int(min(uint64(home.attr.MaxMessage), math.MaxInt)),
		Pieces:      int(pieces), ReadPieces: int(min(pieces, max(a.MaxReadPieces, 1))),
		QueueDepth: int(depth), CQDepth: int(a.MaxCQDepth),
		Reads:       int(min(a.MaxReads, a.MaxPeerReads, maxReads)),
		PrivateData: iwarpPrivateData, Backlog: maxBacklog,
		Domains: int(a.MaxPD), Regions: int(a.MaxMR), CompletionQueues: int(a.MaxCQ),
		QueuePairs: int(a.MaxQP), SharedReceiveQueues: int(a.MaxSRQ),
	}
	if d.caps.Windows {
		d.limits.Windows = int(a.MaxMW)
	}
	if ib {
		d.limits.PrivateData, d.limits.DatagramSize = ibPrivateData, home.mtu()
		d.limits.AddressHandles, d.limits.Groups = int(a.MaxAH), int(min(a.MaxGroups, maxGroups))
	}
	d.inline, err = d.inlineLimit()
	d.limits.Inline = max(d.inline, minInline)
	return err
}

// inlineLimits remembers the probe of each adapter.
var inlineLimits = struct {
	sync.Mutex
	byName map[string]int
}{byName: map[string]int{}}

func (d *device) inlineLimit() (limit int, err error) {
	inlineLimits.Lock()
	defer inlineLimits.Unlock()
	limit, known := inlineLimits.byName[d.name]
	if !known {
		if limit, err = d.probeInline(); err != nil {
			return 0, d.explain("create a queue pair", err)
		}
		inlineLimits.byName[d.name] = limit
	}
	return limit, nil
}

// probeInline tries queue pairs, since no attribute gives the limit on inline data.
func (d *device) probeInline() (_ int, err error) {
	pd, err := d.context.NewPD()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, pd.Close()) }()
	cq, err := d.context.NewCQ(2, nil)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, cq.Close()) }()
	// Some adapters refuse too much, and others grant less.
	try := func(inline int) (granted int, _ error) {
		init := ibv.QPInit{
			Type: ibv.Reliable, SendCQ: cq, RecvCQ: cq, SendDepth: 1, RecvDepth: 1,
			SendPieces: uint32(d.limits.Pieces), RecvPieces: 1, Inline: uint32(inline),
		}
		qp, err := pd.NewQP(&init)
		if err != nil {
			return 0, err
		}
		return min(inline, int(init.Inline)), qp.Close()
	}
	if granted, err := try(maxInline); err == nil {
		return granted, nil
	}
	const step = 4
	return try(step * sort.Search(maxInline/step, func(i int) bool {
		_, err := try((i + 1) * step)
		return err != nil
	}))
}
