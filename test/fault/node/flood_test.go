//go:build linux

package node

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// prompt is far longer than waking up takes on a busy host, and shorter than a retry's sleep.
const prompt = 250 * time.Millisecond

// A long send waits for its receive, and a short one for room.
func TestHeldSenderResumesAtOnce(t *testing.T) {
	const rounds = 9
	rig.Each(t, paths, func(t *testing.T, p path) {
		rig.Each(t, []int{short, 256 << 10}, func(t *testing.T, length int) {
			receiver := rig.Declare(t, "receiver", func(parent *rig.Pipe) {
				options := p.options()
				options.UnexpectedMessages = 1
				peer, buf := join(t, open(t, options), parent), make([]byte, length)
				for range rounds {
					parent.Await()
					rig.Check(t, errorOf(peer.Recv(rig.Context(t), tagData, buf)))
				}
				parent.Linger()
			}).Start()
			ctx, peer, buf := rig.Context(t), host(t, p.open(t), receiver.Pipe), make([]byte, length)
			if length == short {
				rig.Check(t, peer.Send(ctx, tagData, buf))
			}
			var waits []time.Duration
			for range rounds {
				sent := aside(func() error { return peer.Send(ctx, tagData, buf) })
				if time.Sleep(moment / 5); len(sent) > 0 {
					t.Fatalf("the send wasn't held back: %v", <-sent)
				}
				start := time.Now()
				receiver.Signal()
				rig.Check(t, <-sent)
				waits = append(waits, time.Since(start))
			}
			if slices.Sort(waits); waits[rounds/2] > prompt {
				t.Errorf("the sender resumed after %v", waits)
			}
		})
	})
}

// A flood is the length of its messages, and the receiver's budgets.
type flood struct{ length, messages, bytes int }

func (f flood) String() string { return fmt.Sprintf("%d-bytes", f.length) }

// held returns the memory that this process has in use: on Go's heap, and shared.
func held(t *testing.T) int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	_, line, _ := strings.Cut(rig.ProcFile(t, os.Getpid(), "status"), "RssShmem:")
	shared, err := strconv.Atoi(strings.Fields(line)[0])
	rig.Check(t, err)
	return int(stats.HeapAlloc) + shared<<10
}

const (
	// perMessage is what a message takes beyond the bytes that count against the budget.
	perMessage = 300
	// perConnection covers the rings of shm, which are about 1.1 MiB.
	perConnection = 1280 << 10
)

func TestFlood(t *testing.T) {
	const wantedTag, wantedLength = 1 << 40, 3000
	floods := []flood{
		{short, 8192, 4 << 20}, // the defaults
		{8 << 10, 1024, 4 << 20},
		{4<<10 + 1, 512, 64 << 10},
		{200 << 10, 64, 4 << 20},
	}
	rig.Each(t, paths, func(t *testing.T, p path) {
		rig.Each(t, floods, func(t *testing.T, f flood) {
			total, mostKept := 2*f.messages, f.messages*5/4
			pattern := rig.Pattern(1, f.length+total+wantedLength)
			receiver := rig.Declare(t, "receiver", func(parent *rig.Pipe) {
				options := p.options()
				if f != floods[0] {
					options.UnexpectedMessages, options.UnexpectedBytes = f.messages, f.bytes
				}
				ctx, node, buf := rig.Context(t), open(t, options), make([]byte, wantedLength)
				peer, before := join(t, node, parent), held(t)
				parent.Signal()
				m, err := peer.Recv(ctx, wantedTag, buf)
				rig.Check(t, err)
				same(t, "the wanted message", buf[:m.Len], pattern[:wantedLength])
				parent.Signal()

				sent := rig.Hear[uint64](parent)
				rig.Eventually(t, "all that was sent has arrived", func() bool { return peer.Stats().Unexpected+1 >= sent })
				bound := mostKept*perMessage + perConnection
				if f.length > short {
					bound += f.bytes * 5 / 4
				}
				if grown := held(t) - before; grown > bound {
					t.Errorf("the flood takes %d bytes, but the bound is %d", grown, bound)
				}
				parent.Signal()

				parent.Await()
				drain(t, node, total, func(i uint64) []byte { return pattern[i:][:f.length] })
				parent.Linger()
			}).Start()
			ctx, node := rig.Context(t), p.open(t)
			peer, q := host(t, node, receiver.Pipe), newQueue(t, node, total+1)
			post := func(from, to int) {
				for i := from; i < to; i++ {
					rig.Check(t, q.Send(0, peer, uint64(i), pattern[i:][:f.length]))
				}
				q.Submit()
			}

			// The wanted message is the last that the budget has a header for.
			receiver.Await()
			post(0, f.messages-1)
			rig.Check(t, q.Send(0, peer, wantedTag, pattern[:wantedLength]))
			q.Submit()
			receiver.Await()

			post(f.messages-1, total)
			rig.Eventually(t, "the sender runs out of room", func() bool { return peer.Stats().Stalls > 0 })
			brief, cancel := context.WithTimeout(ctx, moment)
			defer cancel()
			rig.Is(t, peer.Send(brief, wantedTag, nil), context.DeadlineExceeded)
			rig.Tell(receiver.Pipe, peer.Stats().MessagesSent)
			if receiver.Await(); peer.Stats().MessagesSent-1 > uint64(mostKept) {
				t.Errorf("%d messages were sent, with a budget of %d", peer.Stats().MessagesSent, f.messages)
			}

			receiver.Signal()
			for range total + 1 {
				rig.Check(t, next(t.Context(), t, q).Err) // the receiver has the deadlines
			}
		})
	})
}

// drain receives messages whose tags count up from zero, many at a time.
func drain(t *testing.T, node *darter.Node, count int, want func(tag uint64) []byte) {
	const depth = 64
	q, length := newQueue(t, node, depth), len(want(0))
	bufs := slices.Collect(slices.Chunk(make([]byte, depth*length), length))
	for first := 0; first < count; first += depth {
		ctx, batch := rig.Context(t), bufs[:min(depth, count-first)]
		for i, buf := range batch {
			rig.Check(t, q.Recv(uint64(first+i), darter.Match{Ignore: ^uint64(0)}, buf))
		}
		for range batch {
			c := next(ctx, t, q)
			if rig.Check(t, c.Err); c.Tag != c.ID {
				t.Fatalf("message %d came in the place of %d", c.Tag, c.ID)
			}
			same(t, "a message", bufs[c.ID%depth][:c.Len], want(c.Tag))
		}
	}
}

func TestStreamFlood(t *testing.T) {
	const window, total = 4 << 20, 12 << 20
	rig.Each(t, paths, func(t *testing.T, p path) {
		reader := rig.Declare(t, "reader", func(parent *rig.Pipe) {
			conn, err := p.open(t).DialStream(rig.Context(t), rig.Hear[string](parent))
			rig.Check(t, err)
			before := held(t)
			parent.Signal()
			parent.Await()
			if grown := held(t) - before; grown > window+perConnection {
				t.Errorf("the flood takes %d bytes", grown)
			}
			got, err := io.ReadAll(conn)
			rig.Check(t, err)
			same(t, "the stream", got, rig.Pattern(1, total))
		}).Start()
		ln, err := p.open(t).ListenStream(loopback)
		rig.Check(t, err)
		rig.Tell(reader.Pipe, ln.Addr().String())
		reader.Await()
		conn, err := ln.Accept()
		rig.Check(t, err)

		stream, pattern := conn.(*darter.Stream), rig.Pattern(1, total)
		written := aside(func() error { return errorOf(stream.Write(pattern)) })
		rig.Eventually(t, "the writer runs out of room", func() bool { return stream.Stats().Stalls > 0 })
		if time.Sleep(moment); stream.Stats().BytesSent > window || len(written) > 0 {
			t.Errorf("%d bytes were written, though nobody reads", stream.Stats().BytesSent)
		}
		reader.Signal()
		rig.Check(t, await(t, "Write", written), stream.CloseWrite())
		reader.Wait()
	})
}
