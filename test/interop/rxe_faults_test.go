//go:build interop

package interop

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// A trespass is a request that must be refused. Its completion has status if Darter makes it, and
// ibvStatus if rxe does.
type trespass struct {
	name          string
	op            verbs.Op
	keyBits       uint32 // flipped in the key
	offset, bytes int
	status        verbs.Status
	ibvStatus     int
}

var trespasses = []trespass{
	{"write-wrong-key", verbs.OpWrite, 1, 0, 3000, verbs.StatusRemoteAccess, ibvRemoteAccess},
	{"read-wrong-key", verbs.OpRead, 1, 0, 3000, verbs.StatusRemoteAccess, ibvRemoteAccess},
	{"atomic-wrong-key", verbs.OpFetchAdd, 1, 0, 8, verbs.StatusRemoteAccess, ibvRemoteAccess},
	{"write-out-of-bounds", verbs.OpWrite, 0, puppetMemory - 7, 8, verbs.StatusRemoteAccess, ibvRemoteAccess},
	// rxe takes a receive that is too short for a fault of its own.
	{"send-too-long", verbs.OpSend, 0, 0, shortReceive + 1, verbs.StatusRemoteOperation, ibvInvalidRequest},
}

// misaligned can go only one way, since rxe won't post it.
var misaligned = trespass{op: verbs.OpFetchAdd, offset: 4, bytes: 8, status: verbs.StatusRemoteInvalidRequest}

const shortReceive = 64

func testFaults(t *testing.T) {
	for _, f := range trespasses {
		t.Run("linux-refuses-"+f.name, f.byDarter)
		t.Run("darter-refuses-"+f.name, f.byLinux)
	}
	t.Run("linux-refuses-atomic-misaligned", misaligned.byDarter)
	t.Run("late-receives", lateReceives)
	t.Run("loss", bearLoss)
}

func (f trespass) request(at verbs.Remote) verbs.SendRequest {
	at.Key ^= f.keyBits
	return verbs.SendRequest{Op: f.op, Remote: at.At(f.offset), Add: 1}
}

func (f trespass) byDarter(t *testing.T) {
	p := newPair(t, ipv4, asClient)
	here, there := p.prepare(4096)
	p.linux.ask("receive", 0, shortReceive)
	r := f.request(p.remote)
	r.Local = []verbs.Piece{p.local.Slice(0, f.bytes)}
	if c := p.try(r); c.Status != f.status {
		t.Errorf("the request completed with %q, want %q", c.Status, f.status)
	}
	p.expectMemory(f.op, here, there)
}

func (f trespass) byLinux(t *testing.T) {
	p := newPair(t, ipv4, asServer)
	here, there := p.prepare(4096)
	p.postRecv([]verbs.Piece{p.local.Slice(0, shortReceive)})
	p.linux.post(f.request(p.local.Remote(0)), 0, f.bytes)
	p.linux.expectStatus(f.ibvStatus)
	want := verbs.StatusLocalAccess
	if f.op == verbs.OpSend {
		want = verbs.StatusLocalLength
	}
	if fault, ok := errors.AsType[*verbs.QPError](p.ending()); !ok || fault.Status != want {
		t.Errorf("the connection ended with %q, want %q", p.qp.Err(), want)
	}
	p.expectMemory(f.op, here, there)
}

// until waits for a counter to reach a value.
func (e *endpoint) until(counter string, least uint64) {
	e.t.Helper()
	for e.counter(counter) < least {
		rig.Check(e.t, e.ctx.Err())
		time.Sleep(time.Millisecond)
	}
}

// lateReceives has each end wait for a receive: a send at its first packet, and a write with
// immediate data at its last.
func lateReceives(t *testing.T) {
	const size = 2500
	p := newPair(t, ipv4, asClient)
	for _, op := range []verbs.Op{verbs.OpSend, verbs.OpWriteImmediate} {
		here, _ := p.prepare(size)
		before := p.counter("receiver_not_ready")
		p.post(verbs.SendRequest{Op: op, Local: []verbs.Piece{p.local.Slice(0, size)}, Remote: p.remote})
		p.until("receiver_not_ready", before+2)
		p.linux.ask("receive", 0, size)
		p.succeed()
		p.linux.expectStatus(ibvSuccess)
		p.expectMemory(op, here, here)

		_, there := p.prepare(size)
		before = p.counter("out_of_sequence")
		p.linux.post(verbs.SendRequest{Op: op, Remote: p.local.Remote(0)}, 0, size)
		// What follows a packet that was turned away is out of sequence. One try has at most three such.
		p.linux.post(verbs.SendRequest{Op: verbs.OpWrite}, 0, 0)
		p.until("out_of_sequence", before+4)
		p.postRecv(whole(p.local))
		p.linux.expectStatus(ibvSuccess)
		p.linux.expectStatus(ibvSuccess)
		p.receive()
		p.expectMemory(op, there, there)
	}
}

// bearLoss has the guest lose one UDP packet in twenty, each way. The verdict is "trap" because
// "drop" is reported to the sender, and rxe then fails the queue pair.
func bearLoss(t *testing.T) {
	const filter = "tc filter add dev eth0 %s protocol ip u32 match ip protocol 17 0xff action pass random netrand trap 20"
	p := newPair(t, ipv4, asClient)
	lab(t, "exec", "sh", "-ec", fmt.Sprintf("tc qdisc add dev eth0 clsact; "+filter+"; "+filter, "ingress", "egress"))
	t.Cleanup(func() { lab(t, "exec", "tc", "qdisc", "del", "dev", "eth0", "clsact") })
	for range 3 {
		p.sendBothWays(50_001)
		p.accessBothWays(50_001)
		p.atomicsOnLinux(50)
		p.atomicsOnDarter(50)
	}
	// Each shows a kind of loss: of Darter's requests, of rxe's, and of Darter's answers.
	for _, name := range []string{"retransmitted", "out_of_sequence", "duplicate_requests"} {
		if p.counter(name) == 0 {
			t.Errorf("%s is 0, so the link was too good", name)
		}
	}
}

// oversteppedMTU asks for a packet that is too large for the peer's link. rxe then says, at every
// try, that it has no receive.
func oversteppedMTU(t *testing.T) {
	p := newPair(t, ipv4, asClient)
	p.sendBothWays(1000)
	rig.Check(t, p.qp.Modify(verbs.QPAttrs{Timeout: 2 * time.Second}, verbs.AttrTimeout))
	c := p.try(verbs.SendRequest{Op: verbs.OpRead, Local: []verbs.Piece{p.local.Slice(0, 4096)}, Remote: p.remote})
	if err := p.qp.Err(); c.Status != verbs.StatusRetryExceeded || !strings.Contains(err.Error(), "MTU") {
		t.Errorf("the read completed with %q (%v), want a timeout that names the MTU", c.Status, err)
	}
}
