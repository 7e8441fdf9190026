//go:build linux

package copy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
)

// A lane is one direction of a cable that loses packets.
type lane struct {
	// passed and lost count UDP packets, and trains those that weren't single.
	passed, lost, trains atomic.Int64
}

// Where things are in what a packet socket gives. It starts with a virtio_net_hdr, which keeps a
// checksum that is left to the hardware valid.
const (
	segmentationAt = 1
	etherTypeAt    = 10 + 12
	protocolAt     = etherTypeAt + 2 + 9
)

// carry copies frames until a socket is closed, and drops a share of those with IPv4.
func (l *lane) carry(from, to *os.File, loss float64, random *rand.Rand) {
	for frame := make([]byte, 1<<17); ; {
		n, err := from.Read(frame)
		if errors.Is(err, os.ErrClosed) {
			return
		}
		if n <= protocolAt {
			continue
		}
		ip := binary.BigEndian.Uint16(frame[etherTypeAt:]) == unix.ETH_P_IP
		drop := ip && random.Float64() < loss
		switch {
		case !ip || frame[protocolAt] != unix.IPPROTO_UDP:
		case frame[segmentationAt] != unix.VIRTIO_NET_HDR_GSO_NONE:
			l.trains.Add(1)
		case drop:
			l.lost.Add(1)
		default:
			l.passed.Add(1)
		}
		if !drop {
			_, _ = to.Write(frame[:n]) // a failure is one more loss
		}
	}
}

// tap returns a socket for all frames of an interface.
func tap(t *testing.T, name string) *os.File {
	link, err := net.InterfaceByName(name)
	rig.Check(t, err)
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		rig.Lacking(t, "packet sockets", err)
	}
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	rig.Check(t, unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_VNET_HDR, 1), unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 4<<20),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: link.Index}))
	return os.NewFile(uintptr(fd), name)
}

// lossyHosts returns the ends of a cable that runs through this process, and its two directions.
func lossyHosts(t *testing.T, percent int) (near, far host, lanes *[2]lane) {
	var ports [2]*os.File
	near, far = cabledHosts(t, func(hosts [2]host) {
		for i, h := range hosts {
			// Without segmentation offload, a train comes apart as it would on a wire.
			port := fmt.Sprint("port", h.pid)
			rig.IP(t, fmt.Sprintf("link add %s up type veth peer name eth0 gso_max_segs 1 netns %d", port, h.pid))
			ports[i] = tap(t, port)
		}
		lanes = new([2]lane)
		var carriers sync.WaitGroup
		for i := range lanes {
			carriers.Go(func() {
				lanes[i].carry(ports[i], ports[1-i], float64(percent)/100, rand.New(rand.NewPCG(1, uint64(i))))
			})
		}
		t.Cleanup(func() {
			rig.Check(t, ports[0].Close(), ports[1].Close())
			carriers.Wait()
		})
	})
	return near, far, lanes
}

func TestRoCEThroughLoss(t *testing.T) {
	const files, mib = 300, 8
	rig.Each(t, []int{1, 10}, func(t *testing.T, percent int) {
		near, far, lanes := lossyHosts(t, percent)
		from, to := t.TempDir(), t.TempDir()
		plantTree(t, from+"/tree", files)
		plantLarge(t, from+"/large", mib)

		recv := far.recv("--dir", to, "--insecure")
		near.darter("send", from+"/tree", from+"/large", "roce://"+receiver).want(0, "over roce")
		recv.want(0)
		if n := verify(t, from, to); n != files+1 {
			t.Errorf("%d files arrived", n)
		}
		const payload = 1024 // what fits Ethernet's MTU
		passed, lost := lanes[0].passed.Load(), lanes[0].lost.Load()
		t.Logf("lost %d of %d packets, and %d of those in return", lost, passed+lost, lanes[1].lost.Load())
		if passed < mib<<20/payload || lost*200 < int64(percent)*(passed+lost) || percent > 1 && lanes[1].lost.Load() == 0 {
			t.Error("the cable didn't carry the files, or lost too little")
		}
		if trains := lanes[0].trains.Load() + lanes[1].trains.Load(); trains > 0 {
			t.Errorf("%d trains crossed in one piece", trains)
		}
	})
}
