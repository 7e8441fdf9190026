package soak

import (
	"fmt"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/rig/netlab"
)

// A restarted member has the ports that it had before.
const peerPort, streamPort = 7000, 7100

func address(over transport, member, port int) string {
	if over == shm {
		return fmt.Sprintf("127.0.0.1:%d", port+member)
	}
	return fmt.Sprintf("10.1.0.%d:%d", 1+member, port+member)
}

// A network gives each member a host on a switch. For shm, they all have the same one.
type network struct {
	t        *testing.T
	switches *netlab.Host // nil for shm
	hosts    [members]*netlab.Host
}

func newNetwork(t *testing.T, over transport) *network {
	n := &network{t: t}
	first := n.newHost()
	if over == shm {
		for member := range members {
			n.hosts[member] = first
		}
		return n
	}
	n.switches = first
	n.configure(n.switches, "link add main up type bridge\nlink add aside up type bridge")
	for member := range members {
		n.hosts[member] = n.newHost()
		rig.Check(t, n.switches.Cable(rig.Context(t), fmt.Sprint("port", member), n.hosts[member], 1500))
		script := fmt.Sprintf("link set eth0 address 02:00:00:00:00:%02x\naddress add 10.1.0.%[1]d/24 dev eth0", 1+member)
		// Without ARP, a partition is silent, and is over as soon as it has healed.
		for _, other := range (everyone &^ only(member)).list() {
			script += fmt.Sprintf("\nneighbour add 10.1.0.%d lladdr 02:00:00:00:00:%02[1]x dev eth0", 1+other)
		}
		n.configure(n.hosts[member], script)
	}
	n.heal(everyone)
	return n
}

func (n *network) newHost() *netlab.Host {
	host, err := netlab.NewHost()
	rig.Check(n.t, err)
	n.t.Cleanup(host.Close)
	return host
}

func (n *network) configure(host *netlab.Host, script string) {
	_, err := host.IP(script)
	rig.Check(n.t, err)
}

// partition lets some members reach only one another. Shared memory can't be cut, so there it takes
// loopback away from all: nobody can dial, and the connections must not notice.
func (n *network) partition(some set) { n.plug(some, "aside", "down") }

func (n *network) heal(some set) { n.plug(some, "main", "up") }

func (n *network) plug(some set, bridge, loopback string) {
	if n.switches == nil {
		n.configure(n.hosts[0], "link set lo "+loopback)
		return
	}
	var script []string
	for _, member := range some.list() {
		script = append(script, fmt.Sprintf("link set port%d master %s", member, bridge))
	}
	n.configure(n.switches, strings.Join(script, "\n"))
}
