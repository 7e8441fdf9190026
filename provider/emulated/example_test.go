package emulated_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/netip"

	"github.com/darter-rdma/darter/provider/emulated"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// A device connects to itself, and writes to its own memory. Only the opening differs from any other provider.
func Example() {
	over := must(roce.Open(roce.Options{Addr: netip.MustParseAddr("127.0.0.1")}))
	defer release(over)
	device := must(emulated.Open(over, emulated.Options{}))
	defer release(device)

	pd := must(device.NewPD())
	defer release(pd)
	cq := must(device.NewCQ(verbs.CQOptions{}))
	defer release(cq)
	memory := must(pd.Register([]byte("hello....."), verbs.MROptions{Access: verbs.LocalWrite | verbs.RemoteWrite}))
	defer release(memory)
	client, server := must(pd.NewQP(verbs.QPOptions{SendCQ: cq})), must(pd.NewQP(verbs.QPOptions{SendCQ: cq}))
	defer release(client)
	defer release(server)

	ctx := context.Background()
	ln := must(device.Listen("127.0.0.1:0", verbs.ListenOptions{}))
	defer release(ln)
	accepted := make(chan error)
	go func() { accepted <- must(ln.Next(ctx)).Accept(ctx, server, verbs.ConnOptions{}) }()
	must(client.Connect(ctx, ln.Addr().String(), verbs.ConnOptions{}))
	check(<-accepted)

	must(client.PostSend([]verbs.SendRequest{{Op: verbs.OpWrite, Local: []verbs.Piece{memory.Slice(0, 5)}, Remote: memory.Remote(5)}}))
	var done [1]verbs.Completion
	must(cq.Wait(ctx, done[:]))
	fmt.Println(device.Wire(), done[0].Status, string(memory.Bytes()))
	// Output: emulated/roce success hellohello
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func release(object io.Closer) { check(object.Close()) }
