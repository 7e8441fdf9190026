package info

import (
	"cmp"
	"net/netip"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/transport"
)

// Transports is [Gather] for [diag.InspectOptions]. The slice is new.
func Transports() ([]diag.Transport, error) { return TransportsNamed(transport.Names()...) }

// TransportsNamed is [Transports] for only some, and opens no other.
func TransportsNamed(names ...string) ([]diag.Transport, error) {
	report, err := gather(names, netip.Addr{})
	transports := make([]diag.Transport, len(report.Devices))
	for i, d := range report.Devices {
		// An adapter opens without rdma_cm, but then has no address to connect by.
		reason := d.Reason
		if d.Adapter != "" {
			reason = cmp.Or(reason, d.AddressError)
		}
		transports[i] = diag.Transport{Name: d.Transport, Adapter: d.Adapter, Usable: reason == "", Reason: reason}
	}
	return transports, err
}
