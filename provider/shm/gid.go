//go:build linux

package shm

import (
	"crypto/rand"
	"encoding/binary"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A GID is the prefix, its device's user namespace and user in four bytes each, and six random bytes. Anyone can
// take a socket's name or fill in a cell, so a claim to a GID is checked against the user that the kernel
// reports. The namespace is there because a user's number means nothing in another.

const gidPrefix = 0xfe80

func newGID(namespace uint32, user int64) (gid verbs.GID) {
	binary.BigEndian.PutUint16(gid[:], gidPrefix)
	binary.BigEndian.PutUint32(gid[2:], namespace)
	binary.BigEndian.PutUint32(gid[6:], uint32(user))
	_, _ = rand.Read(gid[10:]) // it never fails
	return gid
}

func ownGID() verbs.GID { return newGID(sys.UserNamespace(), sys.OwnUser()) }

func namespaceOf(gid *verbs.GID) uint32 { return binary.BigEndian.Uint32(gid[2:]) }

// mayOwn reports whether a GID can be that of a device of a user, as sys.LocalUser gives it. One from
// another namespace can be anyone's.
func (d *device) mayOwn(user int64, gid *verbs.GID) bool {
	if binary.BigEndian.Uint16(gid[:]) != gidPrefix {
		return false
	}
	own := namespaceOf(&d.gid)
	return binary.BigEndian.Uint32(gid[6:]) == uint32(user) || namespaceOf(gid) != own || own == 0
}
