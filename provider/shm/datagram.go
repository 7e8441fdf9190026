//go:build linux

package shm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// An ah implements driver.AH. It doesn't change.
type ah struct {
	gid   verbs.GID
	class uint8
}

func (*ah) MTU() int { return datagramSize }

func (*ah) Close() error { return nil }

func (d *device) newAH(path verbs.Path) (driver.AH, error) {
	if path.GID = d.gidOf(path.GID, path.LID); path.GID == (verbs.GID{}) || path.Source != (verbs.GID{}) && path.Source != d.gid {
		return nil, fmt.Errorf("%w: the Path needs a GID, and its Source can only be the device's own", verbs.ErrInvalid)
	}
	return &ah{path.GID, path.TrafficClass}, nil
}

func (d *device) GIDs() ([]verbs.GID, error) { return []verbs.GID{d.gid}, nil }

// counters counts what befalls datagrams. It is safe for concurrent use.
type counters struct{ malformed, misaddressed, noRoom, sendErrors, retired atomic.Uint64 }

// Counters implements driver.Counting.
func (d *device) Counters() map[string]uint64 {
	c := &d.counters
	return d.WithDatagramDrops(map[string]uint64{
		"dropped_malformed":    c.malformed.Load(),
		"dropped_misaddressed": c.misaddressed.Load(),
		"dropped_no_room":      c.noRoom.Load(),
		"send_errors":          c.sendErrors.Load(),
		"rings_retired":        c.retired.Load(),
	})
}

// A datagramQP is a queue pair of that type.
type datagramQP struct {
	*qp
	seats map[verbs.GID]*soft.Listener // its groups; they belong to the owner of the link
}

func (d *device) wrapQP(base *soft.QP) driver.QP {
	if base.Type == verbs.Datagram {
		return &datagramQP{&qp{base, d}, make(map[verbs.GID]*soft.Listener)}
	}
	return &qp{base, d}
}

func (q *datagramQP) Address() (verbs.QPAddress, error) {
	return verbs.QPAddress{GID: q.device.gid, QPN: q.Number(), LID: q.device.lidOf(&q.device.gid), MTU: datagramSize}, nil
}

func (q *datagramQP) Modify(attrs verbs.QPAttrs, mask verbs.AttrMask) error {
	return q.ModifyDatagram(attrs, mask, q.openStation)
}

// A station is the soft.Conn of a datagram queue pair. All of it belongs to the owner of qp.Link.
type station struct {
	qp    *datagramQP
	ended bool
	receiver
	sender
}

func bellName(token uint64) string { return fmt.Sprintf("%sbell/%x", namePrefix, token) }

func (q *datagramQP) openStation() error {
	if !q.device.mayOwn(sys.OwnUser(), &q.device.gid) {
		return fmt.Errorf("%w: the process has changed its user, which the device's GID names; open the device afterwards", verbs.ErrState)
	}
	s := &station{qp: q}
	s.backlogs = make(map[verbs.GID]*backlog)
	s.token, s.routes, s.audiences = rand.Uint64(), make(map[target]*route), make(map[verbs.GID]*audience)
	err := q.device.offerRings()
	if err == nil {
		s.ringer, err = sys.NewRinger()
	}
	if err != nil {
		return err
	}
	if s.bell, err = sys.OpenBell(1, func(int) string { return bellName(s.token) }); err == nil {
		if err = q.AttachKeeping(s, s.bell); err != nil {
			s.bell.Close()
		}
	}
	if err != nil {
		s.ringer.Close()
		return err
	}
	s.alarm, s.sweeper = time.AfterFunc(math.MaxInt64, s.inspectLater), time.AfterFunc(math.MaxInt64, s.sweep)
	return nil
}

func (*station) Reconfigure() {}

func (*station) Probe() soft.Health { return soft.Health{} }

func (s *station) End(error) soft.Farewell {
	s.ended = true
	s.stopReceiving()
	return s.stopSending()
}
