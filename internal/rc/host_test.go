package rc

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

const (
	µs, ms    = time.Microsecond, time.Millisecond
	customary = customaryTimeout
	goodKey   = 0x1234
)

// noise is the source of every payload, and the memory that peers read.
var noise = func() []byte {
	b := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it never fails
	return b
}()

var refusedAccess = &Refusal{ib.AccessError, verbs.StatusRemoteAccess, "no such memory"}

// A job is a message, whose bytes are the noise at its Addr.
type job struct {
	Message[*job]
	number int
	stored int    // bytes of its response
	old    uint64 // what an atomic must return
}

func (j *job) bytes() []byte { return noise[j.Addr:][:j.Length] }

func (j *job) reads() bool { return j.Opcode == ib.ReadRequest || j.Opcode == ib.PatternRead }

// A host checks each step of a connection against what was posted, to it and to its peer if it has one.
type host struct {
	Conn[*job]
	t    testing.TB
	peer *host
	path sim.Path
	room int // packets

	jobs                   []*job
	pushed, done, fetching int    // of the jobs
	model                  uint64 // the peer's word, once they are all done

	receives  int
	refuse    *Refusal // every request
	executed  int      // the peer's jobs up to the last that was no read
	delivered int      // packets
	offset    int
	word      uint64

	status  verbs.Status
	reason  string // empty until it fails
	culprit *job
}

func (h *host) init(t testing.TB, config Config) {
	h.t, h.receives = t, 1<<30
	h.Init(config, h)
}

func atomically(word *uint64, o ib.Opcode, operand, compare uint64) (old uint64) {
	if old = *word; o == ib.FetchAdd {
		*word += operand
	} else if old == compare {
		*word = operand
	}
	return old
}

// add queues a message, for feed to push.
func (h *host) add(m Message[*job]) {
	j := &job{Message: m, number: len(h.jobs)}
	j.Ref, j.Key, j.Immediate = j, goodKey, uint32(j.number)
	switch m.Opcode {
	case ib.FetchAdd, ib.CompareSwap:
		j.Length, j.old = 8, atomically(&h.model, m.Opcode, m.Operand, m.Compare)
	case ib.PatternRead:
		j.Described = 4
	default:
	}
	h.jobs = append(h.jobs, j)
}

// feed pushes what the limits allow. Both ends have the same limit on reads.
func (h *host) feed() {
	for ; h.pushed < len(h.jobs) && !h.Full(); h.pushed++ {
		j := h.jobs[h.pushed]
		if j.fetches() {
			if h.fetching == h.config.PeerReads || j.reads() && h.ReadSize() == 0 {
				return
			}
			h.fetching++
		}
		h.Push(&j.Message)
	}
}

func (h *host) Room() bool { return h.room > 0 }

func (h *host) emit(p *ib.Packet, payload []byte) {
	if h.room--; h.room < 0 || h.reason != "" {
		h.t.Fatalf("sent a %v with room for %d, and the failure %q", p.Opcode, h.room+1, h.reason)
	}
	h.path(sim.Packet{Bytes: encode(p, payload)})
}

func encode(p *ib.Packet, payload []byte) []byte {
	b := make([]byte, p.Opcode.Size(len(payload)))
	copy(p.Put(b, len(payload)), payload)
	return b
}

func decode(t testing.TB, b []byte) (p ib.Packet) {
	if err := p.Parse(b); err != nil && p.Opcode.Known() {
		t.Fatalf("%v: %x", err, b)
	}
	return p
}

func (h *host) Send(p *ib.Packet) { h.emit(p, nil) }

func (h *host) SendRequest(p *ib.Packet, m *Message[*job], offset, n int) {
	if m.Opcode == ib.PatternRead {
		h.emit(p, binary.BigEndian.AppendUint32(nil, uint32(m.Length))[:n])
	} else {
		h.emit(p, m.Ref.bytes()[offset:][:n])
	}
}

func (h *host) SendResponse(p *ib.Packet, r *Read, offset, n int) *Refusal {
	if h.refuse != nil && h.refuse != Later {
		return h.refuse
	}
	h.emit(p, noise[source(r):][:r.Length][offset:][:n])
	return nil
}

// source returns where a read starts. The description of a patterned one is its whole length.
func source(r *Read) uint64 {
	if len(r.Description) == 4 {
		return r.Addr + uint64(binary.BigEndian.Uint32(r.Description)) - uint64(r.Length)
	}
	return r.Addr
}

func (h *host) check(key uint32, addr uint64, length int) *Refusal {
	if size := uint64(len(noise)); h.refuse == nil && (key != goodKey || addr > size || uint64(length) > size-addr) {
		return refusedAccess
	}
	return h.refuse
}

// due returns the peer's job that is next to take effect here.
func (h *host) due(p *ib.Packet) *job {
	for _, j := range h.peer.jobs[h.executed:h.peer.pushed] {
		if !j.reads() {
			return j
		}
	}
	h.t.Fatalf("a %v came after all that was posted", p.Opcode)
	return nil
}

func (h *host) Deliver(p *ib.Packet, in *Incoming) *Refusal {
	o, refusal := p.Opcode, h.refuse
	if o.Writes() {
		refusal = h.check(in.Key, in.Addr, in.Length)
	}
	switch needs := o.Sends() && o.First() || o.Writes() && o.HasImmediate(); {
	case refusal != nil:
		return refusal
	case needs && h.receives == 0:
		return NotReady
	case needs:
		h.receives--
	}
	if in.Offset != h.offset || o.Writes() && in.Offset+len(p.Payload) > in.Length {
		h.t.Fatalf("a %v of %d bytes came for %+v, after %d", o, len(p.Payload), in, h.offset)
	}
	if h.delivered, h.offset = h.delivered+1, h.offset+len(p.Payload); o.Last() {
		h.offset = 0
	}
	if h.peer == nil {
		return nil
	}
	j := h.due(p)
	last := in.Offset+len(p.Payload) == j.Length
	if o != j.Opcode.Part(in.Offset == 0, last) || !bytes.HasPrefix(j.bytes()[in.Offset:], p.Payload) ||
		p.Solicited != (last && j.Solicited) || o.Writes() && (in.Addr != j.Addr || in.Length != j.Length) ||
		(o.HasImmediate() || o.Invalidates()) && p.Immediate != j.Immediate {
		h.t.Fatalf("a %v for %+v isn't of job %d, %+v", o, in, j.number, j.Message)
	}
	if last {
		h.executed = j.number + 1
	}
	return nil
}

func (h *host) Admit(r *Read) *Refusal { return h.check(r.Key, source(r), r.Length) }

func (h *host) Apply(p *ib.Packet) (uint64, *Refusal) {
	if refusal := h.check(p.Key, p.Addr, 8); refusal != nil {
		return 0, refusal
	}
	if h.peer != nil {
		j := h.due(p)
		if h.executed = j.number + 1; p.Opcode != j.Opcode || p.Addr != j.Addr || p.Operand != j.Operand {
			h.t.Fatalf("%+v isn't job %d, %+v", p, j.number, j.Message)
		}
	}
	return atomically(&h.word, p.Opcode, p.Operand, p.Compare), nil
}

func (h *host) Store(m *Message[*job], offset int, p *ib.Packet) {
	j, n := m.Ref, len(p.Payload)
	right := bytes.HasPrefix(j.bytes()[offset:], p.Payload)
	if !j.reads() {
		n, right = 8, p.Operand == j.old
	}
	if j.number != h.done || !j.fetches() || offset != j.stored || offset+n > j.Length || h.peer != nil && !right {
		h.t.Fatalf("job %d, a %v with %d bytes stored, got a wrong %v at %d", j.number, j.Opcode, j.stored, p.Opcode, offset)
	}
	j.stored += n
}

func (h *host) Done(m *Message[*job]) {
	j := m.Ref
	if j.number != h.done || j.fetches() && j.stored != j.Length || h.peer != nil && !j.reads() && h.peer.executed <= j.number {
		h.t.Fatalf("job %d, a %v, is done too soon or again: %d were before it", j.number, j.Opcode, h.done)
	}
	if h.done++; j.fetches() {
		h.fetching--
	}
}

func (h *host) Fail(m *Message[*job], status verbs.Status, reason string) {
	if h.reason != "" || reason == "" {
		h.t.Fatalf("failed with %q, and then with %q", h.reason, reason)
	}
	if h.status, h.reason = status, reason; m != nil {
		h.culprit = m.Ref
	}
}
