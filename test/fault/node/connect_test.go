//go:build linux

package node

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// There are more clients than can wait for Accept, and nobody accepts until that many do.
func TestCrowd(t *testing.T) {
	const processes, each, backlog = 4, 150, 512
	inTurn(t, transports, func(t *testing.T, p path) {
		role := rig.Declare(t, "crowd", func(parent *rig.Pipe) {
			node, address, first := p.open(t), rig.Hear[string](parent), rig.Hear[uint64](parent)
			var results []<-chan error
			for id := first; id < first+each; id++ {
				results = append(results, aside(func() error {
					peer, err := node.Dial(t.Context(), address)
					if err != nil {
						return err
					}
					return cmp.Or(peer.Send(t.Context(), id, nil), errorOf(peer.Recv(t.Context(), id, nil)), peer.Close())
				}))
			}
			for _, result := range results {
				rig.Check(t, <-result)
			}
		})
		node := p.open(t)
		ln := listen(t, node, loopback)
		var crowds []*rig.Process
		for range processes {
			crowds = append(crowds, role.Start())
		}
		for i, crowd := range crowds {
			rig.Tell(crowd.Pipe, ln.Addr().String())
			rig.Tell(crowd.Pipe, i*each)
		}
		// A client's first message is there before its Accept.
		var claims []*darter.Claim
		greet := func() {
			claim, err := node.Probe(rig.Context(t), darter.Match{Ignore: ^uint64(0)})
			rig.Check(t, err)
			claims = append(claims, claim)
		}
		for range backlog {
			greet()
		}
		accepted := make(map[*darter.Peer]bool)
		for range processes * each {
			peer, err := ln.Accept(rig.Context(t))
			rig.Check(t, err)
			accepted[peer] = true
		}
		for len(claims) < processes*each {
			greet()
		}
		for _, claim := range claims {
			if !accepted[claim.Peer] {
				t.Fatalf("client %d wasn't accepted, or spoke twice", claim.Tag)
			}
			delete(accepted, claim.Peer)
			rig.Check(t, claim.Peer.Send(rig.Context(t), claim.Tag, nil))
		}
		for _, crowd := range crowds {
			crowd.Wait()
		}
	})
}

const farAddress = "10.1.0.2:0"

// acrossLink runs test in a network namespace that is linked to another, where far runs.
func acrossLink(t *testing.T, far func(near *rig.Pipe), test func(far *rig.Process)) {
	const configure = "link set lo up\naddress add 10.1.0.%d/24 dev eth0\nlink set eth0 up"
	role := rig.Declare(t, "far", func(near *rig.Pipe) {
		near.Await()
		rig.IP(t, fmt.Sprintf(configure, 2))
		rig.AwaitCarrier(t, "eth0")
		far(near)
	})
	rig.InOwnNetwork(t, func() {
		process := role.Start(rig.OwnNetwork)
		rig.IP(t, fmt.Sprintf(`
link add switch type bridge
link add port0 master switch up type veth peer name eth0
link add port1 master switch up type veth peer name eth0 netns %d
link set switch up
`+configure, process.PID(), 1))
		process.Signal()
		rig.AwaitCarrier(t, "eth0", "port0", "port1", "switch")
		test(process)
	})
}

// cutLink makes the switch of acrossLink drop every packet, while both ends' links stay up.
func cutLink(t *testing.T) { rig.IP(t, "link set port1 nomaster") }

func TestSlowTransportIsExplained(t *testing.T) {
	t.Parallel()
	wantExplained := func(route darter.Route) string {
		t.Helper()
		if route.Transport != "iwarp" || len(route.Skipped) != 1 || route.Skipped[0].Transport != "shm" ||
			!strings.Contains(route.Skipped[0].Reason, "10.1.0.") {
			t.Fatalf("the route is %+v", route)
		}
		return route.Skipped[0].Reason
	}
	acrossLink(t, func(near *rig.Pipe) {
		node := open(t, darter.Options{})
		serve(t, node, near, farAddress)
		ln := listen(t, node, farAddress)
		rig.Tell(near, ln.Addr().String())
		peer, err := ln.Accept(rig.Context(t))
		rig.Check(t, err)
		rig.Tell(near, wantExplained(peer.Route()))
		rig.Tell(near, listen(t, node, "shm://"+farAddress).Addr().String())
		near.Linger()
	}, func(far *rig.Process) {
		ctx, node := rig.Context(t), open(t, darter.Options{})
		c := visit(t, node, far)
		c.exercise()
		wantExplained(c.stream(orderEcho).(*darter.Stream).Route())
		reason := wantExplained(join(t, node, far.Pipe).Route())
		if theirs := rig.Hear[string](far.Pipe); theirs != reason {
			t.Errorf("the dialer's reason is %q, and the listener's %q", reason, theirs)
		}

		wantRefused := func(node *darter.Node, address string) {
			t.Helper()
			_, err := node.Dial(ctx, address)
			if rig.Is(t, err, darter.ErrTransport); !strings.Contains(err.Error(), "shm: ") || !strings.Contains(err.Error(), "reach") {
				t.Errorf("the error doesn't say why shm is unusable: %v", err)
			}
		}
		wantRefused(node, "shm://"+c.Address)
		wantRefused(overShm.open(t), c.Address)
		wantRefused(node, rig.Hear[string](far.Pipe)) // where the listener insists
		rig.Check(t, os.Setenv("DARTER_TRANSPORT", "shm"))
		wantRefused(open(t, darter.Options{}), c.Address)

		// Within one namespace, the same node takes the fast one.
		local, err := node.Dial(ctx, listen(t, node, "10.1.0.1:0").Addr().String())
		if rig.Check(t, err); local.Route().Transport != "shm" || len(local.Route().Skipped) > 0 {
			t.Errorf("the local route is %+v", local.Route())
		}
	})
}
