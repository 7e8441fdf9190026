// Package counter knows what a port's counters mean: which count traffic and in what unit, which
// count faults of the network, and where each sticks. Nothing here changes a map that it is given.
package counter

import (
	"math"
	"slices"
)

// A Port is one reading of a port's counters, by Linux's names. One that is unknown is nil.
type Port struct{ Standard, Vendor, Interface map[string]*uint64 }

// A Count is a counter's value, or its rise.
type Count struct {
	// Name is Linux's.
	Name string
	// Value is in the device's unit.
	Value uint64
}

// A limited counter stops at its maximum until someone resets it.
type limited struct {
	name string
	max  uint64
}

// standardErrors has the widths of InfiniBand's PortCounters.
var standardErrors = []limited{
	{"symbol_error", math.MaxUint16},
	{"link_error_recovery", math.MaxUint8},
	{"link_downed", math.MaxUint8},
	{"port_rcv_errors", math.MaxUint16},
	{"port_rcv_remote_physical_errors", math.MaxUint16},
	{"port_rcv_switch_relay_errors", math.MaxUint16},
	{"port_xmit_discards", math.MaxUint16},
	{"port_xmit_constraint_errors", math.MaxUint8},
	{"port_rcv_constraint_errors", math.MaxUint8},
	{"local_link_integrity_errors", 1<<4 - 1},
	{"excessive_buffer_overrun_errors", 1<<4 - 1},
	{"VL15_dropped", math.MaxUint16},
}

// Benign reports whether an error counter rises at a healthy port too: with multicast, with a manager's
// sweeps, or at every hop after a bad cable. Those are reported, but never judged.
func Benign(name string) bool {
	return name == "port_rcv_remote_physical_errors" || name == "port_rcv_switch_relay_errors" || name == "VL15_dropped"
}

var judgedErrors = slices.DeleteFunc(slices.Clone(standardErrors), func(c limited) bool { return Benign(c.name) })

// vendorErrors count packets that were lost or damaged. Those that a program causes, such as
// flushed requests and late receives, are left out.
var vendorErrors = []string{
	"packet_seq_err", "implied_nak_seq_err", "local_ack_timeout_err", "rx_icrc_encapsulated", // mlx5
	"rcvd_seq_err", "out_of_seq_request", "retry_exceeded_err", // rxe
	"seq_err_naks_rcvd", "max_retry_exceeded", // bnxt_re
}

// standardTraffic has 32 bits on adapters that lack the extended counters.
var standardTraffic = []string{"port_xmit_data", "port_rcv_data", "port_xmit_packets", "port_rcv_packets"}

// Errors returns the error counters that are known, even the benign ones.
func (p Port) Errors() []Count {
	var counts []Count
	for _, c := range standardErrors {
		if value := p.Standard[c.name]; value != nil {
			counts = append(counts, Count{c.name, *value})
		}
	}
	for _, name := range vendorErrors {
		if value := p.Vendor[name]; value != nil {
			counts = append(counts, Count{name, *value})
		}
	}
	return counts
}

// Saturated returns the counters of errors and of traffic that are stuck at their maximum, except benign ones.
func (p Port) Saturated() []Count {
	var counts []Count
	add := func(name string, value *uint64, limit uint64) {
		if stuck(value, limit) {
			counts = append(counts, Count{name, *value})
		}
	}
	for _, c := range judgedErrors {
		add(c.name, p.Standard[c.name], c.max)
	}
	for _, name := range standardTraffic {
		add(name, p.Standard[name], math.MaxUint32)
	}
	for _, name := range vendorErrors {
		add(name, p.Vendor[name], math.MaxUint64)
	}
	return counts
}

// ErrorsSince returns the rise of each error counter, if only by zero, unless it is benign, is unknown,
// was reset, or is stuck.
func (p Port) ErrorsSince(before Port) []Count {
	var rises []Count
	for _, c := range judgedErrors {
		if n, ok := rise(before.Standard[c.name], p.Standard[c.name], c.max); ok {
			rises = append(rises, Count{c.name, n})
		}
	}
	for _, name := range vendorErrors {
		if n, ok := rise(before.Vendor[name], p.Vendor[name], math.MaxUint64); ok {
			rises = append(rises, Count{name, n})
		}
	}
	return rises
}

// stuck asks for equality, since a driver may have widened the counter.
func stuck(value *uint64, limit uint64) bool {
	return value != nil && (*value == limit || *value == math.MaxUint64)
}

func rise(before, after *uint64, limit uint64) (uint64, bool) {
	if before == nil || after == nil || *after < *before || stuck(after, limit) {
		return 0, false
	}
	return *after - *before, true
}
