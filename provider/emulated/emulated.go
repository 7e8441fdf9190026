// Package emulated is the provider that carries reliable connections over another device's datagrams:
// those of roce, shm, or an InfiniBand or RoCE adapter.
//
// A program posts ordinary requests and gets ordinary completions, in order. Underneath, all connections
// share a few datagram queue pairs, and the reliable transport runs in software. So a connection takes
// no socket, and nothing of an adapter's but an address handle. A request that waits for its peer holds
// nothing that is shared, and so a slow or dead peer holds up no other.
//
// Both ends must be of this provider, over devices that speak one wire. Addresses are those of the
// other device's datagram services. Nothing is authenticated or encrypted, but the packets of a connection
// made by address carry two random numbers of 63 bits, which whoever is off the path has to guess. A peer
// whose process ends is found by its silence, or on roce when a datagram bounces off its host.
package emulated

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/progress"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

// Options configures a device. The zero value works.
type Options struct {
	_ [0]func() // rules == out, so that a slice or a function can be added

	// Logger gets the device's messages. By default it is silent, unless the environment sets DARTER_LOG.
	Logger *slog.Logger
	// QueuePairs is how many datagram queue pairs the connections share; by default 2, and at most 16.
	// Connections on different ones can send in parallel.
	QueuePairs int
	// Depth is how many datagrams each of those can hold for receiving, from 8 to 4096; by default 128.
	// The peers' windows are shares of it. Each takes 5 KiB, which an adapter pins.
	Depth int
	// Own has the new device close the other when it is closed itself, or when it can't be opened.
	Own bool
}

const (
	maxQueuePairs      = 16
	minDepth, maxDepth = 8, 4096
)

func (o *Options) settle() error {
	o.QueuePairs, o.Depth = cmp.Or(o.QueuePairs, 2), cmp.Or(o.Depth, 128)
	switch {
	case o.QueuePairs < 0 || o.QueuePairs > maxQueuePairs:
		return fmt.Errorf("%w: QueuePairs is %d, but must be from 1 to %d", verbs.ErrInvalid, o.QueuePairs, maxQueuePairs)
	case o.Depth < minDepth || o.Depth > maxDepth:
		return fmt.Errorf("%w: Depth is %d, but must be from %d to %d", verbs.ErrInvalid, o.Depth, minDepth, maxDepth)
	}
	return nil
}

// Open returns a new device over one with [verbs.Capabilities.Datagrams]. The caller must close both, the
// new one first, and can use the other for anything else meanwhile. It is safe for concurrent use.
func Open(over *verbs.Device, options Options) (*verbs.Device, error) {
	d, err := open(over, options)
	if err != nil && options.Own && over != nil {
		err = errors.Join(err, over.Close())
	}
	if err != nil {
		return nil, fmt.Errorf("open emulated: %w", err)
	}
	return driver.Wrap(d), nil
}

func open(over *verbs.Device, options Options) (*device, error) {
	err := options.settle()
	switch {
	case err != nil:
		return nil, err
	case over == nil:
		return nil, fmt.Errorf("%w: it needs a device to run over, such as one from roce.Open", verbs.ErrInvalid)
	case !over.Capabilities().Datagrams:
		return nil, fmt.Errorf("%w: device %s has no datagrams; use roce, shm, or an InfiniBand or RoCE adapter", verbs.ErrUnsupported, over.Transport())
	}
	d := &device{over: over, owns: options.Own}
	d.Device, err = soft.NewDevice(soft.Config{
		Name: "emulated",
		Capabilities: verbs.Capabilities{
			Atomics: true, WriteImmediate: true, SendImmediate: true, Windows: true, SharedReceive: true, OutOfBand: true,
			ReceiverNotReady: true, Acknowledged: true, HostAtomics: true, TagOffload: true, Patterns: true,
			Confidential: over.Capabilities().Confidential,
		},
		PrivateData: wire.MaxPrivateData,
		Logger:      options.Logger,
		Tuning:      progress.Tuning{HotLinks: 8, PollsPerLinger: 1, PollsPerClock: 16, PollsPerDispatch: 128},
		WrapQP:      func(base *soft.QP) driver.QP { return &qp{QP: base, device: d, firstPSN: randomPSN()} },
	})
	if err != nil {
		return nil, err
	}
	if d.port, err = openPort(d, options); err != nil {
		return nil, errors.Join(err, d.Device.Close())
	}
	return d, nil
}

type device struct {
	*soft.Device
	over *verbs.Device
	owns bool
	port *port

	malformed, misaddressed, noRoom atomic.Uint64
	transport                       rc.Totals
}

type qp struct {
	*soft.QP
	device   *device
	firstPSN uint32 // of a connection made out of band; it belongs to the owner of the link
}

// Identify implements driver.Identified.
func (d *device) Identify() (wire, adapter string) { return "emulated/" + d.over.Wire(), "" }

func (d *device) Addresses(peer netip.Addr) ([]netip.Addr, error) { return d.over.Addresses(peer) }

// Counters implements driver.Counting.
func (d *device) Counters() map[string]uint64 {
	counters, malformed := d.port.countLines()
	counters.Add(new(d.transport.Sum()))
	return counters.Report(map[string]uint64{
		"dropped_malformed":    d.malformed.Load() + malformed,
		"dropped_misaddressed": d.misaddressed.Load(),
		"dropped_no_room":      d.noRoom.Load(),
	})
}

func (d *device) Close() error {
	d.port.stop()
	d.EndTasks()
	err := errors.Join(d.port.close(), d.Device.Close())
	if d.owns {
		err = errors.Join(err, d.over.Close())
	}
	return err
}
