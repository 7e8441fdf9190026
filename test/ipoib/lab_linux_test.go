package ipoib

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/app/ipoib"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/rig/netlab"
)

// A lab is hosts that share a fabric. On roce that is a bridge. On shm it is the test's own namespace, where all the
// commands run.
type lab struct {
	t         *testing.T
	transport string
	mtu       int // of the cables that are laid next
	hub       *netlab.Host
	hosts     int
}

func newLab(t *testing.T, transport string) *lab {
	l := &lab{t: t, transport: transport, mtu: 9000}
	if transport == "roce" {
		l.hub = newNamespace(t)
		_, err := l.hub.IP("link add switch up type bridge mcast_snooping 0")
		rig.Check(t, err)
	}
	return l
}

func newNamespace(t *testing.T) *netlab.Host {
	h, err := netlab.NewHost()
	rig.Check(t, err)
	t.Cleanup(h.Close)
	return h
}

// A host's interface is ib0, at 10.7.0.N and fd07::N.
type host struct {
	*netlab.Host
	*lab
	v4, v6 string

	cmd     *exec.Cmd
	reports *json.Decoder
	log     *bufio.Reader
}

// newHost returns one that has no ib0 yet.
func (l *lab) newHost() *host {
	l.hosts++
	h := &host{Host: newNamespace(l.t), lab: l, v4: fmt.Sprint("10.7.0.", l.hosts), v6: fmt.Sprint("fd07::", l.hosts)}
	if l.transport == "roce" {
		port := fmt.Sprint("port", l.hosts)
		rig.Check(l.t, l.hub.Cable(rig.Context(l.t), port, h.Host, l.mtu))
		_, err := l.hub.IP("link set " + port + " master switch")
		rig.Check(l.t, err)
		h.ip(fmt.Sprintf("address add 10.1.0.%d/24 dev eth0", l.hosts))
	}
	return h
}

// join returns a new host, whose ib0 is up.
func (l *lab) join(flags ...string) *host { return l.newHost().start(flags...) }

func (h *host) ip(script string) string {
	h.t.Helper()
	output, err := h.IP(script)
	rig.Check(h.t, err)
	return output
}

// command returns a run of darter ipoib for the host, and how to start it. It has both addresses unless the flags give any.
func (h *host) command(flags ...string) (*exec.Cmd, func(*exec.Cmd) error) {
	args := append([]string{"ipoib", "--transport", h.transport, "--name", "ib0"}, flags...)
	if !strings.Contains(strings.Join(flags, " "), "--addr") {
		args = append(args, "--addr", h.v4+"/24,"+h.v6+"/64")
	}
	if h.transport == "roce" {
		return darter(args...), h.Start
	}
	return darter(append(args, "--netns", h.Path())...), (*exec.Cmd).Start
}

// start makes ib0. If the command is still running when the test ends, it must stop cleanly.
func (h *host) start(flags ...string) *host {
	h.t.Helper()
	cmd, start := h.command(append(flags, "--json")...)
	stdout, outErr := cmd.StdoutPipe()
	stderr, logErr := cmd.StderrPipe()
	rig.Check(h.t, outErr, logErr, start(cmd))
	h.cmd, h.reports, h.log = cmd, json.NewDecoder(stdout), bufio.NewReader(stderr)
	h.t.Cleanup(func() {
		if cmd.ProcessState == nil {
			h.stop()
		}
	})
	h.nextReport()
	return h
}

func (h *host) nextReport() (r ipoib.Report) {
	h.t.Helper()
	if err := rig.Bounded(h.t, func() error { return h.reports.Decode(&r) }); err != nil {
		h.t.Fatalf("no report from %s: %v; it ended with %q", h.v4, err, h.end())
	}
	return r
}

func (h *host) report() ipoib.Report {
	h.t.Helper()
	rig.Check(h.t, h.cmd.Process.Signal(syscall.SIGUSR1))
	return h.nextReport()
}

// total returns the sum of some counters over the queues.
func (h *host) total(counters ...ipoib.Counter) (sum uint64) {
	for _, q := range h.report().Queues {
		for _, c := range counters {
			sum += q.Counters[c.String()]
		}
	}
	return sum
}

// end waits for the command, and returns its status and the rest of its log.
func (h *host) end() (outcome string) {
	_ = rig.Bounded(h.t, func() error {
		log, _ := h.log.ReadString(0)
		_ = h.cmd.Wait()
		outcome = fmt.Sprint(h.cmd.ProcessState.ExitCode(), " ", log)
		return nil
	})
	return outcome
}

func (h *host) stop() {
	h.t.Helper()
	rig.Check(h.t, h.cmd.Process.Signal(syscall.SIGTERM))
	if report := h.nextReport(); h.t.Failed() {
		h.t.Logf("%s: %+v", h.v4, report)
	}
	if outcome := h.end(); !strings.HasPrefix(outcome, "0 ") {
		h.t.Errorf("the command ended with %s", outcome)
	}
	h.wantNoInterface()
}

func (h *host) wantNoInterface() {
	h.t.Helper()
	if links := h.ip("link show"); strings.Contains(links, "ib0") {
		h.t.Errorf("the interface is left:\n%s", links)
	}
}

// tryPing sends echo requests until one is answered, or an error comes.
func (h *host) tryPing(address string, flags ...string) (string, error) {
	return h.Run(exec.Command("ping", append(flags, "-n", "-c", "1", "-i", "0.5", "-w", fmt.Sprint(rig.Patience.Seconds()), address)...))
}

func (h *host) ping(address string, flags ...string) {
	h.t.Helper()
	_, err := h.tryPing(address, flags...)
	rig.Check(h.t, err)
}

func (h *host) wantPingError(text, address string, flags ...string) {
	h.t.Helper()
	if output, err := h.tryPing(address, flags...); err == nil || !strings.Contains(output, text) {
		h.t.Errorf("ping %s %v: want an error with %q, got\n%s", address, flags, text, output)
	}
}

// udp opens a socket of the host, on which a read waits no longer than a test does.
func (h *host) udp(address string, port int) (conn *net.UDPConn) {
	h.t.Helper()
	network := "udp4"
	if strings.Contains(address, ":") {
		network = "udp6"
	}
	rig.Check(h.t, h.Do(func() (err error) {
		conn, err = net.ListenUDP(network, net.UDPAddrFromAddrPort(at(address, port)))
		return err
	}))
	rig.CloseAtEnd(h.t, conn)
	rig.Check(h.t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	return conn
}

func at(address string, port int) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(address), uint16(port))
}

func wantDatagram(t *testing.T, conn *net.UDPConn, text string) {
	t.Helper()
	got := make([]byte, 64)
	n, err := conn.Read(got)
	if err != nil || string(got[:n]) != text {
		t.Fatalf("got the datagram %q, want %q: %v", got[:n], text, err)
	}
}
