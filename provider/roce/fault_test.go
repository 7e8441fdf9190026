//go:build linux

package roce

import (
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

// More packets wait than a mailbox holds, so they must come in passes between which it is emptied.
func TestAClosedPortIsReportedBehindItsLastPackets(t *testing.T) {
	for _, polled := range []bool{false, true} {
		b := bereave(t, 3000)
		var own *mailbox
		if polled {
			own = &b.mailbox
		}
		rig.Eventually(t, "the report comes", func() bool {
			b.knock()
			for range b.sent + 2 {
				b.port.dispatch(own, progress.Now())
				if b.Drain(); b.fault.Load() != nil {
					return true
				}
			}
			return false
		})
		if b.taken != b.sent {
			t.Errorf("polled %v: the report came behind %d of the peer's %d packets", polled, b.taken, b.sent)
		}
	}
}

// Packets and a report can both come just after an empty read, and further reports cut reads short.
func TestALateReportFollowsThePacketsToo(t *testing.T) {
	for range 10 {
		b := bereave(t, 1000)
		var stop atomic.Bool
		var knocker sync.WaitGroup
		knocker.Go(func() {
			for i := 0; i < 1000 && !stop.Load(); i++ {
				b.knock()
			}
		})
		rig.Eventually(t, "the report comes", func() bool {
			b.knock()
			b.port.takeFaults(nil, progress.Now())
			return b.fault.Load() != nil
		})
		stop.Store(true)
		knocker.Wait()
		if b.Drain(); b.taken != b.sent {
			t.Fatalf("the report came behind %d of the peer's %d packets", b.taken, b.sent)
		}
	}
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
