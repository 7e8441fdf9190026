//go:build linux

package roce

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/verbs"
)

// maxPrivateData is what rdma_cm leaves of a connection request.
const maxPrivateData = 56

// Open returns a new device, which the caller must close. It is safe for concurrent use.
func Open(options Options) (*verbs.Device, error) {
	err := options.settle()
	d := &device{options: options}
	if err == nil {
		d.Device, err = soft.NewDevice(soft.Config{
			Name: "roce",
			Capabilities: verbs.Capabilities{
				Atomics: true, WriteImmediate: true, SendImmediate: true, Windows: true, SharedReceive: true, OutOfBand: true,
				ReceiverNotReady: true, Acknowledged: true, HostAtomics: true, TagOffload: true, Patterns: true, Datagrams: true,
			},
			PrivateData:  maxPrivateData,
			Logger:       options.Logger,
			Tuning:       progress.Tuning{HotLinks: 8, PollsPerLinger: 1, PollsPerClock: 24, PollsPerDispatch: 128},
			WrapQP:       d.wrapQP,
			DatagramSize: options.MTU,
			NewAH:        d.newAH,
		})
	}
	if err != nil {
		return nil, fmt.Errorf("open roce: %w", err)
	}
	d.manager = newManager(d)
	return driver.Wrap(d), nil
}

type device struct {
	*soft.Device
	options    Options
	manager    *manager
	counters   counters
	groups     groups
	homeSearch homeSearch

	mu   sync.Mutex
	port *port // nil until it is needed
}

type qp struct {
	*soft.QP
	device   *device
	firstPSN uint32 // of a connection made out of band; it belongs to the owner of the link
}

// needPort returns the device's port, which it opens at the first call.
func (d *device) needPort() (_ *port, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.port == nil {
		d.port, err = openPort(d)
	}
	return d.port, err
}

func (d *device) Addresses(peer netip.Addr) ([]netip.Addr, error) {
	addresses, err := hostaddr.Advertisable(peer)
	own := d.options.Addr
	switch {
	case !own.IsValid() || err != nil:
		return addresses, err
	case !peer.IsValid() && own.IsGlobalUnicast(),
		len(addresses) > 0 && own.Is4() == peer.Is4() && own.IsLoopback() == peer.IsLoopback() && peer.IsValid():
		return []netip.Addr{own}, nil
	}
	return nil, nil
}

func (d *device) Close() error {
	err := d.manager.close()
	// The tasks that take leave of peers need the port, and that needs the monitor.
	if d.EndTasks(); d.port != nil {
		d.port.close()
	}
	return errors.Join(err, d.Device.Close())
}
