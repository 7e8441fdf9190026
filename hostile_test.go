package darter_test

import (
	"encoding/binary"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/message"
)

// An utterance is a message as it goes on a channel.
type utterance struct {
	kind    message.Kind
	word    uint64
	payload []byte
}

func utter(c message.Control) utterance {
	return utterance{c.Kind, c.Word, c.Payload(new([message.MaxControl]byte))}
}

func utterOffer(tag, serial, length uint64) utterance {
	return utter(message.Control{Kind: message.Offer, Word: tag, Serial: serial, Length: length})
}

func say(t *testing.T, rogue darter.Rogue, utterances ...utterance) {
	for ctx := rig.Context(t); len(utterances) > 0; runtime.Gosched() {
		if u := utterances[0]; rogue.TrySay(u.kind, u.word, u.payload) {
			utterances = utterances[1:]
		}
		rig.Check(t, ctx.Err())
	}
}

// A victim has operations that wait for a rogue: two offers, whose serials are 1 and 2, of which
// the second is recalled; a get, whose key is being looked up; and receives for the tags 1 to 3.
type victim struct {
	end
	rogue darter.Rogue
	queue *darter.Queue
	ops   int // in the queue
	key   message.Key
	bufs  [][]byte
}

const victimRoom = 300 // of each buffer that it takes bytes into

func victimOptions(options darter.Options) darter.Options {
	options.UnexpectedMessages, options.UnexpectedBytes = 8, 4<<10
	return options
}

func wireOf(t *testing.T, key darter.Key) (wire message.Key) {
	b, err := key.MarshalBinary()
	rig.Check(t, err, errorOf(binary.Decode(b[1:], binary.LittleEndian, &wire)))
	return wire
}

func newVictim(t *testing.T, node, rogueNode *darter.Node, key darter.Key) *victim {
	far, near := connect(t, rogueNode, node)
	return victimOf(t, near, far, key)
}

// victimOf turns the far end of a connection rogue, and has the near one wait for it.
func victimOf(t *testing.T, near, far end, key darter.Key) *victim {
	v := &victim{end: near, rogue: far.GoRogue(), queue: near.queue(t, 0), ops: 6, key: wireOf(t, key)}
	t.Cleanup(func() { rig.Check(t, near.Close(), far.Close()) })
	rig.Check(t, v.queue.Send(4, v.Peer, 0, letterText), v.queue.Send(5, v.Peer, 0, letterText), v.queue.Get(0, v.Peer, v.room(), key.At(0)))
	for tag := uint64(1); tag <= 3; tag++ {
		rig.Check(t, v.queue.Recv(tag, darter.Match{Peer: v.Peer, Tag: tag}, v.room()))
	}
	v.queue.Cancel(5)
	return v
}

// room returns a buffer beyond which outcomes looks for stray bytes.
func (v *victim) room() []byte {
	v.bufs = append(v.bufs, make([]byte, victimRoom, 2*victimRoom))
	return v.bufs[len(v.bufs)-1]
}

// outcomes waits for the connection to end, and checks that each operation completes once.
func (v *victim) outcomes(t *testing.T) map[uint64]darter.Completion {
	t.Helper()
	done := completionsOf(t, v.queue, v.ops)
	rig.Eventually(t, "the connection has ended", func() bool { return v.Err() != nil })
	if n, err := v.queue.Poll(make([]darter.Completion, 1)); n > 0 || err != nil {
		t.Fatalf("there is a completion too many, or an error: %v", err)
	}
	for _, buf := range v.bufs {
		if !rig.HoldsOnly(buf[victimRoom:cap(buf)], 0) {
			t.Fatal("bytes were written beyond a buffer")
		}
	}
	return done
}

func violations(key message.Key, options darter.Options) map[string][]utterance {
	type control = message.Control
	found, taken := utter(control{Kind: message.Found, Key: key}), utter(control{Kind: message.Taken, Word: 1})
	var offers []utterance
	for serial := range uint64(11) {
		offers = append(offers, utterOffer(9, serial, 1))
	}
	all := map[string][]utterance{
		"unknown kind":           {{kind: message.Finish + 1}},
		"stream bytes":           {{message.Stream, 0, []byte{1}}},
		"end of a stream":        {{kind: message.Finish}},
		"short control":          {{message.Offer, 1, make([]byte, 31)}},
		"long control":           {{message.Ping, 0, []byte{0}}},
		"huge control":           {{message.Found, 0, make([]byte, 5000)}},
		"too many messages":      slices.Repeat([]utterance{{message.Tagged, 9, nil}}, 11),
		"too many bytes":         slices.Repeat([]utterance{{message.Tagged, 9, make([]byte, 1025)}}, 3),
		"too many offers":        offers,
		"unearned messages":      {utter(control{Kind: message.Credit, Word: 3})},
		"unearned bytes":         {utter(control{Kind: message.Credit, Length: 1})},
		"negative credit":        {utter(control{Kind: message.Credit, Word: math.MaxUint64})},
		"negative offer":         {utterOffer(1, 1, 1<<63)},
		"serial used twice":      {utterOffer(9, 1, 1), utterOffer(9, 1, 1)},
		"accept of no offer":     {utter(control{Kind: message.Accept, Word: 3})},
		"accept of too much":     {utter(control{Kind: message.Accept, Word: 1, Length: uint64(len(letterText)) + 1})},
		"chunk of no loan":       {utter(control{Kind: message.Accept, Word: 1, Length: 1<<63 | 1})},
		"offer answered twice":   {taken, taken},
		"drop without a recall":  {utter(control{Kind: message.Dropped, Word: 1})},
		"data without an offer":  {{message.Data, 0, []byte{1}}},
		"answer to no lookup":    {utter(control{Kind: message.Found})},
		"lookup answered twice":  {found, found},
		"grant of negative size": {utter(control{Kind: message.Found, Word: 1, Key: key, Length: 1 << 63})},
		"result of no atomic":    {{kind: message.Fetched}},
		"refusal of no atomic":   {{kind: message.Refused}},
		"resume out of turn":     {{kind: message.Resume}},
	}
	if !options.DisableOffload || options.Devices != nil || options.Sharing != nil { // an adapter too is sent the bytes of an offer that it can't read
		all["data of another offer"] = []utterance{utterOffer(1, 7, 10), {message.Data, 8, []byte{1}}}
		all["data beyond the offer"] = []utterance{utterOffer(1, 7, 10), {message.Data, 7, make([]byte, 6)}, {message.Data, 7, make([]byte, 6)}}
		all["data beyond the buffer"] = []utterance{utterOffer(1, 7, 1000), {message.Data, 7, letterText[:victimRoom+1]}}
	} else {
		all["accept without offload"] = []utterance{utter(control{Kind: message.Accept, Word: 1, Length: 1})}
	}
	return all
}

func TestViolationEndsOnlyItsConnection(t *testing.T) {
	onSteadyPaths(t, func(t *testing.T, options darter.Options) {
		honest, bystander := pair(t, victimOptions(options))
		key, q := honest.grant(t, make([]byte, 8), darter.Read).Key(), bystander.queue(t, 0)
		for name := range violations(message.Key{}, options) {
			t.Run(name, func(t *testing.T) {
				rig.Check(t, q.Recv(0, darter.Match{Tag: 3}, nil))
				q.Submit()
				v := newVictim(t, bystander.node, honest.node, key)
				say(t, v.rogue, violations(v.key, options)[name]...)
				done := v.outcomes(t)
				for _, err := range []error{v.Err(), done[1].Err, done[2].Err, done[5].Err} {
					rig.Is(t, err, darter.ErrProtocol)
					if rig.Is(t, err, darter.ErrDisconnected); !strings.Contains(err.Error(), v.String()) {
						t.Fatalf("the error %q doesn't name the peer %v", err, v)
					}
				}
				<-v.rogue.Done()
				rig.Check(t, honest.Send(rig.Context(t), 3, nil))
				allSucceed(t, q, 1)
			})
		}
	})
}

func TestViolationEndsAStream(t *testing.T) {
	onSteadyPaths(t, func(t *testing.T, options darter.Options) {
		ln, err := open(t, options).ListenStream(anyPort(t))
		rig.Check(t, err)
		rogueNode := open(t, options)
		for name, utterances := range map[string][]utterance{
			"tagged message":      {{kind: message.Tagged}},
			"lookup":              {utter(message.Control{Kind: message.Lookup})},
			"unearned bytes":      {utter(message.Control{Kind: message.Credit, Length: 1 << 30})},
			"bytes after the end": {{kind: message.Finish}, {message.Stream, 0, []byte{1}}},
			"too many bytes":      slices.Repeat([]utterance{{message.Stream, 0, letterText[:8<<10]}}, 1024),
		} {
			t.Run(name, func(t *testing.T) {
				far, err := rogueNode.DialStream(rig.Context(t), ln.Addr().String())
				rig.Check(t, err)
				near, err := ln.Accept()
				rig.Check(t, err)
				rogue := far.(*darter.Stream).Peer().GoRogue()
				say(t, rogue, utterances...)
				rig.Eventually(t, "the connection has ended", func() bool { return rogue.Err() != nil })
				rig.Is(t, errorOf(near.Write([]byte{1})), darter.ErrProtocol)
				if n, _ := io.Copy(io.Discard, near); n > 4<<20 {
					t.Fatalf("%d bytes were kept", n)
				}
			})
		}
	})
}

// A truncated receive promises the start of its message, and so must fail if that never comes.
func TestOfferWhoseBytesNeverCome(t *testing.T) {
	onSteadyPaths(t, func(t *testing.T, options darter.Options) {
		honest, bystander := pair(t, victimOptions(options))
		key := honest.grant(t, make([]byte, 8), darter.Read).Key()
		for _, length := range []uint64{victimRoom, victimRoom + 1} {
			v := newVictim(t, bystander.node, honest.node, key)
			say(t, v.rogue, utterOffer(1, 1, length))
			rig.Eventually(t, "the offer is matched", func() bool { return v.Stats().MessagesReceived == 1 })
			rig.Check(t, v.rogue.Close())
			rig.Is(t, v.outcomes(t)[1].Err, darter.ErrDisconnected)
		}
	})
}
