package diag

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
	"github.com/darter-rdma/darter/internal/diag/hostlist"
)

const (
	defaultAgentTimeout = 3 * time.Second
	maxCalls            = 2048 // in progress, for each method of a Cluster
)

// ParseHosts returns the hosts of a list in a new slice, each once. The list has names or IP addresses,
// each perhaps with a port, ranges such as "node[01-64]", and host files as "@FILE", with commas
// between them. It can have 65,536 hosts. Since it may name any file, it shouldn't come from a stranger.
// ParseHosts is safe for concurrent use.
func ParseHosts(list string) ([]string, error) { return hostlist.Parse(list) }

// ClusterOptions says where the agents are, and how to talk to them. [NewCluster] copies it.
type ClusterOptions struct {
	// Hosts has the "host" or "host:port" of each, as from [ParseHosts]. The default port is 7473.
	Hosts []string
	// Secret is the agents', if they have one. Both ends prove it, without sending it.
	Secret darter.Secret
	// TLS is for agents that have a certificate.
	TLS *tls.Config
	// Timeout is how long an agent may take to answer, and a probe's message to come
	// back; by default 3 s, and at most a minute.
	Timeout time.Duration
}

// A Cluster is a client of the agents of many hosts, which "darter agent" runs. It asks up to
// 2,048 at a time. An agent that fails is part of a result, and never an error.
// It is safe for concurrent use.
type Cluster struct {
	names   []string
	agents  []*agentapi.Agent
	client  *agentapi.Client
	timeout time.Duration
}

// NewCluster returns a cluster, without connecting yet. The caller must close it.
func NewCluster(options ClusterOptions) (*Cluster, error) {
	if len(options.Hosts) == 0 || len(options.Hosts) > hostlist.MaxHosts {
		return nil, fmt.Errorf("a cluster has from 1 to %d hosts, not %d", hostlist.MaxHosts, len(options.Hosts))
	}
	if options.Timeout < 0 || options.Timeout > agentapi.MaxTimeout {
		return nil, fmt.Errorf("the timeout must be above 0 and at most 1m, not %v", options.Timeout)
	}
	c := &Cluster{
		names:   slices.Clone(options.Hosts),
		client:  agentapi.NewClient(options.Secret, options.TLS),
		timeout: cmp.Or(options.Timeout, defaultAgentTimeout),
	}
	seen := map[string]bool{}
	for _, name := range c.names {
		address, err := hostlist.Address(name)
		if err != nil {
			return nil, err
		}
		if seen[address] {
			return nil, fmt.Errorf("the host %s is listed twice", name)
		}
		seen[address] = true
		c.agents = append(c.agents, c.client.Agent(address))
	}
	return c, nil
}

// Close closes the connections to the agents. No other call may be in progress.
func (c *Cluster) Close() error {
	c.client.Close()
	return nil
}

// Sample reads the counters of every host, which costs them little. The result is in the order of the
// hosts, and belongs to the caller. The only error is that of the context.
func (c *Cluster) Sample(ctx context.Context) ([]HostSample, error) {
	samples := make([]HostSample, len(c.names))
	callEach(ctx, len(samples), c.timeout, func(ctx context.Context, i int) {
		sample, err := agentapi.Get[Sample](ctx, c.agents[i], agentapi.CountersPath)
		if err == nil {
			err = checkAgentSchema(sample.SchemaVersion)
		}
		if err != nil {
			sample = nil
		}
		samples[i] = HostSample{Name: c.names[i], Sample: sample, Failure: c.failure(err)}
	})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return samples, nil
}

// callEach makes n calls side by side, and waits for them. Each has its time from when it starts.
func callEach(ctx context.Context, n int, timeout time.Duration, call func(ctx context.Context, i int)) {
	var calls sync.WaitGroup
	slots := make(chan struct{}, maxCalls)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		slots <- struct{}{}
		calls.Go(func() {
			defer func() { <-slots }()
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			call(ctx, i)
		})
	}
	calls.Wait()
}

func checkAgentSchema(version int) error {
	if version != SchemaVersion {
		return fmt.Errorf("%w: its reports have schema_version %d, not %d", agentapi.ErrVersion, version, SchemaVersion)
	}
	return nil
}

// failure sorts the error of a call, if there is one.
func (c *Cluster) failure(err error) *Failure {
	id := "agent-down"
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return &Failure{ID: "agent-slow", Reason: fmt.Sprintf("no answer within %v", c.timeout)}
	case errors.Is(err, agentapi.ErrBusy):
		id = "agent-slow"
	case errors.Is(err, agentapi.ErrVersion):
		id = "agent-version"
	case errors.Is(err, agentapi.ErrRefused):
		id = "agent-refused"
	}
	return &Failure{ID: id, Reason: fmt.Sprintf("%.500s", withoutAddress(err))}
}

// withoutAddress words a network's error alike for all hosts, so that a report can list them together.
func withoutAddress(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return "its name doesn't resolve: " + lookup.Err
	}
	if socket, ok := errors.AsType[*net.OpError](err); ok {
		return socket.Err.Error()
	}
	if errors.Is(err, io.EOF) {
		return "it hung up without an answer"
	}
	return err.Error()
}
