package echo

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

// maxPeers is how many connections a prober has, counting those that are still closing.
const maxPeers = 32

// A Prober probes from one node. It is safe for concurrent use.
type Prober struct {
	node  *darter.Node
	slots chan struct{}
}

// NewProber returns a prober, which works until the caller closes the node.
func NewProber(node *darter.Node) *Prober { return &Prober{node, make(chan struct{}, maxPeers)} }

// Probe connects to a node that runs [Serve], and times and checks its echoes. It returns as soon as a step
// runs out of time. A connection that has stalled takes seconds to wind up, and does so in the background.
func (p *Prober) Probe(ctx context.Context, request agentapi.ProbeRequest) (result agentapi.ProbeResult) {
	timeout := time.Duration(request.TimeoutMillis) * time.Millisecond
	failedAt := func(step string, patience time.Duration, err error) agentapi.ProbeResult {
		if result.FailedAt, result.Reason = step, err.Error(); errors.Is(err, context.DeadlineExceeded) {
			result.Reason = fmt.Sprintf("no answer from %v within %v", request.Target, patience)
		}
		return result
	}

	// By default that outlasts Darter's wait for an adapter, after which it takes TCP.
	peer, err := p.dial(ctx, request, 2*timeout)
	if err != nil {
		return failedAt(agentapi.StepConnect, 2*timeout, err)
	}
	defer func() { go p.hangUp(peer) }()
	route := peer.Route()
	if result.Transport = route.Transport; request.Transport == "" {
		result.NoAdapter = whyTCP(route)
	}

	trip, err := medianTrip(ctx, timeout, peer, smallSize, smallCount)
	if err != nil {
		return failedAt(agentapi.StepSmall, timeout, err)
	}
	result.Latency = trip.Seconds() * 1e6 / 2
	if trip, err = medianTrip(ctx, timeout, peer, largeSize, largeCount); err != nil {
		return failedAt(agentapi.StepLarge, timeout, err)
	}
	result.Bandwidth = 2 * largeSize / trip.Seconds()
	return result
}

func (p *Prober) dial(ctx context.Context, request agentapi.ProbeRequest, timeout time.Duration) (*darter.Peer, error) {
	select {
	case p.slots <- struct{}{}:
	default:
		return nil, fmt.Errorf("the dialling agent has %d probes that haven't ended; try again", maxPeers)
	}
	address := request.Target.String()
	if request.Transport != "" {
		address = request.Transport + "://" + address
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	peer, err := p.node.Dial(ctx, address)
	if err != nil {
		<-p.slots
		return nil, cmp.Or(ctx.Err(), err)
	}
	return peer, nil
}

func (p *Prober) hangUp(peer *darter.Peer) {
	_ = peer.Close() // the echoes have shown all there is to know
	<-p.slots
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

// medianTrip returns the time for a message to come back. Each has new bytes. On a slow path it sends
// fewer, so that slowness alone doesn't fail a probe.
func medianTrip(ctx context.Context, timeout time.Duration, peer *darter.Peer, size, count int) (time.Duration, error) {
	sent, received := make([]byte, size), make([]byte, size)
	var trips []time.Duration
	for start := time.Now(); len(trips) == 0 || len(trips) < count && time.Since(start) < timeout/4; {
		_, _ = rand.Read(sent) // it never fails
		trip, err := tripWithin(ctx, timeout, peer, sent, received)
		if err != nil {
			return 0, err
		}
		trips = append(trips, trip)
	}
	slices.Sort(trips)
	return trips[len(trips)/2], nil
}

// tripWithin doesn't wait for a cancelled transfer to drain, so after an error the buffers may still be in use.
func tripWithin(ctx context.Context, timeout time.Duration, peer *darter.Peer, sent, received []byte) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var took time.Duration
	done := make(chan error, 1)
	go func() {
		var err error
		took, err = trip(ctx, peer, sent, received)
		done <- err
	}()
	select {
	case err := <-done:
		return took, err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func trip(ctx context.Context, peer *darter.Peer, sent, received []byte) (time.Duration, error) {
	start := time.Now()
	if err := peer.Send(ctx, tag, sent); err != nil {
		return 0, err
	}
	message, err := peer.Recv(ctx, tag, received)
	if err != nil {
		return 0, err
	}
	took := max(time.Since(start), 1)
	return took, compare(sent, received[:message.Len])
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
