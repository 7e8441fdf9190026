//go:build interop

package interop

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// A link is the MTUs of the two ends' interfaces, and the tests that run between them.
type link struct {
	name        string
	host, guest int
	tests       func(*testing.T)
}

const ethernet, jumbo = 1500, 9000

func TestRxe(t *testing.T) {
	if bootLab(t, "rxe", 1); !inside() {
		buildPuppet(t)
		prepareRun(t)
	}
	for _, link := range []link{
		{"ethernet", ethernet, ethernet, func(t *testing.T) { testData(t, 1024); testFaults(t); testManager(t); testServices(t) }},
		{"run", ethernet, ethernet, testRun},
		{"jumbo", jumbo, jumbo, func(t *testing.T) { testData(t, 4096) }},
		{"jumbo-here", jumbo, ethernet, testSmallerPeer},
		{"jumbo-there", ethernet, jumbo, testLargerPeer},
	} {
		t.Run(link.name, func(t *testing.T) {
			if !inside() {
				lab(t, "host", "ip", "link", "set", "br0", "mtu", strconv.Itoa(link.host))
				lab(t, "exec", "ip", "link", "set", "eth0", "mtu", strconv.Itoa(link.guest))
			}
			inLab(t, func() { link.tests(t) })
		})
	}
}

func testData(t *testing.T, mtu int) {
	for _, family := range []family{ipv4, ipv6} {
		t.Run(family.name, func(t *testing.T) {
			for _, size := range pingSizes {
				t.Run(fmt.Sprint("rping-client-", size), func(t *testing.T) { pingRxe(t, family, roce.Options{}, mtu, size) })
				t.Run(fmt.Sprint("rping-server-", size), func(t *testing.T) { serveRxe(t, family, mtu, size) })
			}
			t.Run("rc_pingpong-client", func(t *testing.T) { reliablePingpong(t, family, mtu, asClient) })
			t.Run("rc_pingpong-server", func(t *testing.T) { reliablePingpong(t, family, mtu, asServer) })
			t.Run("ud_pingpong-client", func(t *testing.T) { datagramPingpong(t, family, mtu, asClient) })
			t.Run("ud_pingpong-server", func(t *testing.T) { datagramPingpong(t, family, 61, asServer) })
			t.Run("operations-client", func(t *testing.T) { newPair(t, family, asClient).everyOperation(mtu) })
			t.Run("operations-server", func(t *testing.T) { newPair(t, family, asServer).everyOperation(mtu) })
		})
	}
}

// A role is Darter's part in making a connection.
type role bool

const asClient, asServer role = true, false

// testSmallerPeer has rxe on the lower MTU. As a listener Linux accepts any, whatever its link can
// carry, so a client has to be told.
func testSmallerPeer(t *testing.T) {
	t.Run("rping-client", func(t *testing.T) { pingRxe(t, ipv4, roce.Options{MTU: 1024}, 1024, maxPingSize) })
	t.Run("rping-server", func(t *testing.T) { serveRxe(t, ipv4, 1024, maxPingSize) })
	t.Run("rc_pingpong", func(t *testing.T) { reliablePingpong(t, ipv4, 1024, asClient) })
	t.Run("untold", oversteppedMTU)
}

// testLargerPeer has Darter on the lower MTU. As a client Linux doesn't try another, so it is rejected.
func testLargerPeer(t *testing.T) {
	t.Run("rping-client", func(t *testing.T) { pingRxe(t, ipv4, roce.Options{}, 1024, maxPingSize) })
	t.Run("rejected", func(t *testing.T) {
		p := newStrangers(t, ipv4)
		p.dialDarter()
		p.linux.expectEvent("REJECTED 26") // invalid path MTU
	})
}

// guestPorts has a port for each server in the guest, so that none meets its predecessor's remains.
var guestPorts = 7174

func newGuestPort() int {
	guestPorts++
	return guestPorts
}

// knock connects to a server that is starting.
func (e *endpoint) knock(host string, port int) {
	e.t.Helper()
	for {
		if _, err := e.qp.Connect(e.ctx, net.JoinHostPort(host, strconv.Itoa(port)), verbs.ConnOptions{}); !errors.Is(err, verbs.ErrRefused) {
			rig.Check(e.t, err)
			return
		}
	}
}

// facingRxe returns an endpoint that must find nothing wrong with any packet.
func facingRxe(t *testing.T, family family, service verbs.QPType, options roce.Options) *endpoint {
	t.Helper()
	e := newRoCE(t, family.host, service, options)
	t.Cleanup(func() {
		for _, name := range []string{"dropped_malformed", "dropped_bad_crc"} {
			if n := e.counter(name); n != 0 {
				t.Errorf("%s is %d", name, n)
			}
		}
		if counters, _ := e.device.Counters(); t.Failed() {
			t.Log(counters)
		}
	})
	return e
}

// expectMTU checks that the connection had an MTU, and kept to the standard.
func expectMTU(t *testing.T, log *rig.Log, mtu int) {
	t.Helper()
	rig.WantText(t, log.String(), fmt.Sprintf("mtu=%d extended=false", mtu))
}

func pingRxe(t *testing.T, family family, options roce.Options, mtu, size int) {
	port := newGuestPort()
	wait := startInGuest(t, rpingCommand("-s", family.guest, port, size)...)
	var log rig.Log
	options.Logger = log.Logger()
	r := newRping(facingRxe(t, family, verbs.Reliable, options))
	r.knock(family.guest, port)
	r.ping(pings, size)
	rig.Check(t, r.qp.Disconnect(r.ctx))
	rig.Check(t, wait())
	expectMTU(t, &log, mtu)
}

func serveRxe(t *testing.T, family family, mtu, size int) {
	var log rig.Log
	r := newRping(facingRxe(t, family, verbs.Reliable, roce.Options{Logger: log.Logger()}))
	wait := r.admitClient(family, size)
	r.serve(pings, size)
	rig.Check(t, wait())
	rig.Is(t, r.ending(), verbs.ErrDisconnected)
	expectMTU(t, &log, mtu)
}
