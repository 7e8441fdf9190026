//go:build linux

package fault

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// distractions gives a namespace the addresses that no peer can use, ahead of any
// that one can.
const distractions = `
link set lo up
link add docker0 type bridge
link add container0 type veth peer name container1
link set container0 master docker0 up
link set container1 up
address add 172.17.0.1/16 dev docker0
link set docker0 up
link add down0 type veth peer name down1
address add 10.9.0.1/24 dev down0
`

var (
	nearAddr = netip.MustParseAddr("10.1.0.1")
	farAddr  = netip.MustParseAddr("10.1.0.2")
)

func wantAddresses(t *testing.T, h *rig.Host, peer netip.Addr, want ...netip.Addr) {
	t.Helper()
	got, err := h.Device.Addresses(peer)
	if rig.Check(t, err); !slices.Equal(got, want) {
		t.Fatalf("the addresses for the peer %v are %v, want %v", peer, got, want)
	}
}

func TestAdvertisedAddresses(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		far := rig.Declare(t, "far", func(parent *rig.Pipe) {
			parent.Await()
			rig.IP(t, distractions+"address add 10.1.0.2/24 dev eth0\nlink set eth0 up")
			rig.AwaitCarrier(t, "eth0")
			parent.Signal()

			end := tr.host(t).NewEnd()
			info, err := end.QP.Connect(rig.Context(t), rig.Hear[string](parent), verbs.ConnOptions{})
			if tr.name == overShm.name {
				rig.Is(t, err, verbs.ErrInvalid)
				return
			}
			if rig.Check(t, err); info.LocalAddr.Addr() != farAddr || info.RemoteAddr.Addr() != nearAddr {
				t.Errorf("connected from %v to %v", info.LocalAddr, info.RemoteAddr)
			}
			end.Do(verbs.SendRequest{Op: verbs.OpSend}, rig.Probe)
		})
		rig.InOwnNetwork(t, func() {
			h := tr.host(t)
			rig.IP(t, distractions)
			rig.AwaitCarrier(t, "docker0")
			wantAddresses(t, h, netip.Addr{})
			wantAddresses(t, h, farAddr)

			peer := far.Start(rig.OwnNetwork)
			rig.IP(t, fmt.Sprintf("link add eth0 type veth peer name eth0 netns %d\n", peer.PID())+
				"address add 10.1.0.1/24 dev eth0\nlink set eth0 up")
			peer.Signal()
			peer.Await()
			rig.AwaitCarrier(t, "eth0")
			localhost := netip.MustParseAddr("127.0.0.1")
			wantAddresses(t, h, netip.Addr{}, nearAddr)
			wantAddresses(t, h, localhost, localhost, nearAddr)

			ln := h.Listen(":0", verbs.ListenOptions{})
			rig.Tell(peer.Pipe, netip.AddrPortFrom(nearAddr, ln.Addr().Port()).String())
			if tr.name == overShm.name {
				wantAddresses(t, h, farAddr)
			} else {
				wantAddresses(t, h, farAddr, nearAddr)
				end := h.NewEnd()
				end.Receive(0)
				end.Accept(ln).Succeed()
			}
			peer.Wait()

			for _, named := range []netip.Addr{localhost, netip.MustParseAddr("172.17.0.1")} {
				end := h.NewEnd()
				end.Join(h.NewEnd(), h.Listen(netip.AddrPortFrom(named, 0).String(), verbs.ListenOptions{}))
				end.Do(rig.Probe)
			}
		})
	})
}

// A path is the MTUs of two hosts, and of the switch between them.
type path struct{ near, hop, far int }

// acrossPath runs test with a client whose server is at the far end of a path.
func acrossPath(t *testing.T, tr transport, mtu path, test func(client)) {
	// Without segmentation offload, every packet meets the MTU as on a wire.
	const configure = "address add %v/24 dev eth0\nlink set eth0 mtu %d gso_max_segs 1 up\n"
	far := rig.Declare(t, "far", func(parent *rig.Pipe) {
		parent.Await()
		rig.IP(t, fmt.Sprintf(configure, farAddr, mtu.far))
		rig.AwaitCarrier(t, "eth0")
		serve(tr.host(t), parent, netip.AddrPortFrom(farAddr, 0).String(), offerSize)
		parent.Linger()
	})
	rig.InOwnNetwork(t, func() {
		h := tr.host(t)
		peer := far.Start(rig.OwnNetwork)
		rig.IP(t, fmt.Sprintf(`
link add switch type bridge
link add port0 mtu 9000 master switch up type veth peer name eth0
link add port1 mtu %d master switch up type veth peer name eth0 netns %d
link set switch up
`+configure, mtu.hop, peer.PID(), nearAddr, mtu.near))
		peer.Signal()
		rig.AwaitCarrier(t, "eth0", "port0", "port1", "switch")
		test(visit(t, h, peer))
		peer.Kill()
	})
}

func TestDifferentMTUs(t *testing.T) {
	rig.Each(t, networks, func(t *testing.T, tr transport) {
		rig.Each(t, []path{{9000, 9000, 1280}, {1280, 9000, 9000}}, func(t *testing.T, mtu path) {
			acrossPath(t, tr, mtu, client.exercise)
		})
	})
}

func TestPathDropsLargePackets(t *testing.T) {
	rig.Each(t, networks, func(t *testing.T, tr transport) {
		acrossPath(t, tr, path{9000, 1500, 9000}, func(c client) {
			local := c.host.Heap(offerSize)
			c.roundTrip(verbs.OpWrite, local, c.Heap, rig.Pattern(1, 1000))

			c.SetTimeout(1500 * time.Millisecond) // time for TCP to repeat itself
			c.Post(rig.Request(verbs.OpWrite, local, offerSize, c.Heap), rig.Probe)
			err := c.Failure()
			if failedWith(t, err, verbs.StatusRetryExceeded); !strings.Contains(err.Error(), "MTU") {
				t.Errorf("the error doesn't point at the MTU: %v", err)
			}
		})
	})
}

// The hosts share two networks, and each interface has a link-local address too. No address is
// right for every peer, and the listener isn't told one.
func TestSourceFollowsTheRoute(t *testing.T) {
	const configure = `
address add 10.1.0.%[1]d/24 dev eth0
address add 10.2.0.%[1]d/24 dev eth1
address add fe80::%[1]d/64 dev eth1 nodad
address add fd02::%[1]d/64 dev eth1 nodad
link set eth0 up
link set eth1 up`
	networksOfBoth := []string{"10.2.0.", "10.1.0.", "fd02::"}
	rig.Each(t, networks, func(t *testing.T, tr transport) {
		far := rig.Declare(t, "far", func(parent *rig.Pipe) {
			parent.Await()
			rig.IP(t, distractions+strings.TrimSpace(fmt.Sprintf(configure, 2)))
			rig.AwaitCarrier(t, "eth0", "eth1")
			h := tr.host(t)
			ln := h.Listen(":0", verbs.ListenOptions{})
			rig.Tell(parent, ln.Addr().Port())
			for range networksOfBoth {
				request, err := ln.Next(rig.Context(t))
				rig.Check(t, err)
				rig.Check(t, request.Accept(rig.Context(t), h.NewEnd().QP, verbs.ConnOptions{}))
				rig.Tell(parent, request.Info().RemoteAddr.Addr())
			}
			parent.Linger()
		})
		rig.InOwnNetwork(t, func() {
			h, peer := tr.host(t), far.Start(rig.OwnNetwork)
			const cable = "link add eth%[1]d type veth peer name eth%[1]d netns %[2]d\n"
			rig.IP(t, distractions+fmt.Sprintf(cable, 0, peer.PID())+fmt.Sprintf(cable, 1, peer.PID())+strings.TrimSpace(fmt.Sprintf(configure, 1)))
			peer.Signal()
			rig.AwaitCarrier(t, "eth0", "eth1")
			port := rig.Hear[uint16](peer.Pipe)
			for _, network := range networksOfBoth {
				own, theirs, end := netip.MustParseAddr(network+"1"), netip.MustParseAddr(network+"2"), h.NewEnd()
				info, err := end.QP.Connect(rig.Context(t), netip.AddrPortFrom(theirs, port).String(), verbs.ConnOptions{})
				rig.Check(t, err)
				listed, err := h.Device.Addresses(theirs)
				rig.Check(t, err)
				if seen := rig.Hear[netip.Addr](peer.Pipe); info.LocalAddr.Addr() != own || seen != own || listed[0] != own {
					t.Errorf("for %v, this end lists %v and takes %v, and the peer sees %v", theirs, listed, info.LocalAddr, seen)
				}
				end.Do(rig.Probe)
			}
		})
	})
}
