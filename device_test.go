package darter_test

import (
	"io"
	"net/netip"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/driver/drivertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// A disguise is a provider under another name, and with fewer capabilities.
type disguise struct {
	driver.Device
	name string
	caps verbs.Capabilities
}

func (d disguise) Describe() (string, verbs.Capabilities, verbs.Limits) {
	_, _, limits := d.Device.Describe()
	return d.name, d.caps, limits
}

func (d disguise) NewPD() (driver.PD, error) {
	pd, err := d.Device.NewPD()
	if err == nil && !d.caps.HostAtomics {
		pd = atomicsRefused{pd}
	}
	return pd, err
}

// atomicsRefused fails every atomic that is left to the device. The provider beneath would
// interlock with the host after all, and so hide the mistake.
type atomicsRefused struct{ driver.PD }

func (pd atomicsRefused) Register(buf []byte, backing *sys.SharedMemory, options verbs.MROptions) (driver.MR, error) {
	options.Access &^= verbs.RemoteAtomic
	return pd.PD.Register(buf, backing, options)
}

// aloof is a provider that reaches nobody.
type aloof struct{ driver.Device }

func (aloof) Addresses(netip.Addr) ([]netip.Addr, error) { return nil, nil }

// aloofSHM returns a shm for which every peer is on another host.
func aloofSHM(t testing.TB) *verbs.Device {
	rig.NeedLinux(t, "shm")
	inner, err := openSHM()
	rig.Check(t, err)
	device := driver.Wrap(aloof{driver.Unwrap(inner)})
	rig.CloseAtEnd(t, device)
	return device
}

func openSHM() (*verbs.Device, error)   { return shm.Open(shm.Options{}) }
func openIWARP() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{}) }
func openRoCE() (*verbs.Device, error)  { return roce.Open(roce.Options{}) }

// disguised returns a device that is closed when the test ends. The change may be nil.
func disguised(t testing.TB, name string, provider func() (*verbs.Device, error), change func(*verbs.Capabilities)) *verbs.Device {
	t.Helper()
	inner, err := provider()
	rig.Check(t, err)
	d := disguise{driver.Unwrap(inner), name, inner.Capabilities()}
	if change != nil {
		change(&d.caps)
	}
	device := driver.Wrap(d)
	rig.CloseAtEnd(t, device)
	return device
}

func withoutHostAtomics(c *verbs.Capabilities) { c.HostAtomics = false }

func insistOn(device *verbs.Device) darter.Options {
	return darter.Options{Transport: device.Transport(), Devices: []*verbs.Device{device}}
}

// hasOffload reports whether two nodes with these options leave matching to their devices.
func hasOffload(options darter.Options) bool {
	return !options.DisableOffload && (options.Devices == nil || options.Devices[0].Capabilities().TagOffload)
}

// onAdapters runs a test on devices of a new name, which lack what a real adapter may.
func onAdapters(t *testing.T, test func(*testing.T, darter.Options)) {
	noOffload := func(c *verbs.Capabilities) { c.HostAtomics, c.TagOffload = false, false }
	nothing := func(c *verbs.Capabilities) { *c = verbs.Capabilities{} }
	for _, adapter := range []struct {
		name     string
		provider func() (*verbs.Device, error)
		change   func(*verbs.Capabilities)
	}{
		{"shm-no-host-atomics", openSHM, withoutHostAtomics},
		{"iwarp-no-host-atomics", openIWARP, withoutHostAtomics},
		{"shm-like-an-adapter", openSHM, noOffload},
		{"iwarp-no-capabilities", openIWARP, nothing},
	} {
		t.Run(adapter.name, func(t *testing.T) { test(t, insistOn(disguised(t, "adapter", adapter.provider, adapter.change))) })
	}
	t.Run("like-rxe", func(t *testing.T) { test(t, insistOn(likeRXE.Open(t).Device)) })
	t.Run("shm-without-patterns", func(t *testing.T) {
		device, err := drivertest.Disguise{Name: "adapter", Adapter: true}.Open(openSHM)
		rig.Check(t, err)
		rig.CloseAtEnd(t, device)
		test(t, insistOn(device))
	})
}

// onOwnDevices runs a test on devices with settings that a node doesn't choose on loopback.
func onOwnDevices(t *testing.T, test func(*testing.T, darter.Options)) {
	run := func(name string, open func() (*verbs.Device, error)) {
		t.Run(name, func(t *testing.T) {
			device, err := open()
			rig.Check(t, err)
			rig.CloseAtEnd(t, device)
			test(t, insistOn(device))
		})
	}
	for name, settings := range map[string]iwarp.Options{
		"crc":              {CRC: iwarp.CRCAlways},
		"small-frames":     {FrameSize: 1001},
		"least-frames-crc": {FrameSize: 128, CRC: iwarp.CRCAlways},
	} {
		run(name, func() (*verbs.Device, error) { return iwarp.Open(settings) })
	}
	run("least-mtu", func() (*verbs.Device, error) { return roce.Open(roce.Options{MTU: 256}) })
}

// insideTLS runs a test on encrypted iWARP, with offload and without.
func insideTLS(t *testing.T, test func(*testing.T, darter.Options)) {
	t.Run("tls", func(t *testing.T) { test(t, darter.Options{Transport: "iwarp", TLS: rig.TLSConfig(t)}) })
	t.Run("tls-plain", func(t *testing.T) {
		test(t, darter.Options{Transport: "iwarp", TLS: rig.TLSConfig(t), DisableOffload: true})
	})
}

func onEveryDevice(t *testing.T, test func(*testing.T, darter.Options)) {
	onEveryPath(t, test)
	insideTLS(t, test)
	onOwnDevices(t, test)
	onAdapters(t, test)
}

// useEveryOperation checks messages and accesses from a to b, of the sizes up to a limit.
func useEveryOperation(t *testing.T, a, b end, limit int) {
	t.Helper()
	ctx, dst := rig.Context(t), make([]byte, limit)
	key := b.grant(t, make([]byte, 8+limit), everyRight).Key()
	for i, n := range sizes {
		if n > limit {
			break
		}
		tag := uint64(i)
		src := rig.Pattern(tag, n)
		sent := aside(t, func() error { return a.Send(ctx, tag, src) })
		msg, err := b.Recv(ctx, tag, dst)
		rig.Check(t, err)
		same(t, dst[:msg.Len], src)
		sent()

		clear(dst[:n])
		rig.Check(t, a.PutNotify(ctx, key.At(8), src, tag), a.Get(ctx, dst[:n], key.At(8)))
		same(t, dst[:n], src)
		_, err = b.Recv(ctx, tag, nil)
		rig.Check(t, err)

		added, err := a.FetchAdd(ctx, key.At(0), 5)
		rig.Check(t, err)
		swapped, err := a.CompareSwap(ctx, key.At(0), tag+5, tag+1)
		if rig.Check(t, err); added != tag || swapped != tag+5 {
			t.Fatalf("the atomics found %d and %d, not %d and %d", added, swapped, tag, tag+5)
		}
	}
}

func TestEveryOperationOnEveryDevice(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		if route := a.Route(); options.Sharing == nil && (route.Transport != options.Transport || route.Offload != hasOffload(options)) {
			t.Fatalf("the route is %+v", route)
		}
		useEveryOperation(t, a, b, 1<<20+1)
		useEveryOperation(t, b, a, 32<<10+1)

		client, server := streamPair(t, options)
		want := rig.Pattern(1, 1<<20)
		written := aside(t, func() error { return writeAndClose(client, want) })
		got, err := io.ReadAll(server)
		rig.Check(t, err)
		same(t, got, want)
		written()
	})
}

func TestEndsWithUnequalDevices(t *testing.T) {
	full := insistOn(disguised(t, "adapter", openIWARP, nil))
	bare := insistOn(disguised(t, "adapter", openIWARP, func(c *verbs.Capabilities) { *c = verbs.Capabilities{} }))
	a, b := connect(t, open(t, full), open(t, bare))
	if a.Route().Offload || b.Route().Offload {
		t.Fatal("there is offload, which only one end has")
	}
	useEveryOperation(t, a, b, 32<<10+1)
	useEveryOperation(t, b, a, 32<<10+1)
}

func TestNodeLeavesItsDevicesOpen(t *testing.T) {
	rig.NeedLinux(t, "shm")
	options := insistOn(disguised(t, "adapter", openSHM, nil))
	for range 2 {
		a, b := pair(t, options)
		useEveryOperation(t, a, b, 64)
		rig.Check(t, a.node.Close(), b.node.Close())
	}
}
