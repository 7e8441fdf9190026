// Package soft is the part of a software provider that doesn't depend on its
// wire: devices, domains, memory, queues, the states of a queue pair, timeouts,
// listening and closing. A provider adds a Conn, and the handshake that makes one.
//
// The types that implement internal/driver follow its rules on concurrency.
package soft

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/logging"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// The limits that the providers' wires depend on.
const (
	MaxMessage     = min(math.MaxUint32, math.MaxInt)
	MaxReads       = 128
	MaxPrivateData = 508
)

// The limits of a provider with datagrams.
const maxAddressHandles, maxGroups = 1 << 20, 256

var limits = verbs.Limits{
	MessageSize:         MaxMessage,
	Pieces:              32,
	ReadPieces:          32,
	Inline:              1024,
	QueueDepth:          1 << 16,
	CQDepth:             workq.MaxCompletions,
	Reads:               MaxReads,
	PrivateData:         MaxPrivateData,
	Backlog:             1 << 16,
	Domains:             1 << 16,
	Regions:             region.MaxEntries,
	Windows:             region.MaxEntries,
	CompletionQueues:    1 << 16,
	QueuePairs:          1 << 16,
	SharedReceiveQueues: 1 << 16,
}

// Config describes a provider to NewDevice.
type Config struct {
	Name         string
	Capabilities verbs.Capabilities
	// PrivateData, if set, is a lower limit than MaxPrivateData.
	PrivateData int
	// DatagramSize and NewAH are set by a provider with datagrams.
	DatagramSize int
	NewAH        func(verbs.Path) (driver.AH, error)
	// Logger may be nil, for the one that the environment asks for.
	Logger *slog.Logger
	Tuning progress.Tuning
	// WrapQP adds the provider's ways of connecting to a queue pair.
	WrapQP func(*QP) driver.QP
	// Recall is set by a provider that lends memory to peers. It is called when a
	// region that was lent has been revoked, and when the device's last region in
	// its Backing has. No other queue pair than users can have lent either. It returns once no peer can change the bytes.
	Recall func(e *region.Entry, lastInBacking bool, users region.Users) error
}

// A Device implements driver.Device, but for Addresses and Listen.
type Device struct {
	config  Config
	monitor *progress.Monitor
	regions region.Table

	// lifetime ends at Close, which then waits for tasks.
	lifetime context.Context
	end      context.CancelFunc
	tasks    sync.WaitGroup

	pendingLogs atomic.Int32
	drops       drops

	mu         sync.RWMutex
	qps        map[uint32]*QP
	lastQP     uint32
	lastDomain region.Domain
	guarded    []*progress.Link
	backings   map[*sys.SharedMemory]tenancy
}

// NewDevice opens a device, which the caller must close.
func NewDevice(config Config) (*Device, error) {
	_, err := logging.TraceRefs()
	if err == nil && config.Logger == nil {
		config.Logger, err = logging.Default()
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", verbs.ErrInvalid, err)
	}
	config.Logger = config.Logger.With("device", config.Name)
	d := &Device{
		config:   config,
		qps:      make(map[uint32]*QP),
		lastQP:   rand.Uint32(),
		backings: make(map[*sys.SharedMemory]tenancy),
	}
	if d.monitor, err = progress.NewMonitor(config.Tuning); err != nil {
		return nil, err
	}
	d.lifetime, d.end = context.WithCancel(context.Background())
	return d, nil
}

// Describe implements driver.Device.
func (d *Device) Describe() (string, verbs.Capabilities, verbs.Limits) {
	own := limits
	own.PrivateData = cmp.Or(d.config.PrivateData, own.PrivateData)
	if own.DatagramSize = d.config.DatagramSize; own.DatagramSize > 0 {
		own.AddressHandles, own.Groups = maxAddressHandles, maxGroups
	}
	caps := d.config.Capabilities
	caps.ChosenAddresses, caps.QPAccess, caps.SharedResize = true, true, true
	caps.ExactStatus, caps.ExactSolicited = true, true
	return d.config.Name, caps, own
}

// Identify implements driver.Identified.
func (d *Device) Identify() (wire, adapter string) { return d.config.Name, "" }

// Logger implements driver.Device.
func (d *Device) Logger() *slog.Logger { return d.config.Logger }

// NewPD implements driver.Device.
func (d *Device) NewPD() (driver.PD, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lastDomain++
	return &pd{d, d.lastDomain}, nil
}

// Go runs a task that Close waits for. Its context ends at Close.
func (d *Device) Go(task func(context.Context)) { d.tasks.Go(func() { task(d.lifetime) }) }

// maxPendingLogs bounds the messages that wait for a slow log. More are dropped.
const maxPendingLogs = 1024

// LogAside logs for the owner of a link, which mustn't wait for the program's handler.
func (d *Device) LogAside(level slog.Level, message string, attrs ...slog.Attr) {
	handler := d.Logger().Handler()
	if !handler.Enabled(d.lifetime, level) {
		return
	}
	if d.pendingLogs.Add(1) > maxPendingLogs {
		d.pendingLogs.Add(-1)
		return
	}
	record := slog.NewRecord(time.Now(), level, message, 0)
	record.AddAttrs(attrs...)
	d.tasks.Go(func() {
		defer d.pendingLogs.Add(-1)
		_ = handler.Handle(context.Background(), record) // as slog.Logger does
	})
}

// Monitor returns the device's background, for links that aren't a queue pair's.
func (d *Device) Monitor() *progress.Monitor { return d.monitor }

// EndTasks is the first part of Close.
func (d *Device) EndTasks() {
	d.end()
	d.tasks.Wait()
}

// Close implements driver.Device.
func (d *Device) Close() error {
	d.EndTasks()
	return d.monitor.Close()
}

// QP returns the open queue pair with the given number, or nil.
func (d *Device) QP(number uint32) *QP {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.qps[number]
}

// addQP numbers a queue pair as InfiniBand does: in 24 bits, with 0, 1 and the last reserved.
func (d *Device) addQP(qp *QP) uint32 {
	d.mu.Lock()
	defer d.mu.Unlock()
	for {
		d.lastQP = (d.lastQP + 1) % verbs.MulticastQPN
		if d.lastQP > 1 && d.qps[d.lastQP] == nil {
			d.qps[d.lastQP] = qp
			return d.lastQP
		}
	}
}

func (d *Device) removeQP(number uint32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.qps, number)
}

// Guard has revocations wait for a link that uses keys, and is no queue pair's.
func (d *Device) Guard(link *progress.Link) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.guarded = append(d.guarded, link)
}

// quiesce waits until none of a revoked key's users can still be using it.
func (d *Device) quiesce(users region.Users) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if users == region.Everybody {
		for _, qp := range d.qps {
			qp.Link.Quiesce()
		}
	} else if qp := d.qps[uint32(users)]; qp != nil {
		qp.Link.Quiesce()
	}
	for _, link := range d.guarded {
		link.Quiesce()
	}
}
