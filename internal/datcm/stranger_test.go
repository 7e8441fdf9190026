//go:build linux

package datcm

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	wire "github.com/darter-rdma/darter/internal/wire/datcm"
	"github.com/darter-rdma/darter/verbs"
)

func addressOf(ln Listener) string {
	return netip.AddrPortFrom(loopback, uint16(ln.Qualifier())).String()
}

func dialTCP(t *testing.T, ln Listener, first []byte) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addressOf(ln))
	rig.Check(t, err)
	rig.CloseAtEnd(t, conn)
	_, err = conn.Write(first)
	rig.Check(t, err, conn.SetDeadline(time.Now().Add(rig.Patience)))
	return conn
}

// rest returns what comes before the listener hangs up.
func rest(t *testing.T, conn net.Conn) []byte {
	t.Helper()
	b, err := io.ReadAll(conn)
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		t.Fatal("the listener didn't hang up")
	}
	return b
}

func TestStrangersAtASocket(t *testing.T) {
	t.Parallel()
	w := way{"scm", "shm"}
	client, server := w.node(t).endpoint(verbs.Reliable), w.node(t).endpoint(verbs.Reliable)
	ln := server.listen()
	equal(t, "the answer to another protocol", len(rest(t, dialTCP(t, ln, []byte("GET / HTTP/1.1\r\n\r\n")))), 0)
	equal(t, "the answer out of turn", len(rest(t, dialTCP(t, ln, (&wire.Message{Kind: wire.Ready}).Append(nil)))), 0)
	answer, err := wire.Parse(rest(t, dialTCP(t, ln, []byte("DATx\xff\x01\x00\x00"))))
	rig.Check(t, err)
	equal(t, "the answer to another version", answer.Kind, wire.Refuse)

	err = way{"scm", "roce"}.node(t).endpoint(verbs.Reliable).connect(rig.Context(t), ln.Qualifier(), "")
	if rig.Is(t, err, verbs.ErrRefused); !strings.Contains(err.Error(), "the same transport") {
		t.Errorf("%q names no cure", err)
	}
	rig.Is(t, way{"cma", "iwarp"}.node(t).endpoint(verbs.Reliable).connect(rig.Context(t), ln.Qualifier(), ""), verbs.ErrRefused)

	// A request whose address is nonsense fails only its own Accept.
	dialTCP(t, ln, (&wire.Message{Kind: wire.Request, Qualifier: ln.Qualifier(), Wire: "shm"}).Append(nil))
	rig.Is(t, server.accept(rig.Context(t), next(t, ln), ""), verbs.ErrInvalid)

	oldest := dialTCP(t, ln, []byte("DAT"))
	for range maxGreetings {
		dialTCP(t, ln, nil)
	}
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout*9/10)
	defer cancel()
	rig.Check(t, join(ctx, client, server, ln))
	equal(t, "the answer to silence", len(rest(t, oldest)), 0)
}

func TestStrangersDatagrams(t *testing.T) {
	rig.Each(t, []way{{"ucm", "shm"}, {"ucm", "roce"}}, func(t *testing.T, w way) {
		ctx, clients, server := rig.Context(t), w.node(t), w.node(t).endpoint(verbs.Reliable)
		ln, stranger := server.listen(), clients.endpoint(verbs.Datagram)
		service, err := clients.device.Resolve(ctx, addressOf(ln), verbs.ConnOptions{})
		rig.Check(t, err)
		ah, err := clients.pd.NewAH(service.Path)
		rig.Check(t, err)
		rig.CloseAtEnd(t, ah)
		for _, text := range []string{"", "DATx", string((&wire.Message{Kind: wire.Ready, From: 1, To: 1}).Append(nil))} {
			rig.Check(t, stranger.send(text, verbs.Destination{AH: ah, QPN: service.QPN, QKey: service.QKey}))
			_, err := stranger.succeed(ctx, 1)
			rig.Check(t, err)
		}
		rig.Eventually(t, "all are dropped", func() bool { return server.Counters()["cm_err_unexpected"] == 3 })
		rig.Check(t, join(ctx, clients.endpoint(verbs.Reliable), server, ln))
	})
}

// What other DAT providers see of cma is what a program on plain verbs sees.
func TestCMAOnTheWire(t *testing.T) {
	t.Parallel()
	ctx, ours, theirs := rig.Context(t), way{"cma", "roce"}.node(t), way{"cma", "roce"}.node(t)
	ln, qp := ours.listen(), theirs.endpoint(verbs.Reliable).qp
	result := aside(func() error {
		_, err := qp.Connect(ctx, addressOf(ln), verbs.ConnOptions{PrivateData: []byte("may I")})
		return err
	})
	r := next(t, ln)
	equal(t, "the request", string(r.Peer().PrivateData), "may I")
	rig.Check(t, r.Reject([]byte("no")))
	rejection, ok := errors.AsType[*verbs.RejectError](result())
	if !ok || string(rejection.PrivateData) != "\x02\x00\x02\x00no" {
		t.Errorf("got the rejection %+v", rejection)
	}

	// A listener that knows nothing of the mark gets no message.
	plain, err := theirs.device.Listen("127.0.0.1:0", verbs.ListenOptions{})
	rig.Check(t, err)
	rig.CloseAtEnd(t, plain)
	client := ours.endpoint(verbs.Datagram)
	result = aside(func() error { return client.connect(ctx, uint64(plain.Addr().Port()), "") })
	request, err := plain.Next(ctx)
	rig.Check(t, err)
	rig.Check(t, request.Accept(ctx, qp, verbs.ConnOptions{}))
	rig.Is(t, result(), verbs.ErrRefused)
}

func TestSocketReportsDeath(t *testing.T) {
	w := way{"scm", "roce"}
	role := rig.Declare(t, "client", func(parent *rig.Pipe) {
		rig.Check(t, w.node(t).endpoint(verbs.Reliable).connect(rig.Context(t), rig.Hear[uint64](parent), ""))
		parent.Linger()
	})
	ctx, server, client := rig.Context(t), w.node(t).endpoint(verbs.Reliable), role.Start()
	ln := server.listen()
	rig.Tell(client.Pipe, ln.Qualifier())
	rig.Check(t, server.accept(ctx, next(t, ln), ""))
	client.Kill()
	rig.Check(t, server.awaitEnd(ctx), server.conn.Close(ctx))
}

func TestCloseGivesUpOnAFrozenPeer(t *testing.T) {
	role := rig.Declare(t, "client", func(parent *rig.Pipe) {
		client := way{rig.Hear[string](parent), "roce"}.node(t).endpoint(verbs.Reliable)
		rig.Check(t, client.connect(rig.Context(t), rig.Hear[uint64](parent), ""), client.awaitEnd(rig.Context(t)))
	})
	for _, method := range []string{"scm", "ucm"} {
		server, client := way{method, "roce"}.node(t).endpoint(verbs.Reliable), role.Start()
		ln := server.listen()
		rig.Tell(client.Pipe, method)
		rig.Tell(client.Pipe, ln.Qualifier())
		rig.Check(t, server.accept(rig.Context(t), next(t, ln), ""))
		client.Freeze()
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
		rig.Is(t, server.conn.Close(ctx), context.DeadlineExceeded)
		cancel()
		client.Thaw()
		client.Wait() // it has heard all the same
	}
}

func TestFullBacklogHoldsClientsBack(t *testing.T) {
	t.Parallel()
	w := way{"ucm", "shm"}
	ctx, client, server := rig.Context(t), w.node(t).endpoint(verbs.Reliable), w.node(t).endpoint(verbs.Reliable)
	ln := server.listen()
	for range backlog {
		ln.(*listener).ready <- &request{base: &server.Manager.(*ucm).base, line: new(datagramLine)}
	}
	connected := aside(func() error { return client.connect(ctx, ln.Qualifier(), "") })
	rig.Eventually(t, "the client is told to wait", func() bool { return client.Counters()["cm_mra_rx"] > 0 })
	for range backlog {
		next(t, ln).Refuse()
	}
	rig.Check(t, server.accept(ctx, next(t, ln), ""), connected())
}
