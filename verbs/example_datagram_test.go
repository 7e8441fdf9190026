package verbs_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// A client finds a service by its address, and sends it a datagram. The server answers
// whoever that came from.
func ExampleAH() {
	ctx := context.Background()
	device := must(shm.Open(shm.Options{}))
	pd := must(device.NewPD())
	cq := must(device.NewCQ(verbs.CQOptions{}))

	// A receive needs room for the header too.
	size := verbs.GRHSize + device.Limits().DatagramSize
	inbox := must(pd.Alloc(2*size, verbs.MROptions{Access: verbs.LocalWrite}))
	ready := func(offset int) *verbs.QP {
		qp := must(pd.NewQP(verbs.QPOptions{Type: verbs.Datagram, SendCQ: cq}))
		must(qp.PostRecv([]verbs.RecvRequest{{ID: uint64(offset), Local: []verbs.Piece{inbox.Slice(offset, size)}}}))
		check(qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToReceive}, verbs.AttrState))
		check(qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToSend}, verbs.AttrState))
		return qp
	}
	client, server := ready(0), ready(size)
	receive := func() (verbs.Completion, []byte) {
		var one [1]verbs.Completion
		must(cq.Wait(ctx, one[:]))
		received := inbox.Bytes()[one[0].ID:][:one[0].Len]
		fmt.Printf("%s\n", received[verbs.GRHSize:])
		return one[0], received
	}

	listener := must(device.Listen("127.0.0.1:0", verbs.ListenOptions{Type: verbs.Datagram}))
	accepted := make(chan error)
	go func() { accepted <- must(listener.Next(ctx)).Accept(ctx, server, verbs.ConnOptions{}) }()
	service := must(device.Resolve(ctx, listener.Addr().String(), verbs.ConnOptions{}))
	check(<-accepted)

	there := verbs.Destination{AH: must(pd.NewAH(service.Path)), QPN: service.QPN, QKey: service.QKey}
	must(client.PostSend([]verbs.SendRequest{{Op: verbs.OpSend, Flags: verbs.Unsignalled, Inline: []byte("ping"), To: there}}))

	c, received := receive()
	back := verbs.Destination{AH: must(pd.NewAH(must(verbs.ReturnPath(c, received)))), QPN: c.SourceQPN, QKey: verbs.OwnQKey}
	must(server.PostSend([]verbs.SendRequest{{Op: verbs.OpSend, Flags: verbs.Unsignalled, Inline: []byte("pong"), To: back}}))
	receive()

	check(errors.Join(listener.Close(), client.Close(), server.Close(), there.AH.Close(), back.AH.Close(),
		inbox.Close(), cq.Close(), pd.Close(), device.Close()))
	// Output:
	// ping
	// pong
}
