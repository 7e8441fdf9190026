// Package agenttest runs agents for tests: the real server on loopback, over simulated hosts.
package agenttest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
	"github.com/darter-rdma/darter/internal/diag/agentserver"
	"github.com/darter-rdma/darter/internal/hostaddr"
)

// A Host is what an agent reports. It must not change once that has started, and its functions
// must be safe for concurrent use.
type Host struct {
	// Inventory is what it has. If that is nil, the tree at Sysfs is read.
	Inventory *diag.Inventory
	Sysfs     string
	// Sample gives its counters. By default they are those of its inventory.
	Sample func() *diag.Sample
	// Subnets is what its walk finds. By default it can't walk.
	Subnets []diag.Subnet
	// Echo gives the result of its probe of the agent that has an Address. By default all pass.
	Echo func(target string) agentapi.ProbeResult
	// Adapter is what its hello says.
	Adapter bool
}

// An Agent serves a Host until the test ends. It is safe for concurrent use.
type Agent struct {
	// Address is its "host:port".
	Address string
	// Walks counts the times that it was asked for its subnets.
	Walks atomic.Int32

	host *Host
	hung atomic.Bool
	stop func()
}

// Start starts an agent. The secret may be nil.
func Start(t testing.TB, host *Host, secret []byte) *Agent {
	t.Helper()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	a := &Agent{Address: ln.Addr().String(), host: host}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		done <- agentserver.Serve(ctx, hangingListener{ln, a}, agentserver.Options{
			Host: simulation{a}, Secret: secret, ProbePort: hostaddr.AddrPort(ln.Addr()).Port(),
		})
	}()
	a.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(a.stop)
	return a
}

// Stop ends the agent, so that connections are refused.
func (a *Agent) Stop() { a.stop() }

// Hang has the agent take connections and requests, and never answer.
func (a *Agent) Hang() { a.hung.Store(true) }

// Names returns the agents' addresses, in a new slice.
func Names(agents []*Agent) []string {
	names := make([]string, len(agents))
	for i, a := range agents {
		names[i] = a.Address
	}
	return names
}

type hangingListener struct {
	net.Listener
	agent *Agent
}

func (l hangingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return hangingConn{conn, l.agent}, nil
}

type hangingConn struct {
	net.Conn
	agent *Agent
}

func (c hangingConn) Write(b []byte) (int, error) {
	if c.agent.hung.Load() {
		return len(b), nil
	}
	return c.Conn.Write(b)
}

// A simulation is an agent's agentserver.Host.
type simulation struct{ *Agent }

func (s simulation) Inventory(ctx context.Context, interval time.Duration) (*diag.Inventory, error) {
	if s.host.Inventory == nil {
		return diag.Inspect(ctx, diag.InspectOptions{Sysfs: s.host.Sysfs, Interval: interval})
	}
	select { // as a real one does, between its readings
	case <-time.After(interval):
		return s.host.Inventory, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s simulation) HasAdapter() bool { return s.host.Adapter }

func (s simulation) Counters() (*diag.Sample, error) {
	switch {
	case s.host.Sample != nil:
		return s.host.Sample(), nil
	case s.host.Inventory == nil:
		return diag.ReadCounters(context.Background(), diag.CounterOptions{Sysfs: s.host.Sysfs})
	}
	sample := &diag.Sample{SchemaVersion: diag.SchemaVersion, Time: time.Now()}
	for _, adapter := range s.host.Inventory.Adapters {
		for _, port := range adapter.Ports {
			sample.Ports = append(sample.Ports, diag.PortSample{
				Adapter: adapter.Name, Port: port.Number, Counters: port.Counters, VendorCounters: port.VendorCounters,
			})
		}
	}
	return sample, nil
}

func (s simulation) Subnets(context.Context) ([]diag.Subnet, error) {
	s.Walks.Add(1)
	if s.host.Subnets == nil {
		return nil, fmt.Errorf("the simulated host has no subnet: %w", errors.ErrUnsupported)
	}
	return s.host.Subnets, nil
}

func (s simulation) Probe(_ context.Context, request agentapi.ProbeRequest) agentapi.ProbeResult {
	if s.host.Echo == nil {
		return agentapi.ProbeResult{Transport: "simulated", Latency: 1, Bandwidth: 1e9}
	}
	return s.host.Echo(request.Target.String())
}
