// Package udpport fits a RoCE device's UDP port into the addresses of libibverbs, which have no field for one.
//
// Most programs pass each other their LIDs, for which RoCE has no use. So a device that lacks the standard port, and can be
// reached only by Darter anyway, shows its own as its LID. For other programs there is an IPv4 GID with the port in two of its
// zero bytes. That can't be the usual one: perftest refuses a peer whose GID doesn't look like its own.
package udpport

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

// LID returns the one to show for an address, which has a LID or a port, but not both.
func LID(lid, port uint16) uint16 {
	if port == 0 || port == ib.Port {
		return lid
	}
	return port
}

// Join returns an IPv4 GID with a port in it.
func Join(gid verbs.GID, port uint16) verbs.GID {
	binary.BigEndian.PutUint16(gid[portOffset:], port)
	return gid
}

// Split undoes Join and LID. The port is zero if neither has one.
func Split(shown verbs.GID, lid uint16) (gid verbs.GID, port uint16) {
	gid, port = Join(shown, 0), binary.BigEndian.Uint16(shown[portOffset:])
	if port != 0 && netip.AddrFrom16(gid).Is4In6() {
		return gid, port
	}
	if lid < firstLID || lid > lastLID {
		lid = 0
	}
	return shown, lid
}
