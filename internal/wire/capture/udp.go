package capture

import (
	"encoding/binary"
	"net/netip"
)

const (
	etherTypeIPv6 = 0x86DD
	ipv6Size      = 40
	protocolUDP   = 17
	udpSize       = 8
)

// Datagram is one UDP packet.
type Datagram struct {
	From, To netip.AddrPort
	IP       []byte // the IP header
	Payload  []byte
}

// Datagrams returns the UDP packets in a pcap file, in order. Other packets are
// skipped. The slices alias pcap.
func Datagrams(pcap []byte) ([]Datagram, error) {
	var all []Datagram
	err := eachPacket(pcap, func(packet []byte) bool {
		if len(packet) < ethernetSize+ipv4Size {
			return true
		}
		be, ip := binary.BigEndian, packet[ethernetSize:]
		var header int
		var from, to netip.Addr
		switch kind := be.Uint16(packet[12:]); {
		case kind == etherTypeIPv4 && ip[9] == protocolUDP:
			header, from, to = int(ip[0]&0x0F)*4, netip.AddrFrom4([4]byte(ip[12:])), netip.AddrFrom4([4]byte(ip[16:]))
		case kind == etherTypeIPv6 && ip[6] == protocolUDP:
			if len(ip) < ipv6Size {
				return false
			}
			header, from, to = ipv6Size, netip.AddrFrom16([16]byte(ip[8:])), netip.AddrFrom16([16]byte(ip[24:]))
		default:
			return true
		}
		if header < ipv4Size || len(ip) < header+udpSize {
			return false
		}
		udp := ip[header:]
		length := int(be.Uint16(udp[4:]))
		if length < udpSize || length > len(udp) {
			return false
		}
		all = append(all, Datagram{
			From: netip.AddrPortFrom(from, be.Uint16(udp)), To: netip.AddrPortFrom(to, be.Uint16(udp[2:])),
			IP: ip[:header:header], Payload: udp[udpSize:length:length],
		})
		return true
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}
