package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// Parse returns the TCP connections whose handshakes are in a pcap file, in the
// order they were opened. Retransmitted and reordered segments are put right; a
// hole in a stream is an error. Other packets are skipped. The chunks alias pcap.
func Parse(pcap []byte) ([]Conn, error) {
	r := reassembler{flows: map[route]*flow{}}
	err := eachPacket(pcap, func(packet []byte) bool {
		if !carriesTCP(packet) {
			return true
		}
		s, ok := parseSegment(packet[ethernetSize:])
		if ok {
			r.add(s)
		}
		return ok
	})
	if err != nil {
		return nil, err
	}
	for route, f := range r.flows {
		if len(f.early) > 0 {
			return nil, fmt.Errorf("capture: bytes from %v to %v are missing", route.from, route.to)
		}
	}
	return r.conns, nil
}

// eachPacket shows every Ethernet frame to take, which reports whether it is well formed.
func eachPacket(pcap []byte, take func(packet []byte) bool) error {
	order, err := parseFileHeader(pcap)
	if err != nil {
		return err
	}
	rest := pcap[fileHeaderSize:]
	for number := 1; len(rest) > 0; number++ {
		if len(rest) < recordHeaderSize || int64(order.Uint32(rest[8:])) > int64(len(rest)-recordHeaderSize) {
			return fmt.Errorf("capture: file ends inside packet %d", number)
		}
		end := recordHeaderSize + int(order.Uint32(rest[8:]))
		if !take(rest[recordHeaderSize:end]) {
			return fmt.Errorf("capture: packet %d is cut short or malformed; capture whole packets", number)
		}
		rest = rest[end:]
	}
	return nil
}

func parseFileHeader(pcap []byte) (binary.ByteOrder, error) {
	if len(pcap) < fileHeaderSize {
		return nil, errors.New("capture: file is shorter than a pcap header")
	}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if magic := order.Uint32(pcap); magic != magicMicroseconds && magic != magicNanoseconds {
			continue
		}
		if link := order.Uint32(pcap[20:]); link != linkEthernet {
			return nil, fmt.Errorf("capture: link type %d is not Ethernet; capture on one interface", link)
		}
		return order, nil
	}
	return nil, errors.New("capture: not a classic pcap file; convert it with editcap -F pcap")
}

func carriesTCP(packet []byte) bool {
	return len(packet) >= ethernetSize+ipv4Size &&
		binary.BigEndian.Uint16(packet[12:]) == etherTypeIPv4 && packet[ethernetSize+9] == protocolTCP
}

func parseSegment(ip []byte) (segment, bool) {
	ipHeader, total := int(ip[0]&0x0F)*4, int(binary.BigEndian.Uint16(ip[2:]))
	if ipHeader < ipv4Size || total < ipHeader+tcpSize || total > len(ip) {
		return segment{}, false
	}
	tcp := ip[ipHeader:total:total]
	tcpHeader := int(tcp[12]>>4) * 4
	if tcpHeader < tcpSize || tcpHeader > len(tcp) {
		return segment{}, false
	}
	return segment{
		from:  netip.AddrPortFrom(netip.AddrFrom4([4]byte(ip[12:])), binary.BigEndian.Uint16(tcp)),
		to:    netip.AddrPortFrom(netip.AddrFrom4([4]byte(ip[16:])), binary.BigEndian.Uint16(tcp[2:])),
		seq:   binary.BigEndian.Uint32(tcp[4:]),
		ack:   binary.BigEndian.Uint32(tcp[8:]),
		flags: tcp[13],
		data:  tcp[tcpHeader:],
	}, true
}

type route struct{ from, to netip.AddrPort }

// flow is one direction of a connection.
type flow struct {
	conn        int // index into reassembler.conns
	fromServer  bool
	first, next uint32    // the sequence numbers of the SYN and of the next new byte
	early       []segment // those beyond next, in order
}

type reassembler struct {
	conns []Conn
	flows map[route]*flow
}

func (r *reassembler) add(s segment) {
	f := r.flows[route{s.from, s.to}]
	if s.flags&flagSYN != 0 {
		if f == nil || f.first != s.seq {
			r.open(s)
		}
		return
	}
	if f == nil || len(s.data) == 0 {
		return
	}
	at, _ := slices.BinarySearchFunc(f.early, s.seq, func(e segment, seq uint32) int { return int(int32(e.seq - seq)) })
	f.early = slices.Insert(f.early, at, s)

	conn := &r.conns[f.conn]
	for ; len(f.early) > 0; f.early = f.early[1:] {
		head := f.early[0]
		seen := int(int32(f.next - head.seq))
		if seen < 0 {
			break
		}
		if seen < len(head.data) {
			conn.Chunks = append(conn.Chunks, Chunk{FromServer: f.fromServer, Data: head.data[seen:]})
			f.next += uint32(len(head.data) - seen)
		}
	}
}

func (r *reassembler) open(syn segment) {
	f := &flow{fromServer: syn.flags&flagACK != 0, first: syn.seq, next: syn.seq + 1}
	if f.fromServer {
		client := r.flows[route{syn.to, syn.from}]
		if client == nil {
			return
		}
		f.conn = client.conn
	} else {
		f.conn = len(r.conns)
		r.conns = append(r.conns, Conn{Client: syn.from, Server: syn.to})
	}
	r.flows[route{syn.from, syn.to}] = f
}
