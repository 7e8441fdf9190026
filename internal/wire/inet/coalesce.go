package inet

import "bytes"

const (
	// MaxSegments is the most that are coalesced into one packet.
	MaxSegments = 128
	// maxBundles is how many flows are coalesced at once.
	maxBundles = 8
	// maxCoalesced fits the length field of either family.
	maxCoalesced = 0xffff
)

// A Coalescer joins consecutive TCP segments into large packets, which a [Split] would take apart again. It
// copies no data, and keeps the order within each flow. It belongs to one goroutine.
type Coalescer struct {
	// Emit gets each packet in parts, of which the first is its [Offload]. It mustn't keep them.
	Emit func(parts [][]byte)

	bundles [maxBundles]bundle
	victim  int // the one that makes way when all are open
	offload [OffloadSize]byte
	alone   [2][]byte
}

// A bundle is the segments of a flow that wait for more. All have the first one's size.
type bundle struct {
	first   Packet
	headers int
	length  int // of the large packet
	count   int // zero if it isn't open
	parts   [1 + MaxSegments][]byte
}

// Add takes a packet, whose bytes it may change and keep until Flush.
func (c *Coalescer) Add(p *Packet) {
	if p.Protocol != TCP {
		c.Pass(p.Bytes)
		return
	}
	headers, b := p.tcpHeaders(), c.bundleOf(p)
	fit := headers > 0 && p.coalescible(headers)
	if b != nil {
		if fit && b.takes(p, headers) && p.intact() {
			if !b.add(p) {
				c.close(b)
			}
			return
		}
		c.close(b)
	}
	if !fit || p.Payload()[tcpFlags]&psh != 0 || !p.intact() {
		c.Pass(p.Bytes) // for its receiver to check
		return
	}
	b = c.vacant()
	b.first, b.headers, b.length, b.count, b.parts[1] = *p, headers, len(p.Bytes), 1, p.Bytes
}

// Pass emits a packet at once, as it is.
func (c *Coalescer) Pass(packet []byte) {
	clear(c.offload[:])
	c.alone = [2][]byte{c.offload[:], packet}
	c.Emit(c.alone[:])
}

// Flush emits all that waits.
func (c *Coalescer) Flush() {
	for i := range c.bundles {
		if b := &c.bundles[i]; b.count > 0 {
			c.close(b)
		}
	}
}

func (c *Coalescer) bundleOf(p *Packet) *bundle {
	ports := p.ports()
	for i := range c.bundles {
		if b := &c.bundles[i]; b.count > 0 && b.first.ports() == ports && b.first.Source == p.Source && b.first.Dest == p.Dest {
			return b
		}
	}
	return nil
}

func (c *Coalescer) vacant() *bundle {
	for i := range c.bundles {
		if b := &c.bundles[i]; b.count == 0 {
			return b
		}
	}
	c.victim = (c.victim + 1) % maxBundles
	c.close(&c.bundles[c.victim])
	return &c.bundles[c.victim]
}

func (c *Coalescer) close(b *bundle) {
	count, first := b.count, &b.first
	if b.count = 0; count == 1 {
		c.Pass(first.Bytes)
		return
	}
	setLength(first.Bytes, b.length)
	be.PutUint16(first.Payload()[tcpChecksum:], first.pseudoSum(b.length-first.Transport))
	o := Offload{
		Partial: true, SumStart: uint16(first.Transport), SumOffset: tcpChecksum,
		Kind: first.kind(), Headers: uint16(b.headers), Segment: uint16(len(first.Bytes) - b.headers),
	}
	o.Put(c.offload[:])
	b.parts[0] = c.offload[:]
	c.Emit(b.parts[:1+count])
}

// coalescible reports whether a segment has data, and nothing that needs attention of its own.
func (p *Packet) coalescible(headers int) bool {
	plain := p.Transport == Header4 || p.Transport == Header6 && p.Source.Is6()
	return plain && headers < len(p.Bytes) && p.Payload()[tcpFlags]&^(psh|ece) == ack
}

// intact checks the checksums, which nobody can once a segment is part of a larger one.
func (p *Packet) intact() bool {
	return p.Checksum() == 0 && (p.Source.Is6() || sum(p.Bytes[:Header4]) == valid)
}

// takes reports whether a segment of the bundle's flow comes next, and has headers that can be derived from the first's.
func (b *bundle) takes(p *Packet, headers int) bool {
	if headers != b.headers || len(p.Bytes) > len(b.first.Bytes) || b.length+len(p.Bytes)-headers > maxCoalesced {
		return false
	}
	x, y := b.first.Bytes, p.Bytes
	same := func(from, to int) bool { return bytes.Equal(x[from:to], y[from:to]) }
	if p.Source.Is4() {
		counted := be.Uint16(y[id4:]) == be.Uint16(x[id4:])+uint16(b.count)
		if !same(0, length4) || !same(fragment4, checksum4) || !counted && be.Uint16(y[fragment4:])&dontFragment == 0 {
			return false
		}
	} else if !same(0, length6) || !same(next6, source6) {
		return false
	}
	x, y = x[p.Transport:], y[p.Transport:]
	return be.Uint32(y[tcpSequence:]) == be.Uint32(x[tcpSequence:])+uint32(b.length-headers) && y[tcpFlags]&^psh == x[tcpFlags] &&
		same(tcpAck, tcpFlags) && same(tcpWindow, tcpChecksum) && same(tcpUrgent, headers-p.Transport)
}

// add appends a segment, and reports whether more may follow.
func (b *bundle) add(p *Packet) bool {
	data, pushed := p.Bytes[b.headers:], p.Payload()[tcpFlags]&psh
	b.count++
	b.parts[b.count], b.length = data, b.length+len(data)
	b.first.Payload()[tcpFlags] |= pushed
	return pushed == 0 && len(p.Bytes) == len(b.first.Bytes) && b.count < MaxSegments && b.length+len(data) <= maxCoalesced
}
