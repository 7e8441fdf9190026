package dat_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/provider/iwarp"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func checked[T any](value T, err error) T {
	check(err)
	return value
}

// A client connects to a service point, and sends a message. They are usually in two processes, and get
// their adapters by name from [dat.Open].
func Example() {
	ctx, address := context.Background(), netip.MustParseAddr("127.0.0.1")
	open := func() (*dat.IA, *dat.EVD, *dat.EP, *dat.LMR) {
		ia := checked(dat.NewIA(checked(iwarp.Open(iwarp.Options{})), dat.IAOptions{Addr: address}))
		pz, evd := checked(ia.NewPZ()), checked(ia.NewEVD(dat.EVDOptions{}))
		ep := checked(ia.NewEP(dat.EPOptions{PZ: pz, RecvEVD: evd, RequestEVD: evd, ConnectEVD: evd}))
		return ia, evd, ep, checked(pz.Alloc(64, dat.LMROptions{Privileges: dat.LocalWrite}))
	}
	next := func(evd *dat.EVD) dat.Event {
		var event dat.Event
		_, err := evd.Wait(ctx, 1, &event)
		check(err)
		return event
	}
	server, serverEvents, serverEP, inbox := open()
	client, clientEvents, clientEP, outbox := open()

	point := checked(server.NewPSP(serverEvents, dat.PSPOptions{}))
	check(serverEP.PostRecv(1, 0, inbox.Slice(0, 64)))
	check(clientEP.Connect(address, checked(point.Query()).Qualifier, dat.ConnectOptions{}))
	check(next(serverEvents).Detail.CR.Accept(serverEP, nil))
	fmt.Println(next(serverEvents).Kind, next(clientEvents).Kind)

	check(clientEP.PostSend(2, dat.Suppress, outbox.Slice(0, copy(outbox.Bytes(), "hello"))))
	check(clientEP.Disconnect())
	message := next(serverEvents)
	fmt.Println(message.Op, message.Status, string(inbox.Bytes()[:message.Len]))
	fmt.Println(next(serverEvents).Kind, next(clientEvents).Kind)

	check(client.Abort()) // which closes all of its objects
	check(server.Abort())
	// Output:
	// established established
	// recv success hello
	// disconnected disconnected
}
