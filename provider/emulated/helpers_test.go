//go:build linux

package emulated_test

import (
	"bytes"
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/emulated"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func overRoCE(options roce.Options) func() (*verbs.Device, error) {
	options.Addr = loopback
	return func() (*verbs.Device, error) { return roce.Open(options) }
}

func overSHM() (*verbs.Device, error) { return shm.Open(shm.Options{}) }

func opener(lower func() (*verbs.Device, error), options emulated.Options) func() (*verbs.Device, error) {
	options.Own = true
	return func() (*verbs.Device, error) {
		over, err := lower()
		if err != nil {
			return nil, err
		}
		return emulated.Open(over, options)
	}
}

// overEach runs a test over both software providers with datagrams.
func overEach(t *testing.T, test func(t *testing.T, open func() (*verbs.Device, error))) {
	onSparePort := func() (*verbs.Device, error) { return overRoCE(roce.Options{UDPPort: rig.SparePort()})() }
	t.Run("roce", func(t *testing.T) { test(t, opener(onSparePort, emulated.Options{})) })
	t.Run("shm", func(t *testing.T) { test(t, opener(overSHM, emulated.Options{})) })
}

// A connection has both ends in this process, and memory at each.
type connection struct {
	t              *testing.T
	client, server *rig.End
	near, far      *verbs.MR
	transfers      uint64
}

const transferSize = 20 << 10

func newConnection(t *testing.T, client, server *rig.Host) *connection {
	c := &connection{t: t, near: client.Heap(transferSize), far: server.Heap(transferSize)}
	c.client, c.server = client.NewEnd(), server.NewEnd()
	return c
}

func (c *connection) join(ln *verbs.Listener) *connection {
	c.t.Helper()
	c.client.Join(c.server, ln)
	return c
}

// use sends new bytes, and reads them back.
func (c *connection) use() {
	c.t.Helper()
	c.transfers++
	want := rig.Pattern(c.transfers, transferSize)
	copy(c.near.Bytes(), want)
	c.server.Receive(0, c.far.Slice(0, transferSize))
	c.client.Do(rig.Request(verbs.OpSend, c.near, transferSize, verbs.Remote{}))
	c.server.Succeed()
	clear(c.near.Bytes())
	if c.client.Do(rig.Request(verbs.OpRead, c.near, transferSize, c.far.Remote(0))); !bytes.Equal(c.near.Bytes(), want) {
		c.t.Fatal("the wrong bytes have come back")
	}
}

// dial connects in the background.
func dial(ctx context.Context, e *rig.End, ln *verbs.Listener) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := e.QP.Connect(ctx, ln.Addr().String(), verbs.ConnOptions{})
		result <- err
	}()
	return result
}

func next(t *testing.T, ln *verbs.Listener) *verbs.ConnRequest {
	t.Helper()
	request, err := ln.Next(rig.Context(t))
	rig.Check(t, err)
	return request
}

func expectMention(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("the error is %v, and doesn't say %q", err, part)
	}
}

func expectGivenUp(t *testing.T, err error, reason string) {
	t.Helper()
	if failure, ok := errors.AsType[*verbs.QPError](err); !ok || failure.Status != verbs.StatusRetryExceeded {
		t.Fatalf("the error is %v, want %v", err, verbs.StatusRetryExceeded)
	}
	expectMention(t, err, reason)
}

func countersOf(t *testing.T, h *rig.Host) map[string]uint64 {
	t.Helper()
	counters, err := h.Device.Counters()
	rig.Check(t, err)
	return counters
}
