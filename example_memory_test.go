package darter_test

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/pattern"
)

func ExampleGrant() {
	ctx := context.Background()
	node, client, server := loopback(ctx)
	defer func() { check(node.Close()) }()

	// The server opens 64 bytes for reading, and sends the key.
	region := must(node.Alloc(4096))
	copy(region.Bytes(), "hello, world")
	grant := must(region.Grant(0, 64, darter.Read))
	check(server.Send(ctx, 1, must(grant.Key().MarshalBinary())))

	// The client reads, with no further help from the server.
	var key darter.Key
	buf := make([]byte, darter.KeySize)
	must(client.Recv(ctx, 1, buf))
	check(key.UnmarshalBinary(buf))
	check(client.Get(ctx, buf[:5], key.At(7)))
	fmt.Printf("%s\n", buf[:5])

	check(grant.Revoke(ctx))
	// Output: world
}

// A peer fills a slice of the program's own, and says when it has.
func ExampleRegion() {
	ctx := context.Background()
	node, client, server := loopback(ctx)
	defer func() { check(node.Close()) }()

	samples := make([]float64, 4)
	region := must(node.Register(pattern.Bytes(samples)))
	key := must(region.Grant(0, len(region.Bytes()), darter.Write)).Key()

	const filled = 1
	check(client.PutNotify(ctx, key.At(8), pattern.Bytes([]float64{1.5, 2.5}), filled))

	must(server.Recv(ctx, filled, nil))
	check(region.Close()) // which revokes the grant, and leaves the slice
	fmt.Println(samples)
	// Output: [0 1.5 2.5 0]
}

// The owner of a counter and its peers take tickets from it.
func ExamplePeer_FetchAdd() {
	ctx := context.Background()
	node, client, _ := loopback(ctx)
	defer func() { check(node.Close()) }()

	region := must(node.Alloc(8))
	counter := &pattern.Numbers[uint64](region.Bytes())[0]
	at := must(region.Grant(0, 8, darter.Atomic)).Key().At(0)

	fmt.Println(must(client.FetchAdd(ctx, at, 1)))
	fmt.Println(atomic.AddUint64(counter, 1) - 1)
	fmt.Println(must(client.FetchAdd(ctx, at, 1)))
	// Output:
	// 0
	// 1
	// 2
}

// One request reads a column of a peer's matrix.
func ExamplePeer_GetPattern() {
	ctx := context.Background()
	node, client, _ := loopback(ctx)
	defer func() { check(node.Close()) }()

	matrix := []byte("abcd" + "efgh" + "ijkl")
	key := must(must(node.Register(matrix)).Grant(0, len(matrix), darter.Read)).Key()

	column := pattern.MustCompile(pattern.Strided{Count: 3, Block: 1, Stride: 4})
	third := make([]byte, column.Size())
	check(client.GetPattern(ctx, third, nil, key.At(2), column))
	fmt.Printf("%s\n", third)
	// Output: cgk
}
