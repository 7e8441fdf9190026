package mad

// A Counter is one of a port's.
type Counter uint8

// The counters. Those before XmitData count errors. The two of data count four-byte words.
const (
	SymbolErrors Counter = iota
	LinkRecoveries
	LinkDowned
	RcvErrors
	RcvRemotePhysicalErrors
	RcvSwitchRelayErrors
	XmitDiscards
	XmitConstraintErrors
	RcvConstraintErrors
	LinkIntegrityErrors
	BufferOverruns
	VL15Dropped
	XmitData
	RcvData
	XmitPackets
	RcvPackets
	XmitWait
	CounterCount
)

// fields gives each counter's place in AttrPortCounters, in bits.
var fields = [CounterCount]struct {
	name          string
	offset, width int
}{
	{"symbol_error", 32, 16},
	{"link_error_recovery", 48, 8},
	{"link_downed", 56, 8},
	{"port_rcv_errors", 64, 16},
	{"port_rcv_remote_physical_errors", 80, 16},
	{"port_rcv_switch_relay_errors", 96, 16},
	{"port_xmit_discards", 112, 16},
	{"port_xmit_constraint_errors", 128, 8},
	{"port_rcv_constraint_errors", 136, 8},
	{"local_link_integrity_errors", 152, 4},
	{"excessive_buffer_overrun_errors", 156, 4},
	{"VL15_dropped", 176, 16},
	{"port_xmit_data", 192, 32},
	{"port_rcv_data", 224, 32},
	{"port_xmit_packets", 256, 32},
	{"port_rcv_packets", 288, 32},
	{"port_xmit_wait", 320, 32},
}

// String returns the name that Linux gives the counter.
func (c Counter) String() string { return fields[c].name }

// Max returns the value at which the counter sticks in AttrPortCounters.
func (c Counter) Max() uint64 { return 1<<fields[c].width - 1 }

// word returns the four bytes that the counter lies in, and how far it is from their low end.
func (c Counter) word(d *Data) (word []byte, shift int) {
	f := fields[c]
	return d[f.offset/32*4:], 32 - f.offset%32 - f.width
}

// extended returns the eight bytes of a counter from XmitData to RcvPackets in AttrPortCountersExtended.
func (c Counter) extended(d *Data) []byte { return d[8+8*(c-XmitData):] }

// SelectPort makes a request for either attribute of counters name a port.
func (d *Data) SelectPort(number uint8) { d[1] = number }

// SelectedPort returns the port that either attribute of counters is about.
func (d *Data) SelectedPort() uint8 { return d[1] }

// PortCounters has the value of each [Counter].
type PortCounters [CounterCount]uint64

// Parse decodes AttrPortCounters.
func (p *PortCounters) Parse(d *Data) {
	for c := range CounterCount {
		word, shift := c.word(d)
		p[c] = uint64(be.Uint32(word)>>shift) & c.Max()
	}
}

// ParseExtended decodes AttrPortCountersExtended, and replaces the four counters of traffic with its wider ones.
func (p *PortCounters) ParseExtended(d *Data) {
	for c := XmitData; c <= RcvPackets; c++ {
		p[c] = be.Uint64(c.extended(d))
	}
}

// Put encodes AttrPortCounters, with each counter stuck at its maximum if it is above.
func (p *PortCounters) Put(d *Data) {
	clear(d[4:])
	for c := range CounterCount {
		word, shift := c.word(d)
		be.PutUint32(word, be.Uint32(word)|uint32(min(p[c], c.Max()))<<shift)
	}
}

// PutExtended encodes AttrPortCountersExtended.
func (p *PortCounters) PutExtended(d *Data) {
	clear(d[4:])
	for c := XmitData; c <= RcvPackets; c++ {
		be.PutUint64(c.extended(d), p[c])
	}
}
