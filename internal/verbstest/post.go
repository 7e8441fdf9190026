package verbstest

import (
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/darter-rdma/darter/verbs"
)

func postCases() []testCase {
	return []testCase{
		twoSided("post/inline", postInline, receiveInline),
		twoSided("post/requests-are-copied", scribbleOnRequests, passive),
		twoSided("post/stops-at-an-invalid-request", postPastInvalid, passive),
		twoSided("post/batch-larger-than-the-queue", postLongBatch, passive),
		oneSided("post/full-receive-queue", fillReceiveQueue),
		twoSided("post/unsignalled", postUnsignalled, passive),
		twoSided("post/many-goroutines", postConcurrently, receiveFromMany),
	}
}

func inlineSizes(threshold int) []int { return []int{0, 1, 31, 32, 33, threshold - 1, threshold} }

func inlineThresholds(s *side) []int { return []int{40, s.limits.Inline} }

// postInline overwrites its one buffer as soon as each post returns.
func postInline(s *side) {
	for _, threshold := range inlineThresholds(s) {
		s.stepf("threshold %d", threshold)
		c := s.newConn(verbs.QPOptions{MaxInline: threshold}).establish()
		remote, buf := hear[verbs.Remote](s), make([]byte, threshold+1)
		wantError(errorOf(c.qp.PostSend([]verbs.SendRequest{{Op: verbs.OpSend, Inline: buf}})), verbs.ErrLimit)
		var posted []verbs.SendRequest
		for i, n := range inlineSizes(threshold) {
			for j, op := range []verbs.Op{verbs.OpWrite, verbs.OpSend} {
				r := access(op, 2*i+j, nil, remote.At(i*threshold))
				r.Inline = buf[:copy(buf, noise(2*i+j, n))]
				c.post(r)
				clear(buf)
				posted = append(posted, r)
			}
		}
		c.completed(posted...)
	}
}

func receiveInline(s *side) {
	for _, threshold := range inlineThresholds(s) {
		s.stepf("threshold %d", threshold)
		c, sizes := s.connect(), inlineSizes(threshold)
		written, sent := s.region(allocated, len(sizes)*threshold), s.region(heap, len(sizes)*threshold)
		for i := range sizes {
			c.offer(i, part(sent, i*threshold, threshold))
		}
		tell(s, written.Remote(0))
		for i, n := range sizes {
			c.message(i, n)
			wantNoise("the data written", written.Bytes()[i*threshold:][:n], 2*i)
			wantNoise("the data sent", sent.Bytes()[i*threshold:][:n], 2*i+1)
		}
	}
}

// scribbleOnRequests wipes requests and lists that are still waiting their turn.
func scribbleOnRequests(s *side) {
	const count, size = 16, 20 * kib
	c := s.connect()
	borrow(s, func(kind memory, remote verbs.Remote) {
		source, sink := s.filled(kind, count*size, 1), s.region(kind, count*size)
		batch := func() (requests []verbs.SendRequest) {
			for i := range count {
				at := i * size
				requests = append(requests,
					flagged(write(i, piecesOf(source, []span{{at, 9}, {at + 9, size - 9}}), remote.At(at)), verbs.Fence),
					read(i, s.sinkOf(sink, []span{{at, 5}, {at + 5, size - 5}}), remote.At(at)))
			}
			return requests
		}
		requests := batch()
		c.post(requests...)
		for _, r := range requests {
			clear(r.Local)
		}
		clear(requests)
		c.completed(batch()...)
		wantNoise("the data read back", sink.Bytes(), 1)
	})
}

func postPastInvalid(s *side) {
	c := s.connect()
	borrow(s, func(kind memory, remote verbs.Remote) {
		source, sink := s.filled(kind, 16, 1), s.region(kind, 24)
		requests := []verbs.SendRequest{
			write(1, part(source, 0, 8), remote),
			write(2, part(source, 8, 8), remote.At(8)),
			{ID: 3, Op: verbs.OpRecv},
			write(4, part(source, 0, 8), remote.At(16)),
		}
		posted, err := c.qp.PostSend(requests)
		wantError(err, verbs.ErrInvalid)
		equal("requests posted", posted, 2)
		c.completed(requests[:2]...)
		c.do(read(5, whole(sink), remote))
		wantNoise("the writes before the invalid request", sink.Bytes()[:16], 1)
		wantZeros("the write after the invalid request", sink.Bytes()[16:])
	})
}

// pump posts any number of signalled requests, polling whenever the queue is
// full, and waits for their success.
func (c *conn) pump(requests []verbs.SendRequest) {
	posted, done := 0, 0
	for posted < len(requests) {
		n, err := c.qp.PostSend(requests[posted:])
		if posted += n; posted < len(requests) {
			wantError(err, verbs.ErrQueueFull)
			require(done < posted, "the queue is full, but nothing is outstanding")
			c.completed(requests[done])
			done++
		} else {
			must(err)
		}
	}
	c.completed(requests[done:]...)
}

// postLongBatch takes small queues round many times.
func postLongBatch(s *side) {
	const count, size = 300, 24
	c := s.newConn(verbs.QPOptions{SendDepth: 5, InFlight: 3}).establish()
	borrow(s, func(kind memory, remote verbs.Remote) {
		source, sink := s.filled(kind, count*size, 1), s.region(kind, count*size)
		var requests []verbs.SendRequest
		for i := range count {
			at := i * size
			requests = append(requests,
				write(2*i, part(source, at, size), remote.At(at)), read(2*i+1, part(sink, at, size), remote.At(at)))
		}
		c.pump(requests)
		wantNoise("the data read back", sink.Bytes(), 1)
	})
}

func fillReceiveQueue(s *side) {
	const depth = 5
	c := s.newConn(verbs.QPOptions{RecvDepth: depth})
	requests := make([]verbs.RecvRequest, depth+2)
	for i := range requests {
		requests[i].ID = uint64(i)
	}
	posted, err := c.qp.PostRecv(requests)
	wantError(err, verbs.ErrQueueFull)
	equal("receives posted", posted, depth)
	c.enter(verbs.StateError)
	for i := range depth {
		c.ended(c.recvCQ, i, verbs.StatusFlushed)
	}
	drained(c.recvCQ)
}

// postUnsignalled signals one request in every SendDepth.
func postUnsignalled(s *side) {
	const depth, rounds, size = 8, 20, 100
	c := s.newConn(verbs.QPOptions{SendDepth: depth}).establish()
	borrow(s, func(kind memory, remote verbs.Remote) {
		source, sink := s.region(kind, depth/2*size), s.region(kind, depth/2*size)
		for round := range rounds {
			copy(source.Bytes(), noise(round, depth/2*size))
			var requests []verbs.SendRequest
			for i := range depth / 2 {
				at := i * size
				requests = append(requests,
					flagged(write(2*i, part(source, at, size), remote.At(at)), verbs.Unsignalled),
					flagged(read(2*i+1, part(sink, at, size), remote.At(at)), verbs.Unsignalled))
			}
			requests[depth-1].Flags = 0
			c.do(requests...)
			wantNoise("the data read back", sink.Bytes(), round)
			drained(c.sendCQ)
		}
	})
}

const posters, postsEach = 8, 200

// postConcurrently has each goroutine send its numbers in order, and poll for
// anyone's completions.
func postConcurrently(s *side) {
	c := s.newConn(verbs.QPOptions{SendDepth: 16}).establish()
	s.meet()
	var seen [posters * postsEach]atomic.Bool
	var completed atomic.Int64
	poll := func() {
		var completions [4]verbs.Completion
		for _, got := range completions[:get(c.sendCQ.Poll(completions[:]))] {
			equal("the status", got.Status, verbs.StatusSuccess)
			require(!seen[got.ID].Swap(true), "request %d completed twice", got.ID)
			completed.Add(1)
		}
	}
	s.parallel(posters, func(poster int) {
		for i := range postsEach {
			id := uint64(poster*postsEach + i)
			request := []verbs.SendRequest{{ID: id, Op: verbs.OpSend, Inline: binary.NativeEndian.AppendUint64(nil, id)}}
			s.until("room in the send queue", func() bool {
				_, err := c.qp.PostSend(request)
				if errors.Is(err, verbs.ErrQueueFull) {
					poll()
					return false
				}
				must(err)
				return true
			})
		}
	})
	s.until("the last completions", func() bool {
		poll()
		return completed.Load() == posters*postsEach
	})
}

func receiveFromMany(s *side) {
	const total = posters * postsEach
	c := s.newConn(verbs.QPOptions{RecvDepth: total, RecvCQ: s.newCQ(total)}).establish()
	mr := s.region(heap, 8*total)
	for i := range total {
		c.offer(i, part(mr, 8*i, 8))
	}
	s.meet()
	var next [posters]uint64
	for i := range total {
		c.message(i, 8)
		id := word(mr, 8*i)
		require(id < total, "message %d holds %#x, which nobody sent", i, id)
		equal("a goroutine's next message", id%postsEach, next[id/postsEach])
		next[id/postsEach]++
	}
}
