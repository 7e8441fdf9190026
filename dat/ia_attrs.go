package dat

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/darter-rdma/darter/verbs"
)

// IAAttrs describes an interface adapter. It is a plain value.
type IAAttrs struct {
	// Name is that of its entry in the registry.
	Name string
	// Transport, Adapter and Wire are the device's [verbs.Device.Transport], [verbs.Device.Adapter] and [verbs.Device.Wire].
	Transport, Adapter, Wire string
	// Method is its way to connect.
	Method Method
	// Addr is the address to give to peers. IPv4 is preferred, since many programs of DAT know no other.
	Addr netip.Addr
	// PrivateData is the most bytes that go with a connection request or its answer.
	PrivateData int
	// Capabilities are the device's. Remote memory regions need Windows, datagram endpoints Datagrams,
	// and zero-based regions ChosenAddresses.
	Capabilities verbs.Capabilities
	// Limits are the device's. QueuePairs limits endpoints, CompletionQueues dispatchers and notification
	// objects, and CQDepth a dispatcher's length.
	Limits verbs.Limits
}

// Query describes the adapter.
func (ia *IA) Query() (IAAttrs, error) {
	if err := live(ia, SubHandleIA); err != nil {
		return IAAttrs{}, err
	}
	return ia.attrs, nil
}

func describe(device *verbs.Device, options IAOptions) (IAAttrs, error) {
	attrs := IAAttrs{
		Name:      cmp.Or(options.Name, device.Transport()),
		Transport: device.Transport(), Adapter: device.Adapter(), Wire: device.Wire(),
		Method: options.Method, Addr: options.Addr.Unmap(),
		Capabilities: device.Capabilities(), Limits: device.Limits(),
	}
	attrs.Limits.CQDepth = min(attrs.Limits.CQDepth, maxLength)
	if attrs.Addr.IsValid() && !attrs.Addr.IsUnspecified() {
		return attrs, nil
	}
	addrs, err := device.Addresses(netip.Addr{})
	if err != nil {
		return IAAttrs{}, translate(err, SubResourceDevice, SubArg1)
	}
	attrs.Addr = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if len(addrs) > 0 {
		attrs.Addr = addrs[max(0, slices.IndexFunc(addrs, netip.Addr.Is4))]
	}
	return attrs, nil
}
