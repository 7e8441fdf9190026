package info

import (
	"net/netip"

	"github.com/darter-rdma/darter/diag"
)

// Transports is [Gather] for [diag.InspectOptions]. The slice is new.
func Transports() ([]diag.Transport, error) {
	report, err := Gather(netip.Addr{})
	transports := make([]diag.Transport, len(report.Devices))
	for i, d := range report.Devices {
		transports[i] = diag.Transport{Name: d.Transport, Adapter: d.Adapter, Usable: d.Usable, Reason: d.Reason}
	}
	return transports, err
}
