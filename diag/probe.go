package diag

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

const (
	defaultProbeRounds = 63
	maxProbes          = 1 << 22
	// hopeless is how often a host may fail without ever passing, before it is spared further rounds.
	// Each of its failures may hold up a whole round until the timeout.
	hopeless = 4
)

// ProbeOptions adjusts [Cluster.Probe]. It is a plain value, and the zero value works.
type ProbeOptions struct {
	// Rounds is the most that are made, and so the most partners that a host has. By default it
	// is 63, which covers every pair of up to 64 hosts.
	Rounds int
	// Transport insists on one, such as "ibverbs", "roce" or "iwarp". By default each pair takes its best.
	Transport string
}

// Probe has pairs of agents connect, and send small and large messages there and back, of which every
// byte is checked. In each round a host has one partner, so pairs don't compete for its link.
// A host that fails with its first four partners is left out from then on.
// The result belongs to the caller. An error is that of the context, or of the options.
func (c *Cluster) Probe(ctx context.Context, options ProbeOptions) (*Matrix, error) {
	rounds := min(cmp.Or(options.Rounds, defaultProbeRounds), len(c.names))
	if rounds < 0 || rounds*(len(c.names)/2) > maxProbes {
		return nil, fmt.Errorf("%d hosts can have from 1 to %d rounds, not %d",
			len(c.names), maxProbes/max(len(c.names)/2, 1), options.Rounds)
	}
	matrix := &Matrix{SchemaVersion: SchemaVersion, Time: time.Now(), Probes: []Probe{}}
	p := prober{cluster: c, transport: options.Transport}
	p.members, matrix.Aliases = c.greet(ctx, checkProbeAddress)
	p.scores = make([]probeScore, len(p.members))

	var players []int
	for i, m := range p.members {
		matrix.Hosts = append(matrix.Hosts, m.Name)
		if m.Failure == nil {
			players = append(players, i)
		}
	}
	for pairs := range tournament(players, rounds) {
		matrix.Probes = append(matrix.Probes, p.round(ctx, pairs)...)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}

	failed := &Snapshot{SchemaVersion: SchemaVersion}
	for _, m := range p.members {
		if m.Failure != nil {
			failed.Hosts = append(failed.Hosts, m.Host)
		}
	}
	matrix.Findings = append(probeFindings(matrix), Check(failed)...)
	slices.SortStableFunc(matrix.Findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) }) // "critical" first
	return matrix, nil
}

// checkProbeAddress lays a useless address at its own agent's door. Its partners would refuse it, and seem to have failed.
func checkProbeAddress(_ context.Context, m *member) error {
	if !agentapi.IsTarget(m.hello.Probe) {
		return fmt.Errorf("%w: it offers probes at %v", agentapi.ErrVersion, m.hello.Probe)
	}
	return nil
}

// A prober is one call of Probe.
type prober struct {
	cluster   *Cluster
	transport string
	members   []*member
	scores    []probeScore
}

func (p *prober) inPlay(host int) bool {
	return p.members[host].Failure == nil && (p.scores[host].passed > 0 || p.scores[host].failed < hopeless)
}

// round probes disjoint pairs side by side. If the dialling agent fails, that says nothing of its pair.
func (p *prober) round(ctx context.Context, pairs [][2]int) (probes []Probe) {
	results := make([]*Probe, len(pairs))
	timeout := p.cluster.timeout
	callEach(ctx, len(pairs), (agentapi.ProbeTimeouts+1)*timeout, func(ctx context.Context, i int) {
		if !p.inPlay(pairs[i][0]) || !p.inPlay(pairs[i][1]) {
			return
		}
		from, to := p.members[pairs[i][0]], p.members[pairs[i][1]]
		result, err := agentapi.Post[agentapi.ProbeResult](ctx, from.agent, agentapi.ProbePath, agentapi.ProbeRequest{
			Target: to.hello.Probe, Transport: p.transport, TimeoutMillis: max(timeout.Milliseconds(), 1),
		})
		if from.Failure = p.cluster.failure(err); err != nil {
			return
		}
		results[i] = &Probe{
			From: pairs[i][0], To: pairs[i][1], Transport: fmt.Sprintf("%.40s", result.Transport),
			Latency: result.Latency, Bandwidth: result.Bandwidth,
			FailedAt: fmt.Sprintf("%.40s", result.FailedAt), Reason: fmt.Sprintf("%.500s", result.Reason),
		}
		if from.hello.Adapter && to.hello.Adapter {
			results[i].NoAdapter = fmt.Sprintf("%.500s", result.NoAdapter)
		}
	})
	for _, probe := range results {
		if probe != nil {
			p.scores[probe.From].count(probe.FailedAt != "")
			p.scores[probe.To].count(probe.FailedAt != "")
			probes = append(probes, *probe)
		}
	}
	return probes
}
