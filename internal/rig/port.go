package rig

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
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
	// A socket that tried the port could live on in a child of another test's, until that executes.
	ipv4, _ := os.ReadFile("/proc/net/udp") // only Linux has RoCE devices
	ipv6, _ := os.ReadFile("/proc/net/udp6")
	sockets := string(ipv4) + string(ipv6)
	for range tries {
		port := firstSparePort + int((nextPort.start+nextPort.taken.Add(1))%sparePorts)
		if !strings.Contains(sockets, fmt.Sprintf(":%04X ", port)) {
			return port
		}
	}
	return 0
}

// UseSparePort gives a SparePort to the one node of this process.
func UseSparePort(t *testing.T) { t.Setenv("DARTER_ROCE_PORT", strconv.Itoa(SparePort())) }
