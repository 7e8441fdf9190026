package darter_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/darter-rdma/darter"
)

// A server has connections for its 32 busiest clients only. The clients need no option.
func ExampleSharing() {
	ctx := context.Background()
	server := must(darter.Open(darter.Options{Sharing: &darter.Sharing{Budget: 32}}))
	clients := must(darter.Open(darter.Options{}))
	defer func() { check(errors.Join(clients.Close(), server.Close())) }()

	ln := must(server.Listen("127.0.0.1:0"))
	for range 3 {
		must(clients.Dial(ctx, ln.Addr().String()))
		must(ln.Accept(ctx))
	}
	fmt.Printf("%+v\n", server.PeerCounts())
	// Output: {Open:3 Shared:3 Promoted:0}
}
