package nd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/verbs"
)

// An Adapter is a device with one protection domain.
type Adapter struct {
	provider *Provider
	device   *verbs.Device
	pd       *verbs.PD
	limits   verbs.Limits
	users    users
	watcher  *task

	connectors atomic.Int64 // for ReportLeaks, since verbs knows nothing of them

	// memory guards the regions and the windows.
	memory sync.Mutex

	// mu guards the connectors, the listeners, the connections of queue pairs, and the maps.
	mu           sync.Mutex
	queuePairs   map[*verbs.QP]*QueuePair
	sharedQueues map[*verbs.SRQ]*SharedQueue
	queues       map[*verbs.CQ]*CompletionQueue
}

// OpenAdapter returns a new adapter, which the caller must release.
func (p *Provider) OpenAdapter(id uint64) (*Adapter, Status) {
	if id != AdapterID {
		return nil, InvalidParameter
	}
	device, err := p.open()
	if err != nil {
		return nil, p.report(err)
	}
	pd, err := device.NewPD()
	if err != nil {
		return nil, p.report(errors.Join(err, device.Close()))
	}
	a := &Adapter{
		provider: p, device: device, pd: pd, limits: device.Limits(),
		queuePairs:   make(map[*verbs.QP]*QueuePair),
		sharedQueues: make(map[*verbs.SRQ]*SharedQueue),
		queues:       make(map[*verbs.CQ]*CompletionQueue),
	}
	a.watcher = start(a.watch)
	return a, Success
}

// Release lets go of the adapter. The device closes with the last of its objects.
func (a *Adapter) Release() {
	a.ReportLeaks()
	a.leave()
}

// ReportLeaks lists the adapter's objects, if it has any and the environment asks for that.
func (a *Adapter) ReportLeaks() {
	if refs, objects := a.provider.refs, a.users.count.Load(); refs != nil && objects > 0 {
		// The domain is open, so this only lists what holds the device.
		fmt.Fprintf(refs, "darter: a NetworkDirect adapter is released before its objects (%d, connectors: %d), and stays open: %v\n",
			objects, a.connectors.Load(), a.device.Close())
	}
}

func (a *Adapter) leave() {
	if a.users.leave() {
		a.watcher.stop()
		if err := errors.Join(a.pd.Close(), a.device.Close()); err != nil {
			a.warn(err)
			return
		}
		a.provider.log.Debug("NetworkDirect adapter closed")
	}
}

// warn logs the error of a step that has no status to return.
func (a *Adapter) warn(err error) {
	if err != nil {
		a.provider.log.Warn("NetworkDirect object not closed cleanly", "error", err)
	}
}

func (a *Adapter) watch(ctx context.Context) {
	for {
		event, err := a.device.NextEvent(ctx)
		if err != nil {
			return
		}
		a.mu.Lock()
		if event.Lost > 0 {
			a.catchUp()
		}
		if qp := a.queuePairs[event.QP]; qp != nil {
			qp.checkEnded()
		} else if shared := a.sharedQueues[event.SRQ]; shared != nil {
			shared.ranLow()
		} else if cq := a.queues[event.CQ]; cq != nil {
			cq.overran()
		}
		a.mu.Unlock()
	}
}

// catchUp makes up for lost events. A needless notification does no harm, unlike one that never comes.
func (a *Adapter) catchUp() {
	for _, qp := range a.queuePairs {
		qp.checkEnded()
	}
	for _, shared := range a.sharedQueues {
		shared.ranLow()
	}
}

// Info has the layout of ND2_ADAPTER_INFO.
type Info struct {
	Version                                                uint32
	VendorID, DeviceID                                     uint16
	AdapterID                                              uint64
	MaxRegistration, MaxWindow                             uint64
	MaxInitiatorPieces, MaxReceivePieces, MaxReadPieces    uint32
	MaxTransfer, MaxInline                                 uint32
	MaxInboundReads, MaxOutboundReads                      uint32
	MaxReceiveDepth, MaxInitiatorDepth, MaxSharedDepth     uint32
	MaxCompletions, InlineThreshold, LargeRequestThreshold uint32
	MaxCallerData, MaxCalleeData                           uint32
	Flags                                                  uint32
}

const (
	// The documentation gives the first as the version of Info, and programs pass the second.
	documentedInfoVersion = 1
	usualInfoVersion      = 0x20000

	flagInOrderDMA          = 0x1
	flagMultiEngine         = 0x8
	flagResize              = 0x100
	flagLoopbackConnections = 0x10000

	maxRegistration = 1 << 47 // a process's addresses
	inlineThreshold = 128
	// Over TCP a message costs no more than a write, until copying it out of its receive outweighs a round trip.
	largeRequestThreshold = 64 << 10
)

// Query fills in info, whose Version the caller has set.
func (a *Adapter) Query(info *Info) Status {
	if info.Version != documentedInfoVersion && info.Version != usualInfoVersion {
		return InvalidParameter
	}
	l := &a.limits
	*info = Info{
		Version: info.Version, AdapterID: AdapterID, MaxRegistration: maxRegistration, MaxWindow: maxRegistration,
		MaxInitiatorPieces: uint32(l.Pieces), MaxReceivePieces: uint32(l.Pieces), MaxReadPieces: uint32(l.ReadPieces),
		MaxTransfer: uint32(a.maxTransfer()), MaxInline: uint32(l.Inline),
		MaxInboundReads: uint32(l.Reads), MaxOutboundReads: uint32(l.Reads),
		MaxReceiveDepth: uint32(l.QueueDepth), MaxInitiatorDepth: uint32(l.QueueDepth), MaxSharedDepth: uint32(l.QueueDepth),
		MaxCompletions: uint32(l.CQDepth), InlineThreshold: inlineThreshold, LargeRequestThreshold: largeRequestThreshold,
		MaxCallerData: uint32(l.PrivateData), MaxCalleeData: uint32(l.PrivateData),
		Flags: flagInOrderDMA | flagMultiEngine | flagResize | flagLoopbackConnections,
	}
	return Success
}

func (a *Adapter) maxTransfer() uint64 { return min(uint64(a.limits.MessageSize), math.MaxUint32) }

// exceeds reports whether a program's number is above one of the limits.
func exceeds(n uint32, limit int) bool { return uint64(n) > uint64(limit) }
