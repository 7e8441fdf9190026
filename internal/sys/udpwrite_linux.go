package sys

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// UDPBatch is the most datagrams that one system call sends.
const UDPBatch = 16

// A UDPWriter sends datagrams. Its zero value is ready, and it belongs to one goroutine at a time.
// Any number of them may share a socket.
type UDPWriter struct {
	messages  [UDPBatch]message
	envelopes [UDPBatch]envelope
	routes    [UDPBatch]route
	zones     zones
}

// A route is what an envelope was last addressed for.
type route struct {
	local   netip.Addr // invalid if the kernel needn't be told
	remote  netip.AddrPort
	class   uint8
	control int // how many bytes of control messages say so
}

// Write sends the datagrams in order, and returns how many it sent. If that isn't all of them and
// there is no error, the socket has no room just now. An error is a syscall.Errno, and concerns
// batch[sent]: it is EMSGSIZE if the path is too narrow, EPERM from a filter, ENOBUFS from a full
// queue, or EIO or EINVAL if a train can't be segmented. An invalid Local leaves the choice to the
// kernel, and a socket with an address of its own ignores it.
func (w *UDPWriter) Write(s *UDPSocket, batch []Datagram) (sent int, err error) {
	for sent < len(batch) {
		count := 0
		for count < min(len(batch)-sent, UDPBatch) {
			if err = w.prepare(s, count, &batch[sent+count]); err != nil {
				break
			}
			count++
		}
		n, errno := s.send(w.messages[:count])
		for i := range count {
			w.envelopes[i].buffer.Base = nil
		}
		switch sent += n; {
		case errno != 0:
			w.routes, w.zones = [UDPBatch]route{}, zones{} // an interface may have a new index
			return sent, errno
		case n < count:
			return sent, nil
		case err != nil:
			return sent, err
		}
	}
	return sent, nil
}

func (w *UDPWriter) prepare(s *UDPSocket, i int, d *Datagram) error {
	m, e, r := &w.messages[i], &w.envelopes[i], &w.routes[i]
	local := d.Local
	if s.bound {
		local = netip.Addr{}
	}
	if !d.Remote.IsValid() {
		return unix.EDESTADDRREQ
	}
	if r.remote != d.Remote || r.local != local || r.class != d.Class || m.Iov != &e.buffer {
		if err := w.address(s, i, route{local: local, remote: d.Remote, class: d.Class}); err != nil {
			return err
		}
	}
	control := r.control
	if 0 < d.Segment && d.Segment < len(d.Bytes) {
		if s.segments == 1 {
			return unix.EINVAL // such a kernel would ignore the request, and send one long packet
		}
		data, space := putControl(e.control[control:], unix.SOL_UDP, unix.UDP_SEGMENT, 2)
		binary.NativeEndian.PutUint16(data, uint16(d.Segment))
		control += space
	}
	m.SetControllen(control)
	e.hold(d.Bytes)
	return nil
}

func (w *UDPWriter) address(s *UDPSocket, i int, r route) error {
	m, e := &w.messages[i], &w.envelopes[i]
	w.routes[i] = route{}
	m.point(e)
	var ok bool
	if m.Namelen, ok = e.name.set(r.remote, &w.zones, s.socket.fd); !ok {
		return unix.ENODEV
	}
	control := func(kind controlKind, n int) []byte {
		data, space := putControl(e.control[r.control:], int32(kind>>16), int32(kind&0xffff), n)
		r.control += space
		clear(data)
		return data
	}
	v4 := r.remote.Addr().Unmap().Is4()
	switch local := r.local.Unmap(); {
	case !local.IsValid() || local.IsUnspecified():
	case local.Is4() != v4:
		return unix.EAFNOSUPPORT
	case v4:
		*(*[4]byte)(control(controlLocal4, unix.SizeofInet4Pktinfo)[4:]) = local.As4()
	default:
		index, ok := w.zones.index(s.socket.fd, local.Zone())
		if !ok {
			return unix.ENODEV
		}
		data := control(controlLocal6, unix.SizeofInet6Pktinfo)
		*(*[16]byte)(data) = local.As16()
		binary.NativeEndian.PutUint32(data[16:], index)
	}
	if r.class != 0 && r.class != DefaultClass {
		kind := controlClass6
		if v4 {
			kind = controlClass4
		}
		binary.NativeEndian.PutUint32(control(kind, 4), uint32(r.class))
	}
	w.routes[i] = r
	return nil
}

// send reports as Write does. An earlier packet's fault fails whichever send comes next, before
// that has done anything, and often with an error that could be its own. So such an error counts
// only if it persists while nobody is taking faults.
func (s *UDPSocket) send(m []message) (sent int, _ unix.Errno) {
	const patience = 8
	var failures int
	var taken uint32
	NoteDeparture()
	for sent < len(m) {
		n, errno := sendMessages(s.socket.fd, m[sent:])
		if sent += n; sent == len(m) || errno == unix.EAGAIN {
			break
		}
		s.faulty.Store(true) // even without an error, which sendmmsg swallows once it has sent anything
		switch errno {
		case 0:
			failures = 0
			continue
		case unix.ENOBUFS, unix.EPERM, unix.EIO, unix.EINVAL: // ICMP causes none of these
			return sent, errno
		}
		if failures++; failures == 1 {
			taken = s.taken.Load()
		} else if failures == patience {
			if errno == unix.ECONNREFUSED || taken != s.taken.Load() {
				break
			}
			return sent, errno
		}
	}
	return sent, 0
}
