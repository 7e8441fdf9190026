package verbstest

import (
	"math"

	"github.com/darter-rdma/darter/verbs"
)

func atomicCases() []testCase {
	return []testCase{
		twoSided("atomic/values", atomicValues, holdWords, atomics),
		symmetric("atomic/two-queue-pairs", contendForWord, atomics),
	}
}

const firstWord, lastWord = 0x0102030405060708, 0xf0e0d0c0b0a09080

func atomicValues(s *side) {
	c := s.connect()
	for _, kind := range memories {
		s.step = string(kind)
		mr, remote := s.region(kind, 24), hear[verbs.Remote](s)
		old := part(mr, 8, 8)
		for _, step := range []struct {
			request verbs.SendRequest
			want    uint64
		}{
			{fetchAdd(1, old, remote, 0), firstWord},
			{fetchAdd(2, old, remote, 0xffffffff), firstWord},
			{fetchAdd(3, old, remote, math.MaxUint64), firstWord + 0xffffffff},
			{compareSwap(4, old, remote, firstWord, 5), firstWord + 0xfffffffe},
			{compareSwap(5, old, remote, firstWord+0xfffffffe+1<<63, 5), firstWord + 0xfffffffe},
			{compareSwap(6, old, remote, firstWord+0xfffffffe, math.MaxUint64), firstWord + 0xfffffffe},
			{fetchAdd(7, old, remote, 1), math.MaxUint64},
			{compareSwap(8, old, remote, 0, lastWord), 0},
		} {
			c.do(step.request)
			require(word(mr, 8) == step.want, "request %d returned %#x, want %#x", step.request.ID, word(mr, 8), step.want)
		}
		c.do(fetchAdd(9, part(mr, 9, 8), remote, 0))
		equal("an old value at an odd address", word(mr, 9), lastWord)
		wantZeros("the bytes before the old value", mr.Bytes()[:8])
		wantZeros("the bytes after the old value", mr.Bytes()[17:])
		s.meet()
	}
}

func holdWords(s *side) {
	s.connect()
	for _, kind := range memories {
		s.step = string(kind)
		mr := s.region(kind, 24)
		setWord(mr, 8, firstWord)
		tell(s, mr.Remote(8))
		s.meet()
		equal("the word and its neighbours", [3]uint64{word(mr, 0), word(mr, 8), word(mr, 16)}, [3]uint64{0, lastWord, 0})
	}
}

// contendForWord counts through two connections at once, by fetch-and-add on
// one word and by compare-and-swap on another.
func contendForWord(s *side) {
	const adds, swaps = 400, 40
	conns := []*conn{s.connect(), s.connect()}
	for _, kind := range memories {
		s.step = string(kind)
		if !s.initiates {
			mr := s.region(kind, 16)
			tell(s, mr.Remote(0))
			s.meet()
			equal("the sum of the adds", word(mr, 0), 2*adds)
			equal("the sum of the swaps", word(mr, 8), 2*swaps)
			continue
		}
		remote, olds := hear[verbs.Remote](s), s.region(kind, 8*(2*adds+2))
		s.parallel(len(conns), func(k int) {
			var requests []verbs.SendRequest
			for i := range adds {
				requests = append(requests, fetchAdd(i, part(olds, 8*(k*adds+i), 8), remote, 1))
			}
			conns[k].pump(requests)
			at := 8 * (2*adds + k)
			for won, guess := 0, uint64(0); won < swaps; {
				conns[k].do(compareSwap(won, part(olds, at, 8), remote.At(8), guess, guess+1))
				if old := word(olds, at); old == guess {
					won, guess = won+1, guess+1
				} else {
					guess = old
				}
			}
		})
		var seen [2 * adds]bool
		for i := range seen {
			old := word(olds, 8*i)
			require(old < 2*adds && !seen[old], "the old value %d is out of range, or came twice", old)
			seen[old] = true
		}
		s.meet()
	}
}
