//go:build linux

package roce

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// groups holds a device's multicast groups.
type groups struct {
	sync.Mutex
	byGID map[verbs.GID]*group
}

// A group is an IP multicast group that some of the device's queue pairs are attached to. It has a socket
// and a link, which only the background advances, and posts a copy of each packet to every member. That
// waits for their links, so their owners never wait for this one.
type group struct {
	device  *device
	socket  *sys.UDPSocket
	link    progress.Link
	reader  *sys.UDPReader
	members []*datagramQP // changed under both the link and the lock of the groups
}

func (q *datagramQP) JoinGroup(gid verbs.GID) (err error) {
	all := &q.device.groups
	all.Lock()
	defer all.Unlock()
	g := all.byGID[gid]
	if g == nil {
		if g, err = q.device.openGroup(netip.AddrFrom16(gid).Unmap()); err != nil {
			return err
		}
		if all.byGID == nil {
			all.byGID = make(map[verbs.GID]*group)
		}
		all.byGID[gid] = g
	}
	g.link.Lock()
	defer g.link.Unlock()
	g.members = append(g.members, q)
	return nil
}

func (d *device) openGroup(addr netip.Addr) (*group, error) {
	_, link, err := d.linkFor(netip.Addr{}, addr)
	if err != nil {
		return nil, err
	}
	if _, err := d.needPort(); err != nil { // which would find the standard one taken by the group
		return nil, err
	}
	socket, err := sys.OpenGroup(netip.AddrPortFrom(addr, ib.Port), link.Index, d.options.SocketBuffer)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("UDP port %d is %w on every address by another user's device or the kernel's own RoCE; "+
			"give each device on this host an Options.Addr", ib.Port, verbs.ErrInUse)
	}
	if err != nil {
		return nil, fmt.Errorf("on %s: %w", link.Name, err)
	}
	g := &group{device: d, socket: socket, reader: sys.NewUDPReader(socket)}
	g.link.InitAlone(d.Monitor())
	g.link.Lock()
	defer g.link.Release()
	if err := g.link.Attach(g, socket.Socket()); err != nil {
		socket.Close()
		return nil, err
	}
	return g, nil
}

func (q *datagramQP) LeaveGroup(gid verbs.GID) error {
	all := &q.device.groups
	all.Lock()
	defer all.Unlock()
	g := all.byGID[gid]
	g.link.Lock()
	defer g.link.Unlock()
	if g.members = slices.DeleteFunc(g.members, func(m *datagramQP) bool { return m == q }); len(g.members) == 0 {
		q.device.counters.overflow.Add(uint64(g.socket.Drops()))
		delete(all.byGID, gid)
		g.link.Detach()
		g.socket.Close()
	}
	return nil
}

// drops returns what the sockets of the present groups have had no room for.
func (all *groups) drops() (n uint64) {
	all.Lock()
	defer all.Unlock()
	for _, g := range all.byGID {
		n += uint64(g.socket.Drops())
	}
	return n
}

// Advance implements progress.Engine. The socket sends nothing, and so has no faults.
func (g *group) Advance() bool {
	g.link.Outlet.Queued = true // spinning is left to the members' links
	datagrams, _ := g.reader.Read()
	for i := range datagrams {
		d := &datagrams[i]
		from, size := origin{local: d.Local, remote: d.Remote, class: d.Class}, d.Segment
		if size == 0 {
			size = len(d.Bytes)
		}
		for rest := d.Bytes; len(rest) > 0 || from.index == 0; from.index++ {
			packet := rest[:min(size, len(rest))]
			rest = rest[len(packet):]
			g.spread(&from, packet)
		}
	}
	for _, q := range g.members {
		if m := q.box.Load(); m != nil && m.Unnoticed() {
			m.Link.Signal()
		}
	}
	return g.reader.More()
}

func (g *group) spread(from *origin, packet []byte) {
	counters := &g.device.counters
	if len(packet) < ib.BaseSize+ib.CRCSize || len(packet) > maxPacket {
		counters.malformed.Add(1)
		return
	}
	for _, q := range g.members {
		if m := q.box.Load(); m != nil && !m.Post(from, packet) {
			counters.overflow.Add(1)
		}
	}
}

func (g *group) Linger() bool { return g.Advance() }

func (*group) Rest() (sys.Interest, bool) { return sys.Readable, true }

func (*group) Rouse() {}

func (*group) Signalled() sys.Interest { return 0 }
