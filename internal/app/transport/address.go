package transport

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	"github.com/darter-rdma/darter/verbs"
)

var errNoAddress = errors.New("the adapter has no IP address; find its interface with rdma link, and give it one with ip address add, as root")

// ListenAddress returns where on this host a device can listen. That is the wanted address,
// unless the device is an adapter that doesn't have it, as none has loopback.
func ListenAddress(device *verbs.Device, wanted netip.Addr) (netip.Addr, error) {
	if device.Adapter() == "" {
		return wanted, nil
	}
	addresses, err := device.Addresses(netip.Addr{})
	switch {
	case len(addresses) == 0:
		return netip.Addr{}, cmp.Or(err, errNoAddress)
	case slices.Contains(addresses, wanted):
		return wanted, nil
	}
	return addresses[0], nil
}
