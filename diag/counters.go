package diag

import (
	"time"

	"github.com/darter-rdma/darter/internal/diag/counter"
)

// Counters has a port's counters by the names that Linux gives them, and in the device's units:
// port_xmit_data and port_rcv_data count four-byte words. One that couldn't be read is nil.
// The map belongs to the caller.
type Counters map[string]*uint64

// A Sample is one reading of a host's counters. It belongs to the caller.
type Sample struct {
	// SchemaVersion is [SchemaVersion].
	SchemaVersion int `json:"schema_version"`
	// Time is by the host's clock.
	Time time.Time `json:"time"`
	// Ports is sorted by adapter and number.
	Ports []PortSample `json:"ports"`
}

// A PortSample is one port's part of a [Sample]. It belongs to the caller.
type PortSample struct {
	// Adapter is its adapter's name.
	Adapter string `json:"adapter"`
	// Port is its number.
	Port int `json:"port"`
	// Counters is the standard ones.
	Counters Counters `json:"counters,omitzero"`
	// VendorCounters is the driver's own.
	VendorCounters Counters `json:"vendor_counters,omitzero"`
	// InterfaceCounters is the traffic of a software device's interface, RDMA or not.
	InterfaceCounters Counters `json:"interface_counters,omitzero"`
}

// A Rate is what one port did in a second, on average between two samples. It belongs to the caller.
// A figure is nil if a counter for it is missing, was reset, or is stuck at its maximum.
type Rate struct {
	// Adapter is its adapter's name.
	Adapter string `json:"adapter"`
	// Port is its number.
	Port int `json:"port"`
	// BytesSent is over all lanes. For a software device that counts no bytes, it is its interface's.
	BytesSent *float64 `json:"bytes_sent_per_s"`
	// BytesReceived is likewise.
	BytesReceived *float64 `json:"bytes_received_per_s"`
	// PacketsSent counts all kinds.
	PacketsSent *float64 `json:"packets_sent_per_s"`
	// PacketsReceived is likewise.
	PacketsReceived *float64 `json:"packets_received_per_s"`
	// Errors is the sum of those of its error counters that can be trusted.
	Errors *float64 `json:"errors_per_s"`
}

// Sample returns the inventory's counters, whose maps it shares. With [Inventory.Earlier], it gives [Rates].
func (n *Inventory) Sample() *Sample {
	sample := &Sample{SchemaVersion: SchemaVersion, Time: n.Time, Ports: []PortSample{}}
	for _, a := range n.Adapters {
		for _, p := range a.Ports {
			sample.Ports = append(sample.Ports, PortSample{a.Name, p.Number, p.Counters, p.VendorCounters, p.InterfaceCounters})
		}
	}
	return sample
}

// Rates returns a rate for each port of after. The figures are nil for a port that before lacks,
// and for all ports unless before is the older. Either sample may be nil.
func Rates(before, after *Sample) []Rate {
	if after == nil {
		return nil
	}
	earlier := before.byPort()
	rates := make([]Rate, len(after.Ports))
	for i, port := range after.Ports {
		rates[i] = Rate{Adapter: port.Adapter, Port: port.Port}
		if old, ok := earlier[portName{port.Adapter, port.Port}]; ok && after.Time.After(before.Time) {
			rates[i].measure(old, port.readings(), after.Time.Sub(before.Time).Seconds())
		}
	}
	return rates
}

func (r *Rate) measure(before, after counter.Port, seconds float64) {
	perSecond := func(amount float64, known bool) *float64 {
		if !known {
			return nil
		}
		return new(amount / seconds)
	}
	r.BytesSent = perSecond(after.Since(before, counter.BytesSent))
	r.BytesReceived = perSecond(after.Since(before, counter.BytesReceived))
	r.PacketsSent = perSecond(after.Since(before, counter.PacketsSent))
	r.PacketsReceived = perSecond(after.Since(before, counter.PacketsReceived))
	var errors float64
	rises := after.ErrorsSince(before)
	for _, rise := range rises {
		errors += float64(rise.Value)
	}
	r.Errors = perSecond(errors, len(rises) > 0)
}

// A portName tells the ports of one host apart.
type portName struct {
	adapter string
	number  int
}

func (s *Sample) byPort() map[portName]counter.Port {
	if s == nil {
		return nil
	}
	ports := make(map[portName]counter.Port, len(s.Ports))
	for _, p := range s.Ports {
		ports[portName{p.Adapter, p.Port}] = p.readings()
	}
	return ports
}

func (p PortSample) readings() counter.Port {
	return counter.Port{Standard: p.Counters, Vendor: p.VendorCounters, Interface: p.InterfaceCounters}
}

func (p *Port) readings() counter.Port {
	return counter.Port{Standard: p.Counters, Vendor: p.VendorCounters, Interface: p.InterfaceCounters}
}
