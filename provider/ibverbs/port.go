package ibverbs

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/verbs"
)

// A port is what one of the adapter's was like when it was read. It doesn't change.
type port struct {
	number    uint8
	attr      ibv.PortAttr
	gids      []ibv.GIDEntry // the usable ones, best first; on iWARP none
	pkeyIndex uint16
}

func (p *port) ethernet() bool { return p.attr.Link == ibv.LinkEthernet }

func (p *port) mtu() int { return mtuBytes(p.attr.MTU) }

func mtuBytes(code uint32) int { return 256 << (min(max(code, ibv.MTU256), ibv.MTU4096) - ibv.MTU256) }

func addrOf(gid verbs.GID) netip.Addr { return netip.AddrFrom16(gid).Unmap() }

// homePort returns the port for what has no route to go by.
func (d *device) homePort() (*port, error) {
	if p := d.home.Load(); p != nil {
		return p, nil
	}
	// An event that makes the reading stale must come after it is stored.
	d.eventMu.Lock()
	defer d.eventMu.Unlock()
	p, err := d.findPort(d.options.Port)
	if err == nil {
		d.home.Store(p)
		d.options.Port = p.number // Addresses that were given out must stay true.
	}
	return p, err
}

// findPort returns the wanted port or, for zero, the first that works.
func (d *device) findPort(wanted uint8) (_ *port, first error) {
	if wanted > d.attr.Ports {
		return nil, fmt.Errorf("%w: Port is %d, but %s has only %d", verbs.ErrInvalid, wanted, d.name, d.attr.Ports)
	}
	for i := range d.attr.Ports {
		if wanted != 0 && wanted != i+1 {
			continue
		}
		p, err := d.readPort(i + 1)
		if err == nil {
			return p, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, cmp.Or(first, fmt.Errorf("%w: %s has no port", verbs.ErrUnsupported, d.name))
}

// readPort fails unless the port can be used.
func (d *device) readPort(number uint8) (_ *port, err error) {
	p := &port{number: number}
	if p.attr, err = d.context.QueryPort(number); err != nil {
		return nil, d.explain("query a port", err)
	}
	if p.attr.State < ibv.PortActive {
		return nil, d.errPortDown(number)
	}
	if d.iwarp {
		return p, nil
	}
	if p.gids, err = d.usableGIDs(p); err != nil {
		return nil, err
	}
	if key := d.options.PartitionKey; key != 0 {
		if p.pkeyIndex, err = d.context.PKeyIndex(number, key); err != nil {
			p.pkeyIndex, err = d.context.PKeyIndex(number, key^fullMember)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: port %d of %s isn't in partition %#04x; choose from /sys/class/infiniband/%[3]s/ports/%[2]d/pkeys, "+
				"or have the subnet manager add it", verbs.ErrInvalid, number, d.name, key)
		}
	}
	return p, nil
}

// fullMember is the bit of a partition key that doesn't name the partition.
const fullMember = 0x8000

func (d *device) gidsOf(number uint8) ([]ibv.GIDEntry, error) {
	room := 0
	for i := range d.attr.Ports {
		attr, err := d.context.QueryPort(i + 1)
		if err != nil {
			return nil, err
		}
		room += int(attr.GIDs)
	}
	all, err := d.context.GIDs(room)
	return slices.Clone(slices.DeleteFunc(all, func(e ibv.GIDEntry) bool { return e.Port != uint32(number) })), err
}

func (d *device) usableGIDs(p *port) ([]ibv.GIDEntry, error) {
	gids, err := d.gidsOf(p.number)
	if err != nil {
		return nil, d.explain("read the GIDs", err)
	}
	if !p.ethernet() {
		if len(gids) == 0 {
			return nil, fmt.Errorf("port %d of %s has no GID; check the subnet manager with sminfo", p.number, d.name)
		}
		return gids, nil
	}
	link := d.interfaceOf(p.number, gids)
	gids = slices.DeleteFunc(gids, func(e ibv.GIDEntry) bool { return e.Type != ibv.GIDRoCEv2 })
	wanted := d.options.Addr
	rank := func(e ibv.GIDEntry) int {
		addr := addrOf(e.GID)
		return slices.Index([]bool{addr == wanted, addr.Is4(), !addr.IsLinkLocalUnicast(), true}, true)
	}
	slices.SortStableFunc(gids, func(a, b ibv.GIDEntry) int { return rank(a) - rank(b) })
	switch {
	case wanted.IsValid() && (len(gids) == 0 || addrOf(gids[0].GID) != wanted):
		return nil, fmt.Errorf("%w: port %d of %s has no RoCEv2 GID for %v; choose from ip addr show %s",
			verbs.ErrInvalid, p.number, d.name, wanted, link)
	case len(gids) == 0 || !wanted.IsValid() && addrOf(gids[0].GID).Is6() && addrOf(gids[0].GID).IsLinkLocalUnicast():
		return nil, fmt.Errorf("port %d of %s has no usable RoCEv2 GID; give it an address with ip addr add ADDRESS/BITS dev %s, as root",
			p.number, d.name, link)
	}
	return gids, nil
}

// interfaceOf returns the network interface behind a port, as a word of a command.
func (d *device) interfaceOf(number uint8, gids []ibv.GIDEntry) string {
	for _, e := range gids {
		if link, err := net.InterfaceByIndex(int(e.Interface)); err == nil {
			return link.Name
		}
	}
	if name, err := os.ReadFile(fmt.Sprintf("/sys/class/infiniband/%s/ports/%d/gid_attrs/ndevs/0", d.name, number)); err == nil {
		return strings.TrimSpace(string(name))
	}
	return "INTERFACE"
}

func (d *device) errPortDown(number uint8) error {
	attr, _ := d.context.QueryPort(number)
	switch {
	case d.iwarp || attr.Link == ibv.LinkEthernet:
		gids, _ := d.gidsOf(number)
		return fmt.Errorf("port %d of %s is down; check the cable, and run ip link set %s up as root (rdma link names the interface)",
			number, d.name, d.interfaceOf(number, gids))
	case attr.State == ibv.PortInit || attr.State == ibv.PortArmed:
		return fmt.Errorf("port %d of %s is down: it has a link, but no subnet manager; start one with systemctl start opensm, as root", number, d.name)
	}
	return fmt.Errorf("port %d of %s is down; check the cable and the switch with ibstat %[2]s %[1]d", number, d.name)
}

func (d *device) GIDs() ([]verbs.GID, error) {
	d.life.RLock()
	defer d.life.RUnlock()
	if d.closed {
		return nil, verbs.ErrClosed
	}
	home, err := d.homePort()
	if err != nil {
		return nil, err
	}
	gids := make([]verbs.GID, len(home.gids))
	for i, e := range home.gids {
		gids[i] = e.GID
	}
	return gids, nil
}
