package verbstest

import (
	"os"
	"slices"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

func transferCases() []testCase {
	var cases []testCase
	for _, t := range []struct {
		name  string
		op    verbs.Op
		needs []need
	}{
		{"send", verbs.OpSend, nil},
		{"write", verbs.OpWrite, nil},
		{"read", verbs.OpRead, nil},
		{"send-immediate", verbs.OpSendImmediate, []need{sendImmediate}},
		{"write-immediate", verbs.OpWriteImmediate, []need{writeImmediate}},
	} {
		cases = append(cases,
			symmetric("transfer/"+t.name+"/sizes", func(s *side) { everySize(s, t.op) }, t.needs...),
			symmetric("transfer/"+t.name+"/pieces", func(s *side) { scatterGather(s, t.op) }, t.needs...))
	}
	return append(cases,
		symmetric("transfer/both-directions", bothDirections),
		twoSided("transfer/one-key-repeatedly", reuseKey, lendKeyRepeatedly),
		twoSided("transfer/passive-target", usePassiveTarget, sleepThrough),
		twoSided("transfer/chosen-addresses", useChosenAddresses, chooseAddresses, ownAddresses),
		symmetric("transfer/past-2GiB", hugeMessage, hugeMessages),
	)
}

// A span is a range of a region.
type span struct{ offset, n int }

// spread lays ranges of the given sizes out at changing alignments, with gaps
// between them, and returns the room that they take.
func spread(sizes []int, skew int) (spans []span, room int) {
	for i, n := range sizes {
		room += 1 + (i*skew)%13
		spans = append(spans, span{room, n})
		room += n
	}
	return spans, room + 16
}

func piecesOf(mr *verbs.MR, spans []span) (pieces []verbs.Piece) {
	for _, s := range spans {
		pieces = append(pieces, mr.Slice(s.offset, s.n))
	}
	return pieces
}

// wantSpans checks that each span of mr holds what want returns for it, and that
// the gaps are still zero.
func wantSpans(mr *verbs.MR, spans []span, want func(i int) []byte) {
	end := 0
	for i, s := range spans {
		wantZeros("a gap between transfers", mr.Bytes()[end:s.offset])
		end = s.offset + s.n
		sameBytes("the data", mr.Bytes()[s.offset:end], want(i))
	}
	wantZeros("the bytes after the last transfer", mr.Bytes()[end:])
}

// testSizes straddles the sizes at which transports change their method.
func testSizes() []int {
	sizes := []int{0, 1}
	for _, n := range []int{32, 128, kib, 4 * kib, 16 * kib, 64 * kib, 256 * kib} {
		sizes = append(sizes, n-1, n, n+1)
	}
	return append(sizes, 3*mib+5, 0, 7)
}

// everySize moves each size by op, between each kind of memory.
func everySize(s *side, op verbs.Op) {
	c, sizes := s.connect(), testSizes()
	from, sourceRoom := spread(sizes, 3)
	to, sinkRoom := spread(sizes, 5)
	isSource := s.initiates != (op == verbs.OpRead)
	regions := make(map[memory]*verbs.MR)
	for _, kind := range memories {
		if isSource {
			regions[kind] = s.region(kind, sourceRoom)
		} else {
			regions[kind] = s.region(kind, sinkRoom)
		}
	}
	for seed, kinds := range [][2]memory{{allocated, allocated}, {heap, heap}, {inside, inside}, {heap, allocated}, {allocated, heap}} {
		s.stepf("%s to %s", kinds[0], kinds[1])
		mr, ours, theirs := regions[kinds[1]], to, from
		if isSource {
			mr, ours, theirs = regions[kinds[0]], from, to
			copy(mr.Bytes(), noise(seed, sourceRoom))
		} else {
			clear(mr.Bytes())
		}

		if s.initiates {
			remote := hear[verbs.Remote](s)
			for i, n := range sizes {
				c.do(access(op, i, part(mr, ours[i].offset, n), remote.At(theirs[i].offset)))
			}
			c.settle()
		} else {
			receiveSpans(c, op, mr, ours)
		}
		s.meet()
		if isSource {
			wantNoise("the source", mr.Bytes(), seed)
		} else {
			wantSpans(mr, to, func(i int) []byte { return noise(seed, sourceRoom)[from[i].offset:][:from[i].n] })
		}
	}
}

// receiveSpans is the target of one op for each span of mr.
func receiveSpans(c *conn, op verbs.Op, mr *verbs.MR, spans []span) {
	if _, takesReceive := arrivalOf(op, 0, 0); !takesReceive {
		tell(c.side, mr.Remote(0))
		return
	}
	for i, s := range spans {
		if op == verbs.OpWriteImmediate {
			c.offer(i, part(mr, 0, 1)) // a gap, which must stay untouched
		} else {
			c.offer(i, part(mr, s.offset, s.n+i%2))
		}
	}
	tell(c.side, mr.Remote(0))
	for i, s := range spans {
		arrival, _ := arrivalOf(op, i, s.n)
		c.received(arrival)
	}
}

// scatterGather moves messages whose lists are cut differently at the two ends,
// have empty pieces, and mix the kinds of memory.
func scatterGather(s *side, op verbs.Op) {
	most := min(8, s.limits.Pieces)
	c := s.newConn(verbs.QPOptions{SendPieces: most, RecvPieces: most}).establish()
	for seed, sizes := range [][]int{
		{},
		{0, 0, 0},
		{0, 1, 0, 0, 2, 0},
		{5, 11, 3, 0, 9, 1, 2, 70},
		{1000, 0, 3001, 97, 0},
		{1, 70*kib + 1, 0, 13, 300*kib + 3, 0, 20 * kib, 1},
	} {
		if sizes = sizes[:min(len(sizes), most)]; op == verbs.OpRead {
			sizes = sizes[max(len(sizes)-s.limits.ReadPieces, 0):]
		}
		s.stepf("pieces of %v", sizes)
		total := 0
		for _, n := range sizes {
			total += n
		}
		isSend := op == verbs.OpSend || op == verbs.OpSendImmediate
		if !s.initiates && isSend {
			slices.Reverse(sizes)
		} else if !s.initiates {
			sizes = []int{total}
		}

		isSource := s.initiates != (op == verbs.OpRead)
		var list []verbs.Piece
		var regions []*verbs.MR
		for i, rest := 0, noise(seed, total); i < len(sizes); i++ {
			mr := s.region(memories[(seed+i)%len(memories)], sizes[i]+2)
			if isSource {
				rest = rest[copy(mr.Bytes()[1:1+sizes[i]], rest):]
			}
			regions, list = append(regions, mr), append(list, mr.Slice(1, sizes[i]))
		}

		arrival, takesReceive := arrivalOf(op, seed, total)
		switch {
		case s.initiates:
			c.do(access(op, seed, list, hear[verbs.Remote](s)))
			c.settle()
		case isSend:
			c.offer(seed, list)
			tell(s, verbs.Remote{})
		case takesReceive:
			c.offer(seed, nil)
			fallthrough
		default:
			tell(s, regions[0].Remote(1))
		}
		if !s.initiates && takesReceive {
			c.received(arrival)
		}
		s.meet()
		rest := noise(seed, total)
		for i, mr := range regions {
			wantSpans(mr, []span{{1, sizes[i]}}, func(int) []byte { return rest[:sizes[i]] })
			rest = rest[sizes[i]:]
		}
	}
}

// bothDirections has each end send, write and read more than a transport
// buffers, which deadlocks one that stops receiving while it can't transmit.
func bothDirections(s *side) {
	const size, rounds = mib + 1, 3
	c := s.connect()
	seed := int(c.qp.Number())
	peerSeed := swap(s, seed)
	for _, kind := range memories {
		s.step = string(kind)
		source, sink := s.filled(kind, size, seed), s.region(kind, 3*size)
		for i := range rounds {
			c.offer(i, part(sink, 0, size))
		}
		peer := swap(s, [2]verbs.Remote{source.Remote(0), sink.Remote(size)})
		var requests []verbs.SendRequest
		for i := range rounds {
			requests = append(requests,
				read(3*i, part(sink, 2*size, size), peer[0]), write(3*i+1, whole(source), peer[1]), send(3*i+2, whole(source)))
		}
		c.do(requests...)
		for i := range rounds {
			c.message(i, size)
		}
		s.meet()
		for i, what := range []string{"sent", "written", "read"} {
			wantNoise("the data "+what, sink.Bytes()[i*size:][:size], peerSeed)
		}
	}
}

const keyReuses, reusedSize = 12, 5000

// reuseKey sees each change that the target makes, and the reverse, although a
// provider may remember a key after its first use.
func reuseKey(s *side) {
	c := s.connect()
	for _, kind := range memories {
		local, remote := s.region(kind, reusedSize), hear[verbs.Remote](s)
		for i := range keyReuses {
			s.stepf("%s, use %d", kind, i)
			s.meet()
			c.do(read(i, whole(local), remote))
			wantNoise("the data read", local.Bytes(), 2*i)
			copy(local.Bytes(), noise(2*i+1, reusedSize))
			c.do(write(i, whole(local), remote))
			c.settle()
			s.meet()
		}
	}
}

func lendKeyRepeatedly(s *side) {
	s.connect()
	for _, kind := range memories {
		mr := s.region(kind, reusedSize)
		tell(s, mr.Remote(0))
		for i := range keyReuses {
			s.stepf("%s, use %d", kind, i)
			copy(mr.Bytes(), noise(2*i, reusedSize))
			s.meet()
			s.meet()
			wantNoise("the data written", mr.Bytes(), 2*i+1)
		}
	}
}

const lentSize = 512 * kib

// lend offers a zeroed region of each kind of memory, and returns them.
func lend(s *side) (regions []*verbs.MR) {
	for _, kind := range memories {
		regions = append(regions, s.region(kind, lentSize))
		tell(s, regions[len(regions)-1].Remote(0))
	}
	return regions
}

// passive is the target of cases that need only a connection and memory. It
// makes no call while the initiator works.
func passive(s *side) {
	s.connect()
	lend(s)
}

// borrow calls use for each region that the other side lends.
func borrow(s *side, use func(kind memory, remote verbs.Remote)) {
	for _, kind := range memories {
		s.step = string(kind)
		use(kind, hear[verbs.Remote](s))
	}
}

// sleepThrough polls once, so that the device has to notice that it stopped.
func sleepThrough(s *side) {
	c := s.connect()
	drained(c.recvCQ)
	drained(c.sendCQ)
	lend(s)
}

func usePassiveTarget(s *side) {
	c := s.connect()
	borrow(s, func(kind memory, remote verbs.Remote) {
		source, sink := s.filled(kind, lentSize, 1), s.region(kind, lentSize)
		time.Sleep(aWhile)
		c.do(write(1, whole(source), remote), read(2, whole(sink), remote))
		wantNoise("the data read back", sink.Bytes(), 1)
		if s.caps.Atomics {
			c.do(fetchAdd(3, part(sink, 8, 8), remote, 1))
			equal("the old value", word(sink, 8), word(source, 0))
		}
	})
}

const addressedSize = 4 * kib

// chosenAddresses keeps to the start of a page if the device must.
func (s *side) chosenAddresses(kind memory) []verbs.MROptions {
	if !s.canStartAtZero(kind) {
		return nil
	}
	low, high := uint64(0x1008), uint64(1<<64-2*addressedSize)
	if page := uint64(os.Getpagesize()); s.caps.Pinning {
		low, high = page, -(2 * page)
	}
	return []verbs.MROptions{{Access: allRights, ZeroBased: true}, {Access: allRights, Addr: low}, {Access: allRights, Addr: high}}
}

// useChosenAddresses is told only keys, and names its own memory by chosen
// addresses too.
func useChosenAddresses(s *side) {
	c := s.connect()
	for _, kind := range memories {
		for seed, options := range s.chosenAddresses(kind) {
			s.stepf("%s at %#x", kind, options.Addr)
			local := s.regionIn(s.pd, kind, addressedSize, options)
			copy(local.Bytes(), noise(seed, 100))
			remote := verbs.Remote{Addr: options.Addr, Key: hear[uint32](s)}
			for range 2 {
				c.do(write(1, part(local, 0, 100), remote.At(addressedSize-100)), read(2, part(local, 200, 50), remote))
				wantNoise("the data read", local.Bytes()[200:250], seed+10)
				if s.caps.Atomics {
					c.do(fetchAdd(3, part(local, 304, 8), remote.At(64), 21))
				}
			}
			c.do(send(4, part(local, 0, 100)))
		}
	}
}

func chooseAddresses(s *side) {
	c := s.connect()
	for _, kind := range memories {
		for seed, options := range s.chosenAddresses(kind) {
			s.stepf("%s at %#x", kind, options.Addr)
			mr := s.regionIn(s.pd, kind, addressedSize, options)
			equal("the region's address", mr.Addr(), options.Addr)
			copy(mr.Bytes(), noise(seed+10, 50))
			c.offer(seed, part(mr, 1000, 100))
			tell(s, mr.Remote(0).Key)
			c.message(seed, 100)
			wantNoise("the data sent", mr.Bytes()[1000:1100], seed)
			wantNoise("the data written", mr.Bytes()[addressedSize-100:], seed)
			if s.caps.Atomics {
				equal("the sum", word(mr, 64), 42)
			}
		}
	}
}

// hugeMessage sends more than 2 GiB, or else the device's largest message. To
// save memory the pieces overlap: each starts a little further on than the last,
// by a different step at each end, so the head of every piece remains to be seen.
func hugeMessage(s *side) {
	const sourceStep, sinkStep = 4099, 8 * kib
	pieces := s.limits.Pieces
	size := int(min(int64(s.limits.MessageSize), 2<<30+mib) / int64(pieces))
	c := s.newConn(verbs.QPOptions{SendPieces: pieces, RecvPieces: pieces}).establish()
	step := sinkStep
	if s.initiates {
		step = sourceStep
	}
	mr := s.region(allocated, size+(pieces-1)*step)
	var list []verbs.Piece
	for i := range pieces {
		list = append(list, mr.Slice(i*step, size))
	}

	const period = maxNoise / 2
	if s.initiates {
		for rest := mr.Bytes(); len(rest) > 0; {
			rest = rest[copy(rest, noise(0, period)):]
		}
		s.meet()
		c.do(send(1, list))
		return
	}
	c.offer(1, list)
	s.meet()
	c.message(1, pieces*size)
	for i := range pieces {
		got := mr.Bytes()[i*step:]
		if i < pieces-1 {
			got = got[:step]
		}
		for at := i * sourceStep; len(got) > 0; {
			n := min(len(got), period-at%period)
			sameBytes("the data", got[:n], noise(0, period)[at%period:][:n])
			got, at = got[n:], at+n
		}
	}
}
