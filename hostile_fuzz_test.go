package darter_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/msg/loan"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// A script is steps of five bytes: a kind, three numbers, and flags.
const (
	stepSize = 5
	maxSteps = 64
)

// numbers is what a script can say. They are mostly small, so that they often name something that exists.
var numbers = []uint64{0, 1, 2, 3, 4, 7, 8, 65, 257, victimRoom, victimRoom + 1, 4096, uint64(len(letterText)), 1 << 32, math.MaxInt64, math.MaxUint64}

// A step of these kinds isn't said. It waits until the victim has dealt with all before it.
const (
	pause      = message.Finish + 1 + iota
	victimCall // then the victim makes its next call, unless the last still waits
	victimMove // then it proposes the other channel, if it has one
)

// The flags of a step.
const (
	readable      = 1 << iota // of an offer
	lent                      // likewise
	exposed                   // the device's key is real, and the address counts from its memory
	victimsKey                // the key is of the victim's grant, not the one that it has asked about
	deviceAtomics             // of an answer to a lookup
	nextChunk                 // of an accept
	rawPayload                // it is text, whatever the kind
)

func step(kind message.Kind, word, x, y uint64, flags byte) []byte {
	index := func(n uint64) byte { return byte(slices.Index(numbers, n)) }
	return []byte{byte(kind), index(word), index(x), index(y), flags}
}

// A stage is two nodes that outlast the scripts, and their connection that none may harm.
type stage struct {
	honest, bystander end // on the rogue's node, and the victim's
	theirs, ours      darter.Key
	memory            verbs.Remote // the rogue's
	streams           net.Listener // the victim's
	refuser           uint16       // a port of the rogue's node, at which a promotion fails
	shared, promoted  bool
}

const exposedSize = 4096

func newStage(f *testing.F, options darter.Options, transport string) *stage {
	s := &stage{shared: options.Sharing != nil}
	s.honest, s.bystander = pair(f, victimOptions(options))
	s.theirs, s.ours = s.honest.grant(f, make([]byte, 8), darter.Read).Key(), s.bystander.grant(f, make([]byte, 64), darter.Atomic).Key()
	memory, err := s.honest.node.Expose(transport, exposedSize)
	rig.Check(f, err)
	rig.CloseAtEnd(f, memory)
	refuser, err := s.honest.node.Listen(anyPort(f))
	rig.Check(f, err)
	s.memory, s.refuser, s.promoted = memory.Remote(0), refuser.Addr().Port(), s.shared && transport != "emulated"
	s.streams, err = s.bystander.node.ListenStream(anyPort(f))
	rig.Check(f, err)
	return s
}

func (s *stage) parse(t *testing.T, script []byte) (utterances []utterance) {
	number := func(b byte) uint64 { return numbers[int(b)%len(numbers)] }
	theirs, ours := wireOf(t, s.theirs), wireOf(t, s.ours)
	for ; len(script) >= stepSize && len(utterances) < maxSteps; script = script[stepSize:] {
		x, y, flags := number(script[2]), number(script[3]), script[4]
		c := message.Control{Kind: message.Kind(script[0] % 32), Word: number(script[1]), Key: theirs, Serial: x, Addr: x, Length: y, Compare: y}
		if c.DeviceKey = x & math.MaxUint32; flags&exposed != 0 {
			c.Addr, c.DeviceKey = s.memory.Addr+x, uint64(s.memory.Key)
		}
		if c.DeviceKey |= uint64(flags&(readable|lent)) * message.Readable; flags&victimsKey != 0 {
			c.Key = ours
		}
		if flags&deviceAtomics != 0 {
			c.Word |= message.DeviceAtomics
		}
		if flags&nextChunk != 0 {
			c.Length |= message.NextChunk
		}
		if c.Kind == message.Promote { // the victim may dial the port, so the script has no say in it
			c.Length, flags = uint64(s.refuser), 0
		}
		u := utter(c)
		if c.Kind < message.Ready || flags&rawPayload != 0 {
			u.payload = letterText[:min(y, 8<<10)]
		}
		utterances = append(utterances, u)
	}
	return utterances
}

// soon is rig.Eventually, but first tries without the sleep, which would take most of a script's time.
func soon(t *testing.T, what string, condition func() bool) {
	for range 50 {
		if condition() {
			return
		}
		runtime.Gosched()
	}
	rig.Eventually(t, what, condition)
}

// perform has the rogue go through a script and leave. The victim makes a series of calls, one at a time, of which
// the last says so. Those that the script doesn't ask for follow the rogue's leaving.
func (s *stage) perform(t *testing.T, rogue darter.Rogue, victim *darter.Peer, script []utterance, call func() (last bool)) {
	pings, returned := 0, make(chan bool, 1)
	returned <- false
	catchUp := func() {
		say(t, rogue, utterance{kind: message.Ping})
		pings++
		soon(t, "the victim answers a ping", func() bool { return rogue.Pongs() >= pings || victim.MayBeMute() })
	}
	awaitCall := func() {
		soon(t, "the victim's call returns or waits", func() bool { return len(returned) > 0 || victim.AwaitsBytes() || victim.MayBeMute() })
	}
	for _, u := range script {
		if u.kind < pause || u.kind > victimMove {
			if say(t, rogue, u); u.kind == message.Ping {
				pings++
			}
			continue
		}
		catchUp()
		switch awaitCall(); {
		case u.kind == victimCall && len(returned) > 0:
			last := <-returned
			go func() { returned <- last || call() }()
			awaitCall()
		case u.kind == victimMove && s.shared:
			victim.Move()
		}
	}
	rig.Check(t, rogue.Close())
	rig.Check(t, rig.Bounded(t, func() error {
		for last := <-returned; !last; {
			last = call()
		}
		return nil
	}))
}

// expectKind fails the test unless err is nil, of one of the kinds, or says that the rogue has gone or done wrong.
func expectKind(t *testing.T, err error, kinds ...error) {
	is := func(kind error) bool { return errors.Is(err, kind) }
	if err != nil && !slices.ContainsFunc(kinds, is) && !is(darter.ErrDisconnected) || is(context.DeadlineExceeded) {
		t.Errorf("the error %q is of a kind that the call doesn't have", err)
	}
}

const (
	probedTag   = 4
	borrowedTag = 7
	loanSerial  = 3
)

// borrowing returns the calls that take a loan, as package object makes them.
func (s *stage) borrowing(t *testing.T, v *victim) func() (last bool) {
	ctx, head, part := rig.Context(t), v.room(), v.room()
	var b loan.Borrower
	var calls []func() error
	var err error
	return func() bool {
		switch {
		case b == nil:
			claim, gone := v.node.TryProbe(darter.Match{Peer: v.Peer, Tag: borrowedTag})
			if claim == nil {
				return gone != nil
			}
			if b = loan.OfClaim.(func(*darter.Claim) loan.Borrower)(claim); claim.Len > len(head) {
				err = darter.ErrLimit
			}
			calls = append(calls,
				func() error { return b.Head(ctx, head[:claim.Len]) },
				func() error {
					return errors.Join(b.Hold([][]byte{part}), b.Read(ctx, []loan.Part{{From: s.memory, To: part}}))
				})
		case len(calls) > 0 && err == nil:
			err, calls = calls[0](), calls[1:]
			expectKind(t, err, darter.ErrWithdrawn, darter.ErrProtocol)
		default:
			b.Return(err == nil)
			return true
		}
		return false
	}
}

// attackPeer plays a script to a victim that also has atomics, a put, a loan and blocking calls under way, and borrows.
func (s *stage) attackPeer(t *testing.T, victimDials bool, script []utterance) {
	var near, far end
	if victimDials {
		near, far = connect(t, s.bystander.node, s.honest.node)
	} else {
		far, near = connect(t, s.honest.node, s.bystander.node)
	}
	ctx := rig.Context(t)
	if s.promoted {
		near.Promote()
		far.Promote()
		soon(t, "both ends are promoted", func() bool { return near.isOn("shm") && far.isOn("shm") && !near.MayBeMute() && !far.MayBeMute() })
	}
	v, at := victimOf(t, near, far, s.theirs), s.theirs.At(0)
	rig.Check(t, v.queue.FetchAdd(6, v.Peer, at, 1), v.queue.CompareSwap(7, v.Peer, at, 1, 2), v.queue.Put(8, v.Peer, at, letterText[:victimRoom]))
	v.ops += 3
	v.queue.Submit()

	received, probed := v.room(), v.room()
	receiving := started(func() error { return errorOf(v.Recv(ctx, 0, received)) })
	probing := started(func() error {
		claim, err := v.node.Probe(ctx, darter.Match{Peer: v.Peer, Tag: probedTag})
		if err == nil {
			_, err = claim.Recv(ctx, probed)
		}
		return err
	})
	lending := started(func() error {
		head := func([]verbs.Remote) []byte { return letterText[:8] }
		return loan.OfPeer.(func(*darter.Peer) loan.Lender)(v.Peer).Lend(ctx, 0, [][]byte{letterText[:victimRoom]}, head)
	})
	soon(t, "the loan is offered", func() bool { return v.Stats().Rendezvous == loanSerial })

	s.perform(t, v.rogue, v.Peer, script, s.borrowing(t, v))
	expectKind(t, <-receiving, darter.ErrTruncated)
	expectKind(t, <-probing, darter.ErrTruncated, darter.ErrWithdrawn)
	expectKind(t, <-lending, darter.ErrDeclined)
	for _, c := range v.outcomes(t) {
		expectKind(t, c.Err, darter.ErrTruncated, darter.ErrKey, darter.ErrAccess, context.Canceled)
	}
}

// attackStream plays a script to a stream that has written a little, and reads to the end.
func (s *stage) attackStream(t *testing.T, script []utterance) {
	far, err := s.honest.node.DialStream(rig.Context(t), s.streams.Addr().String())
	rig.Check(t, err)
	near, err := s.streams.Accept()
	rig.Check(t, err)
	rig.CloseAtEnd(t, near.(*darter.Stream).Peer())
	rogue := far.(*darter.Stream).Peer().GoRogue()
	rig.Check(t, errorOf(near.Write(letterText[:victimRoom])))

	var got, said []byte
	buf := make([]byte, victimRoom, 2*victimRoom)
	s.perform(t, rogue, near.(*darter.Stream).Peer(), script, func() bool {
		var n int
		n, err = near.Read(buf)
		got = append(got, buf[:n]...)
		return err != nil
	})
	end := slices.IndexFunc(script, func(u utterance) bool { return u.kind == message.Finish })
	for i, u := range script {
		if u.kind == message.Stream && (end < 0 || i < end) {
			said = append(said, u.payload...)
		}
	}
	switch expectKind(t, err, io.EOF); {
	case !bytes.HasPrefix(said, got) || !rig.HoldsOnly(buf[victimRoom:cap(buf)], 0):
		t.Errorf("the %d bytes that were read aren't the start of those sent, or went beyond the buffer", len(got))
	case errors.Is(err, io.EOF) && (end < 0 || len(got) < len(said)):
		t.Errorf("the stream seems whole after %d of %d bytes, and its end is step %d", len(got), len(said), end)
	}
}

// The parts that a victim can have.
const (
	accepting uint8 = iota
	dialling
	streaming
	roles
)

func addScripts(f *testing.F, path uint8, s *stage) {
	const all, long = uint64(darter.Read | darter.Write | darter.Atomic), 2 * longLength
	add := func(role uint8, steps ...[]byte) { f.Add(path, role, slices.Concat(steps...)) }
	bare := func(kind message.Kind, word uint64) []byte { return step(kind, word, 0, 0, 0) }
	wait, call, move := bare(pause, 0), bare(victimCall, 0), bare(victimMove, 0)
	data := func(serial, n uint64) []byte { return step(message.Data, serial, 0, n, 0) }

	// Messages, offers and their answers.
	add(accepting, step(message.Tagged, 1, 0, victimRoom+1, 0), step(message.Tagged, borrowedTag, 0, 257, 0), step(message.Tagged, probedTag, 0, 1, 0),
		bare(message.Credit, 2), bare(message.Dropped, 2), bare(message.Borrowed, loanSerial), call, call, call)
	add(dialling, step(message.Offer, 2, 1, exposedSize, 0), data(1, 257), step(message.Offer, probedTag, 2, 3, 0), bare(message.Recall, 2),
		step(message.Offer, 3, 3, victimRoom, readable|exposed), wait, bare(message.Taken, loanSerial))
	add(accepting, step(message.Accept, 1, 0, long, 0), wait) // which only a victim with offload allows
	// Keys and atomics, in both directions.
	add(accepting, step(message.Found, all, 0, exposedSize, exposed|deviceAtomics), wait, bare(message.Revoke, 0), wait,
		step(message.Lookup, 0, 0, 0, victimsKey), step(message.FetchAdd, 1, 8, 0, victimsKey), step(message.CompareSwap, 1, math.MaxUint64, 0, victimsKey))
	add(accepting, step(message.Found, uint64(darter.Atomic), 0, 8, exposed), wait, bare(message.Fetched, 7), bare(message.Refused, 0), wait)
	// Loans: read, copied and recalled.
	add(accepting, step(message.Offer, borrowedTag, 1, 65, readable|lent|exposed), call, call, call, call)
	add(accepting, step(message.Offer, borrowedTag, 1, 65, lent), call, call, data(1, 65), call, data(1, victimRoom), bare(message.Recall, 1), call)
	add(accepting, step(message.Offer, borrowedTag, 1, 65, readable|lent|exposed), call, call, bare(message.Recall, 1), call)
	switch {
	case s.promoted:
		add(accepting, bare(message.Usage, 8), bare(message.Demote, 0), bare(message.Taken, 1), bare(message.Dropped, 2), bare(message.Borrowed, loanSerial), wait, wait, bare(message.Switch, 0), wait)
		add(dialling, bare(message.Borrowed, loanSerial), move, bare(message.Demote, 0), wait, bare(message.Switch, 0), wait)
	case s.shared:
		add(accepting, step(message.Accept, loanSerial, 0, 8, nextChunk), wait, step(message.Accept, loanSerial, 0, victimRoom, nextChunk), bare(message.Borrowed, loanSerial))
		add(accepting, bare(message.Promote, 0), move, bare(message.Stay, 0), move, bare(message.Promote, 0), wait)
		add(dialling, move, bare(message.Promote, 1), wait, bare(message.Usage, 1))
	default:
		text := func(n uint64) []byte { return step(message.Stream, 0, 0, n, 0) }
		add(streaming, call, text(exposedSize), text(8), call, step(message.Credit, 0, 0, victimRoom, 0), bare(message.Finish, 0))
	}
}

func FuzzRoguePeer(f *testing.F) {
	var stages []*stage
	for _, transport := range []string{"shm", "iwarp", "roce"} {
		for _, plain := range []bool{false, true} {
			stages = append(stages, newStage(f, darter.Options{Transport: transport, DisableOffload: plain}, transport))
		}
	}
	for _, transport := range []string{"emulated", "shm"} { // the half-life leaves the moves to the script
		stages = append(stages, newStage(f, darter.Options{Sharing: &darter.Sharing{Budget: 1000, HalfLife: 10 * time.Second}}, transport))
	}
	for path, s := range stages {
		addScripts(f, uint8(path), s)
	}
	f.Fuzz(func(t *testing.T, path, role uint8, script []byte) {
		s := stages[int(path)%len(stages)]
		if role %= roles; role == streaming && !s.shared {
			s.attackStream(t, s.parse(t, script))
		} else {
			s.attackPeer(t, role == dialling, s.parse(t, script))
		}
		expectSilence(t, s.honest, s.bystander)
	})
}
