//go:build linux

package shm

import (
	"bytes"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// A pokeTest has a writer that holds a grant for the middle third of memory.
type pokeTest struct {
	*testing.T
	writer, owner end
	src, dst      *verbs.MR
	memory        []byte
}

func newPokeTest(t *testing.T, admit bool) pokeTest {
	a, b := newHost(t, Options{}), newHost(t, Options{})
	if admit {
		b.device.AdmitWriters()
	}
	p := pokeTest{T: t, src: a.Register(rig.Pattern(1, 2*maxAtOnce)), memory: make([]byte, 6*maxAtOnce)}
	p.dst = b.Register(p.memory[2*maxAtOnce : 4*maxAtOnce])
	p.writer, p.owner = join(a, b)
	needProcessReads(t, p.writer)
	p.writer.Do(rig.Request(verbs.OpWrite, p.src, 1, p.dst.Remote(0)))
	return p
}

// write makes a lone write to an owner that doesn't poll, and reports how it went.
func (p pokeTest) write(n int, at verbs.Remote) (_ verbs.Status, poked bool) {
	time.Sleep(streamGap)
	before := p.writer.conn.own.pokes.Load()
	p.writer.Post(rig.Request(verbs.OpWrite, p.src, n, at))
	p.writer.paused(func() { poked = p.writer.conn.memory != nil && p.writer.conn.own.pokes.Load() != before })
	return p.writer.Next().Status, poked
}

func TestLoneWritesArePoked(t *testing.T) {
	for _, admit := range []bool{false, true} {
		p := newPokeTest(t, admit)
		for _, n := range []int{1, 2, 8, 4097, maxAtOnce, maxAtOnce + 1} {
			p.owner.paused(func() { clear(p.memory) })
			status, poked := p.write(n, p.dst.Remote(2*maxAtOnce-n))
			if status != verbs.StatusSuccess || poked != (p.owner.conn.device.admits && n <= maxAtOnce) {
				t.Errorf("admit %t, %d bytes: %v, and poked is %t", admit, n, status, poked)
			}
			want := make([]byte, len(p.memory))
			copy(want[4*maxAtOnce-n:], p.src.Bytes()[:n])
			p.owner.paused(func() {
				if !bytes.Equal(p.memory, want) {
					t.Errorf("admit %t, %d bytes: the memory is wrong", admit, n)
				}
			})
		}
	}
}

func TestPokesKeepWithinTheirGrant(t *testing.T) {
	for name, aim := range map[string]func(pokeTest) verbs.Remote{
		"before": func(p pokeTest) verbs.Remote { return p.dst.Remote(0).At(-1) },
		"past":   func(p pokeTest) verbs.Remote { return p.dst.Remote(2*maxAtOnce - 7) },
		"closed": func(p pokeTest) verbs.Remote {
			defer func() { rig.Check(p, p.dst.Close()) }()
			return p.dst.Remote(0)
		},
		"no right": func(p pokeTest) verbs.Remote {
			rig.Check(p, p.owner.QP.Modify(verbs.QPAttrs{Access: verbs.RemoteRead}, verbs.AttrAccess))
			return p.dst.Remote(0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPokeTest(t, true)
			p.owner.paused(func() { clear(p.memory) })
			if status, _ := p.write(8, aim(p)); status != verbs.StatusRemoteAccess || !rig.HoldsOnly(p.memory, 0) {
				t.Errorf("the status is %v, or bytes have landed", status)
			}
		})
	}
}

func TestPokeOvertakesNothing(t *testing.T) {
	p := newPokeTest(t, true)
	p.writer.Post(verbs.SendRequest{Op: verbs.OpSend, Flags: verbs.Unsignalled})
	p.writer.Post(rig.Request(verbs.OpWrite, p.src, 8, p.dst.Remote(8)))
	if !rig.HoldsOnly(rig.Snapshot(p.dst, p.owner.End)[8:], 0) {
		t.Error("the write passed a message that waits for a receive")
	}
	p.owner.Receive(0)
	p.writer.Succeed()
}
