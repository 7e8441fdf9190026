//go:build interop

package interop

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// This file speaks the protocol of ibv_rc_pingpong and its kin, from rdma-core. The ends swap
// addresses over TCP, and then take turns to send. The tools send from the buffer that they
// receive into, so they echo what they get.

const (
	rallies       = 20
	addressFormat = "%04x:%06x:%06x:%32x\x00" // LID, queue pair, PSN, GID
	addressSize   = 4 + 6 + 6 + 32 + 4
	guestPageSize = 4096
)

// startPingpong starts a tool and swaps addresses with it, by way of ready. finish waits for the
// tool's end.
func (e *endpoint) startPingpong(command string, family family, as role, ready func(peer verbs.QPAddress)) (finish func()) {
	t := e.t
	// -e sleeps for completions, which leaves the guest's one processor to rxe.
	args := append(strings.Fields(command), "-c", "-e", "-n", strconv.Itoa(rallies), "-g", gidIndex(t, family), "-p")
	var wait func() error
	var output fmt.Stringer
	if as == asClient {
		port := strconv.Itoa(newGuestPort())
		wait, output = watchInGuest(t, append(args, port)...)
		conn := e.knockTCP(net.JoinHostPort(ipv4.guest, port))
		e.tellAddress(conn)
		ready(hearAddress(t, conn))
		_, err := io.WriteString(conn, "done\x00")
		rig.Check(t, err)
	} else {
		listener := listenTCP(t)
		wait, output = watchInGuest(t, append(args, strconv.Itoa(portOf(listener)), ipv4.host)...)
		conn := acceptTCP(t, listener)
		ready(hearAddress(t, conn))
		e.tellAddress(conn)
	}
	return func() {
		rig.Check(t, wait())
		// What -c finds doesn't show in the exit status.
		if text := output.String(); !strings.Contains(text, fmt.Sprint(rallies, " iters in")) || strings.Contains(text, "invalid data") {
			t.Error("the tool isn't content")
		}
	}
}

var gidIndexes = map[family]string{}

// gidIndex returns the place of the guest's address in rxe's table.
func gidIndex(t *testing.T, family family) string {
	t.Helper()
	if gidIndexes[family] == "" {
		gid := netip.AddrFrom16(gidOf(family.guest)).StringExpanded()
		gidIndexes[family] = strings.TrimSpace(lab(t, "exec", "sh", "-c", "cd /sys/class/infiniband/rxe0/ports/1/gids && grep -lx "+gid+" 0 1 2"))
	}
	return gidIndexes[family]
}

func (e *endpoint) knockTCP(address string) net.Conn {
	e.t.Helper()
	for ; ; time.Sleep(50 * time.Millisecond) {
		if conn, err := new(net.Dialer).DialContext(e.ctx, "tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
			rig.Check(e.t, err)
			rig.CloseAtEnd(e.t, conn)
			rig.Check(e.t, conn.SetDeadline(time.Now().Add(patience)))
			return conn
		}
	}
}

func (e *endpoint) tellAddress(conn net.Conn) {
	e.t.Helper()
	own, err := e.qp.Address()
	rig.Check(e.t, err)
	_, err = fmt.Fprintf(conn, addressFormat, own.LID, own.QPN, own.PSN, own.GID[:])
	rig.Check(e.t, err)
}

func hearAddress(t *testing.T, conn net.Conn) (peer verbs.QPAddress) {
	t.Helper()
	var gid []byte
	_, err := fmt.Fscanf(io.LimitReader(conn, addressSize), addressFormat, &peer.LID, &peer.QPN, &peer.PSN, &gid)
	rig.Check(t, err)
	copy(peer.GID[:], gid)
	return peer
}

// rally sends new bytes each time, and checks their echo. The tools have a zero at the start of
// each page, which is all that -c looks at.
func (e *endpoint) rally(as role, size int, send verbs.SendRequest, receive func() []byte) {
	out := e.region(size)
	set := func(b []byte) {
		copy(out.Bytes(), b)
		for i := 0; i < size; i += guestPageSize {
			out.Bytes()[i] = 0
		}
	}
	check := func(i int) {
		if got := receive(); !bytes.Equal(got, out.Bytes()) {
			e.t.Fatalf("message %d has %d bytes, %.40x, want %d, %.40x", i, len(got), got, size, out.Bytes())
		}
	}
	set(bytes.Repeat([]byte{0x7b}, size)) // a client's first
	send.Local = whole(out)
	for i := range rallies {
		if as == asServer {
			check(i)
		}
		set(rig.Pattern(uint64(i), size))
		if e.do(send); as == asClient {
			check(i)
		}
	}
}

func reliablePingpong(t *testing.T, family family, mtu int, as role) {
	const size = 3*guestPageSize + 61
	var log rig.Log
	e := facingRxe(t, family, verbs.Reliable, roce.Options{Logger: log.Logger()})
	in := e.region(size)
	e.postRecv(whole(in))
	finish := e.startPingpong(fmt.Sprint("ibv_rc_pingpong -s ", size, " -m ", mtu), family, as, func(peer verbs.QPAddress) {
		peer.MTU = uint16(mtu)
		e.join(peer)
	})
	e.rally(as, size, verbs.SendRequest{Op: verbs.OpSend}, func() []byte {
		defer e.postRecv(whole(in))
		return bytes.Clone(in.Bytes()[:e.receive().Len])
	})
	finish()
	expectMTU(t, &log, mtu)
}

func datagramPingpong(t *testing.T, family family, size int, as role) {
	const key = 0x11111111
	e := facingRxe(t, family, verbs.Datagram, roce.Options{})
	rig.Check(t, e.qp.Modify(verbs.QPAttrs{QKey: key}, verbs.AttrQKey))
	in := e.region(verbs.GRHSize + size)
	e.postRecv(whole(in))
	var to verbs.Destination
	finish := e.startPingpong(fmt.Sprint("ibv_ud_pingpong -s ", size), family, as, func(peer verbs.QPAddress) {
		to = verbs.Destination{AH: e.handle(peer.Path()), QPN: peer.QPN, QKey: key}
	})
	e.rally(as, size, verbs.SendRequest{Op: verbs.OpSend, To: to}, func() []byte {
		defer e.postRecv(whole(in))
		c, _ := e.receiveFrom(family.guest, in)
		if c.SourceQPN != to.QPN {
			t.Errorf("a datagram is from the queue pair %d, want %d", c.SourceQPN, to.QPN)
		}
		return bytes.Clone(in.Bytes()[verbs.GRHSize:c.Len])
	})
	finish()
}
