package sys

import (
	"encoding/binary"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	readBatch  = 8
	readBuffer = 64 << 10

	controlSegment controlKind = unix.SOL_UDP<<16 | unix.UDP_GRO
	controlClass4  controlKind = unix.SOL_IP<<16 | unix.IP_TOS
	controlClass6  controlKind = unix.SOL_IPV6<<16 | unix.IPV6_TCLASS
	controlLocal4  controlKind = unix.SOL_IP<<16 | unix.IP_PKTINFO
	controlLocal6  controlKind = unix.SOL_IPV6<<16 | unix.IPV6_PKTINFO
	controlFault4  controlKind = unix.SOL_IP<<16 | unix.IP_RECVERR
	controlFault6  controlKind = unix.SOL_IPV6<<16 | unix.IPV6_RECVERR
)

// A UDPReader reads a socket into buffers of its own. It belongs to one goroutine at a time.
type UDPReader struct {
	socket    *UDPSocket
	offer     int // how many datagrams the next Read asks for
	more, dry bool
	zones     zones

	// The last of each is for faults.
	messages  [readBatch + 1]message
	envelopes [readBatch + 1]envelope
	buffers   [readBatch + 1][]byte

	datagrams [readBatch]Datagram
}

// NewUDPReader returns a reader of s.
func NewUDPReader(s *UDPSocket) *UDPReader {
	const (
		stride = readBuffer + 192 // so that short packets don't all share one set of the cache
		quoted = 256              // of a packet that met a fault
	)
	r := &UDPReader{socket: s, offer: 1}
	memory := make([]byte, readBatch*stride+quoted)
	for i := range r.messages {
		r.buffers[i] = memory[i*stride : min(i*stride+readBuffer, len(memory))]
		r.envelopes[i].hold(r.buffers[i])
		r.messages[i].point(&r.envelopes[i])
		r.open(i)
	}
	return r
}

// open resets the lengths, which the kernel overwrites.
func (r *UDPReader) open(i int) {
	r.messages[i].Namelen = uint32(len(r.envelopes[i].name))
	r.messages[i].SetControllen(len(r.envelopes[i].control))
}

// Read returns what has arrived, perhaps nothing, which is valid until the next Read. If there may
// be faults it says so, and the socket is readable until Fault has taken them all.
func (r *UDPReader) Read() (_ []Datagram, faults bool) {
	s := r.socket
	n, errno := receiveMessages(s.socket.fd, r.messages[:r.offer], 0)
	if errno != 0 && errno != unix.EAGAIN {
		s.faulty.Store(true)
		n, errno = receiveMessages(s.socket.fd, r.messages[:r.offer], 0)
	}
	r.more = n == r.offer || errno != 0 && errno != unix.EAGAIN
	r.dry = errno == unix.EAGAIN

	// A vector is read up to an attempt that fails, which a lone packet shouldn't wait for.
	if r.offer = 1; r.more || n > 1 {
		r.offer = readBatch
	}
	for i := range n {
		NoteArrival()
		r.decode(i)
	}
	return r.datagrams[:n], s.faulty.Load()
}

// More reports whether the last Read may have left something: it filled all the room that it
// offered, which after a lull is for one datagram.
func (r *UDPReader) More() bool { return r.more }

// Dry reports whether the last Read found the socket empty. A short one doesn't prove that, since a fault
// that comes during a Read ends it.
func (r *UDPReader) Dry() bool { return r.dry }

func (r *UDPReader) decode(i int) {
	m, e, d, fd := &r.messages[i], &r.envelopes[i], &r.datagrams[i], r.socket.socket.fd
	d.Local, d.Remote, d.Bytes = r.socket.addr.Addr(), e.name.get(&r.zones, fd), r.buffers[i][:m.size]
	d.Segment, d.Class = 0, 0
	for rest := e.control[:m.Controllen]; len(rest) > 0; {
		var kind controlKind
		var data []byte
		switch kind, data, rest = nextControl(rest); kind {
		case controlSegment:
			d.Segment = int(binary.NativeEndian.Uint32(data))
		case controlClass4:
			d.Class = data[0]
		case controlClass6:
			d.Class = uint8(binary.NativeEndian.Uint32(data))
		case controlLocal4:
			d.Local = netip.AddrFrom4([4]byte(data[8:]))
		case controlLocal6:
			d.Local = r.zones.addr(fd, [16]byte(data), binary.NativeEndian.Uint32(data[16:]))
		}
	}
	r.open(i)
}

// A UDPFault is the network's report, by ICMP, that it couldn't deliver a packet. Anyone on the path
// can forge one.
type UDPFault struct {
	// Remote is the packet's destination.
	Remote netip.AddrPort
	// Err is ECONNREFUSED, EHOSTUNREACH, EMSGSIZE or the like.
	Err syscall.Errno
	// MTU is the path's, with EMSGSIZE, and otherwise 0.
	MTU int
	// Bytes is as much of the packet's start as was reported, perhaps nothing. It is valid until
	// the next call of Fault.
	Bytes []byte
}

// Fault takes the oldest fault, if there is one. What Read returned stays valid.
func (r *UDPReader) Fault() (f UDPFault, ok bool) {
	s, m, e := r.socket, &r.messages[readBatch], &r.envelopes[readBatch]
	for !ok {
		s.faulty.Store(false)
		s.taken.Add(1)
		r.open(readBatch)
		if _, errno := receiveMessages(s.socket.fd, r.messages[readBatch:], unix.MSG_ERRQUEUE); errno != 0 {
			return UDPFault{}, false
		}
		s.faulty.Store(true)
		for rest := e.control[:m.Controllen]; len(rest) > 0; {
			var kind controlKind
			var data []byte
			// Write has already returned the errors of local origin.
			if kind, data, rest = nextControl(rest); (kind == controlFault4 || kind == controlFault6) && data[4] != unix.SO_EE_ORIGIN_LOCAL {
				if f.Err, ok = syscall.Errno(binary.NativeEndian.Uint32(data)), true; f.Err == unix.EMSGSIZE {
					f.MTU = int(binary.NativeEndian.Uint32(data[8:]))
				}
			}
		}
	}
	f.Remote, f.Bytes = e.name.get(&r.zones, s.socket.fd), r.buffers[readBatch][:m.size]
	return f, true
}
