// Package top turns readings of a cluster's counters into rates, and shows them as they come.
package top

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/darter-rdma/darter/diag"
)

// A Sampler reads the counters of the same hosts, in the same order, at each call. A [diag.Cluster] is one.
type Sampler interface {
	Sample(context.Context) ([]diag.HostSample, error)
}

// An Update is what a cluster did between two readings. It belongs to the caller.
type Update struct {
	// SchemaVersion is [diag.SchemaVersion].
	SchemaVersion int `json:"schema_version"`
	// Time is when the later reading began.
	Time time.Time `json:"time"`
	// Hosts is in the order asked for.
	Hosts []Host `json:"hosts"`
}

// A Host is one host's part of an [Update].
type Host struct {
	// Name is as in the list of hosts.
	Name string `json:"name"`
	// Ports is empty unless its agent answered both times.
	Ports []diag.Rate `json:"ports"`
	// Failure says why it didn't answer the later time.
	Failure *diag.Failure `json:"failure,omitzero"`
}

// Updates reads the counters at once and then at each interval, and yields an update for each reading
// but the first. It ends after an error, which may be the context's.
func Updates(ctx context.Context, cluster Sampler, interval time.Duration) iter.Seq2[*Update, error] {
	return func(yield func(*Update, error) bool) {
		var before []diag.HostSample
		for ctx.Err() == nil {
			began := time.Now()
			after, err := cluster.Sample(ctx)
			if err != nil {
				yield(nil, err)
				return
			}
			if before != nil && !yield(between(before, after, began), nil) {
				return
			}
			before = after
			// Not a ticker, which after a slow reading would take the next too soon for a steady rate.
			select {
			case <-ctx.Done():
			case <-time.After(interval - time.Since(began)):
			}
		}
		yield(nil, ctx.Err())
	}
}

func between(before, after []diag.HostSample, at time.Time) *Update {
	update := &Update{SchemaVersion: diag.SchemaVersion, Time: at, Hosts: make([]Host, len(after))}
	for i, now := range after {
		host := Host{Name: now.Name, Ports: []diag.Rate{}, Failure: now.Failure}
		if then := before[i].Sample; then != nil && now.Sample != nil {
			host.Ports = append(host.Ports, diag.Rates(then, now.Sample)...)
		}
		update.Hosts[i] = host
	}
	return update
}

// Total adds up the host's ports. A figure is nil if no port has it.
func (h Host) Total() (total diag.Rate) {
	for _, port := range h.Ports {
		total = add(total, port)
	}
	return total
}

// Total adds up all ports. A figure is nil if no port has it.
func (u *Update) Total() (total diag.Rate) {
	for _, host := range u.Hosts {
		total = add(total, host.Total())
	}
	return total
}

func add(a, b diag.Rate) diag.Rate {
	return diag.Rate{
		BytesSent:       sum(a.BytesSent, b.BytesSent),
		BytesReceived:   sum(a.BytesReceived, b.BytesReceived),
		PacketsSent:     sum(a.PacketsSent, b.PacketsSent),
		PacketsReceived: sum(a.PacketsReceived, b.PacketsReceived),
		Errors:          sum(a.Errors, b.Errors),
	}
}

func sum(a, b *float64) *float64 {
	if a == nil && b == nil {
		return nil
	}
	return new(orZero(a) + orZero(b))
}

func orZero(figure *float64) float64 {
	if figure == nil {
		return 0
	}
	return *figure
}

// BothWays returns the bytes a second that a rate is known to have.
func BothWays(rate diag.Rate) float64 { return orZero(rate.BytesSent) + orZero(rate.BytesReceived) }

// Err returns an error if no agent answered.
func (u *Update) Err() error {
	if len(u.Hosts) == 0 || slices.ContainsFunc(u.Hosts, func(h Host) bool { return h.Failure == nil }) {
		return nil
	}
	return fmt.Errorf("no agent answered; %s: %s", u.Hosts[0].Name, u.Hosts[0].Failure.Reason)
}
