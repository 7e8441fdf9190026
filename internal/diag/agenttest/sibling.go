package agenttest

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/darter-rdma/darter/diag"
)

// Sibling returns an inventory like the model, with a name, GUIDs and LIDs that follow from a number
// below 10,000. The two share all else, which must not change.
func Sibling(model *diag.Inventory, number int) *diag.Inventory {
	inventory := *model
	inventory.Hostname = fmt.Sprintf("node%04d", number+1)
	inventory.Adapters = slices.Clone(model.Adapters)
	for i := range inventory.Adapters {
		adapter := &inventory.Adapters[i]
		adapter.GUID += diag.GUID(number) << 16
		adapter.Ports = slices.Clone(adapter.Ports)
		for j := range adapter.Ports {
			port := &adapter.Ports[j]
			if port.GIDs = slices.Clone(port.GIDs); port.LID != 0 {
				port.LID += uint16(number)
			}
			for k := range port.GIDs {
				gid := &port.GIDs[k]
				bytes := gid.Address.As16()
				bytes[13], bytes[14] = bytes[13]+byte(number>>8), bytes[14]+byte(number)
				gid.Address = netip.AddrFrom16(bytes)
			}
		}
	}
	return &inventory
}
