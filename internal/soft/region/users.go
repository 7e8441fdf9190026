package region

import "math"

// Users says which queue pairs may have looked an entry up: Nobody, Everybody, or the one with that number.
// Whoever revokes the entry waits only for those. It is a plain value.
type Users uint32

// No queue pair has either number.
const (
	Nobody    Users = 0
	Everybody Users = math.MaxUint32
)

// With returns the union of two sets.
func (u Users) With(other Users) Users {
	switch {
	case u == Nobody:
		return other
	case other == Nobody || other == u:
		return u
	}
	return Everybody
}

// Users is complete once the entry has been removed.
func (e *Entry) Users() Users { return Users(e.users.Load()) }

// enlist precedes the look at e.live. So a revocation is either seen there, or sees the user.
func (e *Entry) enlist(qp uint32) {
	if users := e.users.Load(); users != qp && users != uint32(Everybody) {
		e.addUser(qp)
	}
}

func (e *Entry) addUser(qp uint32) {
	if !e.users.CompareAndSwap(uint32(Nobody), qp) {
		e.users.Store(uint32(Everybody))
	}
}
