//go:build linux

package shm

import (
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A multicast group is only names of sockets, and so needs no owner and no clean-up. A member listens at one
// of its seats, and hands out its ring there. A sender takes one of its bells and then looks which seats are
// taken, and a member that comes or goes then rings every bell. So one of the two learns of the other.

const (
	// A group has so many members on a host, and so many queue pairs that have sent to it lately.
	groupSeats, groupBells = 256, 1024
	// maxAudiences is how many groups a sender keeps track of.
	maxAudiences = 256
)

func seatName(group verbs.GID, i int) string { return fmt.Sprintf("group/%x/seat/%d", group[:], i) }

func groupBellName(group verbs.GID, i int) string {
	return fmt.Sprintf("%sgroup/%x/bell/%d", namePrefix, group[:], i)
}

func (q *datagramQP) JoinGroup(group verbs.GID) error {
	for i := range groupSeats {
		inner, err := net.Listen(network, namePrefix+seatName(group, i))
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		}
		if err != nil {
			return soft.Classify(err)
		}
		seat := q.device.serveRequests(inner, func(r *request) error { return r.giveRing(q.QP) })
		q.Link.Lock()
		q.seats[group] = seat
		q.Link.Unlock()
		if err = alertSenders(group); err != nil {
			return errors.Join(err, q.leaveSeat(group))
		}
		return nil
	}
	return fmt.Errorf("%w: the group has %d members on this host", verbs.ErrLimit, groupSeats)
}

func (q *datagramQP) LeaveGroup(group verbs.GID) error {
	err := q.leaveSeat(group)
	_ = alertSenders(group) // it only spares them datagrams that would be dropped
	return err
}

func (q *datagramQP) leaveSeat(group verbs.GID) error {
	q.Link.Lock()
	seat := q.seats[group]
	delete(q.seats, group)
	q.Link.Unlock()
	return seat.Close()
}

func alertSenders(group verbs.GID) error {
	ringer, err := sys.NewRinger()
	if err != nil {
		return err
	}
	defer ringer.Close()
	for i := range groupBells {
		if err := ringer.Ring(sys.BellAt(groupBellName(group, i))); errors.Is(err, syscall.EMFILE) {
			return err
		}
	}
	return nil
}

// An audience is a group as a sender knows it.
type audience struct {
	bell  *sys.Socket
	seats []int
	used  bool // since the last sweep
}

// seatsOf returns the seats of a group that are taken. After an error there are none.
func (s *station) seatsOf(group verbs.GID) []int {
	a := s.audiences[group]
	if a != nil && !a.bell.Hush() {
		a.used = true
		return a.seats
	}
	if a == nil && len(s.audiences) == maxAudiences {
		for other := range s.audiences {
			s.dismiss(other)
			break
		}
	}
	s.dismiss(group) // a seat may have changed hands
	a = &audience{used: true}
	var err error
	if a.bell, err = sys.OpenBell(groupBells, func(i int) string { return groupBellName(group, i) }); err == nil {
		if a.seats, err = sys.Listening(groupSeats, func(i int) string { return namePrefix + seatName(group, i) }); err != nil {
			a.bell.Close()
		}
	}
	if err != nil {
		s.qp.device.counters.sendErrors.Add(1)
		return nil
	}
	s.audiences[group] = a
	s.sweepLater()
	return a.seats
}

// dismiss forgets a group, and the routes to its members.
func (s *station) dismiss(group verbs.GID) {
	a := s.audiences[group]
	if a == nil {
		return
	}
	a.bell.Close()
	delete(s.audiences, group)
	for _, seat := range a.seats {
		if r := s.routes[target{group, uint32(seat), true}]; r != nil {
			s.forget(r)
		}
	}
}
