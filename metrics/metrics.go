// Package metrics exports the counters of a [darter.Node] to Prometheus. See docs/metrics.md.
//
// It is a package of its own so that other programs don't link Prometheus's client.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/darter-rdma/darter"
)

// NewCollector returns a collector that reads the node's counters at each scrape, and costs nothing in
// between. It is safe for concurrent use. The node stays the caller's, and may be closed at any time.
//
// Its series are the same few however many peers there are. To export several nodes, give each a
// label with [prometheus.WrapRegistererWith].
func NewCollector(node *darter.Node) prometheus.Collector { return collector{node} }

type collector struct{ node *darter.Node }

func (c collector) Describe(descriptions chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(c, descriptions)
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, name, help string, value float64) {
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("darter_"+name, help, nil, nil), kind, value)
	}
	gauge := func(name, help string, value int) { emit(prometheus.GaugeValue, name, help, float64(value)) }
	counter := func(name, help string, value uint64) {
		emit(prometheus.CounterValue, name+"_total", help, float64(value))
	}

	peers := c.node.PeerCounts()
	gauge("peers", "Peers and streams that haven't been closed.", peers.Open)
	gauge("shared_peers", "Peers on the shared transport.", peers.Shared)
	gauge("promoted_peers", "Peers that have left the shared transport for a connection of their own.", peers.Promoted)

	totals := c.node.Stats()
	counter("sent_messages", "Messages sent.", totals.MessagesSent)
	counter("sent_bytes", "Bytes sent in messages and streams.", totals.BytesSent)
	counter("received_messages", "Messages received.", totals.MessagesReceived)
	counter("received_bytes", "Bytes received in messages and streams.", totals.BytesReceived)
	counter("rendezvous_messages", "Messages sent whose bytes waited here for their receive.", totals.Rendezvous)
	counter("unexpected_messages", "Messages that came before their receive.", totals.Unexpected)
	counter("stalls", "Times that this node ran out of room at a peer.", totals.Stalls)
	counter("puts", "Writes to peers' memory.", totals.Puts)
	counter("put_bytes", "Bytes written to peers' memory.", totals.BytesPut)
	counter("gets", "Reads of peers' memory.", totals.Gets)
	counter("get_bytes", "Bytes read from peers' memory.", totals.BytesGot)
	counter("atomics", "Atomic operations on peers' memory.", totals.Atomics)
	counter("shared_operations", "Messages and accesses of peers that were on the shared transport.", totals.SharedOperations)
	counter("promotions", "Moves from the shared transport to a dedicated connection.", totals.Promotions)
	counter("demotions", "Moves back to the shared transport.", totals.Demotions)
	counter("declined_promotions", "Promotions that the peer had no room for, or that found no way to connect.", totals.DeclinedPromotions)
}
