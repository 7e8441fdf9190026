//go:build linux

package scale

import (
	"flag"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

var (
	peerCount = flag.Int("peers", 2000, "the `number` of peers whose cost is measured")
	simulated = flag.Bool("simulated", true, "have one node in each process stand for all of its peers")
)

// A footprint is what a process holds.
type footprint struct{ resident, descriptors, goroutines int }

func resident(t *testing.T) int {
	pages, err := strconv.Atoi(strings.Fields(rig.ProcFile(t, os.Getpid(), "statm"))[1])
	rig.Check(t, err)
	return pages * os.Getpagesize()
}

// measure first has Go give back what is free, which it would otherwise do within minutes.
func measure(t *testing.T) footprint {
	runtime.GC() // which, with the next, empties the pools
	debug.FreeOSMemory()
	return footprint{resident(t), len(rig.Descriptors(t, os.Getpid())), runtime.NumGoroutine()}
}

func TestIdlePeersCostLittle(t *testing.T) {
	const (
		mostPerPeer = 2 << 10
		// The first peers bring the node's buffers, and the code for all this, into memory. That counts
		// from ten thousand on.
		once, countedFrom = 6 << 20, 10_000
	)
	if rig.UnderRaceDetector() {
		t.Skip("lacks true figures: the race detector adds memory of its own")
	}
	crowd := declareCrowd(t)
	h := newHub(t, darter.Sharing{}, *peerCount)
	h.hire(crowd)
	before, start := measure(t), time.Now()
	h.gather(*peerCount, *simulated)
	peers, turn := len(h.peers), 0
	t.Logf("%d peers connected in %v", peers, time.Since(start).Round(time.Millisecond))

	inTurn := func() *darter.Peer {
		turn++
		return h.peers[turn%peers]
	}
	h.exchange(peers, inTurn)
	for range 3 {
		start = time.Now()
		cpu, _ := rig.Cost(t, func() { h.exchange(3*peers, inTurn) })
		t.Logf("a message and its answer take %v, and %v of the hub's processor time", time.Since(start)/time.Duration(3*peers), cpu/time.Duration(3*peers))
	}
	untidy := resident(t)

	allowed := mostPerPeer * peers
	if peers < countedFrom {
		allowed += once
	}
	var after footprint
	defer func() {
		t.Logf("resident memory grew by %d bytes for each peer, or by %d before Go gave back what was free", (after.resident-before.resident)/peers, (untidy-before.resident)/peers)
		t.Logf("descriptors went from %d to %d, and goroutines from %d to %d", before.descriptors, after.descriptors, before.goroutines, after.goroutines)
	}()
	rig.Eventually(t, "the peers take little", func() bool {
		time.Sleep(300 * time.Millisecond) // for a few reviews
		after = measure(t)
		return after.resident-before.resident < allowed && after.descriptors <= before.descriptors && after.goroutines <= before.goroutines
	})
	if stats := h.node.PeerCounts(); stats != (darter.PeerCounts{Open: peers, Shared: peers}) {
		t.Errorf("the hub has %+v", stats)
	}
}
