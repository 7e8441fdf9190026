package inet

import "slices"

const (
	moreFragments = 0x2000
	offsetBits    = moreFragments - 1
	fragmentUnit  = 8

	endOfOptions, noOption = 0, 1
	copiedOption           = 0x80
)

// MayFragment reports whether the packet is of IPv4, and lets others than its sender cut it up.
func (p *Packet) MayFragment() bool {
	return p.Source.Is4() && be.Uint16(p.Bytes[fragment4:])&dontFragment == 0
}

// Fragments does what the Offload of such a packet leaves to do, and cuts the result to an MTU of at least 68 (RFC 791).
// Each fragment is in new memory, after an empty Offload. It may change the packet.
func (p *Packet) Fragments(o *Offload, mtu int) (fragments [][]byte, _ error) {
	if int(be.Uint16(p.Bytes[fragment4:])&offsetBits)*fragmentUnit+len(p.Bytes) > maxCoalesced {
		return nil, ErrMalformed
	}
	if o.Kind == 0 {
		if err := o.Complete(p); err != nil {
			return nil, err
		}
		return appendFragments(nil, p.Bytes, p.Transport, mtu), nil
	}
	var s Split
	if err := s.Init(p, o); err != nil {
		return nil, err
	}
	segment := make([]byte, s.Headers, s.Longest)
	for i := range s.Count {
		offset, length := s.Segment(i, segment)
		fragments = appendFragments(fragments, append(segment, p.Bytes[offset:][:length]...), p.Transport, mtu)
	}
	return fragments, nil
}

func appendFragments(fragments [][]byte, packet []byte, header, mtu int) [][]byte {
	var none [OffloadSize]byte
	field := be.Uint16(packet[fragment4:]) // it may be a fragment itself
	for data := packet[header:]; len(data) > 0; {
		n, more := len(data), uint16(0)
		if header+n > mtu {
			n, more = (mtu-header)&^(fragmentUnit-1), moreFragments
		}
		fragments = append(fragments, slices.Concat(none[:], packet[:header], data[:n]))
		b := fragments[len(fragments)-1][OffloadSize:]
		if be.PutUint16(b[fragment4:], field|more); field&offsetBits != 0 {
			blankOptions(b[Header4:header])
		}
		setLength(b, len(b))
		data, field = data[n:], field+uint16(n/fragmentUnit)
	}
	return fragments
}

// blankOptions overwrites those that only the first fragment has.
func blankOptions(options []byte) {
	for len(options) > 1 && options[0] != endOfOptions {
		size := 1
		if options[0] != noOption {
			size = min(max(int(options[1]), 2), len(options))
		}
		if options[0]&copiedOption == 0 {
			for i := range size {
				options[i] = noOption
			}
		}
		options = options[size:]
	}
}
