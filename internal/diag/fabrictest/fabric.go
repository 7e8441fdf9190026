// Package fabrictest plays an InfiniBand subnet in memory, for Darter's own tests. Its values belong to one goroutine.
package fabrictest

import (
	"math/rand/v2"
	"os"
	"time"

	"github.com/darter-rdma/darter/internal/wire/mad"
)

// A Fabric is a subnet, and the wire of its first node's port 1. It answers in an order of its own.
type Fabric struct {
	Nodes []*Node
	// Meddle, if set, sees each answer. It may change it, or report that it is lost.
	Meddle func(by *Node, request *mad.Datagram, response *[mad.Size]byte) (lost bool)
	// Sent counts the requests, and Misrouted those that met a port with no cable.
	Sent, Misrouted int
	// MostOutstanding is by class.
	MostOutstanding map[mad.Class]int

	random  *rand.Rand
	replies []reply
}

type reply struct {
	datagram [mad.Size]byte
	lost     bool
}

// A Node is healthy, until a test changes it.
type Node struct {
	mad.NodeInfo
	Description string
	// Ports starts with port 0, which only a switch uses.
	Ports   []*Port
	Manager mad.SMInfo
}

// A Port is one of a node's.
type Port struct {
	mad.PortInfo
	GUID     uint64
	Counters mad.PortCounters

	node   *Node
	number uint8
	peer   *Port
}

// New returns an empty fabric.
func New(seed uint64) *Fabric {
	return &Fabric{MostOutstanding: map[mad.Class]int{}, random: rand.New(rand.NewPCG(seed, 0))}
}

// Add adds a node whose ports can do 4X HDR. GUIDs rise in the order of adding.
func (f *Fabric) Add(kind mad.NodeType, description string, ports uint8) *Node {
	serial := len(f.Nodes) + 1
	node := &Node{NodeInfo: mad.NodeInfo{Type: kind, PortCount: ports, GUID: uint64(serial) << 16}, Description: description}
	for number := range int(ports) + 1 {
		port := &Port{node: node, number: uint8(number), PortInfo: mad.PortInfo{
			State: mad.Down, SupportedWidths: mad.Width1 | mad.Width2 | mad.Width4, SupportedSpeeds: Only(mad.HDR)<<1 - 1,
		}}
		if (kind == mad.Switch) == (number == 0) {
			port.GUID, port.LID, port.Capabilities = node.GUID+uint64(number), uint16(4*serial+number), mad.ExtendedSpeeds
		}
		node.Ports = append(node.Ports, port)
	}
	f.Nodes = append(f.Nodes, node)
	return node
}

// Only returns the set of one speed.
func Only(speed mad.Speed) mad.Speeds { return 1 << (speed - 1) }

// Join lays a cable, which is active at 4X HDR.
func Join(a, b *Port) {
	a.peer, b.peer = b, a
	a.State, b.State = mad.Active, mad.Active
	a.Train(mad.Width4, mad.HDR)
}

// Train sets the width and speed at both ends of the port's cable.
func (p *Port) Train(width mad.Widths, speed mad.Speed) {
	for _, end := range []*Port{p, p.peer} {
		end.ActiveWidth, end.ActiveSpeed = width, Only(speed)
	}
}

// RunManager starts a subnet manager on the port.
func (p *Port) RunManager(state mad.SMState) {
	p.Capabilities |= mad.IsSM
	p.node.Manager.State = state
}

// Send takes a request.
func (f *Fabric) Send(lid uint16, request *mad.Datagram, _ time.Duration) error {
	r := reply{lost: true}
	request.Put(&r.datagram)
	if entry := f.route(lid, request); entry != nil {
		entry.answer(*request).Put(&r.datagram)
		r.lost = f.Meddle != nil && f.Meddle(entry.node, request, &r.datagram)
	}
	f.Sent++
	f.replies = append(f.replies, r)
	f.MostOutstanding[request.Class] = max(f.MostOutstanding[request.Class], len(f.replies))
	return nil
}

// Receive returns any of the outstanding replies.
func (f *Fabric) Receive(wait time.Duration) (datagram *[mad.Size]byte, lost bool, _ error) {
	if len(f.replies) == 0 {
		time.Sleep(wait)
		return nil, false, os.ErrDeadlineExceeded
	}
	i, last := f.random.IntN(len(f.replies)), len(f.replies)-1
	r := f.replies[i]
	f.replies[i], f.replies = f.replies[last], f.replies[:last]
	return &r.datagram, r.lost, nil
}

// route returns the port that a request arrives by, or nil.
func (f *Fabric) route(lid uint16, request *mad.Datagram) *Port {
	if request.Class == mad.Performance {
		for _, node := range f.Nodes {
			for _, port := range node.Ports {
				if port.LID == lid {
					return port
				}
			}
		}
		return nil
	}
	at := f.Nodes[0].Ports[1]
	for hop, exit := range request.Route {
		if hop > 0 && at.node.Type != mad.Switch || exit > at.node.PortCount || at.node.Ports[exit].peer == nil {
			f.Misrouted++
			return nil
		}
		at = at.node.Ports[exit].peer
	}
	return at
}

func (p *Port) answer(d mad.Datagram) *mad.Datagram {
	const statusInvalid = 0x1c
	d.Response = true
	node, asked := p.node, max(int(d.Modifier), int(d.Data.SelectedPort()))
	if asked >= len(node.Ports) {
		d.Status = statusInvalid
		return &d
	}
	switch d.Attribute {
	case mad.AttrNodeInfo:
		info := node.NodeInfo
		info.LocalPort, info.PortGUID = p.number, max(p.GUID, node.Ports[0].GUID)
		info.Put(&d.Data)
	case mad.AttrNodeDescription:
		copy(d.Data[:], node.Description)
	case mad.AttrPortInfo:
		node.Ports[asked].Put(&d.Data)
	case mad.AttrSMInfo:
		node.Manager.Put(&d.Data)
	case mad.AttrPortCounters:
		node.Ports[asked].Counters.Put(&d.Data)
	case mad.AttrPortCountersExtended:
		node.Ports[asked].Counters.PutExtended(&d.Data)
	}
	return &d
}
