package soft

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// This file is what the Conn of a datagram queue pair needs, whatever its wire. A queue pair has
// that from verbs.StateReadyToReceive on.

const (
	// defaultQKey is rdma_cm's, whose clients refuse any other.
	defaultQKey = 0x01234567
	// usualHops stands in a header for the hop limit, which no software provider gets to see.
	usualHops = 64
)

// A Datagram is one that has arrived.
type Datagram struct {
	// Header needs no HopLimit.
	Header                    ib.GRH
	QKey, SourceQP, Immediate uint32
	SourceLID, SourceUDPPort  uint16
	HasImmediate, Solicited   bool
	Payload                   []byte
}

// drops counts the datagrams that Deliver drops.
type drops struct{ wrongKey, noReceive, tooLong atomic.Uint64 }

// WithDatagramDrops adds Deliver's counters to a provider's own, and returns them.
func (d *Device) WithDatagramDrops(counters map[string]uint64) map[string]uint64 {
	counters["dropped_wrong_key"] = d.drops.wrongKey.Load()
	counters["dropped_no_receive"] = d.drops.noReceive.Load()
	counters["dropped_too_long"] = d.drops.tooLong.Load()
	return counters
}

// Deliver completes a receive with d, or drops and counts it. A faulty receive ends the Conn.
//
// If there is no receive and the caller is patient, it does neither, and reports false. A pass that
// has delivered something should be: the program has yet to see those completions, and to post again.
func (qp *QP) Deliver(d *Datagram, patient bool) bool {
	drops := &qp.device.drops
	if d.QKey != qp.Attrs.QKey {
		drops.wrongKey.Add(1)
		return true
	}
	r, length := qp.Receive(), ib.GRHSize+len(d.Payload)
	switch {
	case r == nil && patient:
		return false
	case r == nil:
		drops.noReceive.Add(1)
	case length > r.Capacity():
		drops.tooLong.Add(1)
	case !qp.place(r, d):
		r.Status = verbs.StatusLocalProtection
		qp.Fail(r.Status, BadPiece)
	default:
		c := qp.Received(verbs.OpRecv, length, d.Solicited)
		if c.SourceQPN, c.SourceLID, c.SourceUDPPort = d.SourceQP, d.SourceLID, d.SourceUDPPort; d.HasImmediate {
			c.Op, c.Immediate = verbs.OpRecvImmediate, d.Immediate
		}
	}
	return true
}

func (qp *QP) place(r *workq.Receive, d *Datagram) bool {
	d.Header.HopLimit = usualHops
	if r.Flat() {
		if b := qp.Memory.RecentSink(&r.Pieces[0]); len(b) >= ib.GRHSize+len(d.Payload) {
			d.Header.Put(b)
			copy(b[ib.GRHSize:], d.Payload)
			return true
		}
	}
	d.Header.Put(qp.header[:])
	return qp.Memory.Scatter(&r.List, 0, qp.header[:]) && qp.Memory.Scatter(&r.List, ib.GRHSize, d.Payload)
}

// QKeyFor returns the key that a datagram carries.
func (qp *QP) QKeyFor(r *workq.Request) uint32 {
	if r.To.QKey&verbs.OwnQKey != 0 {
		return qp.Attrs.QKey
	}
	return r.To.QKey
}

// Fill copies a datagram's payload to dst, which has its length, and reports whether the pieces were valid.
func (qp *QP) Fill(dst []byte, r *workq.Request) bool {
	if len(r.Pieces) == 0 {
		copy(dst, r.Inline)
		return true
	}
	if b := qp.Memory.RecentSource(&r.Pieces[0]); len(b) == len(dst) && r.Pattern == nil {
		copy(dst, b)
		return true
	}
	return qp.Memory.Gather(dst, &r.List, 0)
}

// PostQueued is Conn.Post for a Conn that takes every request from the send queue, in Start.
func (qp *QP) PostQueued(requests []verbs.SendRequest) (posted int) {
	for before := -1; posted > before && posted < len(requests) && qp.conn != nil; {
		for before = posted; posted < len(requests) && qp.Send.Post(&requests[posted]); {
			posted++
		}
		qp.conn.Start()
	}
	return posted
}

// ModifyDatagram is Modify, and has start attach a Conn when the queue pair is to receive. It takes
// the Link itself.
func (qp *QP) ModifyDatagram(attrs verbs.QPAttrs, mask verbs.AttrMask, start func() error) (err error) {
	if mask&verbs.AttrState == 0 || attrs.State != verbs.StateReadyToReceive {
		return qp.Modify(attrs, mask)
	}
	qp.Link.Lock()
	defer qp.Link.Release()
	if qp.Attrs.State == verbs.StateInit {
		err = start()
	}
	if err == nil {
		err = qp.modify(attrs, mask)
	}
	return err
}

// Package verbs makes the calls below only where datagrams are offered, and then a provider has its own.

var errNoDatagrams = fmt.Errorf("%w: it needs datagrams", verbs.ErrUnsupported)

// GIDs implements driver.Device.
func (*Device) GIDs() ([]verbs.GID, error) { return nil, errNoDatagrams }

// Resolve implements driver.Device.
func (*Device) Resolve(context.Context, string, verbs.ConnOptions) (verbs.Service, error) {
	return verbs.Service{}, errNoDatagrams
}

// JoinGroup implements driver.QP.
func (*QP) JoinGroup(verbs.GID) error { return errNoDatagrams }

// LeaveGroup implements driver.QP.
func (*QP) LeaveGroup(verbs.GID) error { return errNoDatagrams }

func (p *pd) NewAH(path verbs.Path) (driver.AH, error) {
	if p.device.config.NewAH == nil {
		return nil, errNoDatagrams
	}
	return p.device.config.NewAH(path)
}
