package verbstest

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

func orderCases() []testCase {
	return []testCase{
		symmetric("order/write-then-send", func(s *side) { announceWrites(s, verbs.OpSend) }),
		symmetric("order/write-then-immediate", func(s *side) { announceWrites(s, verbs.OpWriteImmediate) }, writeImmediate),
		twoSided("order/write-then-read", readBehindWrite, passive),
		symmetric("order/later-write-wins", overwriteAcrossKeys),
		twoSided("order/fence", fenceBehindRead, passive),
		twoSided("order/last-byte-last", writeWatched, watchLastByte),
		symmetric("order/mixed-completions", mixedCompletions),
	}
}

var orderSizes = []int{8, 200, 5000, 70 * kib, 300 * kib, 8}

const largestOrdered = 300 * kib

// announceWrites checks that data is there when the news of it comes, also if
// the two go to different kinds of memory, and so by different paths.
func announceWrites(s *side, news verbs.Op) {
	c := s.connect()
	flag := s.region(allocated, 8)
	peerFlag := swap(s, flag.Remote(0))
	for _, kind := range memories {
		mr := s.region(kind, largestOrdered)
		remote := swap(s, mr.Remote(0))
		for i, n := range orderSizes {
			s.stepf("%s, %d bytes", kind, n)
			if s.initiates {
				copy(mr.Bytes(), noise(i, n))
				s.meet()
				c.do(flagged(write(i, part(mr, 0, n), remote), verbs.Unsignalled), access(news, i, whole(flag), peerFlag))
				continue
			}
			c.offer(i, whole(flag))
			s.meet()
			arrival, _ := arrivalOf(news, i, 8)
			c.received(arrival)
			wantNoise("the data announced", mr.Bytes()[:n], i)
		}
	}
}

func readBehindWrite(s *side) {
	c := s.connect()
	borrow(s, func(kind memory, remote verbs.Remote) {
		source, sink := s.region(heap, largestOrdered), s.region(kind, 8)
		for i, n := range orderSizes {
			copy(source.Bytes(), noise(i, n))
			c.do(write(1, part(source, 0, n), remote), read(2, whole(sink), remote.At(n-8)))
			sameBytes("the end of the write", sink.Bytes(), source.Bytes()[n-8:n])
		}
	})
}

// overwriteAcrossKeys follows a long write through a new key with a short one,
// to the same bytes, through a key that is in use and may have a faster path.
func overwriteAcrossKeys(s *side) {
	const size = 100 * kib
	c := s.connect()
	for _, kind := range memories {
		s.step = string(kind)
		mr := s.region(kind, size)
		again := keep(s, get(s.pd.Register(mr.Bytes(), verbs.MROptions{Access: allRights})))
		remotes := swap(s, [2]verbs.Remote{mr.Remote(size - 8), again.Remote(0)})
		if s.initiates {
			source := s.filled(heap, size, 1)
			short := write(1, part(source, 0, 8), remotes[0])
			c.do(short)
			c.do(short)
			c.do(write(2, whole(source), remotes[1]), short)
			c.settle()
		}
		s.meet()
		if !s.initiates {
			wantNoise("the first write", mr.Bytes()[:size-8], 1)
			wantNoise("the second write", mr.Bytes()[size-8:], 1)
		}
	}
}

// fenceBehindRead overwrites what a read is fetching, and passes on what a read
// or an atomic has fetched, each in one batch.
func fenceBehindRead(s *side) {
	const size = lentSize / 2
	c := s.connect()
	borrow(s, func(kind memory, remote verbs.Remote) {
		first, second := s.filled(kind, size, 1), s.filled(kind, size, 2)
		fetched, check := s.region(kind, size), s.region(kind, size)
		c.do(
			write(1, whole(first), remote),
			read(2, whole(fetched), remote),
			flagged(write(3, whole(second), remote), verbs.Fence),
		)
		wantNoise("a read before a fenced write", fetched.Bytes(), 1)
		c.do(
			read(4, whole(fetched), remote),
			flagged(write(5, whole(fetched), remote.At(size)), verbs.Fence),
			read(6, whole(check), remote.At(size)),
		)
		wantNoise("a fenced write of what was read", check.Bytes(), 2)
		if s.caps.Atomics {
			c.do(
				fetchAdd(7, part(fetched, 64, 8), remote, 1),
				flagged(write(8, part(fetched, 64, 8), remote.At(8)), verbs.Fence),
				read(9, part(check, 0, 16), remote),
			)
			equal("the sum", word(check, 0), word(second, 0)+1)
			equal("a fenced write of the old value", word(check, 8), word(second, 0))
		}
	})
}

const watchedRounds = 24

func watchedSize(round int) int { return orderSizes[round%len(orderSizes)] }

func writeWatched(s *side) {
	c := s.connect()
	for _, kind := range []memory{allocated, inside} {
		source, remote := s.region(heap, largestOrdered), hear[verbs.Remote](s)
		for round := range watchedRounds {
			s.stepf("%s, round %d", kind, round)
			n := watchedSize(round)
			copy(source.Bytes(), noise(round, n))
			source.Bytes()[n-1] = byte(round + 1)
			s.meet()
			c.do(write(round, part(source, 0, n), remote.At(largestOrdered-n)))
		}
	}
}

// watchLastByte looks only at memory outside Go's heap, where the race detector
// doesn't object.
func watchLastByte(s *side) {
	s.connect()
	for _, kind := range []memory{allocated, inside} {
		mr := s.region(kind, largestOrdered)
		tell(s, mr.Remote(0))
		lastWord := sys.View[atomic.Uint64](mr.Bytes()[largestOrdered-8:])
		for round := range watchedRounds {
			s.stepf("%s, round %d", kind, round)
			s.meet()
			s.until("the last byte", func() bool {
				var last [8]byte
				binary.NativeEndian.PutUint64(last[:], lastWord.Load())
				return last[7] == byte(round+1)
			})
			n := watchedSize(round)
			got, want := mr.Bytes()[largestOrdered-n:], noise(round, n)
			// The end is the likeliest to be late.
			sameBytes("the bytes just before the last", got[n-8:n-1], want[n-8:n-1])
			sameBytes("the bytes before the last", got[:n-1], want[:n-1])
		}
	}
}

// mixedCompletions puts quick requests behind slow ones.
func mixedCompletions(s *side) {
	const size = 200 * kib
	c := s.connect()
	slow, quick := s.region(heap, 2*size), s.region(allocated, 64)
	for round := range 3 {
		if !s.initiates {
			c.offer(1, part(quick, 32, 8))
			c.offer(2, part(slow, size, size))
			tell(s, [2]verbs.Remote{slow.Remote(0), quick.Remote(0)})
			c.message(1, 8)
			c.message(2, size)
			continue
		}
		remotes := hear[[2]verbs.Remote](s)
		requests := []verbs.SendRequest{
			read(0, part(slow, 0, size), remotes[0]),
			write(0, part(quick, 0, 8), remotes[1]),
			send(0, part(quick, 0, 8)),
			read(0, part(quick, 8, 8), remotes[1].At(8)),
			send(0, part(slow, size, size)),
			write(0, nil, remotes[1]),
		}
		if s.caps.Atomics {
			requests = append(requests, fetchAdd(0, part(quick, 16, 8), remotes[1].At(16), 1))
		}
		if s.caps.Windows {
			bind := bindRequest(s.newWindow(verbs.MWOptions{}), quick.Slice(0, 8), verbs.RemoteRead)
			requests = append(requests, bind, invalidate(bind.Key))
		}
		for i := range requests {
			requests[i].ID = 1<<63 + uint64(100*round+i)
		}
		c.do(requests...)
	}
}
