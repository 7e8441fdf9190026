package roster

import (
	"encoding/binary"
	"net/netip"
)

const (
	// MaxAddresses is how many a card holds.
	MaxAddresses = 8
	// MaxCard is the length of the longest card.
	MaxCard = cardHead + MaxAddresses*(1+16)

	cardHead = 13
)

// A Card says where a rank listens. It is a plain, comparable value.
type Card struct {
	// Network stands for a network namespace. Ranks that share it meet on loopback.
	Network uint64
	// ControlPort takes streams, and DataPort the connections of pairs.
	ControlPort, DataPort uint16
	// Addresses are for ranks elsewhere, best first. They end at the first that is zero.
	Addresses [MaxAddresses]netip.Addr
}

// Append appends the card to b.
func (c Card) Append(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(b, c.Network)
	b = binary.BigEndian.AppendUint16(b, c.ControlPort)
	b = append(binary.BigEndian.AppendUint16(b, c.DataPort), 0)
	count := len(b) - 1
	for _, a := range c.Addresses {
		if !a.IsValid() {
			break
		}
		b[count]++
		whole, n := a.As16(), a.BitLen()/8
		b = append(append(b, byte(n)), whole[16-n:]...)
	}
	return b
}

// ParseCard reads the card at the start of b, and returns what follows it.
func ParseCard(b []byte) (_ Card, rest []byte, _ error) {
	if len(b) < cardHead || b[cardHead-1] > MaxAddresses {
		return Card{}, nil, ErrMalformed
	}
	c := Card{
		Network:     binary.BigEndian.Uint64(b),
		ControlPort: binary.BigEndian.Uint16(b[8:]), DataPort: binary.BigEndian.Uint16(b[10:]),
	}
	rest = b[cardHead:]
	for i := range b[cardHead-1] {
		if len(rest) == 0 || len(rest) <= int(rest[0]) {
			return Card{}, nil, ErrMalformed
		}
		end := 1 + int(rest[0])
		addr, ok := netip.AddrFromSlice(rest[1:end])
		if !ok {
			return Card{}, nil, ErrMalformed
		}
		c.Addresses[i], rest = addr, rest[end:]
	}
	return c, rest, nil
}

// An Invitation is what rank 0 tells the others through their launcher. It doesn't own its secret.
type Invitation struct {
	// Job is a random number that tells this job from others.
	Job uint64
	// Secret has up to 255 bytes, and is empty if the user has supplied one.
	Secret []byte
	// Card is rank 0's.
	Card Card
}

// Append appends the invitation to b.
func (v Invitation) Append(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(append(b, Version), v.Job)
	return v.Card.Append(append(append(b, byte(len(v.Secret))), v.Secret...))
}

// ParseInvitation reads an invitation, whose secret then aliases b.
func ParseInvitation(b []byte) (Invitation, error) {
	const head = 10
	if len(b) > 0 && b[0] != Version {
		return Invitation{}, ErrVersion
	}
	if len(b) < head || len(b) < head+int(b[head-1]) {
		return Invitation{}, ErrMalformed
	}
	end := head + int(b[head-1])
	card, rest, err := ParseCard(b[end:])
	if err != nil || len(rest) > 0 {
		return Invitation{}, ErrMalformed
	}
	return Invitation{Job: binary.BigEndian.Uint64(b[1:]), Secret: b[head:end], Card: card}, nil
}
