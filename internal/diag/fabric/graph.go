// Package fabric explores an InfiniBand subnet with management datagrams. It only reads.
//
// A [Graph] and all that it points to belong to one goroutine.
package fabric

import (
	"fmt"

	"github.com/darter-rdma/darter/internal/wire/mad"
)

// A Graph is what a walk has found.
type Graph struct {
	// Origin is the port that it began at.
	Origin *Port
	// Nodes is by GUID.
	Nodes      map[uint64]*Node
	Duplicates []*Duplicate
	Gaps       []Gap

	exchange *exchange
}

// A Node is a switch, an adapter or a router.
type Node struct {
	// NodeInfo is as by the first route to it.
	mad.NodeInfo
	Description string
	// Ports is by number. An adapter has only those that were reached.
	Ports map[uint8]*Port
}

// A Port is one of a node's.
type Port struct {
	Node   *Node
	Number uint8
	// GUID is zero for a switch's outer ports.
	GUID uint64
	// Info is zero if it couldn't be read.
	Info mad.PortInfo
	// Peer is the other end of its cable, or nil.
	Peer *Port
	// Manager is nil unless one runs on the port, and has answered.
	Manager *mad.SMInfo
	// Counters is the latest reading, and Earlier the one before. Either may be nil.
	Counters, Earlier *mad.PortCounters

	beyond *sighting // what its cable leads to, if that was asked
}

// A Duplicate is a node that has the GUID of one in the graph.
type Duplicate struct {
	GUID        uint64
	Description string
	// Beyond is the port whose cable leads to it.
	Beyond *Port
}

// A Gap is something that couldn't be learnt at a port.
type Gap struct {
	At     *Port
	Reason string
}

// port returns one of the node's ports, which it adds if need be.
func (n *Node) port(number uint8) *Port {
	if n.Ports[number] == nil {
		n.Ports[number] = &Port{Node: n, Number: number}
	}
	return n.Ports[number]
}

// Base returns the port that has this one's LID and capabilities: itself, or port 0 of its switch.
func (p *Port) Base() *Port {
	if p.Node.Type == mad.Switch {
		return p.Node.Ports[0]
	}
	return p
}

// Up reports whether the port is known to have a link.
func (p *Port) Up() bool { return p.Info.State >= mad.Init }

// gap returns a function that notes why something is missing.
func (g *Graph) gap(at *Port, what string) func(error) {
	return func(err error) { g.Gaps = append(g.Gaps, Gap{at, fmt.Sprintf("%s: %v", what, err)}) }
}
