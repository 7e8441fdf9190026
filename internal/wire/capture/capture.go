// Package capture converts between TCP conversations and classic pcap files, so
// that tests can read what another stack sent and show tshark what Darter sends.
//
// It also writes any frames, and reads UDP datagrams.
//
// It handles Ethernet, without VLAN tags or IP fragments: IPv4, and for UDP also IPv6.
package capture

import "net/netip"

// Conn is the data that one TCP connection carried.
type Conn struct {
	Client, Server netip.AddrPort
	Chunks         []Chunk // both directions, in the order they were sent
}

// Chunk is a run of bytes in one direction.
type Chunk struct {
	FromServer bool
	Data       []byte
}

// Streams returns copies of all that the client sent and all that the server sent.
func (c *Conn) Streams() (client, server []byte) {
	for _, chunk := range c.Chunks {
		if chunk.FromServer {
			server = append(server, chunk.Data...)
		} else {
			client = append(client, chunk.Data...)
		}
	}
	return client, server
}

const (
	magicMicroseconds = 0xA1B2C3D4
	magicNanoseconds  = 0xA1B23C4D
	linkEthernet      = 1
	fileHeaderSize    = 24
	recordHeaderSize  = 16

	ethernetSize  = 14
	etherTypeIPv4 = 0x0800
	ipv4Size      = 20
	protocolTCP   = 6
	tcpSize       = 20

	flagFIN = 0x01
	flagSYN = 0x02
	flagPSH = 0x08
	flagACK = 0x10
)

// segment is one TCP packet.
type segment struct {
	from, to netip.AddrPort
	seq, ack uint32
	flags    byte
	data     []byte
}
