// Package echo is the traffic of a probe: one Darter node sends messages, and another sends them back.
//
// Their nodes must have the secret that [Secret] derives. Darter's handshake then has each prove it
// before any message goes, and no other program that shares the cluster's secret is taken for an agent.
// The functions are safe for concurrent use.
package echo

import (
	"context"
	"errors"
	"sync"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

const (
	// tag is the version of the exchange.
	tag = 1

	smallSize, smallCount = 64, 15
	largeSize, largeCount = 1 << 20, 3

	// maxGuests is how many probes are answered at a time. Each has a buffer of largeSize.
	maxGuests = 32
)

// Secret returns that of the nodes, in a new slice. The agent's may be nil.
func Secret(agents []byte) []byte { return []byte(agentapi.Token(agents, agentapi.ProbeToken)) }

// Serve answers probes until the context ends, and then returns nil.
func Serve(ctx context.Context, ln *darter.Listener) error {
	var guests sync.WaitGroup
	defer guests.Wait()
	slots := make(chan struct{}, maxGuests)
	for {
		slots <- struct{}{}
		peer, err := ln.Accept(ctx)
		if err != nil {
			if errors.Is(err, ctx.Err()) {
				return nil
			}
			return err
		}
		guests.Go(func() {
			defer func() { <-slots }()
			answer(ctx, peer)
		})
	}
}

// answer leaves errors for the other end to report, which sees them too.
func answer(ctx context.Context, peer *darter.Peer) {
	defer func() { _ = peer.Close() }()
	ctx, cancel := context.WithTimeout(ctx, agentapi.ProbeTimeouts*agentapi.MaxTimeout)
	defer cancel()
	buf := make([]byte, largeSize)
	for range smallCount + largeCount {
		message, err := peer.Recv(ctx, tag, buf)
		if err != nil || peer.Send(ctx, tag, buf[:message.Len]) != nil {
			return
		}
	}
	select { // closing first might cut off the last reply
	case <-peer.Done():
	case <-ctx.Done():
	}
}
