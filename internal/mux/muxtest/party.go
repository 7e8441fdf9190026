package muxtest

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/match"
	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// MemorySize is that of a party's memory. It is small, so that accesses often overlap.
const MemorySize = 8 << 10

// noise is the source of every payload.
var noise = func() []byte {
	b := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it never fails
	return b
}()

// A Party is one end of a conversation. It works out what its peer's memory holds if each of its operations
// takes effect once and in order, and fails the test at any message, read or atomic that finds otherwise.
type Party struct {
	// Memory is what the peer accesses, and Remote names the peer's.
	Memory []byte
	Remote verbs.Remote
	// Control, if set, gets the messages that aren't the parties' own.
	Control func(kind message.Kind, word uint64)
	// Inlet is where messages come in.
	Inlet channel.Inlet

	t     testing.TB
	world *sim.World
	peer  *Party
	model []byte // the peer's memory, after all operations

	waiting, posted []*operation
	succeeded       uint64    // as the channel counts
	due             []promise // the peer's messages that have yet to come
	numbered        uint64
}

type operation struct {
	channel.Request
	copied bool   // it is for Send
	want   []byte // in Local, once it is done
	done   func() // if set, Remote isn't relative to the party's
}

// A promise is a message, and the checksum of the memory that it must find.
type promise struct {
	number   uint64
	payload  []byte
	checksum uint32
}

// NewParties returns both ends of a conversation.
func NewParties(t testing.TB, w *sim.World) (parties [2]*Party) {
	for i := range parties {
		p := &Party{Memory: make([]byte, MemorySize), t: t, world: w, model: make([]byte, MemorySize)}
		p.Inlet.Source, p.Inlet.Receiver = new(match.Source), &receiver{party: p}
		parties[i] = p
	}
	parties[0].peer, parties[1].peer = parties[1], parties[0]
	return parties
}

func (p *Party) payload(n int) []byte { return noise[p.world.IntN(len(noise)-n):][:n] }

// Send queues a message of n bytes that the channel copies.
func (p *Party) Send(n int) { p.message(n).copied = true }

// Post queues one that is a request.
func (p *Party) Post(n int) { p.message(n) }

func (p *Party) message(n int) *operation {
	p.numbered++
	payload := p.payload(n)
	p.peer.due = append(p.peer.due, promise{p.numbered, payload, crc32.ChecksumIEEE(p.model)})
	return p.add(channel.Request{Op: verbs.OpSend, Kind: message.Stream, Word: p.numbered, Local: layout.Area{Bytes: payload}})
}

func (p *Party) add(r channel.Request) *operation {
	o := &operation{Request: r}
	p.waiting = append(p.waiting, o)
	return o
}

// Access queues a write or a read of n bytes, with or without patterns at both ends.
func (p *Party) Access(op verbs.Op, n int, patterned bool) {
	near, far := p.choose(n, patterned), p.choose(n, patterned)
	at := p.world.IntN(MemorySize - far.extent + 1)
	o := p.add(channel.Request{Op: op, Remote: verbs.Remote{Addr: uint64(at)}, RemotePattern: far.layout})
	if o.Local.Layout = near.layout; op == verbs.OpWrite {
		o.Local.Bytes = p.payload(near.extent)
		far.scatter(p.model[at:], near.gather(o.Local.Bytes))
	} else {
		o.Local.Bytes, o.want = make([]byte, near.extent), make([]byte, near.extent)
		near.scatter(o.want, far.gather(p.model[at:]))
	}
}

// Atomic queues one on any of a few words.
func (p *Party) Atomic(op verbs.Op) {
	at := p.world.IntN(4) * MemorySize / 4
	word := p.model[at:][:8]
	old := binary.NativeEndian.Uint64(word)
	o := p.add(channel.Request{
		Op: op, Remote: verbs.Remote{Addr: uint64(at)}, Local: layout.Area{Bytes: make([]byte, 8)},
		Operand: p.world.Uint64(), Compare: sim.Pick(p.world, old, old, old+1),
	})
	if o.want = bytes.Clone(word); op == verbs.OpFetchAdd {
		binary.NativeEndian.PutUint64(word, old+o.Operand)
	} else if o.Compare == old {
		binary.NativeEndian.PutUint64(word, o.Operand)
	}
}

// Pull queues a read of other memory, and calls done once that has given what is wanted.
func (p *Party) Pull(from verbs.Remote, want []byte, done func()) {
	o := p.add(channel.Request{Op: verbs.OpRead, Remote: from, Local: layout.Area{Bytes: make([]byte, len(want))}})
	o.want, o.done = want, done
}

// Improvise queues any operation, of a size that suits packets of so many bytes.
func (p *Party) Improvise(packet int) {
	w := p.world
	n := sim.Pick(w, 0, 1, 8, w.IntN(100), w.IntN(packet), packet-message.HeaderSize, packet, packet+1, w.IntN(6*packet))
	switch w.IntN(8) {
	case 0, 1:
		p.Send(n)
	case 2:
		p.Post(n + 1)
	case 3, 4:
		p.Access(verbs.OpWrite, min(n, MemorySize), w.Chance(0.2))
	case 5, 6:
		p.Access(verbs.OpRead, min(n, MemorySize), w.Chance(0.2))
	default:
		p.Atomic(sim.Pick(w, verbs.OpFetchAdd, verbs.OpCompareSwap))
	}
}

// Issue gives the channel what waits, until that has no room. The caller flushes.
func (p *Party) Issue(c channel.Channel) {
	for ; len(p.waiting) > 0; p.waiting = p.waiting[1:] {
		o := p.waiting[0]
		if o.copied {
			payload := bytes.Clone(o.Local.Bytes)
			if !c.Send(o.Kind, o.Word, payload, true) {
				return
			}
			clear(payload) // it is the caller's again
			continue
		}
		r := o.Request
		if o.done == nil {
			r.Remote = p.Remote.At(int(r.Remote.Addr))
		}
		r.Fence = r.Op == verbs.OpWrite && slices.ContainsFunc(p.posted, o.overwrites)
		if len(p.posted) == channel.MaxPosted || !c.Post(&r) {
			return
		}
		p.posted = append(p.posted, o)
	}
}

// overwrites reports whether a write could change what an earlier read gets, if that has to be repeated.
func (o *operation) overwrites(earlier *operation) bool {
	a, b := int(o.Remote.Addr), int(earlier.Remote.Addr)
	return earlier.Op == verbs.OpRead && a < b+earlier.Reach() && b < a+o.Reach()
}

// Reap checks the requests that have succeeded, and returns the channel's error.
func (p *Party) Reap(c channel.Channel) error {
	succeeded, _, err := c.Status()
	if succeeded-p.succeeded > uint64(len(p.posted)) {
		p.t.Fatalf("%d more requests have succeeded, of %d", succeeded-p.succeeded, len(p.posted))
	}
	for ; p.succeeded < succeeded; p.succeeded, p.posted = p.succeeded+1, p.posted[1:] {
		o := p.posted[0]
		if o.want != nil && !bytes.Equal(o.Local.Bytes, o.want) {
			p.t.Fatalf("a %v of %d bytes at %d has the wrong result", o.Op, o.Local.Size(), o.Remote.Addr)
		}
		if o.done != nil {
			o.done()
		}
	}
	return err
}

// MoveTo follows a change of channel.
func (p *Party) MoveTo(c channel.Channel, remote verbs.Remote) {
	if len(p.posted) > 0 || p.Inlet.Busy() {
		p.t.Fatalf("a move with %d requests outstanding, and a message under way: %v", len(p.posted), p.Inlet.Busy())
	}
	p.succeeded, _, _ = c.Status()
	p.Remote = remote
}

// Waiting returns how many operations the channel has yet to take.
func (p *Party) Waiting() int { return len(p.waiting) }

// Posted returns how many requests are outstanding.
func (p *Party) Posted() int { return len(p.posted) }

// Done reports whether all of the party's operations have taken effect.
func (p *Party) Done() bool {
	return len(p.waiting)+len(p.posted)+len(p.peer.due) == 0 && bytes.Equal(p.model, p.peer.Memory)
}

// A receiver implements what channel.Receiver needs for untagged messages.
type receiver struct {
	channel.Receiver
	party   *Party
	kind    message.Kind
	word    uint64
	payload []byte
}

func (r *receiver) Begin(kind message.Kind, word uint64, length int) bool {
	r.kind, r.word, r.payload = kind, word, slices.Grow(r.payload[:0], length)[:length]
	return true
}

func (r *receiver) Sink(offset int) []byte { return r.payload[offset:] }

func (r *receiver) Finish() {
	p := r.party
	switch {
	case r.kind != message.Stream:
		p.Control(r.kind, r.word)
	case len(p.due) == 0 || r.word != p.due[0].number:
		p.t.Fatalf("message %d has come, after %d", r.word, p.peer.numbered-uint64(len(p.due)))
	case !bytes.Equal(r.payload, p.due[0].payload):
		p.t.Fatalf("message %d has the wrong bytes", r.word)
	case crc32.ChecksumIEEE(p.Memory) != p.due[0].checksum:
		p.t.Fatalf("message %d doesn't find the memory as the operations before it left it", r.word)
	default:
		p.due = p.due[1:]
	}
}
