//go:build linux

package shm

import (
	"runtime"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

func reset(t *testing.T, end *rig.End) {
	rig.Check(t, end.QP.Modify(verbs.QPAttrs{State: verbs.StateReset}, verbs.AttrState),
		end.QP.Modify(verbs.QPAttrs{State: verbs.StateInit}, verbs.AttrState))
}

func aim(t *testing.T, from, to *rig.End) {
	peer, err := to.QP.Address()
	rig.Check(t, err, from.QP.Modify(verbs.QPAttrs{State: verbs.StateReadyToReceive, Peer: peer}, verbs.AttrState|verbs.AttrPeer),
		from.QP.Modify(verbs.QPAttrs{State: verbs.StateReadyToSend, Timeout: rig.Patience / 4}, verbs.AttrState|verbs.AttrTimeout))
}

// An adapter has no handshake, so a program needn't wait for one before it connects anew.
func TestConnectingAnewBeforeAnyTraffic(t *testing.T) {
	for name, way := range map[string]struct {
		classic bool
		again   func(t *testing.T, a, b *rig.End)
	}{
		"both reset first": {false, func(t *testing.T, a, b *rig.End) { reset(t, a); reset(t, b); aim(t, a, b); aim(t, b, a) }},
		"each in turn":     {true, func(t *testing.T, a, b *rig.End) { reset(t, a); aim(t, a, b); reset(t, b); aim(t, b, a) }},
		"one alone":        {true, func(t *testing.T, a, b *rig.End) { reset(t, b); aim(t, b, a) }},
	} {
		t.Run(name, func(t *testing.T) {
			host := newHost(t, Options{})
			a, b := host.NewEnd(), host.NewEnd()
			if way.classic {
				driver.Behind(a.QP).(driver.Classic).OutlivePeer()
				driver.Behind(b.QP).(driver.Classic).OutlivePeer()
			}
			src, dst := host.Alloc(1), host.Alloc(1)
			for round := range 200 {
				reset(t, a)
				reset(t, b)
				aim(t, a, b)
				aim(t, b, a)
				// The pauses put the reset at every step of the handshake.
				for start := time.Now(); time.Since(start) < time.Duration(round)*2*time.Microsecond; {
					runtime.Gosched()
				}
				way.again(t, a, b)
				src.Bytes()[0]++
				a.Post(rig.Request(verbs.OpWrite, src, 1, dst.Remote(0)))
				if status := a.Next().Status; status != verbs.StatusSuccess || dst.Bytes()[0] != src.Bytes()[0] {
					t.Fatalf("round %d: the write ended with %v: %v", round, status, a.QP.Err())
				}
				a, b = b, a
			}
		})
	}
}
