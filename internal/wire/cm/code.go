package cm

import (
	"math/bits"
	"strconv"
	"time"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

// A Timeout is a time in five bits.
type Timeout uint8

// Duration returns the time, which is 4.096 µs doubled so many times.
func (t Timeout) Duration() time.Duration { return 4096 * time.Nanosecond << (t & 31) }

// An MTU is the code of a path's MTU.
type MTU uint8

// MTUFor returns the largest MTU of at most n bytes, or else the smallest there is.
func MTUFor(n int) MTU { return MTU(bits.Len(uint(min(max(n, ib.MinMTU), ib.MaxMTU) / ib.MinMTU))) }

// Bytes returns the MTU, or 0 if the code is reserved.
func (m MTU) Bytes() int {
	if m == 0 || m > MTUFor(ib.MaxMTU) {
		return 0
	}
	return ib.MinMTU << (m - 1)
}

// A Transport is the service that a REQ asks for.
type Transport uint8

// ReliableConnected is the only Transport that Darter connects.
const ReliableConnected Transport = 0

// A Subject is the message that an MRA or a REJ answers.
type Subject uint8

// The subjects. A REJ that answers nothing gives up.
const (
	AboutREQ Subject = iota
	AboutREP
	AboutNothing
)

// A Reason is why a REJ was sent.
type Reason uint16

// The reasons that Darter gives, or acts on.
const (
	NoResources Reason = 3
	// GaveUp has the GUID of its sender as Info, since the sender may not know the receiver's ID.
	GaveUp           Reason = 4
	Unsupported      Reason = 5
	UnknownID        Reason = 6
	UnknownService   Reason = 8
	InvalidTransport Reason = 9
	Stale            Reason = 10
	// InvalidMTU has the largest MTU that will do in the high half of Info's first byte.
	InvalidMTU Reason = 26
	// ByProgram is the only reason that has private data.
	ByProgram Reason = 28
)

var reasons = [...]string{
	1: "no queue pair is free", NoResources: "out of resources", GaveUp: "timeout", Unsupported: "unsupported request",
	UnknownID: "unknown connection", UnknownService: "unknown service", InvalidTransport: "invalid transport",
	Stale: "stale connection", 12: "invalid GID", 15: "invalid traffic class", 16: "invalid hop limit",
	17: "invalid packet rate", 24: "redirected", 25: "redirected to another port", InvalidMTU: "invalid path MTU",
	27: "too few responder resources", ByProgram: "rejected by the program", 29: "RNR retry count refused",
	30: "duplicate connection ID", 31: "unsupported class version", 32: "invalid flow label",
}

// String gives the reason's number, and its meaning if RoCE has a use for it.
func (r Reason) String() string {
	s := "reason " + strconv.Itoa(int(r))
	if int(r) < len(reasons) && reasons[r] != "" {
		s += " (" + reasons[r] + ")"
	}
	return s
}

// A Status is the outcome in a SIDR_REP.
type Status uint8

// The first statuses. Only Resolved gives a queue pair.
const (
	Resolved Status = iota
	NoSuchService
	Declined
)
