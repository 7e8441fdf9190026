package agent

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/info"
	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
	"github.com/darter-rdma/darter/internal/diag/echo"
	"github.com/darter-rdma/darter/internal/diag/sysfs"
)

const (
	// freshFor is how long a look at the adapters is believed.
	freshFor = 5 * time.Second
	// lookPatience is how long requests wait for the next, which a driver may hold up.
	lookPatience = 500 * time.Millisecond
)

// devices is how an agent gets at its host's.
type devices struct {
	try      func(names ...string) ([]diag.Transport, error)
	openNode func() (*transport.Node, error)
}

func realDevices(secret []byte) devices {
	return devices{info.TransportsNamed, func() (*transport.Node, error) {
		return transport.OpenNode(transport.Device{}, echo.Secret(secret))
	}}
}

// A host is the real agentserver.Host. It follows its adapters, whose driver, permission or
// address may come after the agent has started.
type host struct {
	options      Options
	devices      devices
	failed       func()
	software     []diag.Transport // tried only once, since that takes ports that programs may want
	probeAddress netip.AddrPort
	latest       atomic.Pointer[equipment]

	mu       sync.Mutex
	lookedAt time.Time     // when the last look began
	looked   chan struct{} // closed when that has ended
	closed   bool

	// lost says why there is no station any more. A look sets it, so it is read only between looks.
	lost error
}

// equipment is what one look found. It doesn't change.
type equipment struct {
	adapters   []diag.Transport
	activePort bool
	station    *station
	noAdapter  error // why the station has none
}

// openHost returns a host, which the caller must close. It calls failed if it can no longer answer probes.
func openHost(options Options, devices devices, failed func()) (*host, error) {
	transports, err := devices.try(transport.Names()...)
	if err != nil {
		return nil, err
	}
	node, err := devices.openNode()
	if err != nil {
		return nil, err
	}
	first := &equipment{activePort: hasActivePort(options.Sysfs), noAdapter: node.NoAdapter}
	if first.station, err = openStation(node, options, failed); err != nil {
		return nil, err
	}
	h := &host{
		options: options, devices: devices, failed: failed, probeAddress: first.station.listener.Addr(),
		lookedAt: time.Now(), looked: make(chan struct{}),
	}
	close(h.looked)
	h.options.ProbePort = h.probeAddress.Port()
	for _, t := range transports {
		if t.Name == transport.Hardware {
			first.adapters = append(first.adapters, t)
		} else {
			h.software = append(h.software, t)
		}
	}
	h.latest.Store(first)
	return h, nil
}

func (h *host) close() error {
	h.mu.Lock()
	h.closed = true
	looked := h.looked
	h.mu.Unlock()
	if <-looked; h.lost != nil {
		return h.lost
	}
	last := h.latest.Load().station
	return errors.Join(last.vacate(), last.close())
}

// current begins a look if one is due and none is under way, and returns what is known soon after.
func (h *host) current() *equipment {
	h.mu.Lock()
	select {
	case <-h.looked:
		if !h.closed && h.lost == nil && time.Since(h.lookedAt) >= freshFor {
			h.lookedAt, h.looked = time.Now(), make(chan struct{})
			go h.look(h.looked)
		}
	default:
	}
	looked, deadline := h.looked, h.lookedAt.Add(lookPatience)
	h.mu.Unlock()
	select {
	case <-looked:
	case <-time.After(time.Until(deadline)):
	}
	return h.latest.Load()
}

func (h *host) look(done chan<- struct{}) {
	defer close(done)
	before := h.latest.Load()
	now := *before
	now.activePort = hasActivePort(h.options.Sysfs)
	now.adapters, _ = h.devices.try(transport.Hardware) // an error in closing one says nothing of its use
	if works := usable(now.adapters); !slices.Equal(works, usable(before.adapters)) || now.noAdapter != nil && len(works) > 0 {
		h.reopen(&now)
	}
	h.latest.Store(&now)
	if now.station != before.station {
		_ = before.station.close() // its adapter may be gone
	}
}

// reopen moves the probes' port to a new node, since a node keeps the adapter that it was opened with.
func (h *host) reopen(e *equipment) {
	node, err := h.devices.openNode()
	if err != nil { // the old one must do
		return
	}
	hadNone := e.noAdapter != nil
	if e.noAdapter = node.NoAdapter; hadNone && node.NoAdapter != nil {
		_ = node.Close() // it is no better
		return
	}
	_ = e.station.vacate() // if the port stays taken, the next step says so
	next, err := openStation(node, h.options, h.failed)
	if err != nil {
		h.lost = errors.Join(err, e.station.close())
		h.failed()
		return
	}
	e.station = next
}

func usable(adapters []diag.Transport) []diag.Transport {
	return slices.DeleteFunc(slices.Clone(adapters), func(t diag.Transport) bool { return !t.Usable })
}

// hasActivePort believes a tree other than /sys only if it is this kernel's, as one mounted in a container is.
// A generated tree says nothing of what probes could use.
func hasActivePort(root string) bool {
	const bootID = "sys/kernel/random/boot_id"
	sys := sysfs.Dir("/sys")
	if root != "" {
		sys = sysfs.Dir(root)
		if id := sys.Sub("..", "proc").Text(bootID); id == "" || id != sysfs.Dir("/proc").Text(bootID) {
			return false
		}
	}
	adapters := sys.Sub("class", "infiniband")
	names, _ := adapters.Names() // none at an error
	return slices.ContainsFunc(names, func(name string) bool {
		ports := adapters.Sub(name, "ports")
		numbers, _ := ports.Names() // likewise
		return slices.ContainsFunc(numbers, func(n string) bool { return sysfs.State(ports.Sub(n).Text("state")) == "active" })
	})
}

// Inventory outlasts a client that gives up. So reads that hang in a driver keep their places among
// the server's requests, and can't pile up.
func (h *host) Inventory(ctx context.Context, interval time.Duration) (*diag.Inventory, error) {
	return diag.Inspect(context.WithoutCancel(ctx), diag.InspectOptions{
		Sysfs: h.options.Sysfs, Interval: interval, Transports: slices.Concat(h.software, h.current().adapters),
	})
}

func (h *host) HasAdapter() bool {
	e := h.current()
	return e.noAdapter == nil || e.activePort
}

// Counters outlasts its client, as Inventory does.
func (h *host) Counters() (*diag.Sample, error) {
	return diag.ReadCounters(context.Background(), diag.CounterOptions{Sysfs: h.options.Sysfs})
}

func (h *host) Subnets(ctx context.Context) ([]diag.Subnet, error) {
	return diag.Discover(ctx, diag.DiscoverOptions{})
}

// Probe doesn't look at the adapters, which would disturb its timing. The hello before it has.
func (h *host) Probe(ctx context.Context, request agentapi.ProbeRequest) agentapi.ProbeResult {
	e := h.latest.Load()
	if e.noAdapter == nil {
		return e.station.prober.Probe(ctx, request)
	}
	why := "the dialling host has no usable adapter: " + e.noAdapter.Error()
	if request.Transport == transport.Hardware {
		return agentapi.ProbeResult{FailedAt: agentapi.StepConnect, Reason: why}
	}
	result := e.station.prober.Probe(ctx, request)
	if request.Transport == "" && result.Transport == "iwarp" {
		result.NoAdapter = why
	}
	return result
}
