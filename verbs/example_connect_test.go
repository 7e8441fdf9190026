package verbs_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// A program asks what its device can do, and closes what it made before the device itself.
func ExampleDevice() {
	device := must(shm.Open(shm.Options{}))
	fmt.Println(device.Transport(), "has atomics:", device.Capabilities().Atomics)

	_, err := device.NewCQ(verbs.CQOptions{Depth: device.Limits().CQDepth + 1})
	fmt.Println("past a limit:", errors.Is(err, verbs.ErrLimit))

	pd := must(device.NewPD())
	fmt.Println("in use:", errors.Is(device.Close(), verbs.ErrInUse))
	check(errors.Join(pd.Close(), device.Close()))
	// Output:
	// shm has atomics: true
	// past a limit: true
	// in use: true
}

// Two queue pairs connect out of band, with no listener. Their programs would usually trade the
// addresses over a socket, or through a job's launcher.
func ExampleQP_Modify() {
	device := must(shm.Open(shm.Options{}))
	pd, cq := must(device.NewPD()), must(device.NewCQ(verbs.CQOptions{}))
	a, b := must(pd.NewQP(verbs.QPOptions{SendCQ: cq})), must(pd.NewQP(verbs.QPOptions{SendCQ: cq}))

	for qp, peer := range map[*verbs.QP]verbs.QPAddress{a: must(b.Address()), b: must(a.Address())} {
		check(qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToReceive, Peer: peer}, verbs.AttrState|verbs.AttrPeer))
		check(qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToSend}, verbs.AttrState))
	}

	memory := must(pd.Alloc(5, verbs.MROptions{Access: verbs.LocalWrite | verbs.RemoteWrite}))
	must(a.PostSend([]verbs.SendRequest{{Op: verbs.OpWrite, Inline: []byte("hello"), Remote: memory.Remote(0)}}))
	var done [1]verbs.Completion
	must(cq.Wait(context.Background(), done[:]))
	fmt.Printf("%v: %s\n", done[0].Status, memory.Bytes())

	check(errors.Join(a.Close(), b.Close(), memory.Close(), cq.Close(), pd.Close(), device.Close()))
	// Output: success: hello
}

// A TCP connection that began with a protocol of the program's own goes on as an RDMA one.
func ExampleQP_ConnectSocket() {
	ctx := context.Background()
	client, server := newEnd(), newEnd()
	defer client.close()
	defer server.close()

	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	accepted := make(chan error)
	go func() {
		conn := must(listener.AcceptTCP())
		must(conn.Write([]byte("upgrade")))
		accepted <- must(server.device.AwaitRequest(ctx, conn)).Accept(ctx, server.qp, verbs.ConnOptions{})
	}()

	conn, greeting := must(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))), make([]byte, 7)
	must(io.ReadFull(conn, greeting)) // Nothing may be left unread.
	must(client.qp.ConnectSocket(ctx, conn, verbs.ConnOptions{}))
	check(errors.Join(<-accepted, listener.Close()))
	fmt.Printf("%s: %v\n", greeting, client.qp.Query().State)
	// Output: upgrade: ready to send
}
