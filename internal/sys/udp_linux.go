package sys

import (
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A Datagram is one packet or, if 0 < Segment < len(Bytes), a train of packets of that size, of
// which the last may be shorter. Addresses are unmapped, and a link-local one has its interface's
// name for a zone.
type Datagram struct {
	Local   netip.Addr
	Remote  netip.AddrPort
	Bytes   []byte
	Segment int
	// Class is the type of service or traffic class, with its ECN bits. To a writer, 0 means
	// DefaultClass.
	Class uint8
}

const (
	// DefaultClass declares ECN, which lets a congested switch mark a packet instead of dropping it.
	DefaultClass = 0x02
	// MaxTrain is the most bytes in a Datagram that is to be sent.
	MaxTrain = 1<<16 - 1 - 40 - 8

	maxSegments = 64
	// Before 5.16, Linux counts the 48 bytes of headers against that limit: three of RoCE's shortest packets.
	maxSegmentsOfOld = maxSegments - 3
)

// A UDPSocket is a non-blocking UDP socket outside Go's poller. It is never connected and never
// fragments, so the IPv4 packets of each Datagram have DF and the IDs 0, 1, 2 and so on, which
// RoCE's invariant CRC covers. It is safe for concurrent use, but nothing may overlap Close.
type UDPSocket struct {
	socket   Socket
	addr     netip.AddrPort
	bound    bool // to one address, so that no packet needs to name it
	segments int

	// The kernel reports a fault to whichever call comes next, and to that one only.
	faulty atomic.Bool   // the error queue may have entries
	taken  atomic.Uint32 // counts those taken, each of which has the next one reported again
}

// OpenUDP binds a socket, which the caller must close. An invalid Addr stands for every address of
// both families. Each way it has buffer bytes, or as many as the system allows. The error wraps
// EADDRINUSE if any other socket has the port, and no later one can take it.
func OpenUDP(addr netip.AddrPort, buffer int) (*UDPSocket, error) {
	return openUDPBeside(nil, addr, buffer)
}

// Succeed returns another socket with the same address, which the caller must close. Linux gives all that
// arrives, faults too, to the one that was bound last. So s is left to send, with a buffer of its own.
func (s *UDPSocket) Succeed(buffer int) (*UDPSocket, error) { return openUDPBeside(s, s.addr, buffer) }

// sharing lets a bind share the ports of some sockets. For as long as that is allowed, any user's socket
// could take their packets.
func sharing(sockets []*UDPSocket, bind func() error) error {
	allow := func(value int) (err error) {
		for _, s := range sockets {
			err = errors.Join(err, callError("setsockopt", unix.SetsockoptInt(s.socket.fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, value)))
		}
		return err
	}
	err := allow(1)
	if err == nil {
		err = bind()
	}
	return errors.Join(err, allow(0))
}

func openUDPBeside(other *UDPSocket, addr netip.AddrPort, buffer int) (*UDPSocket, error) {
	ip, both := addr.Addr().Unmap(), !addr.Addr().IsValid()
	if both {
		ip = netip.IPv6Unspecified()
	}
	fd, err := udpSocket(ip)
	if both && errors.Is(err, unix.EAFNOSUPPORT) {
		ip = netip.IPv4Unspecified()
		fd, err = udpSocket(ip)
	}
	if err != nil {
		return nil, err
	}
	s := &UDPSocket{socket: Socket{fd: fd}, bound: !ip.IsUnspecified(), segments: 1}
	bind := func() error { return s.bind(netip.AddrPortFrom(ip, addr.Port())) }
	if err = s.configure(both || ip.Is4(), ip.Is6(), buffer); err == nil && other == nil {
		err = bind()
	} else if err == nil {
		err = sharing([]*UDPSocket{other, s}, bind)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	if both {
		s.addr = netip.AddrPortFrom(netip.Addr{}, s.addr.Port())
	}
	return s, nil
}

func udpSocket(ip netip.Addr) (int, error) {
	family := unix.AF_INET6
	if ip.Is4() {
		family = unix.AF_INET
	}
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	return fd, callError("socket", err)
}

func (s *UDPSocket) configure(v4, v6 bool, buffer int) error {
	const optional, required = true, false
	buffer = min(buffer, 1<<30)
	for _, o := range []struct {
		wanted             bool
		level, name, value int
		optional           bool
	}{
		{v4, unix.SOL_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO, required},
		{v4, unix.SOL_IP, unix.IP_TOS, DefaultClass, required},
		{v4, unix.SOL_IP, unix.IP_RECVTOS, 1, required},
		{v4, unix.SOL_IP, unix.IP_RECVERR, 1, required},
		{v4, unix.SOL_IP, unix.IP_MULTICAST_ALL, 0, optional},
		{!v6 && !s.bound, unix.SOL_IP, unix.IP_PKTINFO, 1, required},

		{v6 && v4, unix.SOL_IPV6, unix.IPV6_V6ONLY, 0, required},
		{v6 && !v4, unix.SOL_IPV6, unix.IPV6_V6ONLY, 1, required},
		{v6, unix.SOL_IPV6, unix.IPV6_MTU_DISCOVER, unix.IPV6_PMTUDISC_DO, required},
		{v6, unix.SOL_IPV6, unix.IPV6_TCLASS, DefaultClass, required},
		{v6, unix.SOL_IPV6, unix.IPV6_RECVTCLASS, 1, required},
		{v6, unix.SOL_IPV6, unix.IPV6_RECVERR, 1, required},
		{v6, unix.SOL_IPV6, unix.IPV6_MULTICAST_ALL, 0, optional},
		{v6 && !s.bound, unix.SOL_IPV6, unix.IPV6_RECVPKTINFO, 1, required}, // for both families
		{v6, unix.SOL_UDP, unix.UDP_NO_CHECK6_RX, 1, optional},              // adapters send no checksum

		{true, unix.SOL_UDP, unix.UDP_GRO, 1, optional},
		{buffer > 0, unix.SOL_SOCKET, unix.SO_RCVBUF, buffer, required},
		{buffer > 0, unix.SOL_SOCKET, unix.SO_SNDBUF, buffer, required},
	} {
		if !o.wanted {
			continue
		}
		if err := unix.SetsockoptInt(s.socket.fd, o.level, o.name, o.value); err != nil && !o.optional {
			return fmt.Errorf("set option %d of level %d on a UDP socket: %w", o.name, o.level, err)
		}
	}
	if unix.SetsockoptInt(s.socket.fd, unix.SOL_UDP, unix.UDP_SEGMENT, 0) == nil {
		if s.segments = maxSegments; !LinuxAtLeast(5, 16) {
			s.segments = maxSegmentsOfOld
		}
	}
	return nil
}

func (s *UDPSocket) bind(addr netip.AddrPort) (err error) {
	fd := s.socket.fd
	if err := attach(unix.SYS_BIND, fd, addr); err != nil {
		return callError("bind", err)
	}
	s.addr, err = socketName(fd)
	return err
}

// Socket returns the socket for a Poller, and for nothing else.
func (s *UDPSocket) Socket() *Socket { return &s.socket }

// Addr returns the address that the socket was opened with, and the port that it got.
func (s *UDPSocket) Addr() netip.AddrPort { return s.addr }

// MaxSegments returns the most packets in a train, if they have at least 16 bytes.
func (s *UDPSocket) MaxSegments() int { return s.segments }

// ReceiveBuffer returns how much may wait to be read, as the kernel counts it: with its own
// overhead for each Datagram.
func (s *UDPSocket) ReceiveBuffer() int {
	n, _ := unix.GetsockoptInt(s.socket.fd, unix.SOL_SOCKET, unix.SO_RCVBUF) // every socket has one
	return n
}

// HalfEmpty reports whether what waits to be sent takes less than half of the room for that.
func (s *UDPSocket) HalfEmpty() bool {
	room, _ := unix.GetsockoptInt(s.socket.fd, unix.SOL_SOCKET, unix.SO_SNDBUF) // every socket has one
	return 2*s.socket.Unacknowledged() < room
}

// Drops returns how often the kernel has dropped a Datagram that was meant for the socket, as it
// does when the buffer is full.
func (s *UDPSocket) Drops() int { return socketDrops(s.socket.fd) }

// Close closes the socket.
func (s *UDPSocket) Close() { s.socket.Close() }
