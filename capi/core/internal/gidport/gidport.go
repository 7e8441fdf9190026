// Package gidport fits a RoCE device's UDP port into the addresses of libibverbs, which have no field for one.
//
// Programs pass each other a GID, and most also a LID, which RoCE doesn't use. A device on the standard port has standard
// GIDs and no LID. Any other can be reached only by Darter anyway. Its LID is its port, which its IPv4 GIDs also have,
// in two of their zero bytes.
package gidport

import (
	"encoding/binary"
	"net/netip"

	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

const (
	portOffset = 8
	// Outside this range a LID is a placeholder, a group's, or the source port that some programs put there.
	firstLID, lastLID = 1024, 0xbfff
)

// LID returns that of a device on a port, which is zero for the standard one.
func LID(port uint16) uint16 {
	if port == ib.Port {
		return 0
	}
	return port
}

// Join returns the GID to show for an address and a port.
func Join(gid verbs.GID, port uint16) verbs.GID {
	if netip.AddrFrom16(gid).Is4In6() {
		binary.BigEndian.PutUint16(gid[portOffset:], LID(port))
	}
	return gid
}

// Split undoes Join and LID. The port is zero for the standard one.
func Split(shown verbs.GID, lid uint16) (gid verbs.GID, port uint16) {
	gid, port = shown, binary.BigEndian.Uint16(shown[portOffset:])
	if clear(gid[portOffset:][:2]); port != 0 && netip.AddrFrom16(gid).Is4In6() {
		return gid, port
	}
	if lid < firstLID || lid > lastLID {
		lid = 0
	}
	return shown, lid
}
