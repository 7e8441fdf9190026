package darter_test

import (
	"context"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/msg/adaptertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/hello"
	"github.com/darter-rdma/darter/verbs"
)

// These tests are of what is particular to adapters, and use mimics.

type mimic = adaptertest.Mimic

var (
	likeRXE = mimic{Wire: "roce"}
	likeSIW = mimic{Wire: "iwarp"}
	// slowToPin registers more slowly than a megabyte is copied.
	slowToPin = mimic{Wire: "iwarp", Delay: 3 * time.Millisecond}
)

// afar returns options with adapters, and with a shm that reaches no peer.
func afar(t *testing.T, transport string, adapters ...*adaptertest.Adapter) darter.Options {
	options := darter.Options{Transport: transport, Devices: []*verbs.Device{aloofSHM(t)}}
	for _, a := range adapters {
		options.Devices = append(options.Devices, a.Device)
	}
	return options
}

// wantRoute checks both ends' transports, and that the adapter was skipped if and only if there is a reason.
func wantRoute(t *testing.T, a, b end, transports, reason string) {
	t.Helper()
	near, far := a.Route(), b.Route()
	i := slices.IndexFunc(near.Skipped, func(s darter.Skip) bool { return s.Transport == adaptertest.Name })
	if near.Transport+" "+far.Transport != transports || near.PeerTransport != far.Transport || far.PeerTransport != near.Transport ||
		(near.Adapter != "") != (near.Transport == adaptertest.Name) || !slices.EqualFunc(near.Skipped, far.Skipped, sameOnTheWire) ||
		(i >= 0) != (reason != "") || i >= 0 && !strings.Contains(near.Skipped[i].Reason, reason) {
		t.Fatalf("the routes are %+v and %+v, not %s since %q", near, far, transports, reason)
	}
}

func sameOnTheWire(near, far darter.Skip) bool {
	return near.Transport == far.Transport && hello.Abridged(near.Reason, hello.MaxReason) == far.Reason
}

// streamBothWays checks that each end of a stream gets what the other writes just before it closes.
func streamBothWays(t *testing.T, from, to *darter.Node) {
	t.Helper()
	ln, err := to.ListenStream(anyPort(t))
	rig.Check(t, err)
	want := rig.Pattern(1, 100<<10)
	for writer := range 2 {
		var ends [2]net.Conn
		ends[0], err = from.DialStream(rig.Context(t), ln.Addr().String())
		rig.Check(t, err)
		ends[1], err = ln.Accept()
		rig.Check(t, err)
		rig.Check(t, errorOf(ends[writer].Write(want)), ends[writer].Close())
		readToEOF(t, ends[1-writer], want)
	}
}

func TestChoiceOfAdapter(t *testing.T) {
	type side struct {
		adapter mimic
		insist  string
	}
	const adapter = adaptertest.Name
	var none mimic
	for name, c := range map[string]struct {
		dialer, listener side
		want, reason     string // want is empty if the dial fails
	}{
		"both roce":                {side{likeRXE, ""}, side{likeRXE, ""}, "ibverbs ibverbs", ""},
		"both iwarp":               {side{likeSIW, ""}, side{likeSIW, ""}, "ibverbs ibverbs", ""},
		"both, dialer insists":     {side{likeRXE, adapter}, side{likeRXE, ""}, "ibverbs ibverbs", ""},
		"both, listener insists":   {side{likeSIW, ""}, side{likeSIW, adapter}, "ibverbs ibverbs", ""},
		"only the dialer":          {side{likeRXE, ""}, side{}, "iwarp iwarp", "the listener doesn't have it"},
		"only the dialer, iwarp":   {side{likeSIW, ""}, side{}, "iwarp iwarp", "the listener doesn't have it"},
		"only the listener":        {side{}, side{likeRXE, ""}, "iwarp iwarp", "the dialer doesn't have it"},
		"only the listener, iwarp": {side{}, side{likeSIW, ""}, "iwarp iwarp", "the dialer doesn't have it"},
		"other wires":              {side{likeRXE, ""}, side{likeSIW, ""}, "iwarp iwarp", "speaks roce, and the listener's iwarp"},
		"other wires, insisted":    {side{likeRXE, adapter}, side{likeSIW, ""}, "ibverbs roce", ""},
		"to any roce":              {side{likeRXE, adapter}, side{}, "ibverbs roce", ""},
		"to insistent roce":        {side{likeRXE, adapter}, side{none, "roce"}, "ibverbs roce", ""},
		"to roce beside one":       {side{likeRXE, adapter}, side{likeRXE, "roce"}, "ibverbs roce", ""},
		"to any iwarp":             {side{likeSIW, adapter}, side{}, "ibverbs iwarp", ""},
		"to insistent iwarp":       {side{likeSIW, adapter}, side{none, "iwarp"}, "ibverbs iwarp", ""},
		"from any roce":            {side{}, side{likeRXE, adapter}, "roce ibverbs", ""},
		"from insistent roce":      {side{none, "roce"}, side{likeRXE, adapter}, "roce ibverbs", ""},
		"from any iwarp":           {side{}, side{likeSIW, adapter}, "iwarp ibverbs", ""},
		"from insistent iwarp":     {side{none, "iwarp"}, side{likeSIW, adapter}, "iwarp ibverbs", ""},
		"software asked for":       {side{likeSIW, ""}, side{likeSIW, "iwarp"}, "iwarp iwarp", "the listener insists on iwarp"},
		"mute":                     {side{mimic{Wire: "roce", Mute: "no usable GID"}, ""}, side{likeRXE, ""}, "iwarp iwarp", "no usable GID"},
		"mute, insisted":           {side{mimic{Wire: "roce", Mute: "no usable GID"}, adapter}, side{likeRXE, ""}, "", "no usable GID"},
		"short requests":           {side{likeRXE, ""}, side{mimic{Wire: "roce", MessageSize: 4096}, ""}, "iwarp iwarp", "at most 4096 bytes"},
		"to the wrong software":    {side{likeRXE, adapter}, side{none, "iwarp"}, "", "ibverbs: the listener insists on iwarp"},
		"from the wrong software":  {side{none, "roce"}, side{likeSIW, adapter}, "", "the dialer insists on roce"},
		"both insist, other wires": {side{likeRXE, adapter}, side{likeSIW, adapter}, "", "speaks roce, and the listener's iwarp"},
	} {
		t.Run(name, func(t *testing.T) {
			settle := func(s side) darter.Options {
				if s.adapter == none {
					return afar(t, s.insist)
				}
				return afar(t, s.insist, s.adapter.Open(t))
			}
			dialer, listener := settle(c.dialer), settle(c.listener)
			if c.want == "" {
				_, address := listenAt(t, listener, "")
				rig.Is(t, dialError(t, dialer, address), darter.ErrTransport, c.reason)
				return
			}
			a, b := connect(t, open(t, dialer), open(t, listener))
			wantRoute(t, a, b, c.want, c.reason)
			useEveryOperation(t, a, b, 128<<10+1)
			useEveryOperation(t, b, a, 128<<10+1)
			streamBothWays(t, a.node, b.node)
		})
	}
}

func TestDialerKeepsAllOfItsOwnReason(t *testing.T) {
	reason := "cause" + strings.Repeat(", and more", 30) + "; cure"
	options := afar(t, "", mimic{Wire: "roce", Mute: reason}.Open(t))
	a, b := connect(t, open(t, options), open(t, afar(t, "", likeRXE.Open(t))))
	wantRoute(t, a, b, "iwarp iwarp", reason)
	_, address := listenAt(t, afar(t, "", likeRXE.Open(t)), "")
	rig.Is(t, dialError(t, options, "ibverbs://"+address), darter.ErrTransport, reason)
}

func TestUnansweredAdapterHoldsUpNeitherDialNorClose(t *testing.T) {
	adapter := mimic{Wire: "iwarp", Unanswered: true}.Open(t)
	from, to := open(t, afar(t, "", adapter)), open(t, afar(t, "", likeSIW.Open(t)))
	defer adapter.GiveUp()
	ln, err := to.Listen(anyPort(t))
	rig.Check(t, err)
	adapter.Registered()
	ctx, cancel := context.WithCancel(rig.Context(t))
	dialled := started(func() error { return errorOf(from.Dial(ctx, ln.Addr().String())) })
	rig.Eventually(t, "the dialer tries the adapter", func() bool { return adapter.Registered() != nil })
	cancel()
	rig.Is(t, rig.Bounded(t, func() error { return <-dialled }), context.Canceled)

	a, b := connect(t, from, to)
	wantRoute(t, a, b, "iwarp iwarp", "can't connect on it")
	useEveryOperation(t, a, b, 64)
	if locked := adapter.Locked(); locked >= 1<<20 {
		t.Errorf("the abandoned connections still pin %d bytes", locked)
	}
	rig.Is(t, rig.Bounded(t, from.Close), darter.ErrTimeout, "call Close again")
	adapter.GiveUp()
	rig.Check(t, from.Close(), adapter.Device.Close())
}

func TestTLSRulesOutAnAdapter(t *testing.T) {
	options := afar(t, "", likeSIW.Open(t))
	options.TLS = rig.TLSConfig(t)
	a, b := pair(t, options)
	wantRoute(t, a, b, "iwarp iwarp", "isn't encrypted")
	_, address := listenAt(t, options, "")
	rig.Is(t, dialError(t, options, "ibverbs://"+address), darter.ErrTransport, "isn't encrypted")
}

func TestLittleLockedMemoryLeadsToTheNextTransport(t *testing.T) {
	for _, poor := range []string{"dialer", "listener"} {
		t.Run(poor, func(t *testing.T) {
			adapters := map[string]*adaptertest.Adapter{"dialer": likeRXE.Open(t), "listener": likeRXE.Open(t)}
			adapters[poor].Allow(64 << 10)
			from, to := open(t, afar(t, "", adapters["dialer"])), open(t, afar(t, "", adapters["listener"]))
			a, b := connect(t, from, to)
			wantRoute(t, a, b, "iwarp iwarp", "ulimit -l")
			wantRoute(t, a, b, "iwarp iwarp", "the "+poor)
			for _, ends := range [][2]end{{a, b}, {b, a}} {
				ends[0].newRegion(t, 1<<20, true)
				useEveryOperation(t, ends[0], ends[1], 1<<20)
			}

			ln, err := to.Listen(anyPort(t))
			rig.Check(t, err)
			rig.Is(t, errorOf(from.Dial(rig.Context(t), "ibverbs://"+ln.Addr().String())), darter.ErrTransport, "ulimit -l")

			// The grants that the adapter had no room for must work on it now.
			adapters[poor].Allow(1 << 30)
			c, d := connect(t, from, to)
			wantRoute(t, c, d, "ibverbs ibverbs", "")
		})
	}
}

func TestGrantThatCannotBePinned(t *testing.T) {
	const size = 4 << 20
	adapter := likeRXE.Open(t)
	ctx, from, target := rig.Context(t), open(t, afar(t, "", likeRXE.Open(t))), end{node: open(t, afar(t, "", adapter))}
	adapter.Allow(size / 2)
	region := target.newRegion(t, size, true)
	grant := grantPart(t, region, 0, size, everyRight)
	a, b := connect(t, from, target.node)
	wantRoute(t, a, b, "iwarp iwarp", "ulimit -l")

	adapter.Allow(2 * size)
	a, b = connect(t, from, target.node)
	wantRoute(t, a, b, "ibverbs ibverbs", "")
	rig.Check(t, a.Put(ctx, grant.Key().At(size-1), []byte{1}))
	rig.Is(t, errorOf(region.Grant(0, size, everyRight)), darter.ErrLimit, "ulimit -l")
	rig.Check(t, b.Close())
	grantPart(t, region, 0, size, everyRight)

	insistent := end{node: open(t, insistOn(adapter.Device))}
	adapter.Allow(0) // the closed connection may be giving its buffers back
	rig.Is(t, errorOf(insistent.newRegion(t, size, false).Grant(0, size, darter.Read)), darter.ErrLimit, "ulimit -l")
}

// moveEveryWay passes n bytes from a's heap by a message, a put and a stream, and fetches them back.
func moveEveryWay(t *testing.T, a, b end, key darter.Key, client, server *darter.Stream, n int) {
	t.Helper()
	ctx, src, dst := rig.Context(t), rig.Pattern(uint64(n), n), make([]byte, n)
	sent := aside(t, func() error { return a.Send(ctx, 0, src) })
	b.expectText(t, 0, src)
	sent()
	rig.Check(t, a.Put(ctx, key.At(0), src), a.Get(ctx, dst, key.At(0)))
	same(t, dst, src)
	written := aside(t, func() error { return errorOf(client.Write(src)) })
	clear(dst)
	rig.Check(t, errorOf(io.ReadFull(server, dst)))
	same(t, dst, src)
	written()
}

func TestPoolOrRegister(t *testing.T) {
	const long = 4<<20 + 1
	for name, c := range map[string]struct {
		mimic
		room int
		want map[int][]int // by the length moved, what is registered for it
	}{
		"quick": {likeSIW, 1 << 30, map[int][]int{100: nil, 31 << 10: nil, 1 << 20: slices.Repeat([]int{1 << 20}, 4)}},
		"slow":  {slowToPin, 1 << 30, map[int][]int{100: nil, 40 << 10: nil, 1 << 20: nil, long: {long}}},
		"full":  {likeSIW, 0, map[int][]int{100: nil, 1 << 20: nil, long: nil}},
	} {
		t.Run(name, func(t *testing.T) {
			adapter := c.Open(t)
			a, b := pair(t, insistOn(adapter.Device))
			client, server := streamPair(t, insistOn(adapter.Device))
			key := b.grant(t, make([]byte, long), everyRight).Key()
			moveEveryWay(t, a, b, key, client, server, long) // which has every node measure
			adapter.Allow(c.room)
			for n, want := range c.want {
				adapter.Registered()
				moveEveryWay(t, a, b, key, client, server, n)
				if got := adapter.Registered(); !slices.Equal(got, want) {
					t.Errorf("moving %d bytes registered %v, not %v", n, got, want)
				}
			}
		})
	}
}

func TestAccessesFromARegionRegisterNothing(t *testing.T) {
	adapter := likeRXE.Open(t)
	a, b := pair(t, insistOn(adapter.Device))
	a.node.AssumeLockedMemoryLimit(1 << 30)
	ctx, buf, key := rig.Context(t), a.buffer(t, 2<<20, true), b.grant(t, make([]byte, 2<<20), everyRight).Key()
	adapter.Registered()
	rig.Check(t, a.Put(ctx, key.At(0), buf), a.Get(ctx, buf, key.At(0)))
	if got := adapter.Registered(); got != nil {
		t.Fatalf("they registered %v", got)
	}
}

func TestMessageFromARegionIsNeitherRegisteredNorCopied(t *testing.T) {
	const size = 2<<20 + 1
	adapter := likeSIW.Open(t)
	a, b := connect(t, open(t, insistOn(adapter.Device)), open(t, insistOn(likeSIW.Open(t).Device)))
	a.node.AssumeLockedMemoryLimit(1 << 30)
	text := a.buffer(t, size, true)
	copy(text, rig.Pattern(1, size))
	adapter.Registered()
	sent := aside(t, func() error { return a.Send(rig.Context(t), 0, text) })
	b.expectText(t, 0, text)
	sent()
	// The last byte is too little to look for its region.
	if got := adapter.Registered(); got != nil || adapter.Gathered.Load() != size-1 {
		t.Fatalf("it registered %v, and sent %d bytes from the region", got, adapter.Gathered.Load())
	}
}

func TestFailedAdapterFailsOnlyItsPeers(t *testing.T) {
	for _, m := range []mimic{likeRXE, likeSIW} {
		adapter := m.Open(t)
		ctx, node := rig.Context(t), open(t, afar(t, "", adapter))
		busy, far := connect(t, open(t, afar(t, "", m.Open(t))), node)
		_, idle := connect(t, busy.node, node)
		other, bystander := connect(t, open(t, afar(t, "")), node)
		calls := []<-chan error{
			started(func() error { return far.Send(ctx, 0, letterText) }),
			started(func() error { return errorOf(far.Recv(ctx, 0, nil)) }),
		}
		busy.awaitUnexpected(t, 1)
		rig.Check(t, adapter.Fail())
		for _, call := range calls {
			rig.Is(t, <-call, darter.ErrDisconnected, "the port is down")
		}
		rig.Eventually(t, "the idle peer has failed", func() bool { return idle.Err() != nil })
		useEveryOperation(t, other, bystander, 64)
	}
}

func TestAdapterThatDiesSilentlyGivesItsReason(t *testing.T) {
	adapter := likeRXE.Open(t)
	options := insistOn(adapter.Device)
	options.Timeout = 2 * time.Second
	a, _ := connect(t, open(t, options), open(t, insistOn(likeRXE.Open(t).Device)))
	adapter.Die()
	rig.Is(t, errorOf(a.Recv(rig.Context(t), 0, nil)), darter.ErrDisconnected, "the port is down")
}

func TestSIWIsSentNoEmptyRead(t *testing.T) {
	adapter := likeSIW.Open(t)
	a, b := pair(t, insistOn(adapter.Device))
	useEveryOperation(t, a, b, 64)
	useEveryOperation(t, b, a, 64)
	streamBothWays(t, a.node, b.node)
	if rig.Check(t, a.Close()); adapter.EmptyReads.Load() != 0 {
		t.Fatalf("it was sent %d", adapter.EmptyReads.Load())
	}
}

func TestDialerNudgesAnIWARPAdapter(t *testing.T) {
	a, b := pair(t, insistOn(mimic{Wire: "iwarp", Drowsy: true}.Open(t).Device))
	useEveryOperation(t, a, b, 64)
}
