package darter_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// listenAt returns a new node's listener on a free port, and its address without the scheme.
func listenAt(t *testing.T, options darter.Options, scheme string) (*darter.Listener, string) {
	t.Helper()
	ln, err := open(t, options).Listen(scheme + anyPort(t))
	rig.Check(t, err)
	return ln, ln.Addr().String()
}

func dialError(t *testing.T, options darter.Options, address string) error {
	_, err := open(t, options).Dial(rig.Context(t), address)
	return err
}

func TestChoiceOfTransport(t *testing.T) {
	rig.NeedLinux(t, "shm")
	type options = darter.Options
	adapter := []*verbs.Device{disguised(t, "adapter", openIWARP, nil)}
	ownRoCE := []*verbs.Device{disguised(t, "roce", openRoCE, nil)}
	// This shm has no network in its way, but doesn't say so.
	inClear := []*verbs.Device{disguised(t, "shm", openSHM, func(c *verbs.Capabilities) { c.Confidential = false }), adapter[0]}
	for _, c := range []struct {
		name, environment, dialScheme, listenScheme string
		dialer, listener                            options
		want                                        string // the skipped transports, and then the one taken
		reason                                      string
	}{
		{name: "the best", want: "shm"},
		{name: "dialer's scheme", dialScheme: "iwarp://", want: "shm iwarp", reason: "dialer insists"},
		{name: "listener's scheme", listenScheme: "iwarp://", want: "shm iwarp", reason: "listener insists"},
		{name: "option", dialer: options{Transport: "iwarp"}, want: "shm iwarp", reason: "dialer insists"},
		{name: "environment", environment: "iwarp", want: "shm iwarp", reason: "insists"},
		{name: "option over environment", environment: "iwarp", dialer: options{Transport: "shm"}, listenScheme: "shm://", want: "shm"},
		{name: "scheme over option", dialer: options{Transport: "iwarp"}, dialScheme: "shm://", want: "shm"},
		{name: "shm over adapter", dialer: options{Devices: adapter}, listener: options{Devices: adapter}, want: "shm"},
		{name: "own device", dialer: options{Devices: adapter}, listener: options{Devices: adapter}, dialScheme: "adapter://", want: "shm adapter"},
		{name: "dialer wants roce", dialScheme: "roce://", want: "shm roce", reason: "dialer insists"},
		{name: "listener wants roce", listenScheme: "roce://", want: "shm roce", reason: "listener insists"},
		{name: "environment wants roce", environment: "roce", want: "shm roce", reason: "insists"},
		{name: "shm over own roce", dialer: options{Devices: ownRoCE}, want: "shm"},
		{name: "own roce passed over", listener: options{Devices: ownRoCE}, dialScheme: "iwarp://", want: "shm roce iwarp", reason: "dialer insists"},
		{name: "shm despite TLS", dialer: options{TLS: rig.TLSConfig(t)}, listener: options{TLS: rig.TLSConfig(t)}, want: "shm"},
		{
			name: "nothing in clear", dialer: options{TLS: rig.TLSConfig(t), Devices: inClear}, listener: options{TLS: rig.TLSConfig(t), Devices: inClear},
			want: "shm adapter iwarp", reason: "isn't encrypted",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("DARTER_TRANSPORT", c.environment)
			ln, address := listenAt(t, c.listener, c.listenScheme)
			a, err := open(t, c.dialer).Dial(rig.Context(t), c.dialScheme+address)
			rig.Check(t, err)
			b, err := ln.Accept(rig.Context(t))
			rig.Check(t, err)
			near, far := a.Route(), b.Route()
			var names []string
			for _, skip := range near.Skipped {
				if names = append(names, skip.Transport); !strings.Contains(skip.Reason, c.reason) {
					t.Errorf("%s was skipped since %s", skip.Transport, skip.Reason)
				}
			}
			if strings.Join(append(names, near.Transport), " ") != c.want || near.Remote != ln.Addr() || a.String() != address+" ("+near.Transport+")" {
				t.Errorf("peer %v has the route %+v", a, near)
			}
			if far.Transport != near.Transport || far.Remote != near.Local || !slices.Equal(far.Skipped, near.Skipped) {
				t.Errorf("the ends disagree: %+v and %+v", near, far)
			}
		})
	}
}

func TestDialsThatFail(t *testing.T) {
	rig.NeedLinux(t, "shm")
	ln, address := listenAt(t, darter.Options{}, "shm://")
	rig.Is(t, dialError(t, darter.Options{}, "iwarp://"+address), darter.ErrTransport, "insists on shm")
	rig.Is(t, dialError(t, darter.Options{}, "pigeon://"+address), darter.ErrTransport, "pigeon")
	rig.Is(t, dialError(t, darter.Options{}, "127.0.0.1"), darter.ErrInvalid, "127.0.0.1")

	ctx, node := rig.Context(t), open(t, darter.Options{})
	_, err := node.Listen("pigeon://127.0.0.1:0")
	rig.Is(t, err, darter.ErrTransport, "pigeon")
	rig.Is(t, errorOf(darter.Open(darter.Options{Transport: "ibverbs"})), darter.ErrTransport, "Options.Devices")
	_, err = node.Listen(address)
	rig.Is(t, err, darter.ErrInUse, address)
	_, err = node.DialStream(ctx, address)
	rig.Is(t, err, darter.ErrRefused, "use Dial")
	_, err = node.Dial(ctx, listenForStreams(t, darter.Options{}).Addr().String())
	rig.Is(t, err, darter.ErrRefused, "use DialStream")

	ended, cancel := context.WithCancel(ctx)
	cancel()
	_, err = node.Dial(ended, address)
	rig.Is(t, err, context.Canceled)
	_, err = ln.Accept(ended)
	rig.Is(t, err, context.Canceled)
}

func TestStrangersAreKeptOut(t *testing.T) {
	secret := []byte(sharedSecret)
	foreign, err := rig.NewTLSConfig("another authority")
	rig.Check(t, err)
	for name, c := range map[string]struct {
		insider   darter.Options
		strangers []darter.Options
	}{
		"secret":    {darter.Options{Secret: secret}, []darter.Options{{}, {Secret: []byte(sharedSecret + "!")}}},
		"no secret": {darter.Options{}, []darter.Options{{Secret: secret}}},
		"TLS":       {darter.Options{TLS: rig.TLSConfig(t)}, []darter.Options{{TLS: foreign}}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx := rig.Context(t)
			ln, address := listenAt(t, c.insider, "")
			for _, stranger := range c.strangers {
				rig.Is(t, dialError(t, stranger, address), darter.ErrAuth, address)
			}
			a, err := open(t, c.insider).Dial(ctx, address)
			rig.Check(t, err)
			b, err := ln.Accept(ctx)
			rig.Check(t, err, a.Send(ctx, 1, nil))
			_, err = b.Recv(ctx, 1, nil)
			rig.Check(t, err)
		})
	}
}

func TestSecretFromTheEnvironment(t *testing.T) {
	secret := []byte(sharedSecret)
	node := open(t, darter.Options{Secret: secret})
	clear(secret) // the node has a copy
	t.Setenv("DARTER_SECRET_FILE", secretFile(t, sharedSecret+"\n"))
	connect(t, open(t, darter.Options{}), node)
	_, address := listenAt(t, darter.Options{}, "")
	rig.Is(t, dialError(t, darter.Options{Secret: []byte("the option comes first")}, address), darter.ErrAuth)
}

func TestNodeDialsItself(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		node := open(t, options)
		a, b := connect(t, node, node)
		useEveryOperation(t, a, b, 128<<10+1)
	})
}

func TestClientLeavesBeforeAccept(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		ctx, node, got := rig.Context(t), open(t, options), make([]byte, 16)
		ln, address := listenAt(t, options, "")
		streams := listenForStreams(t, options)
		for range 5 {
			a, err := node.Dial(ctx, address)
			rig.Check(t, err)
			rig.Check(t, a.Send(ctx, 1, []byte("goodbye")), a.Close())
			b, err := ln.Accept(ctx)
			rig.Check(t, err)
			msg, err := b.Recv(ctx, 1, got)
			rig.Check(t, err)
			same(t, got[:msg.Len], []byte("goodbye"))
			_, err = b.Recv(ctx, 1, got)
			rig.Is(t, err, darter.ErrDisconnected)

			client, err := node.DialStream(ctx, streams.Addr().String())
			rig.Check(t, err)
			rig.Check(t, writeAndClose(client, []byte("goodbye")))
			server, err := streams.Accept()
			rig.Check(t, err)
			readToEOF(t, server, []byte("goodbye"))
		}
	})
}

func TestListenerCloseDropsWhoWaits(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		ctx := rig.Context(t)
		ln, address := listenAt(t, options, "")
		a, err := open(t, options).Dial(ctx, address)
		rig.Check(t, err, ln.Close(), ln.Close())
		_, err = a.Recv(ctx, 0, nil)
		rig.Is(t, err, darter.ErrDisconnected)
		_, err = ln.Accept(ctx)
		rig.Is(t, err, darter.ErrClosed)
	})
}

func TestUseAfterClose(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, node, region := rig.Context(t), a.node, a.newRegion(t, 8, true)
		own, at := grantPart(t, region, 0, 8, darter.Read), grantPart(t, b.newRegion(t, 8, true), 0, 8, everyRight).Key().At(0)
		_, address := listenAt(t, options, "")
		rig.Check(t, a.Put(ctx, at, []byte{1}), node.Close(), node.Close(), a.Close(), own.Revoke(ctx), region.Close())
		second := func(_ any, err error) error { return err }
		for _, err := range []error{
			a.Err(), a.Put(ctx, at, []byte{1}), a.Get(ctx, []byte{1}, at), a.PutNotify(ctx, at, nil, 0), a.Send(ctx, 0, nil),
			second(a.FetchAdd(ctx, at, 1)), second(a.Recv(ctx, 0, nil)), second(node.Recv(ctx, darter.Match{}, nil)),
			second(node.Dial(ctx, address)), second(node.DialStream(ctx, address)),
			second(node.Listen(anyPort(t))), second(node.ListenStream(anyPort(t))),
			second(node.Alloc(1)), second(node.Register([]byte{1})), second(node.NewQueue(darter.QueueOptions{})),
			second(region.Grant(0, 8, darter.Read)),
		} {
			rig.Is(t, err, darter.ErrClosed)
		}
	})
}
