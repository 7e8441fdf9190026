package soak

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
)

// This file is what the director and a member say to each other.

// An instant is a time on the clock that all processes share.
type instant = time.Duration

func now() instant {
	var clock unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &clock) // which Linux always has
	return instant(clock.Nano())
}

type span struct{ From, Until instant }

func (s span) overlaps(other span) bool { return s.From <= other.Until && other.From <= s.Until }

// A casting tells a new process which member it is.
type casting struct {
	Over     transport
	Number   int
	LifeSeed uint64  // which differs after a restart
	Cores    float64 // its own share
}

// An order is answered with a status.
type order struct {
	// These hold until the next order.
	Quiet bool // end all visits, and begin none
	Proof int  // which the pairs are to give
	Rush  set  // members with whom to work without pauses

	HangUp  bool // close every connection, whatever is under way
	Count   bool // fill in an elder's status.Holdings
	Explain bool // fill in that, and status.Details
	Leave   bool // close the node, and exit
}

type status struct {
	// These are since the last status.
	Incidents []incident
	Stalls    []span
	Done      map[string]int // exercises
	Checked   int64          // bytes

	Proved                [members]int     // the last proof given with each member that this one dials
	Oldest                [members]instant // when its oldest open connection with each began, or zero
	Resting               bool             // it is quiet, and has only the connection that it should
	Credit                time.Duration    // of processor time, which proofs and rushes overdraw
	Promotions, Demotions uint64
	Holdings              holdings
	Details               string
}

// holdings are what must stay flat.
type holdings struct {
	rig.Census
	HeapKiB, ResidentKiB int
}

func (h holdings) String() string {
	return fmt.Sprintf("%d descriptors, %d mappings, %d goroutines, %d KiB of heap, %d KiB resident",
		h.Descriptors, h.Mappings, h.Goroutines, h.HeapKiB, h.ResidentKiB)
}

// An incident is an error of a kind that a fault may cause.
type incident struct {
	Member, Partner int
	Connection      span // from its beginning to the error
	Dialling        bool
	Text            string
}

// unknown is the partner on a connection that hasn't said who it is.
const unknown = -1

// A set has members.
type set uint8

const everyone set = 1<<members - 1

func only(member int) set { return 1 << member }

func (s set) has(member int) bool { return member != unknown && s&only(member) != 0 }

func (s set) list() (list []int) {
	for member := range members {
		if s.has(member) {
			list = append(list, member)
		}
	}
	return list
}

// dials reports whether one member dials another, and so leads on their connection. Each has both parts.
func dials(from, to int) bool { return from != to && (from < to) == ((from+to)%2 == 1) }
