package diag

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/darter-rdma/darter/internal/diag/fabric"
	"github.com/darter-rdma/darter/internal/wire/mad"
)

// subnetOf turns a walk's graph into plain data, whose order doesn't depend on that of the answers.
func subnetOf(graph *fabric.Graph, began time.Time) Subnet {
	s := Subnet{SchemaVersion: SchemaVersion, Time: began, Origin: linkEndOf(graph.Origin), Links: []Link{}}
	for _, guid := range slices.Sorted(maps.Keys(graph.Nodes)) {
		s.addNode(graph.Nodes[guid])
	}
	for _, d := range graph.Duplicates {
		s.Duplicates = append(s.Duplicates, Duplicate{GUID(d.GUID), d.Description, linkEndOf(d.Beyond)})
	}
	slices.SortFunc(s.Duplicates, func(a, b Duplicate) int { return a.Beyond.compare(b.Beyond) })
	for _, gap := range graph.Gaps {
		s.Gaps = append(s.Gaps, Gap{linkEndOf(gap.At), gap.Reason})
	}
	slices.SortFunc(s.Gaps, func(a, b Gap) int { return cmp.Or(a.At.compare(b.At), cmp.Compare(a.Reason, b.Reason)) })
	s.Gaps = slices.Compact(s.Gaps)
	return s
}

func (s *Subnet) addNode(found *fabric.Node) {
	node := SubnetNode{
		GUID: GUID(found.GUID), Kind: found.Type.String(), Description: found.Description,
		VendorID: found.Vendor, DeviceID: found.Device, PortCount: int(found.PortCount),
	}
	for _, number := range slices.Sorted(maps.Keys(found.Ports)) {
		port := found.Ports[number]
		if port != port.Base() && !port.Up() && port.Peer == nil {
			continue
		}
		node.Ports = append(node.Ports, subnetPortOf(port))
		if port.Peer != nil && linkEndOf(port).compare(linkEndOf(port.Peer)) < 0 {
			s.Links = append(s.Links, linkOf(port))
		}
		if port == port.Base() && port.Info.Capabilities&mad.IsSM != 0 {
			manager := Manager{At: linkEndOf(port)}
			if info := port.Manager; info != nil {
				manager.State, manager.Priority = info.State.String(), int(info.Priority)
			}
			s.Managers = append(s.Managers, manager)
		}
	}
	s.Nodes = append(s.Nodes, node)
}

func subnetPortOf(found *fabric.Port) SubnetPort {
	info, base := found.Info, found.Base()
	port := SubnetPort{Number: int(found.Number), GUID: GUID(found.GUID), State: info.State.String()}
	if found == base {
		port.LID, port.LMC = info.LID, info.LMC
	}
	if found.Number != 0 {
		port.MaxWidth, port.MaxSpeed = info.SupportedWidths.Lanes(), info.SupportedSpeeds.Fastest(base.Info.Capabilities).String()
	}
	if found.Counters == nil {
		return port
	}
	port.Counters = make(Counters, mad.CounterCount)
	for c := range mad.CounterCount {
		now := &found.Counters[c]
		port.Counters[c.String()] = now
		if c < mad.XmitData && found.Earlier != nil && *now > found.Earlier[c] {
			if port.Rises == nil {
				port.Rises = map[string]uint64{}
			}
			port.Rises[c.String()] = *now - found.Earlier[c]
		}
	}
	return port
}

func linkOf(port *fabric.Port) Link {
	link := Link{Ends: [2]LinkEnd{linkEndOf(port), linkEndOf(port.Peer)}}
	// Without its capabilities, a port's speed would pass for an old one.
	for _, end := range []*fabric.Port{port, port.Peer} {
		if end.Up() && end.Base().Info != (mad.PortInfo{}) {
			link.Width = end.Info.ActiveWidth.Lanes()
			link.Speed = end.Info.ActiveSpeed.Fastest(end.Base().Info.Capabilities).String()
			break
		}
	}
	return link
}

func linkEndOf(port *fabric.Port) LinkEnd { return LinkEnd{GUID(port.Node.GUID), int(port.Number)} }

func (e LinkEnd) compare(other LinkEnd) int {
	return cmp.Or(cmp.Compare(e.GUID, other.GUID), cmp.Compare(e.Port, other.Port))
}
