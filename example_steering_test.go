package darter_test

import (
	"context"
	"fmt"
	"sync"

	"github.com/darter-rdma/darter"
)

// A server has a goroutine for each of two shards, and the low byte of a request's tag names its shard.
func ExampleSteering() {
	ctx := context.Background()
	node, client, _ := loopback(ctx)
	defer func() { check(node.Close()) }()
	steering := must(node.NewSteering(darter.SteeringOptions{Queues: 2, Rule: darter.ByTag, TagBits: 0xff, Strict: true}))

	// No queue is open yet, so these wait. An empty request stops a shard.
	for tag, request := range []string{"put a", "put b", "get a", "delete b", "", ""} {
		check(client.Send(ctx, uint64(tag), []byte(request)))
	}

	var logs [2][]string
	var shards sync.WaitGroup
	for shard := range logs {
		shards.Go(func() {
			q := must(steering.NewQueue(shard, darter.QueueOptions{}))
			defer func() { check(q.Close()) }()
			requests, bufs := darter.Match{Ignore: 0xff}, make([][64]byte, 16)
			for id := range bufs {
				check(q.Recv(uint64(id), requests, bufs[id][:]))
			}
			for done := make([]darter.Completion, len(bufs)); ; {
				for _, c := range done[:must(q.Wait(ctx, done))] {
					if check(c.Err); c.Len == 0 {
						return
					}
					logs[shard] = append(logs[shard], string(bufs[c.ID][:c.Len]))
					check(q.Recv(c.ID, requests, bufs[c.ID][:]))
				}
			}
		})
	}
	shards.Wait()
	fmt.Printf("%q\n", logs)
	// Output: [["put a" "get a"] ["put b" "delete b"]]
}
