package darter_test

import (
	"io"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// sizes lie on both sides of every length at which a path changes.
var sizes = []int{
	0, 1, 8, 32, 33, 64, 65, 256, 257, 1023, 1024, 8 << 10, 8<<10 + 1, 16<<10 - 35, 16<<10 - 34, 16 << 10, 16<<10 + 1,
	32 << 10, 32<<10 + 1, 128 << 10, 128<<10 + 1, 1 << 20, 1<<20 + 1, 9<<20 + 5,
}

func TestMessagesOfEverySize(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, q := rig.Context(t), a.queue(t, 0)
		for _, allocated := range []bool{false, true} {
			src, dst := a.buffer(t, sizes[len(sizes)-1], allocated), b.buffer(t, sizes[len(sizes)-1], allocated)
			for i, n := range sizes {
				tag := uint64(i)
				copy(src, rig.Pattern(tag, n))
				sent := aside(t, func() error { return a.Send(ctx, tag, src[:n]) })
				msg, err := b.Recv(ctx, tag, dst)
				rig.Check(t, err)
				same(t, dst[:msg.Len], src[:n])
				sent()

				clear(dst[:n])
				rig.Check(t, q.Send(7, a.Peer, tag, src[:n]))
				q.Submit()
				msg, err = b.node.Recv(ctx, darter.Match{Ignore: 1<<64 - 1}, dst)
				rig.Check(t, err)
				if same(t, dst[:msg.Len], src[:n]); msg.Tag != tag || msg.Peer != b.Peer {
					t.Fatalf("a message with tag %d is described as %+v", tag, msg)
				}
				var done [1]darter.Completion
				_, err = q.Wait(ctx, done[:])
				rig.Check(t, err)
				if want := (darter.Completion{ID: 7, Message: darter.Message{Peer: a.Peer, Tag: tag, Len: n}}); done[0] != want {
					t.Fatalf("the send completed as %+v, not %+v", done[0], want)
				}
			}
		}
	})
}

func TestAccessesOfEverySize(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, most := rig.Context(t), sizes[len(sizes)-1]
		for _, allocated := range []bool{false, true} {
			src, dst := a.buffer(t, most, allocated), a.buffer(t, most, allocated)
			key := b.grant(t, b.buffer(t, most+8, allocated), darter.Read|darter.Write|darter.Atomic).Key()
			for i, n := range sizes {
				copy(src, rig.Pattern(uint64(i), n))
				rig.Check(t, a.Put(ctx, key.At(8), src[:n]))
				rig.Check(t, a.Get(ctx, dst[:n], key.At(8)))
				same(t, dst[:n], src[:n])
				old, err := a.FetchAdd(ctx, key.At(0), 3)
				if rig.Check(t, err); old != uint64(3*i) {
					t.Fatalf("addition %d found %d", i, old)
				}
			}
		}
	})
}

func TestStreamOfEverySize(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		ln, err := open(t, options).ListenStream(anyPort(t))
		rig.Check(t, err)
		conn, err := open(t, options).DialStream(rig.Context(t), ln.Addr().String())
		rig.Check(t, err)
		echoed := aside(t, func() error {
			conn, err := ln.Accept()
			if err == nil {
				_, err = io.Copy(conn, conn)
			}
			if err != nil {
				return err
			}
			return conn.Close()
		})
		var want []byte
		for i, n := range sizes {
			want = append(want, rig.Pattern(uint64(i), n)...)
		}
		written := aside(t, func() error {
			rest := want
			for _, n := range sizes {
				if _, err := conn.Write(rest[:n]); err != nil {
					return err
				}
				rest = rest[n:]
			}
			return conn.(*darter.Stream).CloseWrite()
		})
		got, err := io.ReadAll(conn)
		rig.Check(t, err)
		same(t, got, want)
		written()
		echoed()
	})
}
