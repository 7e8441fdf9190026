package verbs_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

// The examples pass errors to must and check, which panic.

// This sends one message. Its two ends would usually be in two programs.
func Example() {
	ctx := context.Background()
	device := must(iwarp.Open(iwarp.Options{}))
	pd := must(device.NewPD())
	cq := must(device.NewCQ(verbs.CQOptions{}))
	client := must(pd.NewQP(verbs.QPOptions{SendCQ: cq}))
	server := must(pd.NewQP(verbs.QPOptions{SendCQ: cq}))

	// The receive is posted before a message can come.
	inbox := must(pd.Alloc(4096, verbs.MROptions{Access: verbs.LocalWrite}))
	must(server.PostRecv([]verbs.RecvRequest{{Local: []verbs.Piece{inbox.Slice(0, 4096)}}}))

	listener := must(device.Listen("127.0.0.1:0", verbs.ListenOptions{}))
	accepted := make(chan error)
	go func() { accepted <- must(listener.Next(ctx)).Accept(ctx, server, verbs.ConnOptions{}) }()
	must(client.Connect(ctx, listener.Addr().String(), verbs.ConnOptions{}))
	check(<-accepted)

	must(client.PostSend([]verbs.SendRequest{{Op: verbs.OpSend, Flags: verbs.Unsignalled, Inline: []byte("hello")}}))
	completions := make([]verbs.Completion, 16)
	for _, c := range completions[:must(cq.Wait(ctx, completions))] {
		fmt.Printf("%v, %v: %s\n", c.Op, c.Status, inbox.Bytes()[:c.Len])
	}

	check(errors.Join(listener.Close(), client.Close(), server.Close(), inbox.Close(), cq.Close(), pd.Close(), device.Close()))
	// Output: receive, success: hello
}

// An end is a queue pair with a device of its own.
type end struct {
	device *verbs.Device
	pd     *verbs.PD
	cq     *verbs.CQ
	qp     *verbs.QP
}

func newEnd() *end {
	e := &end{device: must(iwarp.Open(iwarp.Options{}))}
	e.pd, e.cq = must(e.device.NewPD()), must(e.device.NewCQ(verbs.CQOptions{}))
	e.qp = must(e.pd.NewQP(verbs.QPOptions{SendCQ: e.cq}))
	return e
}

func (e *end) close() { check(errors.Join(e.qp.Close(), e.cq.Close(), e.pd.Close(), e.device.Close())) }

// next waits for one completion.
func (e *end) next() verbs.Completion {
	var one [1]verbs.Completion
	must(e.cq.Wait(context.Background(), one[:]))
	return one[0]
}

func connect(client *verbs.QP, server *verbs.QP, serverDevice *verbs.Device) {
	ctx := context.Background()
	listener := must(serverDevice.Listen("127.0.0.1:0", verbs.ListenOptions{}))
	accepted := make(chan error)
	go func() { accepted <- must(listener.Next(ctx)).Accept(ctx, server, verbs.ConnOptions{}) }()
	must(client.Connect(ctx, listener.Addr().String(), verbs.ConnOptions{}))
	check(errors.Join(<-accepted, listener.Close()))
}

func connectedEnds() (client, server *end) {
	client, server = newEnd(), newEnd()
	connect(client.qp, server.qp, server.device)
	return client, server
}

// A peer writes and reads a region while its owner does nothing.
func ExampleMR() {
	client, server := connectedEnds()
	defer client.close()
	defer server.close()

	shared := must(server.pd.Register([]byte("hello, _____"), verbs.MROptions{
		Access: verbs.LocalWrite | verbs.RemoteRead | verbs.RemoteWrite,
	}))
	remote := shared.Remote(0) // The server passes this on, in a message or in private data.

	local := must(client.pd.Alloc(12, verbs.MROptions{Access: verbs.LocalWrite}))
	must(client.qp.PostSend([]verbs.SendRequest{
		{Op: verbs.OpWrite, Flags: verbs.Unsignalled, Inline: []byte("world"), Remote: remote.At(7)},
		{Op: verbs.OpRead, Local: []verbs.Piece{local.Slice(0, 12)}, Remote: remote},
	}))
	fmt.Printf("%v: %s\n", client.next().Status, local.Bytes())

	check(errors.Join(local.Close(), shared.Close()))
	// Output: success: hello, world
}

// Each fetch-and-add draws a ticket from a counter in the peer's memory.
func ExampleQP_PostSend() {
	client, server := connectedEnds()
	defer client.close()
	defer server.close()

	counter := must(server.pd.Alloc(8, verbs.MROptions{Access: verbs.LocalWrite | verbs.RemoteAtomic}))
	tickets := must(client.pd.Alloc(3*8, verbs.MROptions{Access: verbs.LocalWrite}))
	var batch []verbs.SendRequest
	for i := range 3 {
		batch = append(batch, verbs.SendRequest{
			ID: uint64(i), Op: verbs.OpFetchAdd, Add: 10,
			Local: []verbs.Piece{tickets.Slice(8*i, 8)}, Remote: counter.Remote(0),
		})
	}
	for range must(client.qp.PostSend(batch)) {
		id := client.next().ID
		fmt.Println("request", id, "drew", binary.NativeEndian.Uint64(tickets.Bytes()[8*id:]))
	}

	check(errors.Join(tickets.Close(), counter.Close()))
	// Output:
	// request 0 drew 0
	// request 1 drew 10
	// request 2 drew 20
}

// One request writes the diagonal of a matrix into a column of the peer's.
func ExampleSendRequest_patterns() {
	client, server := connectedEnds()
	defer client.close()
	defer server.close()

	ours := must(client.pd.Register([]byte("abc"+"def"+"ghi"), verbs.MROptions{}))
	theirs := must(server.pd.Register([]byte("...\n...\n...\n"), verbs.MROptions{Access: verbs.LocalWrite | verbs.RemoteWrite}))
	must(server.qp.PostRecv(make([]verbs.RecvRequest, 1))) // for the news that the bytes are there

	diagonal := pattern.MustCompile(pattern.Strided{Count: 3, Block: 1, Stride: 4})
	upwards := pattern.MustCompile(pattern.Strided{Count: 3, Block: 1, Stride: -4})
	must(client.qp.PostSend([]verbs.SendRequest{{
		Op:    verbs.OpWriteImmediate,
		Local: []verbs.Piece{ours.Slice(0, 9)}, LocalPattern: diagonal,
		Remote: theirs.Remote(1), RemotePattern: upwards,
	}}))
	fmt.Println(client.next().Len, "bytes written")
	server.next()
	fmt.Print(string(theirs.Bytes()))

	check(errors.Join(ours.Close(), theirs.Close()))
	// Output:
	// 3 bytes written
	// .i.
	// .e.
	// .a.
}

// A window lends part of a region, and takes it back.
func ExampleMW() {
	client, server := connectedEnds()
	defer client.close()
	defer server.close()

	region := must(server.pd.Register([]byte("secret public secret"), verbs.MROptions{Access: verbs.BindWindows}))
	window := must(server.pd.NewMW(verbs.MWOptions{}))
	lent := region.Slice(7, 6)
	remote := verbs.Remote{Addr: lent.Addr, Key: window.NextKey()}
	must(server.qp.PostSend([]verbs.SendRequest{
		{Op: verbs.OpBind, Window: window, Key: remote.Key, Local: []verbs.Piece{lent}, Access: verbs.RemoteRead},
	}))
	fmt.Println("bind:", server.next().Status)

	local := must(client.pd.Alloc(6, verbs.MROptions{Access: verbs.LocalWrite}))
	read := []verbs.SendRequest{{Op: verbs.OpRead, Local: []verbs.Piece{local.Slice(0, 6)}, Remote: remote}}
	must(client.qp.PostSend(read))
	fmt.Printf("read: %v, %s\n", client.next().Status, local.Bytes())

	must(server.qp.PostSend([]verbs.SendRequest{{Op: verbs.OpInvalidate, Key: remote.Key}}))
	fmt.Println("invalidate:", server.next().Status)
	must(client.qp.PostSend(read))
	fmt.Println("read:", client.next().Status)

	check(errors.Join(local.Close(), window.Close(), region.Close()))
	// Output:
	// bind: success
	// read: success, public
	// invalidate: success
	// read: remote access error
}

// An armed queue signals a channel, which can be one case of a select.
func ExampleCQ_Arm() {
	client, server := connectedEnds()
	defer client.close()
	defer server.close()

	must(server.qp.PostRecv([]verbs.RecvRequest{{ID: 42}}))
	must(client.qp.PostSend([]verbs.SendRequest{{Op: verbs.OpSend}}))

	completions := make([]verbs.Completion, 16)
	for {
		// Polling after arming finds whatever came too early to signal.
		check(server.cq.Arm(verbs.ArmNext))
		if must(server.cq.Poll(completions)) > 0 {
			break
		}
		<-server.cq.Notified()
	}
	fmt.Println(completions[0].Op, completions[0].ID)
	// Output: receive 42
}

// Two connections draw on one pool of receives.
func ExampleSRQ() {
	server := newEnd()
	defer server.close()
	srq := must(server.pd.NewSRQ(verbs.SRQOptions{}))
	pool := must(server.pd.Alloc(2*64, verbs.MROptions{Access: verbs.LocalWrite}))
	for i := range 2 {
		must(srq.PostRecv([]verbs.RecvRequest{{ID: uint64(i), Local: []verbs.Piece{pool.Slice(64*i, 64)}}}))
	}

	for _, greeting := range []string{"hello", "good day"} {
		client, qp := newEnd(), must(server.pd.NewQP(verbs.QPOptions{SendCQ: server.cq, SRQ: srq}))
		connect(client.qp, qp, server.device)
		must(client.qp.PostSend([]verbs.SendRequest{{Op: verbs.OpSend, Inline: []byte(greeting)}}))
		c := server.next()
		fmt.Printf("buffer %d: %s\n", c.ID, pool.Bytes()[64*c.ID:][:c.Len])
		client.close()
		check(qp.Close())
	}

	check(errors.Join(srq.Close(), pool.Close()))
	// Output:
	// buffer 0: hello
	// buffer 1: good day
}

// A listener sees a client's private data, and can turn it down with a reason.
func ExampleListener() {
	ctx := context.Background()
	client, server := newEnd(), newEnd()
	defer client.close()
	defer server.close()

	listener := must(server.device.Listen("127.0.0.1:0", verbs.ListenOptions{}))
	answered := make(chan error)
	go func() {
		request := must(listener.Next(ctx))
		answered <- request.Reject(fmt.Appendf(nil, "%s is too old", request.Info().PrivateData))
	}()
	_, err := client.qp.Connect(ctx, listener.Addr().String(), verbs.ConnOptions{PrivateData: []byte("version 1")})
	if rejection, ok := errors.AsType[*verbs.RejectError](err); ok {
		fmt.Printf("%v: %q\n", rejection, rejection.PrivateData)
	}

	check(errors.Join(<-answered, listener.Close()))
	// Output: rejected by the listener: "version 1 is too old"
}

func ExampleDevice_NextEvent() {
	client, server := connectedEnds()
	defer server.close()

	client.close()
	event := must(server.device.NextEvent(context.Background()))
	fmt.Printf("%v; the state is now %q\n", event.Kind, event.QP.Query().State)
	// Output: disconnected; the state is now "error"
}
