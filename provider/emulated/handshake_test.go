//go:build linux

package emulated_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

func TestLostDatagramsAreMadeUpFor(t *testing.T) {
	const losses = 3
	for name, c := range map[string]struct {
		kind     wire.Kind
		byServer bool
		least    int // that must have been sent
	}{
		"request": {wire.Request, false, losses + 1}, "acceptance": {wire.Accept, true, losses + 1}, "confirmation": {wire.Pong, false, 1},
		"leave": {wire.Leave, false, losses + 1}, "gone": {wire.Gone, true, losses + 1},
	} {
		t.Run(name, func(t *testing.T) {
			client, lossy := newTappedHost(t)
			server, serverTap := newTappedHost(t)
			if c.byServer {
				lossy = serverTap
			}
			lossy.lose(c.kind, losses)
			conn := newConnection(t, client, server).join(server.ListenLocally())
			conn.use()
			rig.Check(t, conn.client.QP.Disconnect(rig.Context(t)))
			rig.Is(t, conn.server.Failure(), verbs.ErrDisconnected)
			if sent := lossy.count(c.kind); sent < c.least {
				t.Errorf("it was sent %d times", sent)
			}
		})
	}
}

func TestMessageMayOvertakeTheAcceptance(t *testing.T) {
	client := rig.NewHost(t, onRoCE.Open)
	server, tap := newTappedHost(t)
	c, ln := newConnection(t, client, server), server.ListenLocally()
	tap.lose(wire.Accept, 1<<30)
	c.client.Receive(0, c.near.Slice(0, 8))
	connected := dial(rig.Context(t), c.client, ln)
	c.server.Accept(ln).Post(rig.Request(verbs.OpSend, c.far, 8, verbs.Remote{}))
	rig.Eventually(t, "the message is repeated", func() bool { return tap.count(wire.Packet) > 1 })
	tap.lose(wire.Accept, 0)
	rig.Check(t, <-connected)
	c.client.Succeed()
	c.server.Succeed()
}

func TestClientAsksAgainAfterALostRejection(t *testing.T) {
	server, tap := newTappedHost(t)
	ln := server.ListenLocally()
	tap.lose(wire.Reject, 1)
	result := dial(rig.Context(t), rig.NewHost(t, onRoCE.Open).NewEnd(), ln)
	rig.Check(t, next(t, ln).Reject([]byte("first")))
	rig.Check(t, next(t, ln).Reject([]byte("second")))
	err := <-result
	if rejection, ok := errors.AsType[*verbs.RejectError](err); !ok || string(rejection.PrivateData) != "second" {
		t.Errorf("the error is %v", err)
	}
}

func TestListenerLearnsThatItsClientHasGivenUp(t *testing.T) {
	client, server := rig.NewHost(t, onRoCE.Open), rig.NewHost(t, onRoCE.Open)
	ln, end := server.ListenLocally(), server.NewEnd()
	ctx, cancel := context.WithCancel(rig.Context(t))
	result := dial(ctx, client.NewEnd(), ln)
	request := next(t, ln)
	cancel()
	rig.Is(t, <-result, context.Canceled)
	rig.Check(t, request.Accept(rig.Context(t), end.QP, verbs.ConnOptions{}))
	rig.Is(t, end.Failure(), verbs.ErrDisconnected)
}

func TestInvitationThatIsNotTakenUpLapses(t *testing.T) {
	server := rig.NewHost(t, onRoCE.Open)
	ln := server.Listen("127.0.0.1:0", verbs.ListenOptions{HandshakeTimeout: 50 * time.Millisecond})
	s := newStranger(t, ln)
	ping := wire.Header{Kind: wire.Ping, To: s.invitation.ID, From: 1}
	rig.Eventually(t, "the invitation is forgotten", func() bool {
		s.tell(ping, nil)
		return countersOf(t, server)["dropped_misaddressed"] > 0
	})
	if got := s.hear(); got != ping.Answer(wire.Gone) {
		t.Errorf("the answer is %+v", got)
	}
}

func TestOtherServicesAreTurnedAway(t *testing.T) {
	host, plain := rig.NewHost(t, onRoCE.Open), rig.NewHost(t, overRoCE(roce.Options{}))
	_, err := plain.Device.Resolve(rig.Context(t), host.ListenLocally().Addr().String(), verbs.ConnOptions{})
	if _, rejected := errors.AsType[*verbs.RejectError](err); !rejected {
		t.Errorf("a client that is no emulated device gets %v", err)
	}

	ln := plain.Listen("127.0.0.1:0", verbs.ListenOptions{Type: verbs.Datagram})
	qp, _ := newDatagramQP(t, plain)
	result := dial(rig.Context(t), host.NewEnd(), ln)
	rig.Check(t, next(t, ln).Accept(rig.Context(t), qp, verbs.ConnOptions{}))
	expectMention(t, <-result, "isn't an emulated device")
	result = dial(rig.Context(t), host.NewEnd(), ln)
	rig.Check(t, next(t, ln).Reject(nil))
	expectMention(t, <-result, "isn't an emulated device")
}
