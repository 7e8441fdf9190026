package dat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/darter-rdma/darter/internal/datcm"
	"github.com/darter-rdma/darter/internal/logging"
	"github.com/darter-rdma/darter/verbs"
)

// A Method is a way to connect endpoints. Both ends must use the same.
type Method uint8

const (
	// CMA is the device's own connection manager. It works on every transport, and reaches other stacks.
	CMA Method = iota
	// SCM exchanges addresses over a TCP socket. It needs [verbs.Capabilities.OutOfBand].
	SCM
	// UCM exchanges them in datagrams. It also needs [verbs.Capabilities.Datagrams].
	UCM
)

var methods = [...]struct {
	name string
	open func(*verbs.Device, datcm.Options) (datcm.Manager, error)
}{CMA: {"cma", datcm.NewCMA}, SCM: {"scm", datcm.NewSCM}, UCM: {"ucm", datcm.NewUCM}}

// String returns the method's name in a registry entry.
func (m Method) String() string {
	if int(m) < len(methods) {
		return methods[m].name
	}
	return fmt.Sprintf("Method(%d)", m)
}

// IAOptions configures an interface adapter. The zero value works.
type IAOptions struct {
	// Name is what [IA.Query] reports; by default the device's.
	Name string
	// Method is the way to connect.
	Method Method
	// Addr is the one address that service points listen at, and that is advertised. By default they listen
	// at all of the host's, and the first of [verbs.Device.Addresses] is advertised, or else loopback.
	Addr netip.Addr
	// AsyncLength is the length of [IA.AsyncEVD], as [EVDOptions.Length].
	AsyncLength int
	// Logger gets the adapter's messages. By default it is silent, unless the environment sets DARTER_LOG.
	Logger *slog.Logger

	closed func() // tells the registry
}

// An IA is an open interface adapter, and the root of all other objects. It is safe for concurrent use.
type IA struct {
	object
	device  *verbs.Device
	manager datcm.Manager
	sockets *datcm.Sockets
	log     *slog.Logger
	attrs   IAAttrs
	async   *EVD
	closed  func()

	stopWatching context.CancelFunc
	watching     sync.WaitGroup

	// The locks are taken in this order: life, mu, an endpoint's streams, a dispatcher, the asynchronous
	// dispatcher, a CNO. Calls that work outside mu share life, so that closing the adapter waits for them.
	life sync.RWMutex
	mu   sync.Mutex

	members        map[member]struct{}
	sessions       map[*verbs.QP]*session
	accepting      map[*session]acceptance
	srqs           map[*verbs.SRQ]*SRQ
	sink           *EVD // drops the completions of endpoints that have no dispatcher for them
	created, freed [kinds]uint64
	counts         struct{ anyPSP, accepted, rejected, asyncErrors, qpErrors, cqErrors uint64 }
}

// NewIA makes an adapter of a device. If it succeeds, the adapter owns the device: it reads the device's events,
// and closes it. The caller must close the adapter.
func NewIA(device *verbs.Device, options IAOptions) (_ *IA, err error) {
	switch {
	case device == nil:
		return nil, failure(ErrInvalidParameter, SubArg1, "the device is nil; open one with a provider")
	case int(options.Method) >= len(methods):
		return nil, failure(ErrInvalidParameter, SubArg1, "%v is unknown; choose CMA, SCM or UCM", options.Method)
	}
	ia := &IA{
		device: device, log: options.Logger, closed: options.closed,
		members: map[member]struct{}{}, sessions: map[*verbs.QP]*session{}, srqs: map[*verbs.SRQ]*SRQ{},
		accepting: map[*session]acceptance{},
	}
	ia.ia = ia
	if ia.log == nil {
		if ia.log, err = logging.Default(); err != nil {
			return nil, &Error{Code: ErrInvalidParameter, Reason: err.Error(), Err: err}
		}
	}
	if ia.attrs, err = describe(device, options); err != nil {
		return nil, err
	}
	if ia.async, err = ia.newEVD(EVDOptions{Length: options.AsyncLength, Streams: StreamAsync}); err != nil {
		return nil, err
	}
	connecting := datcm.Options{Logger: ia.log, Addr: options.Addr.Unmap()}
	ia.sockets = datcm.NewSockets(device, connecting)
	if ia.manager, err = methods[options.Method].open(device, connecting); err != nil {
		return nil, translate(err, SubResourceDevice, SubArg1)
	}
	ia.attrs.PrivateData = ia.manager.PrivateData()
	ia.open.Store(true)
	ia.admit(ia.async, kindEVD)
	ctx, cancel := context.WithCancel(context.Background())
	ia.stopWatching = cancel
	ia.watching.Go(func() { ia.watchDevice(ctx) })
	return ia, nil
}

// AsyncEVD returns the dispatcher of errors and watermarks. It belongs to the adapter, which closes it.
// That of a nil adapter is nil.
func (ia *IA) AsyncEVD() *EVD {
	if ia == nil {
		return nil
	}
	return ia.async
}

// Close closes the adapter gracefully: it fails with [ErrInvalidState] while an object of the program's is open.
// Connection requests that are still unanswered are refused.
func (ia *IA) Close() error { return ia.close(true) }

// Abort closes the adapter abruptly, with all of its objects. Connections end, and waits return [ErrAbort].
func (ia *IA) Abort() error { return ia.close(false) }

func (ia *IA) close(graceful bool) error {
	if err := live(ia, SubHandleIA); err != nil {
		return err
	}
	ia.life.Lock()
	defer ia.life.Unlock()
	members, err := ia.shut(graceful)
	if err != nil {
		return err
	}
	var errs []error
	for _, m := range members {
		// Some go with another, as an endpoint does with the request that it was made for.
		if m.base().open.Swap(false) {
			errs = append(errs, m.destroy())
		}
	}
	if ia.sink != nil {
		errs = append(errs, ia.sink.shut())
	}
	ia.stopWatching()
	ia.watching.Wait()
	errs = append(errs, ia.manager.Close(), ia.device.Close())
	if ia.closed != nil {
		ia.closed()
	}
	if err := errors.Join(errs...); err != nil {
		return &Error{Code: ErrInternal, Reason: "the adapter is closed, but: " + err.Error(), Err: err}
	}
	return nil
}

// shut stops the adapter from taking calls, and returns its objects in the order for closing them.
func (ia *IA) shut(graceful bool) ([]member, error) {
	if _, err := enter(ia, SubHandleIA); err != nil {
		return nil, err
	}
	defer ia.mu.Unlock()
	if held := ia.heldByProgram(); graceful && held != "" {
		return nil, failure(ErrInvalidState, SubIAInUse, "the adapter still has %s; close those first, or abort it", held)
	}
	ia.open.Store(false)
	// All at once, so that frozen peers cost one deadline and not one each.
	for _, s := range ia.sessions {
		s.abort()
	}
	return slices.SortedFunc(maps.Keys(ia.members), func(a, b member) int {
		// The newest first, since a region may lie in an older one's allocation.
		return cmp.Or(cmp.Compare(a.base().kind, b.base().kind), cmp.Compare(b.base().serial, a.base().serial))
	}), nil
}

// heldByProgram lists the objects that the program has to close, by type.
func (ia *IA) heldByProgram() string {
	var counts [kinds]int
	for m := range ia.members {
		ep, _ := m.(*EP)
		if k := m.base().kind; k != kindCR && m != member(ia.async) && (ep == nil || ep.state != StateTentativePending) {
			counts[k]++
		}
	}
	var held []string
	for k, n := range counts {
		if n > 0 {
			held = append(held, fmt.Sprint(n, " ", strings.ToUpper(kindNames[k])))
		}
	}
	return strings.Join(held, ", ")
}

// Counters returns, in a new map, how many objects of each type were made and freed ("ep_create", "ep_free"), what became
// of requests ("sp_cr", "sp_cr_accepted", "sp_cr_rejected"), the asynchronous errors ("async_error"), the connection
// manager's messages ("cm_req_tx" and so on), and [verbs.Device.Counters] with "device_" before each name.
func (ia *IA) Counters() (map[string]uint64, error) {
	if _, err := enter(ia, SubHandleIA); err != nil {
		return nil, err
	}
	defer ia.mu.Unlock()
	counters := map[string]uint64{
		"psp_create_any": ia.counts.anyPSP,
		"sp_cr":          ia.created[kindCR],
		"sp_cr_accepted": ia.counts.accepted,
		"sp_cr_rejected": ia.counts.rejected,
		"async_error":    ia.counts.asyncErrors,
		"async_qp_error": ia.counts.qpErrors,
		"async_cq_error": ia.counts.cqErrors,
	}
	for k, name := range kindNames {
		counters[name+"_create"], counters[name+"_free"] = ia.created[k], ia.freed[k]
	}
	maps.Copy(counters, ia.manager.Counters())
	device, err := ia.device.Counters()
	for name, n := range device {
		counters["device_"+name] = n
	}
	return counters, translate(err, SubResourceDevice, NoSubtype)
}
