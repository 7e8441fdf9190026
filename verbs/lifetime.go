package verbs

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/logging"
)

type kind uint8

const (
	kindDevice kind = iota
	kindPD
	kindMR
	kindMW
	kindAH
	kindCQ
	kindSRQ
	kindQP
	kindListener
	kindConnRequest
	kindResolution
	kinds
)

var kindNames = [kinds]string{
	"device", "protection domain", "memory region", "memory window", "address handle", "completion queue",
	"shared receive queue", "queue pair", "listener", "connection request", "call of Resolve",
}

const (
	unlimited = -1
	// namedHolders bounds the length of an error, unless references are traced.
	namedHolders = 8
)

// An object is a handle's node in the graph of what holds what.
type object struct {
	device *Device
	kind   kind
	serial uint64
	origin string // where it was made, if references are traced

	holds   []*object
	holders map[*object]struct{}

	closing sync.Mutex // makes a second Close wait for the outcome of the first
	closed  atomic.Bool
}

func debugRefs() bool {
	refs, _ := logging.TraceRefs() // the provider has refused a bad value
	return refs
}

// create enters o in the graph as a holder of the device and of holds, and then
// runs build, during which none of those can be closed.
func (d *Device) create(o *object, k kind, limit int, build func() error, holds ...*object) error {
	o.device, o.kind, o.holds = d, k, append([]*object{&d.object}, holds...)
	if d.traceRefs {
		o.origin = callSite()
	}
	err := o.link(limit)
	if err == nil {
		if err = build(); err != nil {
			o.unlink()
		}
	}
	if err != nil {
		return fmt.Errorf("new %s: %w", kindNames[k], err)
	}
	return nil
}

func (o *object) link(limit int) error {
	d := o.device
	d.graph.Lock()
	defer d.graph.Unlock()
	for _, held := range o.holds {
		if held.device != d {
			return fmt.Errorf("%w: %s belongs to another device", ErrInvalid, held.label())
		}
		if err := held.checkOpen(); err != nil {
			return err
		}
	}
	if d.counts[o.kind] == limit {
		return fmt.Errorf("%w: the device already has %d; close some first", ErrLimit, limit)
	}
	d.counts[o.kind]++
	d.serials[o.kind]++
	o.serial = d.serials[o.kind]
	for _, held := range o.holds {
		if held.holders == nil {
			held.holders = make(map[*object]struct{})
		}
		held.holders[o] = struct{}{}
	}
	return nil
}

func (o *object) unlink() {
	o.device.graph.Lock()
	defer o.device.graph.Unlock()
	o.device.counts[o.kind]--
	for _, held := range o.holds {
		delete(held.holders, o)
	}
}

// close runs release unless o is closed or held. If release fails, o stays open.
func (o *object) close(release func() error) error {
	o.closing.Lock()
	defer o.closing.Unlock()
	if o.closed.Load() {
		return nil
	}
	o.device.graph.Lock()
	holders := slices.Collect(maps.Keys(o.holders))
	o.closed.Store(len(holders) == 0)
	o.device.graph.Unlock()
	if len(holders) > 0 {
		return fmt.Errorf("close %s: %w", o.label(), inUseBy(holders))
	}
	if err := release(); err != nil {
		o.closed.Store(false)
		return fmt.Errorf("close %s: %w", o.label(), err)
	}
	o.unlink()
	return nil
}

func (o *object) checkOpen() error {
	if o.closed.Load() {
		return fmt.Errorf("%w: %s", ErrClosed, o.label())
	}
	return nil
}

func (o *object) label() string {
	if o.kind == kindDevice {
		return "device " + o.device.name
	}
	return fmt.Sprintf("%s %d", kindNames[o.kind], o.serial)
}

// inUseBy returns an ErrInUse that names the holders, in an order in which they
// can be closed.
func inUseBy(holders []*object) error {
	slices.SortFunc(holders, func(a, b *object) int {
		return cmp.Or(cmp.Compare(b.kind, a.kind), cmp.Compare(b.serial, a.serial))
	})
	var names []string
	if holders[0].origin != "" {
		for _, h := range holders {
			names = append(names, "\n\t"+h.label()+", made at "+h.origin)
		}
		return fmt.Errorf("%w; first close:%s", ErrInUse, strings.Join(names, ""))
	}
	for _, h := range holders[:min(len(holders), namedHolders)] {
		names = append(names, h.label())
	}
	if more := len(holders) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	return fmt.Errorf("%w; first close %s (DARTER_DEBUG=refs shows where each was made)",
		ErrInUse, strings.Join(names, ", "))
}

// callSite returns the innermost caller outside this package.
func callSite() string {
	prefix := reflect.TypeFor[object]().PkgPath() + "."
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, prefix) {
			return fmt.Sprintf("%s:%d", frame.File, frame.Line)
		}
	}
}
