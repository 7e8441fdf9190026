package mux

import (
	"math/bits"
	"sync"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft/reliable"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// This file turns a channel's messages and requests into the state machine's. They wait there, and take
// nothing that the lines share until their packets go.

const (
	maxSend = 32 << 10
	// A line keeps copies of up to maxKept bytes of messages, and all together of maxKeptInAll. But each
	// may have one message, so that stalled peers hold up no other.
	maxKept, maxKeptInAll = 256 << 10, 64 << 20
)

type requests struct {
	kept           int
	fetches, reads int  // outstanding
	wantsRoom      bool // the tenant has been refused
	news           bool // for the tenant

	// While a request is being cut into messages, nothing else is taken.
	cutting bool
	request channel.Request
	cut     int // bytes
	message rc.Message[part]
}

// A part is the bytes of a message. If it is headed, a message.Header comes first, with the kind in
// Immediate and the word in Addr.
type part struct {
	local  layout.Area
	far    *layout.Layout
	offset int     // in both
	parcel *parcel // holds local, if that is a copy
	headed bool
	last   bool // of a request
}

type parcel struct{ bytes []byte }

// parcels has a pool for each power of two.
var parcels [16]sync.Pool

func parcelClass(n int) int { return bits.Len(uint(max(n, 64) - 1)) }

func newParcel(class int) *parcel {
	if p, ok := parcels[class].Get().(*parcel); ok {
		return p
	}
	return &parcel{make([]byte, 1<<class)}
}

// admit returns the activity for something new, or nil if the line takes nothing just now.
func (l *Line) admit(fits func(*activity) bool) *activity {
	if l.err != nil {
		return nil
	}
	a := l.activity
	if a == nil {
		return l.wake(l.exchange.config.Now())
	}
	if a.cutting || a.machine.Full() || !fits(a) {
		a.wantsRoom = true
		l.Flush()
		return nil
	}
	return a
}

// Send implements channel.Channel.
func (l *Line) Send(kind message.Kind, word uint64, payload []byte, more bool) bool {
	x, class := l.exchange, parcelClass(len(payload))
	size := 1 << class
	a := l.admit(func(a *activity) bool { return a.kept == 0 || a.kept+size <= maxKept && x.kept+size <= maxKeptInAll })
	if a == nil {
		return false
	}
	p := newParcel(class)
	a.kept, x.kept = a.kept+size, x.kept+size
	a.message = rc.Message[part]{
		Opcode: ib.SendOnly, Length: message.HeaderSize + len(payload), Immediate: uint32(kind), Addr: word,
		Ref: part{local: layout.Area{Bytes: p.bytes[:copy(p.bytes, payload)]}, parcel: p, headed: true},
	}
	if a.machine.Push(&a.message); !more {
		l.Flush()
	}
	return true
}

// Confirm sends the empty message with which a handshake ends.
func (l *Line) Confirm() {
	if a := l.admit(func(*activity) bool { return true }); a != nil {
		a.machine.Push(&rc.Message[part]{Opcode: ib.SendOnly})
		l.Flush()
	}
}

// Post implements channel.Channel.
func (l *Line) Post(r *channel.Request) bool {
	a := l.admit(func(a *activity) bool { return !r.Fence || a.fetches == 0 })
	if a != nil {
		a.cutting, a.request, a.cut = true, *r, 0
		a.cutOn()
	}
	return a != nil
}

// cutOn pushes as many more parts of the request as the machine takes.
func (a *activity) cutOn() {
	r, m := &a.request, &a.message
	for a.cutting && !a.machine.Full() {
		size := r.Local.Size()
		*m = rc.Message[part]{
			Opcode: reliable.Opcodes[r.Op], Length: size - a.cut, Addr: r.Remote.Addr + uint64(a.cut), Key: r.Remote.Key,
			Operand: r.Operand, Compare: r.Compare, Ref: part{local: r.Local, offset: a.cut},
		}
		n, ok := a.shape(m)
		if !ok {
			return
		}
		a.cut += n
		a.cutting, m.Ref.last, m.Urgent = a.cut < size, a.cut == size, a.cut == size
		if a.machine.Push(m); !a.cutting {
			*r, m.Ref, a.news = channel.Request{}, part{}, a.news || a.wantsRoom
		}
	}
}

// shape makes the next message of one that has all the rest of the request. It returns how many of
// the request's bytes that has, unless it has to wait.
func (a *activity) shape(m *rc.Message[part]) (n int, ok bool) {
	r, patterned := &a.request, a.request.RemotePattern != nil && m.Length > 0
	switch n = m.Length; {
	case r.Op == verbs.OpSend:
		m.Length, m.Immediate, m.Addr, m.Ref.headed = n+message.HeaderSize, uint32(r.Kind), r.Word, true
	case r.Op == verbs.OpWrite && patterned:
		var described []byte
		described, n = a.describer().Write(r.RemotePattern, a.cut)
		m.Opcode, m.Addr, m.Length, m.Ref.far = ib.PatternWrite, r.Remote.Addr, len(described)+n, r.RemotePattern
	case r.Op == verbs.OpWrite:
	case a.fetches == maxFetches:
		return 0, false
	case r.Op == verbs.OpRead:
		most := a.machine.ReadSize()
		if most == 0 {
			return 0, false
		}
		if n = min(n, most); patterned { // the limit that it is described with is kept in Operand
			var described []byte
			m.Operand = uint64(n)
			described, n = a.describer().Read(r.RemotePattern, a.cut, n)
			m.Opcode, m.Addr, m.Described, m.Ref.far = ib.PatternRead, r.Remote.Addr, len(described), r.RemotePattern
		}
		m.Length, a.fetches, a.reads = n, a.fetches+1, a.reads+1
	case a.reads > 0: // or a read that has to be repeated would see the atomic's result
		return 0, false
	default:
		a.fetches++
	}
	return n, true
}

func (a *activity) describer() *reliable.Describer {
	d := &a.line.exchange.describer
	d.MTU = int(a.line.mtu)
	return d
}
