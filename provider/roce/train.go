//go:build linux

package roce

import (
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// An outbox gathers packets into trains, which the kernel segments: packets of one size, of which the
// last may be shorter. Payloads are copied in, since the CRC must be of the bytes that go, whatever the
// program does to them meanwhile. It belongs to one goroutine at a time.
type outbox struct {
	port        *port
	writer      sys.UDPWriter
	maxSegments int
	local       netip.Addr
	remote      netip.AddrPort
	route       ib.Route
	class, hops uint8 // of all that it holds; zero for the defaults

	// trusted means that the destination is thought to be reachable; see port.spare.
	trusted bool
	stuckAt time.Duration // since when the socket has taken nothing, or zero

	bytes  []byte
	trains [sys.UDPBatch]sys.Datagram
	starts [sys.UDPBatch + 1]int // of the trains in bytes, and of the next
	count  int
	sent   int  // trains that the socket has taken
	cars   int  // packets in the last train
	whole  bool // which can take no more
	next   int  // the size of the packet that is open
}

// maxPacket is the largest that is sent.
const maxPacket = ib.MaxHeaders + ib.MaxMTU + ib.CRCSize

func (o *outbox) init(p *port) { o.port, o.maxSegments = p, p.socket.MaxSegments() }

// aim sets where the next packets go.
func (o *outbox) aim(local netip.Addr, remote netip.AddrPort) {
	if local != o.local || remote != o.remote {
		o.local, o.remote, o.whole = local, remote, true
		o.route.Init(netip.AddrPortFrom(local, o.port.number), remote)
	}
}

func (o *outbox) empty() bool { return o.count == 0 }

// room reports whether another packet fits. A full train goes at once, so that the peer can start on it.
func (o *outbox) room() bool {
	return o.count == 0 || o.count < len(o.trains) && o.sent == 0 && len(o.bytes)-o.starts[o.count-1]+maxPacket <= sys.MaxTrain &&
		len(o.bytes) < 2*sys.MaxTrain
}

// open starts a packet, and returns its n bytes of payload. It counts only once it is sealed.
func (o *outbox) open(p *ib.Packet, n int) (payload []byte) {
	o.next = p.Opcode.Size(n) + ib.CRCSize
	o.bytes = slices.Grow(o.bytes, o.next)
	return p.Put(o.bytes[len(o.bytes):][:o.next], n)
}

func (o *outbox) seal() {
	start := len(o.bytes)
	if o.count == 0 || o.whole || o.next > o.trains[o.count-1].Segment {
		o.trains[o.count] = sys.Datagram{Local: o.local, Remote: o.remote, Segment: o.next, Class: o.class}
		o.count, o.cars = o.count+1, 0
	}
	o.bytes = o.bytes[:start+o.next]
	o.route.Seal(o.bytes[start:], uint16(o.cars))
	o.cars++
	o.starts[o.count], o.whole = len(o.bytes), o.next < o.trains[o.count-1].Segment || o.cars == o.maxSegments
}

// flush sends what the socket has room for. A train that meets an error is lost, as on a network, and the
// last such error is returned.
func (o *outbox) flush() (failure error) {
	for i := o.sent; i < o.count; i++ {
		o.trains[i].Bytes = o.bytes[o.starts[i]:o.starts[i+1]]
	}
	for o.sent < o.count {
		n, err := o.write(o.trains[o.sent:o.count])
		if o.sent += n; err == nil {
			if o.sent < o.count && (n > 0 || o.stuckAt == 0) {
				o.stuckAt = progress.Now()
			}
			break
		}
		if t := &o.trains[o.sent]; t.Segment < len(t.Bytes) && (err == syscall.EIO || err == syscall.EINVAL || err == syscall.EMSGSIZE) { //nolint:errorlint // it is bare
			o.maxSegments = 1 // if the packets themselves are at fault, the next try shows that
		} else {
			failure = err
		}
		o.port.device.counters.sendErrors.Add(1)
		o.sent++
	}
	if o.sent == o.count {
		o.discard()
	}
	return failure
}

func (o *outbox) write(trains []sys.Datagram) (int, error) {
	p := o.port
	if !o.trusted {
		if n, err := o.writer.WriteHops(p.spare, trains, o.hops); n > 0 || err != nil || !p.socket.HalfEmpty() {
			return n, err
		}
	}
	return o.writer.WriteHops(p.socket, trains, o.hops)
}

func (o *outbox) discard() {
	clear(o.trains[:o.count])
	o.bytes, o.count, o.sent, o.stuckAt = o.bytes[:0], 0, 0, 0
}
