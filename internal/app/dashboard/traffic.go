package dashboard

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/top"
)

const (
	keptReadings = 150 // longer history is Prometheus's job
	leastSpan    = 15  // intervals, across a chart
	mostTalkers  = 9
)

// A load is what a host or the cluster did in a second. A figure that isn't known is nil.
type load struct {
	Sent     *float64 `json:"sent"`
	Received *float64 `json:"received"`
	Errors   *float64 `json:"errors"`
}

func loadOf(rate diag.Rate) load { return load{rate.BytesSent, rate.BytesReceived, rate.Errors} }

func (l load) bothWays() float64 {
	return top.BothWays(diag.Rate{BytesSent: l.Sent, BytesReceived: l.Received})
}

type reading struct {
	time  time.Time
	total load
	hosts []load
}

// A recorder keeps the latest rates. It reads counters only while somebody asks for them, and for as
// long after as its history reaches. It is safe for concurrent use.
type recorder struct {
	cluster  top.Sampler
	interval time.Duration
	runs     *sync.WaitGroup

	mu       sync.Mutex
	running  bool
	unasked  int // readings since the last request
	readings []reading
	err      error
	aliases  map[string]bool
}

// leaveOut drops the names that a check has, so that a host has the same place here as in the overview, and counts once.
func (r *recorder) leaveOut(aliases []diag.Alias) {
	names := map[string]bool{}
	for _, alias := range aliases {
		names[alias.Name] = true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !maps.Equal(names, r.aliases) {
		r.aliases, r.readings = names, nil
	}
}

func (r *recorder) wake(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unasked = 0
	if r.running {
		return
	}
	r.running = true
	r.runs.Go(func() {
		for update, err := range top.Updates(ctx, r.cluster, r.interval) {
			if !r.record(update, err) {
				return
			}
		}
	})
}

func (r *recorder) record(update *top.Update, err error) (wanted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = err
	if r.unasked++; err != nil || r.unasked > keptReadings {
		r.running, r.readings = false, nil
		return false
	}
	update.Hosts = slices.DeleteFunc(update.Hosts, func(h top.Host) bool { return r.aliases[h.Name] })
	next := reading{time: update.Time, total: loadOf(update.Total()), hosts: make([]load, len(update.Hosts))}
	for i, host := range update.Hosts {
		next.hosts[i] = loadOf(host.Total())
	}
	r.readings = append(slices.Delete(r.readings, 0, max(0, len(r.readings)+1-keptReadings)), next)
	return true
}

// traffic is what the charts show. Its size grows with the hosts plus the readings, not with their product.
type traffic struct {
	// Ages has each reading's seconds before the latest, oldest first.
	Ages []float64 `json:"ages"`
	// Span is the seconds across a chart.
	Span    float64  `json:"span"`
	Total   series   `json:"total"`
	Now     load     `json:"now"`
	Hosts   []load   `json:"hosts"`
	Busiest []talker `json:"busiest,omitzero"`
	// Chosen is of the host that was asked for.
	Chosen *series `json:"chosen,omitzero"`
}

// A series has bytes a second, for each of [traffic.Ages].
type series struct {
	Sent     []*float64 `json:"sent"`
	Received []*float64 `json:"received"`
}

type talker struct {
	Host int `json:"host"`
	series
}

// traffic returns the rates so far, with the history of the chosen host if there is one.
func (r *recorder) traffic(chosen int) (traffic, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := traffic{Ages: []float64{}, Span: leastSpan * r.interval.Seconds(), Hosts: []load{}}
	t.Total = r.series(func(at reading) load { return at.total })
	if len(r.readings) == 0 {
		return t, r.err
	}
	latest := r.readings[len(r.readings)-1]
	for _, at := range r.readings {
		t.Ages = append(t.Ages, latest.time.Sub(at.time).Seconds())
	}
	t.Span, t.Now, t.Hosts = max(t.Span, t.Ages[0]), latest.total, latest.hosts
	for _, host := range busiest(latest.hosts) {
		t.Busiest = append(t.Busiest, talker{host, r.series(func(at reading) load { return at.hosts[host] })})
	}
	if chosen >= 0 && chosen < len(latest.hosts) {
		t.Chosen = new(r.series(func(at reading) load { return at.hosts[chosen] }))
	}
	return t, nil
}

func (r *recorder) series(pick func(reading) load) series {
	s := series{make([]*float64, len(r.readings)), make([]*float64, len(r.readings))}
	for i, at := range r.readings {
		s.Sent[i], s.Received[i] = pick(at).Sent, pick(at).Received
	}
	return s
}

func busiest(loads []load) (hosts []int) {
	for host, l := range loads {
		if l.bothWays() > 0 {
			hosts = append(hosts, host)
		}
	}
	slices.SortStableFunc(hosts, func(a, b int) int { return cmp.Compare(loads[b].bothWays(), loads[a].bothWays()) })
	return hosts[:min(len(hosts), mostTalkers)]
}
