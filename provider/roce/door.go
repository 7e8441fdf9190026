//go:build linux

package roce

import (
	"cmp"
	"errors"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/hostaddr"
)

// A door is the UDP port with a listener's number. It keeps that number unique on the host, and takes
// requests when another process has the standard port. Answers leave from the device's own.
type door struct {
	socket *net.UDPConn
	addr   netip.AddrPort
	done   chan struct{}
}

// doorBuffer holds the requests of a crowd.
const doorBuffer = 1 << 20

func (m *manager) openDoor(addr netip.AddrPort) (*door, error) {
	socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return nil, err
	}
	d := &door{socket: socket, addr: hostaddr.AddrPort(socket.LocalAddr()), done: make(chan struct{})}
	if err = socket.SetReadBuffer(doorBuffer); err == nil && d.addr.Addr().IsUnspecified() {
		err = d.askForDestinations()
	}
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	go d.serve(m)
	return d, nil
}

// askForDestinations has each packet come with its local address, which the CRC covers.
func (d *door) askForDestinations() (err error) {
	level, option := unix.SOL_IPV6, unix.IPV6_RECVPKTINFO // for both families
	if d.addr.Addr().Is4() {
		level, option = unix.SOL_IP, unix.IP_PKTINFO
	}
	raw, err := d.socket.SyscallConn()
	if err != nil {
		return err
	}
	if failure := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), level, option, 1) }); failure != nil {
		return failure
	}
	return err
}

func (d *door) serve(m *manager) {
	defer close(d.done)
	packet, control := make([]byte, managerPacket+1), make([]byte, unix.CmsgSpace(unix.SizeofInet6Pktinfo))
	for {
		n, controlSize, _, remote, err := d.socket.ReadMsgUDPAddrPort(packet, control)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			from := origin{local: d.destination(control[:controlSize]), remote: netip.AddrPortFrom(remote.Addr().Unmap(), remote.Port())}
			if from.local.IsLinkLocalUnicast() {
				from.local = from.local.WithZone(cmp.Or(from.local.Zone(), remote.Addr().Zone()))
			}
			m.takeAt(d.addr.Port(), &from, packet[:n])
		}
	}
}

func (d *door) destination(control []byte) netip.Addr {
	switch info := control[min(unix.CmsgLen(0), len(control)):]; {
	case d.addr.Addr().Is4() && len(info) >= unix.SizeofInet4Pktinfo:
		return netip.AddrFrom4([4]byte(info[8:]))
	case len(info) >= unix.SizeofInet6Pktinfo:
		return netip.AddrFrom16([16]byte(info)).Unmap()
	}
	return d.addr.Addr()
}

// close takes a door that may be nil.
func (d *door) close() error {
	if d == nil {
		return nil
	}
	err := d.socket.Close()
	<-d.done
	return err
}
