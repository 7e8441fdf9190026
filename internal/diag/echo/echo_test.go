package echo

import (
	"context"
	"strings"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

var secret = []byte("the secret of the cluster")

func openNode(t *testing.T, secret []byte) *darter.Node {
	node, err := darter.Open(darter.Options{Secret: secret})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Close() })
	return node
}

// target starts a node that runs serve, and returns the request to probe it.
func target(t *testing.T, secret []byte, serve func(context.Context, *darter.Listener) error) agentapi.ProbeRequest {
	ln, err := openNode(t, secret).Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- serve(t.Context(), ln) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return agentapi.ProbeRequest{Target: ln.Addr(), Transport: "iwarp", TimeoutMillis: 20_000}
}

func TestProbesPassAndFreeTheirPlaces(t *testing.T) {
	prober, request := NewProber(openNode(t, Secret(secret))), target(t, Secret(secret), Serve)
	for range max(maxGuests, maxPeers) + 1 {
		if r := prober.Probe(t.Context(), request); r.FailedAt != "" || r.Transport != "iwarp" || r.Latency <= 0 || r.Bandwidth <= 0 {
			t.Fatalf("got %+v", r)
		}
	}
}

func TestOnlyAgentsWithTheSecretAreProbed(t *testing.T) {
	prober := NewProber(openNode(t, Secret(secret)))
	for name, theirs := range map[string][]byte{
		"an agent of another cluster": Secret([]byte("another secret")),
		"an agent with no secret":     Secret(nil),
		"a program with the secret":   secret,
	} {
		if r := prober.Probe(t.Context(), target(t, theirs, Serve)); r.FailedAt != agentapi.StepConnect || !strings.Contains(r.Reason, "secret") {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}

func TestWrongEchoesFail(t *testing.T) {
	for _, c := range []struct {
		size       int
		spoil      func([]byte) []byte
		step, want string
	}{
		{smallSize, func(b []byte) []byte { b[0]++; return b }, agentapi.StepSmall, "byte 0 of 64"},
		{largeSize, func(b []byte) []byte { b[largeSize-1]++; return b }, agentapi.StepLarge, "byte 1048575 of"},
		{largeSize, func(b []byte) []byte { return b[:9] }, agentapi.StepLarge, "9 bytes came back"},
	} {
		request := target(t, Secret(secret), func(ctx context.Context, ln *darter.Listener) error {
			peer, err := ln.Accept(ctx)
			if err != nil {
				return err
			}
			for buf := make([]byte, largeSize); err == nil; {
				var message darter.Message
				if message, err = peer.Recv(ctx, tag, buf); message.Len == c.size {
					err = peer.Send(ctx, tag, c.spoil(buf[:message.Len]))
				} else if err == nil {
					err = peer.Send(ctx, tag, buf[:message.Len])
				}
			}
			return nil
		})
		r := NewProber(openNode(t, Secret(secret))).Probe(t.Context(), request)
		if r.FailedAt != c.step || !strings.Contains(r.Reason, c.want) || r.Bandwidth != 0 {
			t.Errorf("got %+v, want %q at %s", r, c.want, c.step)
		}
	}
}

// The answering end counts the messages, so a change here needs a new tag.
func TestShapeOfTheExchange(t *testing.T) {
	if tag != 1 || smallCount+largeCount != 18 || largeSize != 1<<20 {
		t.Errorf("it has the tag %d, and %d messages of up to %d bytes", tag, smallCount+largeCount, largeSize)
	}
}
