package fabric

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/darter-rdma/darter/internal/wire/mad"
)

// maxNodes is as many as can have a LID.
const maxNodes = mad.MaxUnicastLID

// A sighting is a node's answer, by one route.
type sighting struct {
	mad.NodeInfo
	from  *Port
	route string
}

// A walk is the state of Walk.
type walk struct {
	*Graph
	// doubtful has the sightings of nodes that were known already. They may be of others with the same GUID.
	doubtful []*sighting
}

// Walk finds all that is cabled to the wire's port, breadth first and by directed routes, which need
// no subnet manager. A node that fails to answer leaves a gap. The graph keeps the wire.
func Walk(ctx context.Context, wire Wire) (*Graph, error) {
	w := walk{Graph: &Graph{Nodes: map[uint64]*Node{}, exchange: newExchange(wire)}}
	var originErr error
	w.exchange.ask(question{
		to: along(""), attribute: mad.AttrNodeInfo,
		failed: func(err error) { originErr = fmt.Errorf("ask the adapter who it is: %w", err) },
		answered: func(data *mad.Data) error {
			var s sighting
			err := s.Parse(data)
			if err == nil {
				w.Origin = w.meet(&s)
			}
			return err
		},
	})
	if err := errors.Join(w.exchange.settle(ctx, directedWindow), originErr); err != nil {
		return nil, err
	}
	for _, s := range w.doubtful {
		w.judge(s)
	}
	if err := w.exchange.settle(ctx, directedWindow); err != nil {
		return nil, err
	}
	return w.Graph, nil
}

// follow asks who is at the other end of a port's cable.
func (w *walk) follow(from *Port, route string) {
	failed := w.gap(from, "the node at the other end")
	if len(route) == mad.MaxHops {
		failed(fmt.Errorf("it is more than %d hops away", mad.MaxHops))
		return
	}
	s := &sighting{from: from, route: route + string([]byte{from.Number})}
	w.exchange.ask(question{to: along(s.route), attribute: mad.AttrNodeInfo, failed: failed, answered: func(data *mad.Data) error {
		if err := s.Parse(data); err != nil {
			return err
		}
		switch known := w.Nodes[s.GUID]; {
		case s.LocalPort == 0:
			return errors.New("it names no port")
		case known == nil && len(w.Nodes) == maxNodes:
			return fmt.Errorf("the subnet has more than %d nodes", maxNodes)
		case known == nil, known.Type != mad.Switch && known.matches(s) && known.Ports[s.LocalPort] == nil:
			join(from, w.meet(s))
		default:
			w.doubtful = append(w.doubtful, s)
		}
		from.beyond = s
		return nil
	}})
}

func (n *Node) matches(s *sighting) bool { return n.Type == s.Type && n.PortCount == s.PortCount }

func join(a, b *Port) { a.Peer, b.Peer = b, a }

// meet adds a new node, or a new port of an adapter, and returns the port that it was reached at.
func (w *walk) meet(s *sighting) *Port {
	node := w.Nodes[s.GUID]
	if node == nil {
		node = &Node{NodeInfo: s.NodeInfo, Ports: map[uint8]*Port{}}
		w.Nodes[s.GUID] = node
		w.askDescription(s.route, &node.Description, node.port(s.LocalPort))
	}
	entry := node.port(s.LocalPort)
	if node.Type == mad.Switch {
		for number := range int(node.PortCount) + 1 {
			w.askPort(node.port(uint8(number)), s.route)
		}
	} else {
		w.askPort(entry, s.route)
	}
	entry.Base().GUID = s.PortGUID
	return entry
}

func (w *walk) askDescription(route string, description *string, at *Port) {
	w.exchange.ask(question{
		to: along(route), attribute: mad.AttrNodeDescription, failed: w.gap(at, "the node's description"),
		answered: func(data *mad.Data) error {
			*description = strings.ToValidUTF8(string(mad.NodeDescription(data)), "\uFFFD")
			return nil
		},
	})
}

func (w *walk) askPort(port *Port, route string) {
	w.exchange.ask(question{
		to: along(route), attribute: mad.AttrPortInfo, port: port.Number, failed: w.gap(port, "the port's state"),
		answered: func(data *mad.Data) error {
			var info mad.PortInfo
			if err := info.Parse(data); err != nil {
				return err
			}
			port.Info = info
			if port == port.Base() && info.Capabilities&mad.IsSM != 0 {
				w.askManager(port, route)
			}
			// A datagram for a port that is down would count as one of its errors.
			if port.Up() && port.Number != 0 && port.Peer == nil {
				w.follow(port, route)
			}
			return nil
		},
	})
}

func (w *walk) askManager(port *Port, route string) {
	w.exchange.ask(question{
		to: along(route), attribute: mad.AttrSMInfo, optional: true, failed: w.gap(port, "its subnet manager"),
		answered: func(data *mad.Data) error {
			var info mad.SMInfo
			err := info.Parse(data)
			if err == nil {
				port.Manager = &info
			}
			return err
		},
	})
}

// judge decides whether a sighting is of one more cable to a known node, or of a second node with its GUID.
// Only the view from the known node's end tells them apart, which is why such cables are followed both ways.
func (w *walk) judge(s *sighting) {
	known := w.Nodes[s.GUID]
	if far := known.Ports[s.LocalPort]; known.matches(s) && far.mayLeadTo(s.from) {
		join(s.from, far)
		return
	}
	duplicate := &Duplicate{GUID: s.GUID, Beyond: s.from}
	w.Duplicates = append(w.Duplicates, duplicate)
	w.askDescription(s.route, &duplicate.Description, s.from)
}

// mayLeadTo reports whether all that is known of the port fits a cable to the other.
func (p *Port) mayLeadTo(other *Port) bool {
	switch {
	case p.Peer != nil:
		return p.Peer == other
	case p.beyond != nil:
		return p.beyond.GUID == other.Node.GUID && p.beyond.LocalPort == other.Number
	}
	return p != other && p.Info.State != mad.Down
}
