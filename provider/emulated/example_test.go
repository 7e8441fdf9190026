package emulated_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	"github.com/darter-rdma/darter/provider/emulated"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// A device connects to itself, and writes to its own memory. Only the opening differs from any other provider.
func Example() {
	over := must(roce.Open(roce.Options{Addr: netip.MustParseAddr("127.0.0.1")}))
	defer over.Close()
	device := must(emulated.Open(over, emulated.Options{}))
	defer device.Close()

	pd := must(device.NewPD())
	defer pd.Close()
	cq := must(device.NewCQ(verbs.CQOptions{}))
	defer cq.Close()
	memory := must(pd.Register([]byte("hello....."), verbs.MROptions{Access: verbs.LocalWrite | verbs.RemoteWrite}))
	defer memory.Close()
	client, server := must(pd.NewQP(verbs.QPOptions{SendCQ: cq})), must(pd.NewQP(verbs.QPOptions{SendCQ: cq}))
	defer client.Close()
	defer server.Close()

	ctx := context.Background()
	ln := must(device.Listen("127.0.0.1:0", verbs.ListenOptions{}))
	defer ln.Close()
	accepted := make(chan error)
	go func() { accepted <- must(ln.Next(ctx)).Accept(ctx, server, verbs.ConnOptions{}) }()
	must(client.Connect(ctx, ln.Addr().String(), verbs.ConnOptions{}))
	if err := <-accepted; err != nil {
		log.Fatal(err)
	}

	must(client.PostSend([]verbs.SendRequest{{Op: verbs.OpWrite, Local: []verbs.Piece{memory.Slice(0, 5)}, Remote: memory.Remote(5)}}))
	var done [1]verbs.Completion
	must(cq.Wait(ctx, done[:]))
	fmt.Println(device.Wire(), done[0].Status, string(memory.Bytes()))
	// Output: emulated/roce success hellohello
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
