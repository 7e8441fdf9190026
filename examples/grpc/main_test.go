package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/examples/internal/exampletest"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openNode(t *testing.T) *darter.Node {
	node, err := darter.Open(darter.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, node.Close()) })
	return node
}

// withServer runs test on each transport, between two nodes.
func withServer(t *testing.T, test func(*testing.T, *grpc.Server, echoClient)) {
	exampletest.EachTransport(t, func(t *testing.T, _ string) {
		server, address, err := serve(openNode(t))
		must(t, err)
		defer server.Stop()
		conn, err := connect(openNode(t), address)
		must(t, err)
		defer func() { must(t, conn.Close()) }()
		test(t, server, echoClient{conn})
	})
}

// noise returns a message whose bytes follow from its size.
func noise(size int) *message {
	var seed [32]byte
	copy(seed[:], fmt.Sprint(size))
	m := &message{Value: make([]byte, size)}
	_, _ = rand.NewChaCha8(seed).Read(m.Value) // it never fails
	return m
}

func checkOnce(ctx context.Context, echo echoClient, size int) error {
	m := noise(size)
	reply, err := echo.once(ctx, m)
	if err == nil && !bytes.Equal(reply.GetValue(), m.GetValue()) {
		return fmt.Errorf("%d bytes came back changed", size)
	}
	return err
}

// checkEach sends in one goroutine while it receives in another.
func checkEach(ctx context.Context, echo echoClient, sizes ...int) error {
	stream, err := echo.each(ctx)
	if err != nil {
		return err
	}
	var sender errgroup.Group
	sender.Go(func() error {
		for _, size := range sizes {
			if err := stream.Send(noise(size)); err != nil {
				return err
			}
		}
		return stream.CloseSend()
	})
	for _, size := range sizes {
		reply, err := stream.Recv()
		if err != nil {
			return err
		}
		if !bytes.Equal(reply.GetValue(), noise(size).GetValue()) {
			return fmt.Errorf("%d bytes came back changed, or out of order", size)
		}
	}
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		return errors.Join(errors.New("the stream didn't end"), err)
	}
	return sender.Wait()
}

func TestRun(t *testing.T) {
	exampletest.EachTransport(t, func(t *testing.T, _ string) {
		var out strings.Builder
		must(t, run(t.Context(), &out))
		if want := "unary: \"hello\"\nstream: \"one\"\nstream: \"two\"\nstream: \"three\"\n"; out.String() != want {
			t.Errorf("printed %q, want %q", &out, want)
		}
	})
}

func TestLargeMessages(t *testing.T) {
	withServer(t, func(t *testing.T, _ *grpc.Server, echo echoClient) {
		must(t, checkOnce(t.Context(), echo, 16<<20+1))
		must(t, checkEach(t.Context(), echo, 4<<20, 0, 1, 4<<20+3))
	})
}

func TestManyCallsAtOnce(t *testing.T) {
	withServer(t, func(t *testing.T, _ *grpc.Server, echo echoClient) {
		calls, ctx := errgroup.WithContext(t.Context())
		for i := range 200 {
			calls.Go(func() error { return checkOnce(ctx, echo, i*i) })
			calls.Go(func() error { return checkEach(ctx, echo, i, 1000+i, 20_000+i) })
		}
		must(t, calls.Wait())
	})
}

func TestStoppedServerEndsAStream(t *testing.T) {
	withServer(t, func(t *testing.T, server *grpc.Server, echo echoClient) {
		stream, err := echo.each(t.Context())
		must(t, err)
		must(t, stream.Send(noise(1)))
		_, err = stream.Recv()
		must(t, err)
		server.Stop()
		if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
			t.Errorf("got %v", err)
		}
	})
}
