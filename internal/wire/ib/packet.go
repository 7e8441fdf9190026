// Package ib encodes the transport headers of InfiniBand, and RoCEv2's invariant CRC.
//
// Nothing in the package allocates or does I/O, and its types are plain values. An encoder panics
// if its buffer is too short.
package ib

import (
	"encoding/binary"
	"errors"
)

const (
	// Port is RoCEv2's UDP port.
	Port = 4791
	// BaseSize is the size of the header that every packet starts with.
	BaseSize = 12
	// MaxHeaders is the most that the headers of a packet with a payload take.
	MaxHeaders = BaseSize + remoteSize + 4
	// MinMTU is the least payload of a full packet, which is a power of two.
	MinMTU = 256
	// MaxMTU is the most.
	MaxMTU = 4096
	// NumberMask covers the 24 bits of a sequence number, or of a queue pair's.
	NumberMask = 1<<24 - 1
	// DefaultPKey is the key of a full member of the default partition.
	DefaultPKey = 0xffff

	datagramSize, remoteSize, atomicSize, reservedSize = 8, 16, 28, 16
)

// The errors of parsing.
var (
	ErrLength  = errors.New("ib: packet has the wrong length for its opcode")
	ErrVersion = errors.New("ib: transport version is not 0")
	ErrOpcode  = errors.New("ib: unknown opcode")
)

// A Packet is the headers of a packet. Fields that its opcode lacks are ignored by Put, and left as
// they were by Parse.
type Packet struct {
	Opcode                Opcode
	Solicited, AckRequest bool
	Syndrome              Syndrome
	PKey                  uint16
	DestQP, PSN           uint32
	MSN                   uint32

	// Addr and Key are the target of a write, read or atomic, and Length is that of all of a write or read.
	Addr        uint64
	Key, Length uint32
	// Operand is what an atomic adds or swaps in, and in its acknowledgement the old value.
	Operand, Compare uint64
	Immediate        uint32

	QKey, SourceQP uint32

	// Payload is set by Parse, and aliases its input.
	Payload []byte
}

var headerSizes = func() (sizes [256]uint8) {
	for o := range sizes {
		sizes[o] = BaseSize
		for t, size := range map[trait]uint8{
			hasDatagram: datagramSize, hasRemote: remoteSize, hasAtomic: atomicSize, hasAck: 4, hasOriginal: 8,
			hasImmediate | hasInvalidate: 4, hasReserved: reservedSize,
		} {
			if Opcode(o).is(t) {
				sizes[o] += size
			}
		}
	}
	return sizes
}()

// Size returns the length of a packet with n bytes of payload, padded, and without its CRC.
func (o Opcode) Size(n int) int { return int(headerSizes[o]) + (n+3)&^3 }

// DestQP returns that field of a packet, which must have BaseSize bytes.
func DestQP(b []byte) uint32 { return binary.BigEndian.Uint32(b[4:]) & NumberMask }

// Parse decodes b, which is a packet without its CRC. With [ErrOpcode], the fields of the base
// header are set.
func (p *Packet) Parse(b []byte) error {
	if len(b) < BaseSize || len(b)%4 != 0 {
		return ErrLength
	}
	if b[1]&0x0f != 0 {
		return ErrVersion
	}
	o, be := Opcode(b[0]), binary.BigEndian
	p.Opcode, p.Solicited, p.PKey, p.DestQP = o, b[1]&0x80 != 0, be.Uint16(b[2:]), DestQP(b)
	p.AckRequest, p.PSN = b[8]&0x80 != 0, be.Uint32(b[8:])&NumberMask
	if !o.Known() {
		return ErrOpcode
	}
	start, end := int(headerSizes[o]), len(b)-int(b[1]>>4&3)
	if start > end || !o.is(hasPayload) && start != len(b) {
		return ErrLength
	}
	p.Payload, b = b[start:end], b[BaseSize:start]
	switch {
	case o.is(hasDatagram):
		p.QKey, p.SourceQP = be.Uint32(b), be.Uint32(b[4:])&NumberMask
	case o.is(hasRemote):
		p.Addr, p.Key, p.Length = be.Uint64(b), be.Uint32(b[8:]), be.Uint32(b[12:])
	case o.is(hasAtomic):
		p.Addr, p.Key, p.Operand, p.Compare = be.Uint64(b), be.Uint32(b[8:]), be.Uint64(b[12:]), be.Uint64(b[20:])
	case o.is(hasAck):
		if p.Syndrome, p.MSN = Syndrome(b[0]), be.Uint32(b)&NumberMask; o.is(hasOriginal) {
			p.Operand = be.Uint64(b[4:])
		}
	}
	if o.is(hasImmediate | hasInvalidate) {
		p.Immediate = be.Uint32(b[len(b)-4:])
	}
	return nil
}

// Put encodes a packet with n bytes of payload at the start of b, and returns the place of
// those, for the caller to fill.
func (p *Packet) Put(b []byte, n int) (payload []byte) {
	o, be := p.Opcode, binary.BigEndian
	start, pad := int(headerSizes[o]), -n&3
	b[0], b[1] = byte(o), byte(pad<<4)
	be.PutUint16(b[2:], p.PKey)
	be.PutUint32(b[4:], p.DestQP&NumberMask)
	be.PutUint32(b[8:], p.PSN&NumberMask)
	if p.Solicited {
		b[1] |= 0x80
	}
	if p.AckRequest {
		b[8] = 0x80
	}
	switch h := b[BaseSize:start]; {
	case o.is(hasDatagram):
		be.PutUint32(h, p.QKey)
		be.PutUint32(h[4:], p.SourceQP&NumberMask)
	case o.is(hasRemote):
		be.PutUint64(h, p.Addr)
		be.PutUint32(h[8:], p.Key)
		be.PutUint32(h[12:], p.Length)
	case o.is(hasAtomic):
		be.PutUint64(h, p.Addr)
		be.PutUint32(h[8:], p.Key)
		be.PutUint64(h[12:], p.Operand)
		be.PutUint64(h[20:], p.Compare)
	case o.is(hasAck):
		if be.PutUint32(h, uint32(p.Syndrome)<<24|p.MSN&NumberMask); o.is(hasOriginal) {
			be.PutUint64(h[4:], p.Operand)
		}
	case o.is(hasReserved):
		const backwardCongestion = 0x40
		b[4] = backwardCongestion
		clear(h)
	}
	if o.is(hasImmediate | hasInvalidate) {
		be.PutUint32(b[start-4:], p.Immediate)
	}
	clear(b[start+n:][:pad])
	return b[start:][:n:n]
}
