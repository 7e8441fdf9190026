//go:build linux

package datcm

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	wire "github.com/darter-rdma/darter/internal/wire/datcm"
)

// A world is two machines and a network between them, in virtual time.
type world struct {
	now            time.Duration
	random         *rand.Rand
	agenda         []appointment
	client, server *machine
	// delays returns when each copy of a datagram arrives.
	delays func(wire.Message) []time.Duration
	admits func(*talk, wire.Message) verdict
	sent   map[wire.Kind]int
	// watchers are what programs wait for. Each is called after every step, until it reports true.
	watchers []func() bool
}

type appointment struct {
	at time.Duration
	do func()
}

// A station is the host of one of the machines.
type station struct {
	*world
	peer **machine
}

func (s station) transmit(_ route, m wire.Message) {
	s.sent[m.Kind]++
	datagram := m.Append(nil)
	for _, delay := range s.delays(m) {
		s.after(delay, func() {
			copied := slices.Clone(datagram)
			m, _ := wire.Parse(copied)
			(*s.peer).receive(s.now, route{}, m)
			clear(copied) // the machine mustn't keep it
		})
	}
}

func (s station) admit(t *talk, m wire.Message) verdict { return s.admits(t, m) }

func promptly(wire.Message) []time.Duration { return []time.Duration{time.Millisecond} }

func newWorld(seed uint64) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), delays: promptly, sent: make(map[wire.Kind]int)}
	w.client = newMachine(station{w, &w.server}, w.random, newCounters())
	w.server = newMachine(station{w, &w.client}, w.random, newCounters())
	return w
}

func (w *world) after(delay time.Duration, do func()) {
	at := w.now + delay
	i, _ := slices.BinarySearchFunc(w.agenda, at+1, func(a appointment, at time.Duration) int { return int(a.at - at) })
	w.agenda = slices.Insert(w.agenda, i, appointment{at, do})
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.random.Int64N(int64(d))) }

// hear calls then with a talk's next message, whose kind is zero if there is none.
func (w *world) hear(t *talk, then func(wire.Message)) {
	w.watchers = append(w.watchers, func() bool {
		select {
		case m := <-t.inbox:
			w.after(0, func() { then(m) })
			return true
		default:
			return false
		}
	})
}

// run goes on until nothing more can happen, and checks that the machines are then idle.
func (w *world) run(t *testing.T) {
	t.Helper()
	for start := w.now; ; {
		w.watchers = slices.DeleteFunc(w.watchers, func(done func() bool) bool { return done() })
		var step appointment
		for _, m := range []*machine{w.client, w.server} {
			if due, ok := m.deadline(); ok && (step.do == nil || due < step.at) {
				step = appointment{due, func() { m.tick(w.now) }}
			}
		}
		if len(w.agenda) > 0 && (step.do == nil || w.agenda[0].at <= step.at) {
			step, w.agenda = w.agenda[0], w.agenda[1:]
		}
		if step.do == nil {
			break
		}
		if w.now = step.at; w.now > start+time.Hour {
			t.Fatal("it never ends")
		}
		step.do()
	}
	equal(t, "programs still waiting", len(w.watchers), 0)
	equal(t, "talks left", len(w.client.byID)+len(w.server.byID)+w.client.closing+w.server.closing, 0)
}

// A fate is what two programs mean to do about one connection, and what they saw.
type fate struct {
	answer                   wire.Kind // Reply, Reject or Refuse
	crowdedUntil, thinking   time.Duration
	clientStays, serverStays time.Duration
	impatient                bool // the client gives up after clientStays, whatever the stage

	offers             int
	heard              wire.Kind
	clientUp, serverUp bool
}

// play has the programs act as this package's exchange does.
func (w *world) play(t *testing.T, fates []fate) {
	t.Helper()
	stay := func(m *machine, talk *talk, d time.Duration) {
		w.after(d, func() { m.hangUp(w.now, talk) })
		w.hear(talk, func(wire.Message) {})
	}
	w.admits = func(talk *talk, request wire.Message) verdict {
		f, name := &fates[request.Qualifier], slices.Clone(request.Private)
		if w.now < f.crowdedUntil {
			return heldBack
		}
		f.offers++
		w.after(f.thinking, func() {
			if w.server.say(w.now, talk, wire.Message{Kind: f.answer, Private: name}) == nil && f.answer == wire.Reply {
				w.hear(talk, func(m wire.Message) {
					f.serverUp = m.Kind == wire.Ready
					stay(w.server, talk, f.serverStays)
				})
			}
		})
		return admitted
	}
	for i := range fates {
		f, name := &fates[i], strconv.Itoa(i)
		talk := w.client.dial(w.now, route{}, wire.Message{Kind: wire.Request, Qualifier: uint64(i), Private: []byte(name)})
		if f.impatient {
			w.after(f.clientStays, func() { w.client.hangUp(w.now, talk) })
		}
		w.hear(talk, func(m wire.Message) {
			if f.heard = m.Kind; m.Kind == wire.Reply || m.Kind == wire.Reject {
				equal(t, "the answer's private data", string(m.Private), name)
			}
			if m.Kind == wire.Reply {
				f.clientUp = w.client.say(w.now, talk, wire.Message{Kind: wire.Ready}) == nil
				stay(w.client, talk, f.clientStays)
			}
		})
	}
	w.run(t)
}

func TestMachineOnABadNetwork(t *testing.T) {
	for seed := range uint64(200) {
		w := newWorld(seed)
		w.delays = func(wire.Message) (delays []time.Duration) {
			if w.random.IntN(5) > 0 {
				delays = append(delays, w.upTo(30*time.Millisecond))
			}
			for w.random.IntN(4) == 0 {
				delays = append(delays, w.upTo(time.Minute>>w.random.IntN(12)))
			}
			return delays
		}
		fates := make([]fate, 20)
		for i := range fates {
			anyTime := func() time.Duration { return w.upTo(time.Minute >> w.random.IntN(20)) }
			fates[i] = fate{
				answer:       []wire.Kind{wire.Reply, wire.Reply, wire.Reject, wire.Refuse}[w.random.IntN(4)],
				crowdedUntil: anyTime(), thinking: anyTime(), clientStays: anyTime(), serverStays: anyTime(),
				impatient: w.random.IntN(5) == 0,
			}
		}
		w.play(t, fates)
		for _, f := range fates {
			asMeant := f.offers == 1 && f.heard == f.answer && f.clientUp == (f.answer == wire.Reply)
			if f.offers > 1 || f.clientUp != f.serverUp || !asMeant && !f.impatient {
				t.Errorf("%+v", f)
			}
		}
		if t.Failed() {
			t.Fatalf("with the seed %d", seed)
		}
	}
}

func TestMachineSendsLittleOnAGoodNetwork(t *testing.T) {
	w := newWorld(1)
	w.play(t, []fate{{answer: wire.Reply, clientStays: time.Minute, serverStays: 2 * time.Minute}})
	for _, kind := range []wire.Kind{wire.Request, wire.Reply, wire.Ready, wire.Disconnect, wire.Disconnected} {
		equal(t, stems[kind], w.sent[kind], 1)
	}
}

func TestDisconnectStandsForALostReady(t *testing.T) {
	w, fates := newWorld(1), []fate{{answer: wire.Reply, clientStays: time.Second, serverStays: time.Minute}}
	w.delays = func(m wire.Message) []time.Duration {
		if m.Kind == wire.Ready {
			return nil
		}
		return promptly(m)
	}
	w.play(t, fates)
	equal(t, "both ends connected", fates[0].clientUp && fates[0].serverUp, true)
}

func TestMachinesGiveUpOnSilence(t *testing.T) {
	w := newWorld(1)
	w.delays = func(m wire.Message) []time.Duration {
		if w.now > 0 {
			return nil
		}
		return promptly(m)
	}
	var talks []*talk
	w.admits = func(t *talk, _ wire.Message) verdict {
		talks = append(talks, t)
		return admitted
	}
	talks = append(talks, w.client.dial(0, route{}, wire.Message{Kind: wire.Request}))
	w.run(t)
	equal(t, "requests", w.sent[wire.Request], maxTries)
	equal(t, "talks", len(talks), 2)
	for _, talk := range talks {
		equal(t, "it timed out", errors.Is(talk.err, errSilent), true)
	}
	equal(t, "within half a minute", w.now < 30*time.Second, true)
}

func TestMachineRemembersSoMuch(t *testing.T) {
	w := newWorld(1)
	var last *talk
	w.delays = func(wire.Message) []time.Duration { return nil }
	w.admits = func(t *talk, _ wire.Message) verdict {
		last = t
		return admitted
	}
	for from := range uint64(2 * remembered) {
		w.server.receive(0, route{}, wire.Message{Kind: wire.Request, From: from + 1})
		w.server.hangUp(0, last)
	}
	equal(t, "requests remembered", len(w.server.byPeer), remembered)
}

// FuzzMachine has a peer that knows a talk's name say anything, in between anything that this end may do.
func FuzzMachine(f *testing.F) {
	f.Add([]byte{0x01, 0x13, 0x04, 0x07, 0x07})
	f.Add([]byte{0x83, 0x94, 0x83, 0xa0, 0xb0, 0x88})
	f.Fuzz(func(t *testing.T, script []byte) {
		w := newWorld(1)
		w.delays = func(wire.Message) []time.Duration { return nil }
		talks := []*talk{nil, w.server.dial(0, route{}, wire.Message{Kind: wire.Request})}
		w.admits = func(t *talk, _ wire.Message) verdict {
			talks[0] = t
			return admitted
		}
		w.server.receive(0, route{}, wire.Message{Kind: wire.Request, From: 1})
		for _, step := range script {
			talk, message := talks[step>>7], wire.Message{Kind: wire.Kind(step & 15), From: uint64(1 + step>>6&1)}
			switch step >> 4 & 3 {
			case 0:
				message.To = talk.id
				w.server.receive(w.now, route{}, message)
			case 1:
				_ = w.server.say(w.now, talk, message)
			case 2:
				w.server.hangUp(w.now, talk)
			case 3:
				w.now += lastRetry
				w.server.tick(w.now)
			}
		}
		for _, talk := range w.server.byID {
			w.server.hangUp(w.now, talk)
		}
		w.run(t)
	})
}
