//go:build interop

package interop

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// A puppet is testdata/puppet.c, running in the guest. Its commands come over TCP.
type puppet struct {
	t       *testing.T
	conn    net.Conn
	answers *bufio.Reader
}

const puppetMemory = 4 << 20

// libibverbs' numbers for requests, completions and statuses.
var ibvRequests = map[verbs.Op]int{
	verbs.OpWrite: 0, verbs.OpWriteImmediate: 1, verbs.OpSend: 2, verbs.OpSendImmediate: 3, verbs.OpRead: 4,
	verbs.OpCompareSwap: 5, verbs.OpFetchAdd: 6, verbs.OpSendInvalidate: 9,
}

const (
	ibvReceive, ibvReceiveWrite = 128, 129

	ibvSuccess, ibvInvalidRequest, ibvRemoteAccess = 0, 9, 10
)

func buildPuppet(t *testing.T) {
	gcc := exec.Command("gcc-12", "-O", "-Wall", "-Wextra", "-Werror", "-o", shared("puppet"), "testdata/puppet.c", "-lrdmacm", "-libverbs")
	if output, err := gcc.CombinedOutput(); err != nil {
		t.Fatalf("gcc: %v\n%s", err, output)
	}
}

func newPuppet(t *testing.T) *puppet {
	t.Helper()
	listener := listenTCP(t)
	wait := startInGuest(t, "bash", "-c", fmt.Sprintf(`exec "$0" <>/dev/tcp/%s/%d >&0`, ipv4.host, portOf(listener)), shared("puppet"))
	conn := acceptTCP(t, listener)
	t.Cleanup(func() { rig.Check(t, conn.CloseWrite(), wait()) })
	return &puppet{t, conn, bufio.NewReader(conn)}
}

func listenTCP(t *testing.T) *net.TCPListener {
	t.Helper()
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.ParseIP(ipv4.host)})
	rig.Check(t, err)
	rig.CloseAtEnd(t, listener)
	return listener
}

func portOf(listener *net.TCPListener) int { return listener.Addr().(*net.TCPAddr).Port }

func acceptTCP(t *testing.T, listener *net.TCPListener) *net.TCPConn {
	t.Helper()
	deadline := time.Now().Add(patience)
	rig.Check(t, listener.SetDeadline(deadline))
	conn, err := listener.AcceptTCP()
	rig.Check(t, err)
	rig.CloseAtEnd(t, conn)
	rig.Check(t, conn.SetDeadline(deadline))
	return conn
}

func (p *puppet) tell(words ...any) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.conn, words...)
	rig.Check(p.t, err)
}

func (p *puppet) answer() string {
	p.t.Helper()
	line, err := p.answers.ReadString('\n')
	rig.Check(p.t, err)
	return strings.TrimSpace(line)
}

func (p *puppet) ask(words ...any) string {
	p.t.Helper()
	p.tell(words...)
	return p.answer()
}

// expectEvent waits for rdma_cm's next event, which must have this name, status and private data.
func (p *puppet) expectEvent(want string) {
	p.t.Helper()
	if got := p.ask("event"); got != want {
		p.t.Fatalf("rdma_cm reports %q, want %q", got, want)
	}
}

func (p *puppet) region() (at verbs.Remote) {
	p.t.Helper()
	_, err := fmt.Sscan(p.ask("region"), &at.Addr, &at.Key)
	rig.Check(p.t, err)
	return at
}

func (p *puppet) store(offset int, b []byte) {
	p.t.Helper()
	p.tell("store", offset, len(b))
	_, err := p.conn.Write(b)
	rig.Check(p.t, err)
	p.answer()
}

func (p *puppet) load(offset, n int) []byte {
	p.t.Helper()
	p.tell("load", offset, n)
	b := make([]byte, n)
	_, err := io.ReadFull(p.answers, b)
	rig.Check(p.t, err)
	p.answer()
	return b
}

// post posts a request for n bytes at offset, in place of its Local.
func (p *puppet) post(r verbs.SendRequest, offset, n int) {
	p.t.Helper()
	p.ask("post", ibvRequests[r.Op], offset, n, r.Remote.Addr, r.Remote.Key, uint64(r.Immediate|r.Key)|r.Add|r.Compare, r.Swap)
}

type ibvCompletion struct {
	status, opcode, length int
	immediate              uint32
}

func (p *puppet) poll() (c ibvCompletion) {
	p.t.Helper()
	_, err := fmt.Sscan(p.ask("poll"), &c.status, &c.opcode, &c.length, &c.immediate)
	rig.Check(p.t, err)
	return c
}

func (p *puppet) expectStatus(want int) {
	p.t.Helper()
	if c := p.poll(); c.status != want {
		p.t.Fatalf("rxe completes with %+v, want the status %d", c, want)
	}
}
