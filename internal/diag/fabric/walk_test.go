package fabric

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/darter-rdma/darter/internal/diag/fabrictest"
	"github.com/darter-rdma/darter/internal/wire/mad"
)

// tangle cables switches at random, also to themselves and twice over, and gives each a host.
func tangle(seed uint64) (_ *fabrictest.Fabric, links int) {
	const switches, ports = 12, 8
	f, random := fabrictest.New(seed), rand.New(rand.NewPCG(seed, 1))
	var free []*fabrictest.Port
	var previous *fabrictest.Node
	for i := range switches {
		host, next := f.Add(mad.Adapter, fmt.Sprint("host", i), 1), f.Add(mad.Switch, fmt.Sprint("switch", i), ports)
		fabrictest.Join(host.Ports[1], next.Ports[1])
		if previous != nil {
			fabrictest.Join(previous.Ports[2], next.Ports[3])
		}
		previous, free = next, append(free, next.Ports[4:]...)
	}
	random.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
	const extra = 2 * switches
	for i := range extra {
		fabrictest.Join(free[2*i], free[2*i+1])
	}
	return f, 2*switches - 1 + extra
}

func explore(t *testing.T, wire Wire) *Graph {
	t.Helper()
	graph, err := Walk(t.Context(), wire)
	if err == nil {
		err = graph.ReadCounters(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return graph
}

func wantWhole(t *testing.T, graph *Graph, nodes, links int) {
	t.Helper()
	ends := 0
	for _, node := range graph.Nodes {
		for _, port := range node.Ports {
			if port.Peer != nil && port.Peer.Peer == port && port.Counters != nil {
				ends++
			}
		}
	}
	if len(graph.Nodes) != nodes || ends != 2*links || len(graph.Gaps)+len(graph.Duplicates) > 0 {
		t.Fatalf("%d nodes of %d, %d ends of %d links, gaps %v, duplicates %v", len(graph.Nodes), nodes, ends, links, graph.Gaps, graph.Duplicates)
	}
}

func TestWalkFindsEveryCable(t *testing.T) {
	for seed := range uint64(30) {
		f, links := tangle(seed)
		wantWhole(t, explore(t, f), len(f.Nodes), links)
		if f.Misrouted > 0 || f.MostOutstanding[mad.DirectedRoute] != directedWindow || f.MostOutstanding[mad.Performance] != performanceWindow {
			t.Fatalf("%d requests went to dead ends, and %v were outstanding", f.Misrouted, f.MostOutstanding)
		}
	}
}

func TestWalkAsksAgain(t *testing.T) {
	for name, spoil := range map[string]func(*[mad.Size]byte) (lost bool){
		"lost":              func(*[mad.Size]byte) bool { return true },
		"busy":              func(b *[mad.Size]byte) bool { b[5] |= statusBusy; return false },
		"lost with no word": func(b *[mad.Size]byte) bool { b[12] = 0xff; return false },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, links := tangle(1)
				tries := map[string]int{}
				f.Meddle = func(by *fabrictest.Node, request *mad.Datagram, response *[mad.Size]byte) bool {
					question := fmt.Sprintf("%x %q %x %d %d", by.GUID, request.Route, request.Attribute, request.Modifier, request.Data.SelectedPort())
					tries[question]++
					return tries[question] < attempts && spoil(response)
				}
				wantWhole(t, explore(t, f), len(f.Nodes), links)
			})
		})
	}
}

func TestSilentSwitchCostsFewRequests(t *testing.T) {
	f := fabrictest.New(1)
	host, hub := f.Add(mad.Adapter, "host", 1), f.Add(mad.Switch, "hub", 254)
	fabrictest.Join(host.Ports[1], hub.Ports[1])
	f.Meddle = func(by *fabrictest.Node, request *mad.Datagram, _ *[mad.Size]byte) bool {
		return by == hub && request.Attribute != mad.AttrNodeInfo
	}
	if graph := explore(t, f); len(graph.Gaps) == 0 || f.Sent > 40 {
		t.Errorf("%d gaps after %d requests", len(graph.Gaps), f.Sent)
	}
}

func TestWalkStopsAtTheLongestRoute(t *testing.T) {
	f := fabrictest.New(1)
	end := f.Add(mad.Adapter, "host", 1).Ports[1]
	for range mad.MaxHops + 5 {
		next := f.Add(mad.Switch, "link of a chain", 2)
		fabrictest.Join(end, next.Ports[1])
		end = next.Ports[2]
	}
	graph := explore(t, f)
	if len(graph.Nodes) != 1+mad.MaxHops || len(graph.Gaps) != 1 || !strings.Contains(graph.Gaps[0].Reason, "63 hops") {
		t.Errorf("%d nodes, and the gaps %v", len(graph.Nodes), graph.Gaps)
	}
}

func TestWalkFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := tangle(1)
		f.Meddle = func(*fabrictest.Node, *mad.Datagram, *[mad.Size]byte) bool { return true }
		if _, err := Walk(t.Context(), f); !errors.Is(err, errSilent) {
			t.Errorf("with a silent adapter: %v", err)
		}

		f.Meddle = func(_ *fabrictest.Node, _ *mad.Datagram, response *[mad.Size]byte) bool {
			clear(response[:])
			return false
		}
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		began := time.Now()
		if _, err := Walk(ctx, f); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) > timeout+glance {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}
