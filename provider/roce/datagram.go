//go:build linux

package roce

import (
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// A datagramQP is a queue pair of that type.
type datagramQP struct {
	*qp
	box     atomic.Pointer[mailbox] // its station's, for its groups; nil while it has none
	bounced atomic.Pointer[func([]byte)]
}

func (d *device) wrapQP(base *soft.QP) driver.QP {
	q := &qp{QP: base, device: d, firstPSN: randomPSN()}
	if base.Type == verbs.Datagram {
		return &datagramQP{qp: q}
	}
	return q
}

func (q *datagramQP) Modify(attrs verbs.QPAttrs, mask verbs.AttrMask) error {
	p, err := q.device.needPort()
	return q.ModifyDatagram(attrs, mask, func() error {
		if err != nil {
			return err
		}
		s := &station{qp: q, port: p, psn: q.firstPSN}
		s.box.Link, s.box.Tenant, s.box.number = &q.Link, s, q.Number()
		s.out.init(p)
		s.alarm.Init(&q.Link)
		p.enter(&s.box)
		q.box.Store(&s.box)
		return q.Attach(s, nil)
	})
}

// ReportBounces implements driver.Bouncing.
func (q *datagramQP) ReportBounces(to func([]byte)) { q.bounced.Store(&to) }

// A station is the soft.Conn of a datagram queue pair, and a tenant of the port. All of it belongs to the
// owner of qp.Link.
type station struct {
	qp    *datagramQP
	port  *port
	ended bool

	box     mailbox
	checker checker
	arrival soft.Datagram
	busy    bool // this pass has taken a datagram

	out    outbox
	packet ib.Packet
	psn    uint32

	alarm    progress.Alarm
	activeAt time.Duration
}

func (s *station) Take(from *origin, b []byte) bool {
	if from.bounced {
		if !s.busy { // the completions of a pass show only at its end
			(*s.qp.bounced.Load())(b)
		}
		return !s.busy
	}
	counters := &s.port.device.counters
	port, number := s.port.number, s.box.number
	if from.local.IsMulticast() {
		port, number = ib.Port, verbs.MulticastQPN
	}
	p := s.checker.open(counters, port, from, b)
	switch {
	case p == nil:
		return true
	case !p.Opcode.Datagram() || p.DestQP != number:
		counters.misaddressed.Add(1)
		return true
	}
	const udpHeader = 8
	d := &s.arrival
	d.Header.Source, d.Header.Dest, d.Header.TrafficClass, d.Header.Length = from.remote.Addr(), from.local, from.class, uint16(udpHeader+len(b))
	d.QKey, d.SourceQP, d.Immediate, d.Payload = p.QKey, p.SourceQP, p.Immediate, p.Payload
	if d.HasImmediate, d.Solicited, d.SourceUDPPort = p.Opcode.HasImmediate(), p.Solicited, from.remote.Port(); d.SourceUDPPort >= firstEntropyPort {
		d.SourceUDPPort = ib.Port
	}
	taken := s.qp.Deliver(d, s.busy)
	s.busy, d.Payload, p.Payload = true, nil, nil // or those would keep the mailbox's buffer
	return taken
}

func (s *station) Advance() bool {
	s.busy = false
	now := progress.Now()
	moved := s.port.poll(&s.box, now)
	if moved = s.ended || s.transmit() || moved; moved {
		s.activeAt = now
	}
	return moved
}

func (s *station) Post(requests []verbs.SendRequest) int { return s.qp.PostQueued(requests) }

func (s *station) Start() {
	s.activeAt = progress.Now()
	s.transmit()
}

// trainsPerPass bounds a pass to about a megabyte.
const trainsPerPass = 16

// transmit sends what it can, and reports whether that was anything. A request is complete once it is in
// the outbox.
func (s *station) transmit() (moved bool) {
	send := &s.qp.Send
	for range trainsPerPass {
		r := send.Next()
		for ; r != nil && s.fits(driver.BehindAH(r.To.AH).(*ah)); r = send.Next() {
			if !s.stage(r) {
				s.qp.Retire(0)
				s.qp.FailRequest(r, verbs.StatusLocalProtection, soft.BadPiece)
				return true
			}
			send.Issue(0)
		}
		if moved = s.qp.Retire(0) || moved; s.out.empty() {
			break
		}
		if _ = s.out.flush(); !s.out.empty() { // an error is a loss like any other, and is counted
			break
		}
	}
	return moved
}

// fits reports whether the outbox can take a datagram for a, and if so aims it there.
func (s *station) fits(a *ah) bool {
	o := &s.out
	if !o.room() || !o.empty() && (a.class != o.class || a.hops != o.hops) {
		return false
	}
	o.class, o.hops = a.class, a.hops
	o.aim(a.local, a.remote)
	return true
}

// stage puts a request in the outbox, and reports whether its pieces were valid.
func (s *station) stage(r *workq.Request) bool {
	p := &s.packet
	if p.Opcode = ib.DatagramSend; r.Op == verbs.OpSendImmediate {
		p.Opcode = ib.DatagramSendImmediate
	}
	p.PKey, p.DestQP, p.PSN, p.QKey, p.SourceQP = ib.DefaultPKey, r.To.QPN, s.psn, s.qp.QKeyFor(r), s.box.number
	p.Immediate, p.Solicited = r.Immediate, r.Flags&verbs.Solicited != 0
	if !s.qp.Fill(s.out.open(p, r.Length), r) {
		return false
	}
	s.psn++
	s.out.seal()
	return true
}

func (s *station) Linger() bool { return s.Advance() }

func (s *station) Foresee(signs *sys.Signs) { foresee(signs, &s.box, &s.out, s.qp.Send.Len() > 0) }

func (s *station) Rouse() { s.port.office.Rouse(&s.box.Box) }

func (s *station) Rest() (sys.Interest, bool) {
	return 0, settle(&s.box, &s.out, &s.alarm, s.activeAt, s.qp.Send.Len() > 0)
}

func (*station) Signalled() sys.Interest { return 0 }

func (*station) Reconfigure() {}

func (*station) Probe() soft.Health { return soft.Health{} }

func (s *station) End(error) soft.Farewell {
	s.ended = true
	s.alarm.Stop()
	_ = s.out.flush() // as in transmit
	s.qp.box.Store(nil)
	s.port.leave(&s.box)
	return soft.Farewell{}
}
