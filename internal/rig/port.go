package rig

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
)

// nextPort has ports given out in turn. A device binds its own at first need, so until then it looks free.
var nextPort = struct {
	start uint32
	taken atomic.Uint32
}{start: rand.Uint32N(sparePorts)}

const firstSparePort, sparePorts = 10_000, 20_000

// SparePort returns a free UDP port that no device takes unasked, or zero if it finds none.
//
// It is for a RoCE device whose process is to die. Packets for that must bounce, and at the
// standard port they don't, once a device of any other test has taken it over.
func SparePort() int {
	const tries = 64
	for range tries {
		port := firstSparePort + int((nextPort.start+nextPort.taken.Add(1))%sparePorts)
		if socket, err := net.ListenUDP("udp", &net.UDPAddr{Port: port}); err == nil && socket.Close() == nil {
			return port
		}
	}
	return 0
}

// UseSparePort gives a SparePort to the one node of this process.
func UseSparePort(t *testing.T) { t.Setenv("DARTER_ROCE_PORT", strconv.Itoa(SparePort())) }
