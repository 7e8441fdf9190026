//go:build linux

package roce

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// A bereaved tenant has a peer that has sent so many packets, and closed its socket.
type bereaved struct {
	*busyTenant
	port *port
	sent int
}

// bereave sends no more than the socket holds.
func bereave(t *testing.T, packets int) bereaved {
	p, peer := heldPort(t)
	b := bereaved{enterBusyTenant(t, p, 100), p, min(packets, p.buffer/2048)}
	b.peer, b.peerQPN = hostaddr.AddrPort(peer.LocalAddr()), 7
	for range b.sent {
		_, err := peer.Write(acknowledgementFor(b.number))
		rig.Check(t, err)
	}
	rig.Check(t, peer.Close())
	return b
}

// knock draws a report. An error is that of an earlier one.
func (b bereaved) knock() {
	_, _ = new(sys.UDPWriter).Write(b.port.spare, []sys.Datagram{{Remote: b.peer, Bytes: acknowledgementFor(b.peerQPN)}})
}

// awaitReport makes passes, each after a call of before, and returns for how many a report has waited.
func (b bereaved) awaitReport(t *testing.T, own *mailbox, before func()) (passes int) {
	t.Helper()
	rig.Eventually(t, "the report comes", func() bool {
		for b.knock(); passes < b.port.capacity/64; passes++ {
			before()
			b.port.dispatch(own, progress.Now())
			if b.Drain(); b.fault.Load() != nil || !b.port.faults.waiting() {
				break
			}
		}
		return b.fault.Load() != nil
	})
	return passes
}

// Where Linux allows so large a socket, more packets wait than a mailbox holds.
func TestAClosedPortIsReportedBehindItsLastPackets(t *testing.T) {
	for _, polled := range []bool{false, true} {
		b := bereave(t, 3000)
		var own *mailbox
		if polled {
			own = &b.mailbox
		}
		if b.awaitReport(t, own, func() {}); b.taken != b.sent {
			t.Errorf("polled %v: the report came behind %d of the peer's %d packets", polled, b.taken, b.sent)
		}
	}
}

func TestAReadCutShortIsNotTheEnd(t *testing.T) {
	for range 10 {
		b := bereave(t, 1000)
		var stop atomic.Bool
		var knocker sync.WaitGroup
		knocker.Go(func() {
			for i := 0; i < 1000 && !stop.Load(); i++ {
				b.knock()
			}
		})
		t.Cleanup(knocker.Wait)
		b.awaitReport(t, nil, func() {})
		if stop.Store(true); b.taken != b.sent {
			t.Fatalf("the report came behind %d of the peer's %d packets", b.taken, b.sent)
		}
	}
}

func TestOtherPeersDoNotHoldUpAReport(t *testing.T) {
	for _, backlog := range []int{0, 2500} {
		b := bereave(t, 0)
		p, live, sent := b.port, enterBusyTenant(t, b.port, 101), 0
		backlog = min(backlog, p.buffer/2048)
		peer, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(p.socket.Addr()))
		rig.Check(t, err)
		rig.CloseAtEnd(t, peer)
		passes := b.awaitReport(t, nil, func() {
			for live.Drain(); sent <= live.taken+backlog; sent++ {
				_, err := peer.Write(acknowledgementFor(live.number))
				rig.Check(t, err)
			}
		})
		if lost := p.device.counters.overflow.Load(); lost > 0 || backlog == 0 && passes > 100 {
			t.Errorf("behind a standing backlog of %d, the report took %d passes, and %d packets were dropped", backlog, passes, lost)
		}
	}
}

// Once the report has left the kernel, nothing else would wake the port.
func TestAPortDoesNotRestWhileAReportWaits(t *testing.T) {
	b := bereave(t, 100)
	b.awaitReport(t, &b.mailbox, func() {
		if _, idle := b.port.Rest(); idle && b.port.faults.waiting() {
			t.Fatal("it would rest")
		}
	})
}

func TestABounceFollowsTheCompletionsBeforeIt(t *testing.T) {
	opened, p := openOnLoopback(t)
	pd, err := opened.NewPD()
	rig.Check(t, err)
	rig.CloseAtEnd(t, pd)
	cq, err := opened.NewCQ(verbs.CQOptions{})
	rig.Check(t, err)
	rig.CloseAtEnd(t, cq)
	buffer, err := pd.Register(make([]byte, verbs.GRHSize), verbs.MROptions{Access: verbs.LocalWrite})
	rig.Check(t, err)
	rig.CloseAtEnd(t, buffer)
	qp, err := pd.NewQP(verbs.QPOptions{Type: verbs.Datagram, SendCQ: cq})
	rig.Check(t, err)
	rig.CloseAtEnd(t, qp)
	q := driver.Behind(qp).(*datagramQP)
	var bounced atomic.Bool
	q.ReportBounces(func([]byte) { bounced.Store(true) })
	_, err = qp.PostRecv([]verbs.RecvRequest{{Local: []verbs.Piece{buffer.Slice(0, verbs.GRHSize)}}})
	rig.Check(t, err, qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToReceive}, verbs.AttrState))

	// The port sends the queue pair a datagram, which stands for the peer's and then for the one that bounces.
	datagram := ib.Packet{Opcode: ib.DatagramSend, PKey: ib.DefaultPKey, DestQP: q.Number(), SourceQP: q.Number(), QKey: qp.Query().QKey}
	var out outbox
	out.init(p)
	out.aim(p.socket.Addr().Addr(), p.socket.Addr())
	out.open(&datagram, 0)
	out.seal()
	report := sys.UDPFault{Err: syscall.ECONNREFUSED, Bytes: slices.Clone(out.bytes)}

	q.Link.Lock()
	defer q.Link.Release()
	rig.Check(t, out.flush())
	rig.Eventually(t, "the datagram is in the mailbox", func() bool { return !q.box.Load().Empty() })
	ReportFault(opened, report)
	if q.Link.Advance(); bounced.Load() || q.Receive() != nil {
		t.Fatal("the first pass must take the datagram alone, since its completion shows only at the end")
	}
	if q.Link.Advance(); !bounced.Load() {
		t.Error("the bounce was lost")
	}
}
