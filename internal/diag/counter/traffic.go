package counter

import "math"

// A Traffic is a measure of a port's work, with the counters that may give it. It is read-only.
type Traffic struct {
	standard string
	unit     float64    // of the standard counter
	vendor   [][]string // each driver's, to be added up
	netdev   string
}

// The measures. The vendors' names are those of efa and bnxt_re, of rxe, and of irdma.
var (
	BytesSent = Traffic{"port_xmit_data", 4,
		[][]string{{"tx_bytes"}, {"sent_bytes"}, {"ip4OutOctets", "ip6OutOctets"}}, "tx_bytes"}
	BytesReceived = Traffic{"port_rcv_data", 4,
		[][]string{{"rx_bytes"}, {"rcvd_bytes"}, {"ip4InOctets", "ip6InOctets"}}, "rx_bytes"}
	PacketsSent = Traffic{"port_xmit_packets", 1,
		[][]string{{"tx_pkts"}, {"sent_pkts"}, {"ip4OutPkts", "ip6OutPkts"}}, "tx_packets"}
	PacketsReceived = Traffic{"port_rcv_packets", 1,
		[][]string{{"rx_pkts"}, {"rcvd_pkts"}, {"ip4InPkts", "ip6InPkts"}}, "rx_packets"}
)

// Total returns the bytes or packets since the counters were reset, and whether that is known.
func (p Port) Total(t Traffic) (float64, bool) { return p.sum(t, nil) }

// Since returns the bytes or packets since an earlier reading, and whether that is known.
func (p Port) Since(before Port, t Traffic) (float64, bool) { return p.sum(t, &before) }

// sum takes the first source that the port has, even if it is unknown now: a total that
// changed its source would jump.
func (p Port) sum(t Traffic, before *Port) (float64, bool) {
	var old Port
	if before != nil {
		old = *before
	}
	add := func(old, now map[string]*uint64, limit uint64, unit float64, names ...string) (sum float64, _ bool) {
		for _, name := range names {
			start := old[name]
			if before == nil {
				start = new(uint64)
			}
			n, ok := rise(start, now[name], limit)
			if !ok {
				return 0, false
			}
			sum += float64(n) * unit
		}
		return sum, true
	}
	if _, has := p.Standard[t.standard]; has {
		return add(old.Standard, p.Standard, math.MaxUint32, t.unit, t.standard)
	}
	for _, names := range t.vendor {
		if _, has := p.Vendor[names[0]]; has {
			return add(old.Vendor, p.Vendor, math.MaxUint64, 1, names...)
		}
	}
	return add(old.Interface, p.Interface, math.MaxUint64, 1, t.netdev)
}
