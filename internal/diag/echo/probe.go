package echo

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

// Probe connects to a node that runs [Serve], and times and checks its echoes.
func Probe(ctx context.Context, node *darter.Node, request agentapi.ProbeRequest) (result agentapi.ProbeResult) {
	timeout := time.Duration(request.TimeoutMillis) * time.Millisecond
	passes := func(step string, try func(context.Context) error) bool {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		err := try(ctx)
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("no answer from %v within %v", request.Target, timeout)
		}
		if err != nil {
			result.FailedAt, result.Reason = step, err.Error()
		}
		return err == nil
	}

	address := request.Target.String()
	if request.Transport != "" {
		address = request.Transport + "://" + address
	}
	var peer *darter.Peer
	if !passes(agentapi.StepConnect, func(ctx context.Context) (err error) {
		peer, err = node.Dial(ctx, address)
		return err
	}) {
		return result
	}
	defer func() { _ = peer.Close() }() // the echoes have shown all there is to know
	route := peer.Route()
	result.Transport = route.Transport
	if request.Transport == "" {
		result.NoAdapter = whyTCP(route)
	}

	if !passes(agentapi.StepSmall, func(ctx context.Context) error {
		trip, err := roundTrip(ctx, peer, smallSize, smallCount)
		result.Latency = trip.Seconds() * 1e6 / 2
		return err
	}) {
		return result
	}
	passes(agentapi.StepLarge, func(ctx context.Context) error {
		trip, err := roundTrip(ctx, peer, largeSize, largeCount)
		if err == nil {
			result.Bandwidth = 2 * largeSize / trip.Seconds()
		}
		return err
	})
	return result
}

// whyTCP returns why an adapter was passed over for software iWARP, if it was.
func whyTCP(route darter.Route) string {
	for _, skip := range route.Skipped {
		if route.Transport == "iwarp" && skip.Transport == "ibverbs" {
			return skip.Reason
		}
	}
	return ""
}

// roundTrip returns the median time for a message to come back. Each has new bytes.
func roundTrip(ctx context.Context, peer *darter.Peer, size, count int) (time.Duration, error) {
	sent, received := make([]byte, size), make([]byte, size)
	trips := make([]time.Duration, count)
	for i := range trips {
		_, _ = rand.Read(sent) // it never fails
		start := time.Now()
		if err := peer.Send(ctx, tag, sent); err != nil {
			return 0, err
		}
		message, err := peer.Recv(ctx, tag, received)
		if err != nil {
			return 0, err
		}
		trips[i] = max(time.Since(start), 1)
		if err := compare(sent, received[:message.Len]); err != nil {
			return 0, err
		}
	}
	slices.Sort(trips)
	return trips[count/2], nil
}

func compare(sent, received []byte) error {
	if len(received) != len(sent) {
		return fmt.Errorf("%d bytes came back of %d", len(received), len(sent))
	}
	if bytes.Equal(sent, received) {
		return nil
	}
	first := 0
	for sent[first] == received[first] {
		first++
	}
	return fmt.Errorf("byte %d of %d came back as %#02x, not %#02x", first, len(sent), received[first], sent[first])
}
