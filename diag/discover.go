package diag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/darter-rdma/darter/internal/diag/fabric"
	"github.com/darter-rdma/darter/internal/diag/umad"
)

// DiscoverOptions adjusts [Discover]. It is a plain value, and the zero value works.
type DiscoverOptions struct {
	// Interval is the pause between the two readings of the counters. Zero means a second.
	Interval time.Duration
}

// walking is held for a walk. libibumad has no locks, and a fabric is spared a crowd of them.
var walking = make(chan struct{}, 1)

// Discover walks each InfiniBand subnet that a port of this host is in, once. It changes nothing there,
// and needs no subnet manager, except to read counters. A node that doesn't answer is a [Gap], not an error.
//
// The error wraps [errors.ErrUnsupported] if there is no such port or no libibumad, and [io/fs.ErrPermission]
// if the process may not manage a port, which as a rule only root may. If some ports fail, it returns both the
// others' subnets and an error. It is safe for concurrent use; calls take turns.
func Discover(ctx context.Context, options DiscoverOptions) ([]Subnet, error) {
	if options.Interval < 0 {
		return nil, fmt.Errorf("walk the fabric: the interval is %v; make it positive, or zero for a second", options.Interval)
	}
	select {
	case walking <- struct{}{}:
		defer func() { <-walking }()
	case <-ctx.Done():
		return nil, fmt.Errorf("walk the fabric: %w", context.Cause(ctx))
	}
	ports, err := umad.LocalPorts()
	if err == nil && len(ports) == 0 {
		err = fmt.Errorf("%w: this host has no InfiniBand port with a link", errors.ErrUnsupported)
	}
	if err != nil {
		return nil, fmt.Errorf("walk the fabric: %w", err)
	}
	return discoverFrom(ports, func(port umad.LocalPort) (Subnet, error) { return walkFrom(ctx, port, options) })
}

// discoverFrom walks from each port that no earlier walk has met.
func discoverFrom(ports []umad.LocalPort, walk func(umad.LocalPort) (Subnet, error)) ([]Subnet, error) {
	var subnets []Subnet
	var unfit error // of the first port that can't walk at all: a host may have hundreds of virtual functions
	failures := make([]error, len(ports))
	met := func(port umad.LocalPort) bool {
		return slices.ContainsFunc(subnets, func(s Subnet) bool { return s.hasPort(GUID(port.GUID)) })
	}
	for i, port := range ports {
		if met(port) {
			continue
		}
		subnet, err := walk(port)
		if err == nil {
			subnets = append(subnets, subnet)
			continue
		}
		if err = fmt.Errorf("walk the fabric from %s port %d: %w", port.Adapter, port.Number, err); errors.Is(err, errors.ErrUnsupported) {
			unfit = cmp.Or(unfit, err)
		} else {
			failures[i] = err
		}
	}
	for i, port := range ports {
		if failures[i] != nil && !met(port) {
			return subnets, failures[i]
		}
	}
	if len(subnets) == 0 {
		return nil, unfit
	}
	return subnets, nil
}

func (s *Subnet) hasPort(guid GUID) bool {
	return slices.ContainsFunc(s.Nodes, func(node SubnetNode) bool {
		return slices.ContainsFunc(node.Ports, func(port SubnetPort) bool { return port.GUID == guid })
	})
}

func walkFrom(ctx context.Context, local umad.LocalPort, options DiscoverOptions) (_ Subnet, err error) {
	port, err := umad.Open(local)
	if err != nil {
		return Subnet{}, err
	}
	defer func() { err = errors.Join(err, port.Close()) }()
	return walkSubnet(ctx, port, options)
}

func walkSubnet(ctx context.Context, wire fabric.Wire, options DiscoverOptions) (Subnet, error) {
	began := time.Now()
	graph, err := fabric.Walk(ctx, wire)
	if err == nil {
		err = readTwice(ctx, graph, cmp.Or(options.Interval, time.Second))
	}
	if err != nil {
		return Subnet{}, err
	}
	return subnetOf(graph, began), nil
}

func readTwice(ctx context.Context, graph *fabric.Graph, interval time.Duration) error {
	if err := graph.ReadCounters(ctx); err != nil {
		return err
	}
	select {
	case <-time.After(interval):
		return graph.ReadCounters(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
