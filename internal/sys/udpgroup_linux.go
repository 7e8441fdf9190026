package sys

import (
	"encoding/binary"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"
)

// OpenGroup returns a socket that receives what is sent to a multicast group on the interface with
// that index. The caller must close it. Any number of them can share the group and its port. A socket
// that has the port on every address stands in the way, unless it is this user's, and admits groups.
func OpenGroup(group netip.AddrPort, link, buffer int) (*UDPSocket, error) {
	ip := group.Addr().Unmap()
	fd, err := udpSocket(ip)
	if err != nil {
		return nil, err
	}
	s := &UDPSocket{socket: Socket{fd: fd}, bound: true, segments: 1}
	if err = s.configure(ip.Is4(), ip.Is6(), buffer); err == nil {
		err = callError("setsockopt", unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	}
	if err == nil {
		err = s.AdmitGroups()
	}
	if err == nil {
		err = s.bind(netip.AddrPortFrom(ip.WithZone(strconv.Itoa(link)), group.Port()))
	}
	if err == nil {
		err = callError("join the group", joinGroup(fd, ip, link))
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// AdmitGroups lets this user's processes open groups on the socket's port. Linux spreads packets only among sockets that
// had the option when they were bound, so this one keeps its own.
func (s *UDPSocket) AdmitGroups() error {
	return callError("setsockopt", unix.SetsockoptInt(s.socket.fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
}

func joinGroup(fd int, group netip.Addr, link int) error {
	if group.Is4() {
		return unix.SetsockoptIPMreqn(fd, unix.SOL_IP, unix.IP_ADD_MEMBERSHIP, &unix.IPMreqn{Multiaddr: group.As4(), Ifindex: int32(link)})
	}
	return unix.SetsockoptIPv6Mreq(fd, unix.SOL_IPV6, unix.IPV6_JOIN_GROUP, &unix.IPv6Mreq{Multiaddr: group.As16(), Interface: uint32(link)})
}

// SetGroupLink chooses the interface for IPv6 multicast whose Local names none, or is ignored. For
// IPv4 the kernel takes that of the source address.
func (s *UDPSocket) SetGroupLink(link int) error {
	return callError("setsockopt", unix.SetsockoptInt(s.socket.fd, unix.SOL_IPV6, unix.IPV6_MULTICAST_IF, link))
}

// WriteHops is Write with a hop limit, unless that is 0. With one, each datagram takes a call.
func (w *UDPWriter) WriteHops(s *UDPSocket, batch []Datagram, hops uint8) (sent int, err error) {
	if hops == 0 {
		return w.Write(s, batch)
	}
	for m, e := &w.messages[0], &w.envelopes[0]; sent < len(batch); sent++ {
		if err := w.prepare(s, 0, &batch[sent]); err != nil {
			return sent, err
		}
		var level, kind int32 = unix.SOL_IPV6, unix.IPV6_HOPLIMIT
		if batch[sent].Remote.Addr().Unmap().Is4() {
			level, kind = unix.SOL_IP, unix.IP_TTL
		}
		data, space := putControl(e.control[m.Controllen:], level, kind, 4)
		binary.NativeEndian.PutUint32(data, uint32(hops))
		m.SetControllen(int(m.Controllen) + space)
		n, errno := s.send(w.messages[:1])
		if e.buffer.Base = nil; errno != 0 {
			w.routes, w.zones = [UDPBatch]route{}, zones{} // as in Write
			return sent, errno
		}
		if n == 0 {
			break
		}
	}
	return sent, nil
}
