//go:build linux

package node

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestOpeningLeaksNothing(t *testing.T) {
	t.Parallel()
	rounds := 10_000
	if rig.Slowed() {
		rounds = 1000
	}
	rig.Alone(t, func() {
		rig.LeaksNothing(t, func() {
			for range rounds {
				node, err := darter.Open(darter.Options{})
				rig.Check(t, err)
				rig.Check(t, errorOf(node.Alloc(4096)), node.Close())
			}
		})
	})
}

// converse opens two nodes, uses one of everything, and leaves all closing to the nodes.
func converse(t *testing.T, p path, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	var nodes [2]*darter.Node
	for i := range nodes {
		node, err := darter.Open(p.options())
		if err != nil {
			return err
		}
		defer func() { rig.Check(t, node.Close()) }()
		nodes[i] = node
	}
	client, server := nodes[0], nodes[1]
	region, err := server.Alloc(4096)
	if err != nil {
		return err
	}
	ln, err := server.Listen(loopback)
	if err != nil {
		return err
	}
	streams, err := server.ListenStream(loopback)
	if err != nil {
		return err
	}
	peer, err := client.Dial(ctx, ln.Addr().String())
	if err != nil {
		return err
	}
	return errors.Join(
		errorOf(ln.Accept(ctx)), peer.Get(ctx, make([]byte, 4096), grantAll(t, region).Key().At(0)), peer.Send(ctx, tagNever, nil),
		errorOf(client.DialStream(ctx, streams.Addr().String())), // which is never accepted
		errorOf(client.NewQueue(darter.QueueOptions{Depth: 1})))
}

func TestConnectingLeaksNothing(t *testing.T) {
	rig.Each(t, paths, func(t *testing.T, p path) {
		rig.Alone(t, func() {
			rig.LeaksNothing(t, func() {
				for range 50 {
					rig.Check(t, converse(t, p, rig.Patience))
				}
			})
		})
	})
}

func TestFailingHalfWayLeaksNothing(t *testing.T) {
	together(t, paths, func(t *testing.T, p path) {
		rig.Alone(t, func() {
			rig.Check(t, converse(t, p, rig.Patience)) // the runtime opens its own at first need
			rig.FailAtEveryStep(t, func() error { return converse(t, p, 2*moment) })
		})
	})
}

// The node stays open while its peers come and go.
func TestKilledPeersLeaveNothing(t *testing.T) {
	together(t, paths, func(t *testing.T, p path) {
		role := declareServer(t, p)
		rig.Alone(t, func() {
			node := killed.survivor(t, p)
			lose := func() {
				ctx, server := rig.Context(t), role.Start()
				c := visit(t, node, server)
				conn := c.stream(orderEcho)
				for range 3 { // so that shm maps the region
					rig.Check(t, c.Put(ctx, c.Allocated.At(0), make([]byte, medium)))
				}
				c.claim()
				server.Kill()
				killed.check(c, "a receive", errorOf(c.Recv(ctx, tagNever, nil)))
				killed.check(c, "a read", errorOf(conn.Read(make([]byte, 1))))
				rig.Check(t, c.Close(), conn.Close())
			}
			lose() // a node makes some things at first need
			rig.LeaksNothing(t, func() {
				for range 5 {
					lose()
				}
			})
		})
	})
}

func TestChildInheritsNothing(t *testing.T) {
	rig.Each(t, paths, func(t *testing.T, p path) {
		role, child := declareServer(t, p), rig.DeclareHeir(t)
		c := visit(t, p.open(t), role.Start())
		listen(t, c.node, loopback)
		transfers := prepare([]operation{longSend, longReceive, put, get, streamRead}, allocated, c.again)
		var ended atomic.Bool
		for _, o := range transfers {
			o.result = aside(func() (err error) {
				for last := false; err == nil && !last; time.Sleep(time.Millisecond) {
					last = ended.Load()
					err = o.call(t.Context())
				}
				return err
			})
		}
		child.Start().Wait()
		ended.Store(true)
		for _, o := range transfers {
			rig.Check(t, o.await())
		}
	})
}
