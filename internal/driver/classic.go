package driver

import (
	"github.com/darter-rdma/darter/internal/driver/hook"
	"github.com/darter-rdma/darter/verbs"
)

// These optional interfaces give what programs for libibverbs expect of an adapter, and package verbs has no use for.

// Classic is what the queue pairs of a software device have too.
type Classic = interface {
	// OutlivePeer is called before any connection. One that is made out of band then takes no notice of its peer's end:
	// the receives stay posted, and after QPAttrs.Timeout the oldest request fails with verbs.StatusRetryExceeded.
	OutlivePeer()
	// SendRoom returns how many requests PostSend has room for. Only a post makes that less.
	SendRoom() int
	// DropCompletions removes those of its completions that haven't been polled.
	DropCompletions()
}

// Numbered is what a queue pair has too whose peer must know the sequence number of its first packet.
type Numbered = interface {
	// SetPSN replaces the one in its Address, until it is reset. From verbs.StateReadyToSend on it does nothing.
	SetPSN(uint32)
}

// Local is what a Device has too that can be reached by a LID alone, as on InfiniBand.
type Local = interface {
	// ClaimLID gives the device one that no other has, and may change its GID. It is called once, before any object is made.
	ClaimLID() error
}

// Heir is what the regions of a software device have too.
type Heir = interface {
	// Inherit replaces the keys of a region that nobody has used with that of one which has been closed. If a new region
	// has just drawn that, it does nothing.
	Inherit(key uint32)
}

// Inherit calls a region's [Heir], if it is one, and brings the handle up to date.
var Inherit = hook.Inherit.(func(_ *verbs.MR, key uint32))
