// Package transport maps the names that users type to providers. Its functions are
// safe for concurrent use.
package transport

import (
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"strings"

	"github.com/darter-rdma/darter/provider/emulated"
	"github.com/darter-rdma/darter/provider/ibverbs"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// Hardware is the name of the transport whose devices are adapters.
const Hardware = "ibverbs"

// Shared is the name of the one that carries all connections over datagrams, here those of roce.
const Shared = "emulated"

// A Device says what to open. It is a plain value.
type Device struct {
	// Transport is one of [Names].
	Transport string `json:"name"`
	// Adapter is one of the host's, for [Hardware]. By default the provider chooses.
	Adapter string `json:"adapter,omitzero"`
}

type provider struct {
	name      string
	reserve   bool // it is used only when it is named
	linuxOnly bool
	open      func(adapter string, confine netip.Addr) (*verbs.Device, error)
}

var providers = []provider{
	{"shm", false, true, func(string, netip.Addr) (*verbs.Device, error) { return shm.Open(shm.Options{}) }},
	{"iwarp", false, false, func(string, netip.Addr) (*verbs.Device, error) { return iwarp.Open(iwarp.Options{}) }},
	{"roce", true, true, func(_ string, confine netip.Addr) (*verbs.Device, error) {
		return roce.Open(roce.Options{Addr: confine})
	}},
	{Shared, true, true, func(_ string, confine netip.Addr) (*verbs.Device, error) {
		over, err := roce.Open(roce.Options{Addr: confine})
		if err != nil {
			return nil, err
		}
		return emulated.Open(over, emulated.Options{Own: true})
	}},
	{Hardware, false, true, openAdapter},
}

var errNeedsLinux = errors.New("it needs Linux; this system has only iwarp")

// Names returns the name of every transport, in a new slice.
func Names() []string {
	var names []string
	for _, p := range providers {
		names = append(names, p.name)
	}
	return names
}

// Usual returns those of them that a node takes unasked on this host, in a new slice.
func Usual() []string {
	var names []string
	for _, p := range providers {
		if _, err := Devices(p.name); !p.reserve && err == nil {
			names = append(names, p.name)
		}
	}
	return names
}

// Check returns an error unless there is a transport of that name.
func Check(name string) error {
	_, err := find(name)
	return err
}

// Devices lists a transport's devices in a new slice, or says why it has none. They may
// yet fail to open.
func Devices(name string) ([]Device, error) {
	if p, err := find(name); err == nil && p.linuxOnly && runtime.GOOS != "linux" {
		return nil, errNeedsLinux
	}
	if name != Hardware {
		return []Device{{Transport: name}}, nil
	}
	names, err := ibverbs.Adapters()
	var devices []Device
	for _, adapter := range names {
		devices = append(devices, Device{name, adapter})
	}
	return devices, err
}

// String names the device, as in "shm" or "ibverbs mlx5_0".
func (d Device) String() string { return strings.TrimSpace(d.Transport + " " + d.Adapter) }

// Open opens the device with its default options. The caller must close it.
func (d Device) Open() (*verbs.Device, error) { return d.OpenAt(netip.Addr{}) }

// OpenAt is Open, but a device that has a socket from the start binds it to one address.
func (d Device) OpenAt(address netip.Addr) (*verbs.Device, error) {
	p, err := find(d.Transport)
	if err != nil {
		return nil, err
	}
	return p.open(d.Adapter, address)
}

// CheckEnvironment returns an error that wraps [verbs.ErrInvalid] if a provider
// refuses the value of an environment variable. Other reasons why a transport is
// unusable are left for Open to report.
func CheckEnvironment() error {
	for _, name := range Names() {
		if name == Hardware || name == Shared { // which has no variables of its own, and would open a port
			continue
		}
		device, err := Device{Transport: name}.Open()
		if errors.Is(err, verbs.ErrInvalid) { // the default options are valid
			return err
		}
		if err == nil {
			_ = device.Close() // nothing was made on it
		}
	}
	return checkSettings()
}

func find(name string) (provider, error) {
	i := slices.IndexFunc(providers, func(p provider) bool { return p.name == name })
	if i < 0 {
		return provider{}, fmt.Errorf("not one of %s", strings.Join(Names(), ", "))
	}
	return providers[i], nil
}
