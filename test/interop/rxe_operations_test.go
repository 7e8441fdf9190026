//go:build interop

package interop

import (
	"bytes"
	"encoding/binary"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/verbs"
)

// Each transfer here has new bytes, lands at an odd offset, and must leave a margin on both
// sides untouched.
const margin = 13

// bulk is more than either end has in flight, in packets of any size.
const bulk = 1<<20 + 100_001

func (p *pair) everyOperation(mtu int) {
	for _, size := range []int{0, 1, mtu, mtu + 1, 3*mtu + 2} {
		p.sendBothWays(size)
		p.accessBothWays(size)
		p.toLinux(verbs.OpSendImmediate, size)
		p.toLinux(verbs.OpWriteImmediate, size)
		p.toDarter(verbs.OpSendImmediate, size)
		p.toDarter(verbs.OpWriteImmediate, size)
	}
	p.sendBothWays(bulk)
	p.accessBothWays(bulk)
	p.atomicsOnLinux(20)
	p.atomicsOnDarter(20)
	p.invalidate(2*mtu + 1)
	p.usePatterns(mtu)
}

func (p *pair) sendBothWays(size int) {
	p.toLinux(verbs.OpSend, size)
	p.toDarter(verbs.OpSend, size)
}

func (p *pair) accessBothWays(size int) {
	for _, op := range []verbs.Op{verbs.OpWrite, verbs.OpRead} {
		p.toLinux(op, size)
		p.toDarter(op, size)
	}
}

// prepare fills the start of both ends' memory with new bytes, and returns copies of them.
func (p *pair) prepare(n int) (here, there []byte) {
	p.seed += 2
	here, there = rig.Pattern(p.seed, n), rig.Pattern(p.seed+1, n)
	copy(p.local.Bytes(), here)
	p.linux.store(0, there)
	return here, there
}

// expectMemory checks the start of both ends' memory.
func (p *pair) expectMemory(what verbs.Op, here, there []byte) {
	p.t.Helper()
	if !bytes.Equal(p.local.Bytes()[:len(here)], here) {
		p.t.Fatalf("after a %v, Darter's first %d bytes are wrong", what, len(here))
	}
	if !bytes.Equal(p.linux.load(0, len(there)), there) {
		p.t.Fatalf("after a %v, rxe's first %d bytes are wrong", what, len(there))
	}
}

// transfer returns a request, and whether it uses up a receive.
func (p *pair) transfer(op verbs.Op, to verbs.Remote) (r verbs.SendRequest, received bool) {
	if r = (verbs.SendRequest{Op: op, Remote: to}); op == verbs.OpSendImmediate || op == verbs.OpWriteImmediate {
		r.Immediate = 0xa1b2c300 | uint32(p.seed)
	}
	return r, op != verbs.OpWrite && op != verbs.OpRead
}

// toLinux moves bytes into the puppet's memory: by Darter's send or write, or its own read.
func (p *pair) toLinux(op verbs.Op, size int) {
	p.t.Helper()
	here, there := p.prepare(size + 2*margin)
	r, received := p.transfer(op, p.remote.At(margin))
	if received {
		p.linux.ask("receive", margin, size+margin)
	}
	if op == verbs.OpRead {
		r.Remote = p.local.Remote(1)
		p.linux.post(r, margin, size)
		p.linux.expectStatus(ibvSuccess)
	} else {
		r.Local = []verbs.Piece{p.local.Slice(1, size)}
		p.do(r)
	}
	if want := (ibvCompletion{ibvSuccess, ibvReceive, size, r.Immediate}); received {
		if op == verbs.OpWriteImmediate {
			want.opcode = ibvReceiveWrite
		}
		if got := p.linux.poll(); got != want {
			p.t.Fatalf("rxe reports a %v as %+v, want %+v", op, got, want)
		}
	}
	copy(there[margin:], here[1:][:size])
	p.expectMemory(op, here, there)
}

var receivedAs = map[verbs.Op]verbs.Op{
	verbs.OpSend: verbs.OpRecv, verbs.OpSendImmediate: verbs.OpRecvImmediate, verbs.OpWriteImmediate: verbs.OpRecvWrite,
}

// toDarter is the opposite of toLinux.
func (p *pair) toDarter(op verbs.Op, size int) {
	p.t.Helper()
	here, there := p.prepare(size + 2*margin)
	r, received := p.transfer(op, p.local.Remote(margin))
	if received {
		p.postRecv([]verbs.Piece{p.local.Slice(margin, size+margin)})
	}
	if op == verbs.OpRead {
		r.Local, r.Remote = []verbs.Piece{p.local.Slice(margin, size)}, p.remote.At(1)
		p.do(r)
	} else {
		p.linux.post(r, 1, size)
		p.linux.expectStatus(ibvSuccess)
	}
	if received {
		if c := p.receive(); c.Op != receivedAs[op] || c.Len != size || c.Immediate != r.Immediate {
			p.t.Fatalf("a %v of %d bytes with %#x arrives as %+v", op, size, r.Immediate, c)
		}
	}
	copy(here[margin:], there[1:][:size])
	p.expectMemory(op, here, there)
}

// atomicsFrom returns n atomics on the first word of target, and carries them out on it. Their
// results go to the words of initiator in turn. Every second swap fails.
func atomicsFrom(initiator, target []byte, at verbs.Remote, n int) (requests []verbs.SendRequest) {
	for i := range n {
		old := binary.NativeEndian.Uint64(target)
		r := verbs.SendRequest{Op: verbs.OpFetchAdd, Remote: at, Add: 0x8102_0304_0506_0708 + uint64(i)}
		value := old + r.Add
		if i%2 == 1 {
			r = verbs.SendRequest{Op: verbs.OpCompareSwap, Remote: at, Compare: old + uint64(i&2), Swap: ^old}
			if value = old; r.Compare == old {
				value = r.Swap
			}
		}
		binary.NativeEndian.PutUint64(initiator[8*i:], old)
		binary.NativeEndian.PutUint64(target, value)
		requests = append(requests, r)
	}
	return requests
}

// atomicsOnLinux posts them all at once, which may be more than the peer serves.
func (p *pair) atomicsOnLinux(n int) {
	here, there := p.prepare(8*n + margin)
	requests := atomicsFrom(here, there, p.remote, n)
	for i := range requests {
		requests[i].Local = []verbs.Piece{p.local.Slice(8*i, 8)}
	}
	p.post(requests...)
	for range n {
		p.succeed()
	}
	p.expectMemory(verbs.OpFetchAdd, here, there)
}

func (p *pair) atomicsOnDarter(n int) {
	here, there := p.prepare(8*n + margin)
	for i, r := range atomicsFrom(there, here, p.local.Remote(0), n) {
		p.linux.post(r, 8*i, 8)
	}
	for range n {
		p.linux.expectStatus(ibvSuccess)
	}
	p.expectMemory(verbs.OpFetchAdd, here, there)
}

// bind opens a window on a region, and returns its key.
func (e *endpoint) bind(mr *verbs.MR) uint32 {
	e.t.Helper()
	window, err := e.pd.NewMW(verbs.MWOptions{})
	rig.Check(e.t, err)
	rig.CloseAtEnd(e.t, window)
	key := window.NextKey()
	e.do(verbs.SendRequest{Op: verbs.OpBind, Window: window, Key: key, Local: whole(mr), Access: verbs.RemoteRead})
	return key
}

func (p *pair) invalidate(size int) {
	here, there := p.prepare(size)
	key := p.bind(p.local)
	p.postRecv(whole(p.local))
	p.linux.post(verbs.SendRequest{Op: verbs.OpSendInvalidate, Key: key}, 0, size)
	p.linux.expectStatus(ibvSuccess)
	if c := p.receive(); c.Op != verbs.OpRecvInvalidate || c.Len != size || c.Invalidated != key {
		p.t.Fatalf("a send that invalidates %#x arrives as %+v", key, c)
	}
	copy(here, there)
	p.expectMemory(verbs.OpSendInvalidate, here, there)
}

// usePatterns has rxe, which knows nothing of them, carry out patterned accesses.
func (p *pair) usePatterns(mtu int) {
	for _, runs := range []pattern.Strided{{Count: 100, Block: 24, Stride: 40}, {Count: 5, Block: 2*mtu + 3, Stride: 3 * mtu}} {
		size := runs.Count * runs.Block
		for _, op := range []verbs.Op{verbs.OpWrite, verbs.OpRead} {
			here, there := p.prepare(runs.Count * runs.Stride)
			p.do(verbs.SendRequest{Op: op, Local: []verbs.Piece{p.local.Slice(0, size)}, Remote: p.remote, RemotePattern: pattern.MustCompile(runs)})
			for i := range runs.Count {
				if block := here[i*runs.Block:][:runs.Block]; op == verbs.OpWrite {
					copy(there[i*runs.Stride:], block)
				} else {
					copy(block, there[i*runs.Stride:])
				}
			}
			p.expectMemory(op, here, there)
		}
	}
}
