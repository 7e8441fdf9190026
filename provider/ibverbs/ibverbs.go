// Package ibverbs is the provider for RDMA adapters: InfiniBand, RoCE and iWARP. It loads libibverbs and
// librdmacm when it is first used, so a program needs no cgo, and still starts where they are missing.
//
// Importing the package makes a program depend on the system's C library. The build tag noibverbs
// prevents that, and leaves a provider that finds no adapter.
//
// The provider has been tested on Linux's software adapters, rxe and siw, and on no hardware. The command
// "darter selftest" checks it on yours.
package ibverbs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/verbs"
)

// Adapters returns the names of this host's adapters, in a new slice. If there are none, the error wraps
// [verbs.ErrUnsupported] and says why. It is safe for concurrent use.
func Adapters() (names []string, _ error) {
	err := withAdapters(func(adapters []*ibv.Device) error {
		names = namesOf(adapters)
		return nil
	})
	return names, err
}

// Open returns a new device for one adapter, which the caller must close. If the host has no adapter, or
// lacks the libraries, the error wraps [verbs.ErrUnsupported]. It is safe for concurrent use.
func Open(options Options) (*verbs.Device, error) {
	var d *device
	err := options.settle()
	if err == nil {
		err = withAdapters(func(adapters []*ibv.Device) (err error) {
			d, err = openFirst(adapters, options)
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("open ibverbs: %w", err)
	}
	return driver.Wrap(d), nil
}

// withAdapters calls use with at least one adapter, in the order of their names.
func withAdapters(use func([]*ibv.Device) error) error {
	if err := ibv.Load(); err != nil {
		return fmt.Errorf("%w: %w", verbs.ErrUnsupported, err)
	}
	var listed bool
	err := ibv.WithDevices(func(adapters []*ibv.Device) error {
		listed = true
		adapters = slices.DeleteFunc(slices.Clone(adapters), func(a *ibv.Device) bool {
			return a.Transport != ibv.TransportIB && a.Transport != ibv.TransportIWARP
		})
		if len(adapters) == 0 {
			return fmt.Errorf("%w: libibverbs finds no adapter; if \"rdma link\" lists one, install its library as root "+
				"(apt install ibverbs-providers)", verbs.ErrUnsupported)
		}
		slices.SortFunc(adapters, func(a, b *ibv.Device) int { return strings.Compare(a.Name(), b.Name()) })
		return use(adapters)
	})
	switch {
	case listed:
		return err
	case errors.Is(err, syscall.ENOSYS):
		return fmt.Errorf("%w: the kernel offers no adapter; if the host has one, run modprobe ib_uverbs as root", verbs.ErrUnsupported)
	}
	return fmt.Errorf("%w: libibverbs can't list adapters: %w", verbs.ErrUnsupported, err)
}

func namesOf(adapters []*ibv.Device) []string {
	names := make([]string, len(adapters))
	for i, adapter := range adapters {
		names[i] = adapter.Name()
	}
	return names
}

// openFirst opens the first adapter that fits the options and works.
func openFirst(adapters []*ibv.Device, options Options) (_ *device, first error) {
	for _, adapter := range adapters {
		if options.Adapter != "" && options.Adapter != adapter.Name() {
			continue
		}
		d, err := openDevice(adapter, options)
		if err == nil {
			return d, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, cmp.Or(first, fmt.Errorf("%w: there is no adapter %q; choose from %s",
		verbs.ErrInvalid, options.Adapter, strings.Join(namesOf(adapters), ", ")))
}
