package dat_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/provider/iwarp"
)

// An end is an endpoint with an adapter of its own, and one dispatcher for all events.
type end struct {
	ia  *dat.IA
	pz  *dat.PZ
	evd *dat.EVD
	ep  *dat.EP
}

var loopbackAddr = netip.MustParseAddr("127.0.0.1")

func newEnd() *end {
	e := &end{ia: checked(dat.NewIA(checked(iwarp.Open(iwarp.Options{})), dat.IAOptions{Addr: loopbackAddr}))}
	e.pz, e.evd = checked(e.ia.NewPZ()), checked(e.ia.NewEVD(dat.EVDOptions{}))
	e.ep = checked(e.ia.NewEP(dat.EPOptions{PZ: e.pz, RecvEVD: e.evd, RequestEVD: e.evd, ConnectEVD: e.evd}))
	return e
}

func (e *end) close() { check(e.ia.Abort()) }

// next waits for one event.
func (e *end) next() (event dat.Event) {
	checked(e.evd.Wait(context.Background(), 1, &event))
	return event
}

func (e *end) connectTo(server *end) {
	point := checked(server.ia.NewPSP(server.evd, dat.PSPOptions{}))
	check(e.ep.Connect(loopbackAddr, checked(point.Query()).Qualifier, dat.ConnectOptions{}))
	check(server.next().Detail.CR.Accept(server.ep, nil))
	server.next() // EventEstablished, at both ends
	e.next()
}

// An adapter closes gracefully only after its objects. Every error has one of DAT's codes.
func ExampleIA() {
	ia := checked(dat.NewIA(checked(iwarp.Open(iwarp.Options{})), dat.IAOptions{}))
	pz := checked(ia.NewPZ())
	fmt.Println(checked(ia.Query()).Transport, errors.Is(ia.Close(), dat.ErrInvalidState))
	fmt.Println(pz.Close(), ia.Close())
	// Output:
	// iwarp true
	// <nil> <nil>
}

// An endpoint writes and reads a peer's region while the peer does nothing.
func ExampleEP() {
	client, server := newEnd(), newEnd()
	defer client.close()
	defer server.close()
	client.connectTo(server)

	shared := checked(server.pz.Register([]byte("hello, _____"), dat.LMROptions{Privileges: dat.AllPrivileges}))
	whole, blank := shared.Remote(0, 12), shared.Remote(7, 5) // The server passes these on.

	local := checked(client.pz.Alloc(5+12, dat.LMROptions{Privileges: dat.LocalWrite}))
	check(client.ep.PostWrite(1, dat.Suppress, blank, local.Slice(0, copy(local.Bytes(), "world"))))
	check(client.ep.PostRead(2, 0, whole, local.Slice(5, 12)))
	event := client.next()
	fmt.Printf("%d, %v: %s\n", event.Cookie, event.Status, local.Bytes()[5:])
	// Output: 2, success: hello, world
}

// A remote region opens one word of a local one that peers can't otherwise reach.
func ExampleRMR() {
	client, server := newEnd(), newEnd()
	defer client.close()
	defer server.close()
	client.connectTo(server)

	memory := checked(server.pz.Register([]byte("secret public"), dat.LMROptions{}))
	rmr := checked(server.pz.NewRMR(dat.ScopePZ))
	word := checked(rmr.Bind(server.ep, dat.Binding{LMR: memory, Local: memory.Slice(7, 6), Privileges: dat.RemoteRead}, 1, 0))
	fmt.Println("bound:", server.next().Status)

	local := checked(client.pz.Alloc(word.Len, dat.LMROptions{Privileges: dat.LocalWrite}))
	check(client.ep.PostRead(2, 0, word, local.Slice(0, word.Len)))
	fmt.Printf("%v: %s\n", client.next().Status, local.Bytes())
	// Output:
	// bound: success
	// success: public
}

// A service point's program sees a client's private data, and can turn it down with a reason.
func ExampleServicePoint() {
	client, server := newEnd(), newEnd()
	defer client.close()
	defer server.close()

	point := checked(server.ia.NewPSP(server.evd, dat.PSPOptions{}))
	check(client.ep.Connect(loopbackAddr, checked(point.Query()).Qualifier, dat.ConnectOptions{PrivateData: []byte("version 1")}))
	request := server.next().Detail.CR
	check(request.Reject(fmt.Appendf(nil, "%s is too old", checked(request.Query()).PrivateData)))

	event := client.next()
	fmt.Printf("%v: %s\n", event.Kind == dat.EventPeerRejected, event.Detail.PrivateData)
	// Output: true: version 1 is too old
}

// An endpoint takes its receives from a pool, which others of its zone could share.
func ExampleSRQ() {
	client, server := newEnd(), newEnd()
	defer client.close()
	defer server.close()

	srq := checked(server.pz.NewSRQ(dat.SRQOptions{}))
	pool := checked(server.pz.Alloc(4*64, dat.LMROptions{Privileges: dat.LocalWrite}))
	for i := range 4 {
		check(srq.PostRecv(uint64(i), pool.Slice(64*i, 64)))
	}
	server.ep = checked(server.ia.NewEP(dat.EPOptions{PZ: server.pz, SRQ: srq, RecvEVD: server.evd, ConnectEVD: server.evd}))
	client.connectTo(server)

	text := checked(client.pz.Register([]byte("hello"), dat.LMROptions{}))
	check(client.ep.PostSend(0, dat.Suppress, text.Slice(0, 5)))
	event := server.next()
	fmt.Printf("%s, with %d receives left\n", pool.Bytes()[64*event.Cookie:][:event.Len], checked(srq.Query()).Available)
	// Output: hello, with 3 receives left
}

// A dispatcher also carries the program's own events. Dequeue polls it.
func ExampleEVD() {
	e := newEnd()
	defer e.close()

	check(e.evd.Post(7))
	var event dat.Event
	check(e.evd.Dequeue(&event))
	fmt.Println(event.Cookie, errors.Is(e.evd.Dequeue(&event), dat.ErrQueueEmpty))
	// Output: 7 true
}

// One wait serves several dispatchers, which their cookies tell apart.
func ExampleCNO() {
	e := newEnd()
	defer e.close()

	cno := checked(e.ia.NewCNO())
	var dispatchers [3]*dat.EVD
	for i := range dispatchers {
		dispatchers[i] = checked(e.ia.NewEVD(dat.EVDOptions{CNO: cno}))
		dispatchers[i].SetCookie(uint64(i))
	}
	check(dispatchers[2].Post(7))

	var event dat.Event
	evd := checked(cno.Wait(context.Background()))
	check(evd.Dequeue(&event))
	fmt.Println("dispatcher", evd.Cookie(), "has event", event.Cookie)
	// Output: dispatcher 2 has event 7
}
