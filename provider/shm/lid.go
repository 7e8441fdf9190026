//go:build linux

package shm

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A device that has a LID has that at the end of its GID, behind zeros, in place of the random bytes. So a LID
// leads to a device of the same user with no look-up. The claim to it is the name of a socket, which ends with the process.

const (
	// unicastLIDs is how many there are, from 1 on.
	unicastLIDs = 0xbfff
	// ownerBytes is the part of a GID that names its user.
	ownerBytes = 10
)

// ClaimLID implements driver.Local. It starts at random, so a stale LID is unlikely to lead anywhere.
func (d *device) ClaimLID() (err error) {
	var lid uint16
	first := rand.IntN(unicastLIDs)
	d.lid, err = sys.OpenBell(unicastLIDs, func(i int) string {
		lid = uint16((first+i)%unicastLIDs + 1)
		return fmt.Sprintf("%slid/%d", namePrefix, lid)
	})
	if err != nil {
		return fmt.Errorf("claim a LID: %w", soft.Classify(err))
	}
	d.gid = d.gidOf(verbs.GID{}, lid)
	return d.listenOutOfBand() // before anybody can be told of a name that others can foresee
}

// gidOf returns the GID of an address, which may have only a LID.
func (d *device) gidOf(gid verbs.GID, lid uint16) verbs.GID {
	if gid == (verbs.GID{}) && lid != 0 && lid <= unicastLIDs && d.lid != nil {
		copy(gid[:ownerBytes], d.gid[:])
		binary.BigEndian.PutUint16(gid[14:], lid)
	}
	return gid
}

// lidOf returns the LID in a GID, or zero.
func (d *device) lidOf(gid *verbs.GID) uint16 {
	if d.lid == nil || binary.BigEndian.Uint32(gid[ownerBytes:]) != 0 {
		return 0
	}
	return binary.BigEndian.Uint16(gid[14:])
}
