package verbs

import (
	"fmt"
	"net/netip"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

// GRHSize is the length of the global route header, with which every received datagram starts. It
// has the form of an IPv6 header or, on RoCE over IPv4, ends with one of IPv4.
const GRHSize = 40

// A Path is the way to a device, or to a multicast group. It is a plain value, and can be the key
// of a map. It needs GID, or on InfiniBand LID, and a transport ignores what it has no use for.
type Path struct {
	// GID is the device's port or the group. On RoCE it is an IP address, as [netip.Addr.As16]
	// gives it. On every transport, a group's is an IP multicast address.
	GID GID
	// Source is the one of [Device.GIDs] to send from; by default the route decides.
	Source GID
	// LID is the port's local identifier on InfiniBand.
	LID uint16
	// UDPPort is the port on RoCE; by default 4791, which every group has.
	UDPPort uint16
	// TrafficClass is IP's field of that name, or its type of service; by default the device's.
	TrafficClass uint8
	// HopLimit is by default the system's, which keeps multicast to one link.
	HopLimit uint8
}

func (g GID) group() bool { return netip.AddrFrom16(g).IsMulticast() }

// Path returns the way to the queue pair's device.
func (a QPAddress) Path() Path { return Path{GID: a.GID, LID: a.LID, UDPPort: a.UDPPort} }

// ReturnPath returns the way back to the sender of a datagram, given its completion and at least
// the first [GRHSize] bytes of its receive. It keeps neither, and allocates nothing.
func ReturnPath(c Completion, received []byte) (Path, error) {
	if c.Headerless {
		return Path{LID: c.SourceLID}, nil
	}
	var header ib.GRH
	if header.Parse(received) != nil {
		return Path{}, errNoHeader
	}
	const congestionBits = 3
	path := Path{
		GID: header.Source.As16(), LID: c.SourceLID, UDPPort: c.SourceUDPPort, TrafficClass: header.TrafficClass &^ congestionBits,
	}
	if !header.Dest.IsMulticast() {
		path.Source = header.Dest.As16()
	}
	return path, nil
}

var errNoHeader = fmt.Errorf("%w: no global route header; pass the first %d bytes of a datagram's receive", ErrInvalid, GRHSize)

// An AH is an address handle: a [Path] that is ready for the datagram queue pairs of one domain. It
// takes no descriptor, and the peer doesn't learn of it. It is safe for concurrent use.
type AH struct {
	object
	driver driverAH
	pd     *PD
	path   Path
	mtu    int
	group  bool
}

// NewAH creates an address handle, which the caller must close. It sends nothing, and so succeeds
// whether or not anybody is at the other end. Only an adapter may wait for seconds, and fail: on RoCE it
// needs the neighbour's link address, and on InfiniBand a place in the group.
func (pd *PD) NewAH(path Path) (*AH, error) {
	d := pd.device
	if !d.caps.Datagrams {
		return nil, d.lacks(datagrams)
	}
	ah := &AH{pd: pd, path: path, group: path.GID.group()}
	err := d.create(&ah.object, kindAH, d.limits.AddressHandles, func() (err error) {
		if path.GID == (GID{}) && path.LID == 0 {
			return fmt.Errorf("%w: the Path has no GID", ErrInvalid)
		}
		if ah.driver, err = pd.driver.NewAH(path); err == nil {
			ah.mtu = ah.driver.MTU()
		}
		return err
	}, &pd.object)
	if err != nil {
		return nil, err
	}
	return ah, nil
}

// Path returns what the handle was made from.
func (ah *AH) Path() Path { return ah.path }

// MTU returns the bytes in the longest datagram that the path takes: a power of two from 256 to
// [Limits.DatagramSize].
func (ah *AH) MTU() int { return ah.mtu }

// Close releases the handle. The requests that use it must have completed.
func (ah *AH) Close() error { return ah.close(ah.driver.Close) }

// GIDs lists the device's global identifiers, in a new slice. The first is that of [QP.Address].
// It needs [Capabilities.Datagrams].
func (d *Device) GIDs() ([]GID, error) {
	if !d.caps.Datagrams {
		return nil, d.lacks(datagrams)
	}
	if err := d.checkOpen(); err != nil {
		return nil, err
	}
	return d.driver.GIDs()
}
