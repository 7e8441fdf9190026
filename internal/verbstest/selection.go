package verbstest

import (
	"math/rand/v2"
	"slices"

	"github.com/darter-rdma/darter/internal/layout/layouttest"
	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/verbs"
)

// A selection is one end of a patterned transfer, with the reference for it.
type selection struct {
	pattern *pattern.Pattern // nil for contiguous bytes
	offsets []int            // where each byte of the stream lies, counted from base
	base    int
	extent  int
}

func selectionOf(d pattern.Description) selection {
	p := get(pattern.Compile(d))
	return selection{pattern: p, offsets: layouttest.Offsets(d), extent: p.Extent()}
}

func strided(count, block, stride int) selection {
	return selectionOf(pattern.Strided{Count: count, Block: block, Stride: stride})
}

func flat(size int) selection {
	x := selectionOf(pattern.Contiguous{Len: size})
	x.pattern = nil
	return x
}

// shuffled selects half of a pool of blocks, in an order that no loop describes.
func shuffled(r *rand.Rand, count, block int) selection {
	return selectionOf(pattern.Indexed{Block: block, Indexes: r.Perm(2 * count)[:count]})
}

// describes reports whether a remote pattern crosses the wire as a description.
func (s *side) describes() bool { return s.caps.Patterns && !s.config.ForeignPeer }

// drawSelection returns a random pattern of size bytes, which fits into room.
func (s *side) drawSelection(r *rand.Rand, size, room int, sink bool) selection {
	const affordableRuns = 1000 // where each is a request
	for {
		d := layouttest.Describe(r, size, sink)
		if p := get(pattern.Compile(d)); p.Extent() <= room && (s.describes() || p.Runs() <= affordableRuns) {
			return selection{pattern: p, offsets: layouttest.Offsets(d), extent: p.Extent()}
		}
	}
}

// seeded returns a generator that gives both sides the same values.
func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

func (x selection) at(base int) selection {
	x.base = base
	return x
}

func (x selection) size() int { return len(x.offsets) }

func (x selection) in(mr *verbs.MR) []verbs.Piece { return part(mr, x.base, x.extent) }

func (x selection) receive(id int, mr *verbs.MR) verbs.RecvRequest {
	return verbs.RecvRequest{ID: uint64(id), Local: x.in(mr), Pattern: x.pattern}
}

// gather returns the stream that x selects from b.
func (x selection) gather(b []byte) []byte {
	stream := make([]byte, x.size())
	for i, at := range x.offsets {
		stream[i] = b[x.base+at]
	}
	return stream
}

// scatter returns a copy of b with stream in the first of the bytes that x selects.
func (x selection) scatter(b, stream []byte) []byte {
	b = slices.Clone(b)
	for i, value := range stream {
		b[x.base+x.offsets[i]] = value
	}
	return b
}

// patterned returns a request between local, in mr, and theirs, at remote. A message has
// no use for those two.
func patterned(op verbs.Op, id int, mr *verbs.MR, local selection, remote verbs.Remote, theirs selection) verbs.SendRequest {
	r := access(op, id, local.in(mr), remote.At(theirs.base))
	if r.LocalPattern = local.pattern; op >= verbs.OpWrite {
		r.RemotePattern = theirs.pattern
	}
	return r
}

// expect posts one receive, to the shared queue if there is one.
func (c *conn) expect(r verbs.RecvRequest) {
	post := c.qp.PostRecv
	if srq := c.qp.Options().SRQ; srq != nil {
		post = srq.PostRecv
	}
	equal("receives posted", get(post([]verbs.RecvRequest{r})), 1)
}
