package plain

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/channel/channeltest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// A script is sends, each behind a byte that has its form.
const (
	formLength    = 0x3f
	formPadded    = 0x40 // with maxPayload more bytes
	formImmediate = 0x80
)

type rawSend struct {
	op    verbs.Op
	bytes []byte
}

func parseScript(script []byte) (sends []rawSend) {
	for len(script) > 0 && len(sends) < Depth-1 {
		form, n := script[0], min(int(script[0]&formLength), len(script)-1)
		s := rawSend{verbs.OpSend, bytes.Clone(script[1:][:n])}
		if form&formPadded != 0 {
			s.bytes = append(s.bytes, rig.Pattern(1, maxPayload)...)
		}
		if form&formImmediate != 0 {
			s.op = verbs.OpSendImmediate
		}
		sends, script = append(sends, s), script[1+n:]
	}
	return sends
}

// judge returns the messages up to the first send that is malformed, the credits that they give back of those
// that were spent, and how many sends are sound.
func judge(sends []rawSend, spent int) (messages []channeltest.Message, returned, sound int) {
	for _, s := range sends {
		h, err := message.ParseHeader(s.bytes)
		if err != nil || s.op != verbs.OpSend || len(s.bytes) != message.HeaderSize+int(h.Length) || returned+int(h.Receives) > spent {
			break
		}
		if returned, sound = returned+int(h.Receives), sound+1; h.Kind != message.OnlyReceives {
			messages = append(messages, channeltest.Message{Kind: h.Kind, Word: h.Word, Len: int(h.Length), Bytes: s.bytes[message.HeaderSize:]})
		}
	}
	return messages, returned, sound
}

// FuzzSends gives arbitrary sends to a channel that has spent some of its credits.
func FuzzSends(f *testing.F) {
	step := func(form byte, h message.Header, payload string) []byte {
		b := append(make([]byte, 1+message.HeaderSize), payload...)
		b[0] = form | byte(len(b)-1)
		h.Put(b[1:])
		return b
	}
	f.Add(uint8(0), slices.Concat(step(0, message.Header{Length: 2}, "hi"), step(formPadded, message.Header{Kind: message.Data, Length: maxPayload}, "")))
	f.Add(uint8(5), slices.Concat(step(0, message.Header{Kind: message.Offer, Length: 1, Receives: 2}, "x"), step(0, message.Header{Kind: message.OnlyReceives, Receives: 3}, "")))
	f.Add(uint8(Depth-1), bytes.Repeat(step(0, message.Header{Receives: 1}, ""), Depth))
	f.Add(uint8(0), bytes.Repeat(step(0, message.Header{}, ""), Depth))
	f.Add(uint8(1), step(formImmediate, message.Header{}, ""))

	rig.NeedLinux(f, "shm")
	open := func() (*verbs.Device, error) { return shm.Open(shm.Options{}) }
	f.Fuzz(func(t *testing.T, spent uint8, script []byte) {
		receiver, c := channeltest.NewClient(t), &client{t: t}
		receiver.Expect(&receiver.Inlet.Own, 0, bufferSize)
		host := rig.NewHost(t, open)
		near, far := host.NewEnd(), host.NewEnd()
		near.Join(far, host.ListenLocally())
		c.open(host, near, &receiver.Inlet)
		sink := host.Heap(message.HeaderSize)
		for range 2 * Depth {
			far.Receive(0, sink.Slice(0, message.HeaderSize))
		}

		sends := parseScript(script)
		requests := make([]verbs.SendRequest, len(sends))
		for i, s := range sends {
			if requests[i].Op = s.op; len(s.bytes) > 0 {
				requests[i] = rig.Request(s.op, host.Register(s.bytes), len(s.bytes), verbs.Remote{})
			}
		}
		c.until(func() bool {
			for range spent % Depth {
				c.Send(message.Ping, 0, nil, true)
			}
			c.Flush()
			far.Post(requests...)
			return true
		})
		var err error
		var heard, credits, sent int
		c.until(func() bool {
			_, _, err = c.Status()
			heard, credits, sent = int(c.Heard()), c.credits, int(c.queued)
			return err != nil || heard == len(sends)
		})

		// The channel spends a credit of its own to give receives back, which the peer may return or not.
		want, returned, sound := judge(sends, int(spent%Depth))
		if heard > sound {
			want, returned, sound = judge(sends, sent)
		}
		switch {
		case (err != nil) != (sound < len(sends)) || err != nil && !errors.Is(err, errMalformed):
			t.Errorf("of %d sends %d are sound, and the error is %v", len(sends), sound, err)
		case !slices.EqualFunc(receiver.Messages, want, channeltest.Message.Equal):
			t.Errorf("%d messages have come, which aren't the %d before the first fault", len(receiver.Messages), len(want))
		case credits != Depth-sent+returned:
			t.Errorf("there are %d credits, after %d were spent and %d returned", credits, sent, returned)
		}
	})
}
