package mad

import "math/bits"

// A PortState is the logical state of a port.
type PortState uint8

// The states of a port. From Init on, its link is up.
const (
	Down PortState = 1 + iota
	Init
	Armed
	Active
)

// String returns the state's name, in lower case.
func (s PortState) String() string { return nameOf(s, "", "down", "init", "armed", "active") }

// Capabilities has a port's first mask of them, and above that its second. A switch has them in port 0 only.
type Capabilities uint64

// The capabilities that matter to a walk.
const (
	IsSM            Capabilities = 1 << 1
	ExtendedSpeeds  Capabilities = 1 << 14
	SecondMask      Capabilities = 1 << 15
	ExtendedSpeeds2 Capabilities = 1 << (32 + 11)
)

// Widths is a set of the widths of a link.
type Widths uint8

// The widths.
const (
	Width1 Widths = 1 << iota
	Width4
	Width8
	Width12
	Width2
)

// Lanes returns the number of lanes of the widest, or zero if the set is empty.
func (w Widths) Lanes() (most int) {
	for bit, lanes := range [...]int{1, 4, 8, 12, 2} {
		if w>>bit&1 != 0 {
			most = max(most, lanes)
		}
	}
	return most
}

// A Speed is the rate of one lane. A higher one is faster, and zero is unknown.
type Speed uint8

// The speeds. FDR10 is one vendor's, and passes for QDR.
const (
	SDR Speed = 1 + iota
	DDR
	QDR
	FDR
	EDR
	HDR
	NDR
	XDR
)

// SpeedNamed is the inverse of [Speed.String]. It returns zero for any other text.
func SpeedNamed(name string) Speed {
	for speed := SDR; speed <= XDR; speed++ {
		if speed.String() == name {
			return speed
		}
	}
	return 0
}

// String returns the speed's name.
func (s Speed) String() string {
	return nameOf(s, "", "SDR", "DDR", "QDR", "FDR", "EDR", "HDR", "NDR", "XDR")
}

// Gbps returns the nominal rate, in Gb/s. It panics if s is above XDR.
func (s Speed) Gbps() float64 { return [...]float64{0, 2.5, 5, 10, 14, 25, 50, 100, 200}[s] }

// Speeds is a set of speeds, with SDR in its lowest bit. The wire has it in three fields.
type Speeds uint8

const (
	basicSpeeds    Speeds = 0b0000_0111
	extendedSpeeds Speeds = 0b0111_1000
)

func joinSpeeds(basic, extended, extended2 byte) Speeds {
	return Speeds(basic)&basicSpeeds | Speeds(extended<<3)&extendedSpeeds | Speeds(min(extended2&3, 1)<<7)
}

func (s Speeds) split() (basic, extended, extended2 byte) {
	return byte(s & basicSpeeds), byte(s & extendedSpeeds >> 3), byte(s >> 7)
}

// Fastest returns the highest speed in the set. The newer fields count only with the capabilities that define them.
func (s Speeds) Fastest(c Capabilities) Speed {
	switch {
	case c&ExtendedSpeeds == 0:
		s &= basicSpeeds
	case c&SecondMask == 0 || c&ExtendedSpeeds2 == 0:
		s &= basicSpeeds | extendedSpeeds
	}
	return Speed(bits.Len8(uint8(s)))
}

// PortInfo is the value of AttrPortInfo. On a switch, only port 0 has LID, LMC and Capabilities.
type PortInfo struct {
	LID uint16
	// LMC has three bits.
	LMC          uint8
	Capabilities Capabilities
	State        PortState

	ActiveWidth, SupportedWidths Widths
	ActiveSpeed, SupportedSpeeds Speeds
}

// Parse decodes the attribute.
func (p *PortInfo) Parse(d *Data) error {
	*p = PortInfo{
		LID: be.Uint16(d[16:]), LMC: d[34] & 7, State: PortState(d[32] & 0xf),
		Capabilities:    Capabilities(be.Uint32(d[20:])) | Capabilities(be.Uint16(d[60:]))<<32,
		SupportedWidths: Widths(d[30]), ActiveWidth: Widths(d[31]),
		SupportedSpeeds: joinSpeeds(d[32]>>4, d[62], d[56]>>3),
		ActiveSpeed:     joinSpeeds(d[35]>>4, d[62]>>4, d[56]>>5),
	}
	if p.State > Active {
		return ErrField
	}
	return nil
}

// Put encodes the attribute.
func (p *PortInfo) Put(d *Data) {
	supported, supported1, supported2 := p.SupportedSpeeds.split()
	active, active1, active2 := p.ActiveSpeed.split()
	*d = Data{
		30: byte(p.SupportedWidths), 31: byte(p.ActiveWidth), 32: supported<<4 | byte(p.State), 34: p.LMC,
		35: active << 4, 56: active2<<5 | supported2<<3, 62: active1<<4 | supported1,
	}
	be.PutUint16(d[16:], p.LID)
	be.PutUint32(d[20:], uint32(p.Capabilities))
	be.PutUint16(d[60:], uint16(p.Capabilities>>32))
}
