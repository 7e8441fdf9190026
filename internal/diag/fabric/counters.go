package fabric

import (
	"context"
	"errors"

	"github.com/darter-rdma/darter/internal/wire/mad"
)

// ReadCounters reads the counters of every port that has a link, and keeps the reading before as Earlier.
// The requests are routed by LID, so it leaves out ports that no manager has given one of their own.
func (g *Graph) ReadCounters(ctx context.Context) error {
	if g.Origin.Info.State != mad.Active {
		return nil
	}
	owners := map[uint16]int{}
	for _, node := range g.Nodes {
		for _, port := range node.Ports {
			if port == port.Base() {
				owners[port.Info.LID]++
			}
		}
	}
	// Port by port, so that the requests in flight are for different switches.
	var byNumber [256][]*Port
	for _, node := range g.Nodes {
		for number, port := range node.Ports {
			lid := port.Base().Info.LID
			routable := lid != 0 && lid <= mad.MaxUnicastLID && owners[lid] == 1
			// A switch can answer by any of its ports, an adapter only by the one.
			if routable && number != 0 && (port.Info.State == mad.Active || node.Type == mad.Switch && port.Up()) {
				byNumber[number] = append(byNumber[number], port)
			}
		}
	}
	for _, ports := range byNumber {
		for _, port := range ports {
			g.askCounters(port)
		}
	}
	return g.exchange.settle(ctx, performanceWindow)
}

func (g *Graph) askCounters(port *Port) {
	port.Earlier, port.Counters = port.Counters, nil
	to := address{lid: port.Base().Info.LID}
	g.exchange.ask(question{
		to: to, attribute: mad.AttrPortCounters, port: port.Number,
		failed: func(err error) {
			if errors.Is(err, errSilent) { // a node that refuses has none to give
				g.gap(port.Base(), "its counters")(err)
			}
		},
		answered: func(data *mad.Data) error {
			port.Counters = new(mad.PortCounters)
			port.Counters.Parse(data)
			g.exchange.ask(question{
				to: to, attribute: mad.AttrPortCountersExtended, port: port.Number, optional: true,
				failed: func(error) {}, // the narrow counters stand
				answered: func(data *mad.Data) error {
					port.Counters.ParseExtended(data)
					return nil
				},
			})
			return nil
		},
	})
}
