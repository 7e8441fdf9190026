//go:build linux

package shm

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/channel/channeltest"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/match"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/verbs"
)

// A poller is who makes a channel's passes. Each takes small messages its own way.
type poller uint8

const (
	background poller = iota
	blockingCall
	queue
	pollers
)

// letters are the rogue's messages, each with the room of the receive that waits for it.
var letters = []struct {
	kind         message.Kind
	length, room int
	patterned    bool // the receive
	more         bool // it is published with the next
}{
	{length: 8, room: 8, more: true},
	{length: bodySize, room: 2 * bodySize, more: true},
	{length: 1, room: 20},
	{length: 3, room: 3, more: true},
	{length: 20, room: 7},
	{length: 12, room: 12, patterned: true},
	{kind: message.Offer, length: bodySize},
	{length: 500, room: 600},
	{length: 500, room: 500, patterned: true},
	{kind: message.Offer, length: 500},
	{length: 2 * minInSegment, room: minInSegment},
	{kind: message.Data, length: regionSize},
	{length: regionSize, room: regionSize},
	{length: 0, room: 1},
}

// expectLetters posts their receives, and returns what the client is to get.
func expectLetters(client *channeltest.Client, d *match.Domain, text []byte) (want []channeltest.Message) {
	for i, l := range letters {
		tag, room := uint64(i), l.room
		switch {
		case l.kind != message.Tagged:
			room = channeltest.MaxKept
		case l.patterned:
			client.ExpectPattern(d, tag, (*layout.Layout)(pattern.MustCompile(pattern.Strided{Count: room / 4, Block: 4, Stride: 8})))
		default:
			client.Expect(d, tag, room)
		}
		want = append(want, channeltest.Message{Kind: l.kind, Word: tag, Len: l.length, Bytes: text[:min(l.length, room)]})
	}
	return want
}

// sendLetters posts the long ones. Those that are tagged are lent, from the segment or else from the process,
// and the others go through the arena in fragments.
func (s *scene) sendLetters(c channel.Channel, heap *verbs.MR) {
	for i, l := range letters {
		r := channel.Request{Op: verbs.OpSend, Kind: l.kind, Word: uint64(i), Local: layout.Area{Bytes: heap.Bytes()[:l.length]}}
		switch {
		case l.length < minInSegment:
			c.Send(r.Kind, r.Word, r.Local.Bytes, l.more)
			continue
		case l.length < minInProcess:
			r.Local.Bytes, r.Piece = s.granted.Bytes()[:l.length], s.granted.Slice(0, l.length)
		case l.kind == message.Tagged:
			r.Piece = heap.Slice(0, l.length)
		}
		c.Post(&r)
		c.Flush()
	}
}

// offload leaves the caller owning the link.
func (e end) offload(t testing.TB, client *channeltest.Client) channel.Channel {
	c, err := driver.Behind(e.QP).(channel.Offloader).Offload(&client.Inlet)
	rig.Check(t, err)
	c.Link().Client = client
	return c
}

// playChannel is a scene with tag offload: messages of every carrier wait for the victim. After the scribble
// the victim takes what it can, and the rogue leaves. It reports whether all came as they were sent.
func playChannel(t *testing.T, by poller, scribble func(*scene)) (intact bool) {
	client, rogueClient := channeltest.NewClient(t), channeltest.NewClient(t)
	s, r := newScene(t)
	heap, inlet := r.Register(rig.Pattern(1, regionSize)), &client.Inlet
	domain := &inlet.Own
	if by == queue {
		domain = inlet.Recent
	}
	want := expectLetters(client, domain, heap.Bytes())

	victim, rogue := s.victim.offload(t, client), s.rogue.offload(t, rogueClient)
	s.firstRequest = s.rogue.conn.requests.sent
	copy(s.granted.Bytes(), heap.Bytes())
	s.sendLetters(rogue, heap)
	scribble(s)
	s.rogue.conn.raiseAttention()

	link := victim.Link()
	if by != background {
		inlet.Polled = domain
	}
	for idle := 0; idle < 2; idle++ { // the first may be for an offer that was put off
		for by == blockingCall && link.Linger() || link.Advance() {
			idle = 0
		}
	}
	intact, inlet.Polled = slices.EqualFunc(client.Messages, want, channeltest.Message.Equal), nil
	rogue.End(nil)
	link.Advance()
	link.Release()
	rogue.Link().Release()

	err := s.victim.Failure()
	if _, ok := errors.AsType[*verbs.QPError](err); !ok && !errors.Is(err, verbs.ErrDisconnected) {
		t.Errorf("the error is %q", err)
	}
	s.finish()
	return intact
}

func TestChannelSceneIsSound(t *testing.T) {
	for by := range pollers {
		t.Run(fmt.Sprint(by), func(t *testing.T) {
			intact := playChannel(t, by, func(s *scene) {
				seen := make(map[carrier]bool)
				for i := range s.requests() {
					seen[s.request(i).carrier] = true
				}
				if !seen[wholeMessage] || !seen[inArena] || !seen[inSegment] || seen[inProcess] != (s.victim.conn.process != nil) {
					t.Errorf("the carriers are only %v", seen)
				}
			})
			if !intact {
				t.Error("the messages differ without any scribble")
			}
		})
	}
}
