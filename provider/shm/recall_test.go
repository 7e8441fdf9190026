//go:build linux

package shm

import (
	"bytes"
	"sync/atomic"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

func TestEndOfRecalledWriteNeverLands(t *testing.T) {
	// The destination covers the peer's side, so the copy itself ends the loan half-way.
	memory := make([]byte, sys.SizeOf[side]())
	c := &conn{peer: sys.View[side](memory)}
	dst := memory[:64]
	f := fragment{carrier: inSegment, length: len(dst), bytes: bytes.Repeat([]byte{1}, len(dst))}
	if c.fetch(dst, &f, 0, true) || dst[0] != 1 || dst[len(dst)-1] != 0 {
		t.Errorf("the write was taken, or its last byte landed: %v", dst)
	}
	if !c.gone {
		t.Error("the connection would try the fragment for ever")
	}
}

func TestModifyWaitsForADirectWriter(t *testing.T) {
	for name, change := range map[string]struct {
		attrs verbs.QPAttrs
		mask  verbs.AttrMask
	}{
		"rights": {verbs.QPAttrs{Access: verbs.RemoteRead}, verbs.AttrAccess},
		"error":  {verbs.QPAttrs{State: verbs.StateError}, verbs.AttrState},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newHost(t, Options{}), newHost(t, Options{})
			src, dst := a.Alloc(directStep), b.Alloc(directStep)
			last := &dst.Bytes()[directStep-1]
			for range 10 {
				writer, owner := join(a, b)
				var writes atomic.Int32
				done := make(chan struct{})
				go func() {
					defer close(done)
					for ok := true; ok; writes.Add(1) {
						writer.Post(rig.Request(verbs.OpWrite, src, directStep, dst.Remote(0)))
						ok = writer.Next().Status == verbs.StatusSuccess
					}
				}()
				for writes.Load() < 20 {
					sys.Yield()
				}
				rig.Check(t, owner.QP.Modify(change.attrs, change.mask))
				*last = 7
				if <-done; *last != 7 {
					t.Fatal("a write landed after Modify had returned")
				}
			}
		})
	}
}
