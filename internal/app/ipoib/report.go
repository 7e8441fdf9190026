package ipoib

import "net/netip"

// A Counter is one of the things that each queue counts.
type Counter uint8

// The counters, which docs/ipoib.md explains.
const (
	TxPackets Counter = iota
	TxDatagrams
	TxBytes
	RxPackets
	RxDatagrams
	RxBytes
	DroppedMalformed
	DroppedForeign
	DroppedUnresolved
	DroppedTooBig
	DroppedRefused
	// Counters is their number.
	Counters
)

// String returns the counter's name in a [Report].
func (c Counter) String() string {
	return [Counters]string{
		"tx_packets", "tx_datagrams", "tx_bytes", "rx_packets", "rx_datagrams", "rx_bytes",
		"dropped_malformed", "dropped_foreign", "dropped_unresolved", "dropped_too_big", "dropped_refused",
	}[c]
}

// A Report describes an interface at one moment. It belongs to the caller.
type Report struct {
	SchemaVersion int        `json:"schema_version"`
	Name          string     `json:"name"`
	MTU           int        `json:"mtu"`
	LinkAddress   string     `json:"link_address"`
	GID           netip.Addr `json:"gid"`
	Group         netip.Addr `json:"group"`
	// Neighbours counts those whose link-layer address is known.
	Neighbours int           `json:"neighbours"`
	Queues     []QueueReport `json:"queues"`
	// Device has the counters of the device, which drops some datagrams before any queue sees them.
	Device map[string]uint64 `json:"device"`
}

// A QueueReport is a queue's part of a [Report].
type QueueReport struct {
	Core     int               `json:"cpu"`
	QPN      uint32            `json:"qpn"`
	Counters map[string]uint64 `json:"counters"`
}
