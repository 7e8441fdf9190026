package capture

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
)

const (
	// maxSegment fills an IPv4 packet, and so holds the largest FPDU.
	maxSegment = 0xFFFF - ipv4Size - tcpSize
	snapLength = 1 << 18

	clientFirstSeq = 1000
	serverFirstSeq = 2000
)

// Pcap returns a pcap file that shows c from its handshake to its close, with
// one packet each microsecond. Every chunk begins a new segment; one of more
// than 65495 bytes takes several. Both addresses must be IPv4.
func (c *Conn) Pcap() ([]byte, error) {
	if !c.Client.Addr().Unmap().Is4() || !c.Server.Addr().Unmap().Is4() {
		return nil, fmt.Errorf("capture: need two IPv4 addresses, not %v and %v", c.Client, c.Server)
	}
	var segments []segment
	send := func(from, to *endpoint, flags byte, data []byte) {
		s := segment{from: from.addr, to: to.addr, seq: from.next, flags: flags, data: data}
		if flags&flagACK != 0 {
			s.ack = to.next
		}
		segments = append(segments, s)
		from.next += uint32(len(data))
		if flags&(flagSYN|flagFIN) != 0 {
			from.next++
		}
	}

	client, server := &endpoint{c.Client, clientFirstSeq}, &endpoint{c.Server, serverFirstSeq}
	send(client, server, flagSYN, nil)
	send(server, client, flagSYN|flagACK, nil)
	send(client, server, flagACK, nil)
	for _, chunk := range c.Chunks {
		from, to := client, server
		if chunk.FromServer {
			from, to = server, client
		}
		for data := range slices.Chunk(chunk.Data, maxSegment) {
			send(from, to, flagPSH|flagACK, data)
			send(to, from, flagACK, nil) // keeps the window open
		}
	}
	send(client, server, flagFIN|flagACK, nil)
	send(server, client, flagFIN|flagACK, nil)
	send(client, server, flagACK, nil)
	return encodeFile(segments), nil
}

type endpoint struct {
	addr netip.AddrPort
	next uint32
}

func encodeFile(segments []segment) []byte {
	frames := make([][]byte, len(segments))
	for i, s := range segments {
		frames[i] = s.packet()
	}
	return File(frames)
}

// File returns a pcap file with these Ethernet frames, one each microsecond.
func File(frames [][]byte) []byte {
	const version = 2 | 4<<16 // 2.4, as two little-endian halves
	file := appendWords(nil, magicMicroseconds, version, 0, 0, snapLength, linkEthernet)
	for i, packet := range frames {
		size := uint32(len(packet))
		file = appendWords(file, uint32(i/1e6), uint32(i%1e6), size, size)
		file = append(file, packet...)
	}
	return file
}

func appendWords(b []byte, words ...uint32) []byte {
	for _, word := range words {
		b = binary.LittleEndian.AppendUint32(b, word)
	}
	return b
}

func (s *segment) packet() []byte {
	packet := make([]byte, ethernetSize+ipv4Size+tcpSize+len(s.data))
	ip, tcp := packet[ethernetSize:], packet[ethernetSize+ipv4Size:]
	from, to := s.from.Addr().As4(), s.to.Addr().As4()

	// A host's MAC address is 02:00 (locally administered) and its IP address.
	packet[0], packet[6] = 2, 2
	copy(packet[2:], to[:])
	copy(packet[8:], from[:])
	binary.BigEndian.PutUint16(packet[12:], etherTypeIPv4)

	const dontFragment, timeToLive = 0x40, 64
	ip[0], ip[6], ip[8], ip[9] = 4<<4|ipv4Size/4, dontFragment, timeToLive, protocolTCP
	binary.BigEndian.PutUint16(ip[2:], uint16(len(ip)))
	copy(ip[12:], from[:])
	copy(ip[16:], to[:])
	binary.BigEndian.PutUint16(ip[10:], checksum(0, ip[:ipv4Size]))

	const window = 0xFFFF
	binary.BigEndian.PutUint16(tcp, s.from.Port())
	binary.BigEndian.PutUint16(tcp[2:], s.to.Port())
	binary.BigEndian.PutUint32(tcp[4:], s.seq)
	binary.BigEndian.PutUint32(tcp[8:], s.ack)
	tcp[12], tcp[13] = tcpSize/4<<4, s.flags
	binary.BigEndian.PutUint16(tcp[14:], window)
	copy(tcp[tcpSize:], s.data)
	// The addresses of the pseudo-header lie just before the TCP header.
	binary.BigEndian.PutUint16(tcp[16:], checksum(protocolTCP+uint32(len(tcp)), ip[12:]))
	return packet
}

// checksum returns the Internet checksum of b, starting from sum.
func checksum(sum uint32, b []byte) uint16 {
	for ; len(b) >= 2; b = b[2:] {
		sum += uint32(binary.BigEndian.Uint16(b))
	}
	if len(b) == 1 {
		sum += uint32(b[0]) << 8
	}
	for sum > 0xFFFF {
		sum = sum&0xFFFF + sum>>16
	}
	return ^uint16(sum)
}
