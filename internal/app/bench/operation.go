package bench

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/darter-rdma/darter/internal/app/transport"
)

// An operation is a value of --op.
type operation struct {
	name     string
	onlySize int  // the one size that it works on, or zero for any
	pingPong bool // its latency is half of a round trip
	blocking bool // it has blocking calls only, so its window is 1
	// rateSizes are its usual sizes for rate, if it has its own.
	rateSizes []int
	// split is the usual payload in blocks, or zero if it moves one block only.
	split  split
	plain  bool             // it has a split, but moves one block unless asked
	gaps   bool             // several blocks are one block apart, and so take twice their size
	limits func(Case) error // further ones on the payload, if it has any
	open   func(Case, role, token) (endpoint, error)
}

// A split is a payload's size, and its number of blocks.
type split struct{ size, blocks int }

var usualStrides = split{64 << 10, 1024}

var operations = []operation{
	{name: "send", pingPong: true, open: sendLoops.open},
	{name: "write", pingPong: true, open: writeLoops.open},
	{name: "read", open: readLoops.open},
	{name: "atomic", onlySize: wordSize, open: atomicLoops.open},
	{name: "tag", pingPong: true, split: usualStrides, plain: true, gaps: true, open: tagLoops.orInBlocks(stridedTagLoops)},
	{name: "put", pingPong: true, open: putLoops.open},
	{name: "get", split: usualStrides, plain: true, gaps: true, open: getLoops.orInBlocks(stridedGetLoops)},
	{name: "fadd", onlySize: wordSize, open: faddLoops.open},
	{name: "stream", pingPong: true, open: openConduit},
	{name: "strided", pingPong: true, split: usualStrides, gaps: true, open: stridedLoops.open},
	{name: "indexed", pingPong: true, split: split{4 << 20, 256}, open: indexedLoops.open},
	{name: "object", pingPong: true, blocking: true, split: split{64 << 20, 64}, limits: objectTakes, open: openObject},
}

// Operations returns the names of the operations between two processes, in a new slice.
func Operations() []string {
	var names []string
	for _, op := range operations {
		names = append(names, op.name)
	}
	return names
}

func findOperation(name string) (operation, error) {
	if i := slices.IndexFunc(operations, func(op operation) bool { return op.name == name }); i >= 0 {
		return operations[i], nil
	}
	if name == AllToAll {
		return operation{}, fmt.Errorf("%s runs as a job, so no other operation goes with it", name)
	}
	return operation{}, fmt.Errorf("unknown operation %q; use one of %s, or %s", name, strings.Join(Operations(), ", "), AllToAll)
}

// takes says why the operation can't move a case's payload, if it can't.
func (op operation) takes(c Case) error {
	switch {
	case op.onlySize != 0 && c.Size != op.onlySize:
		return fmt.Errorf("%s works on %d bytes only; add %[2]d to --size", op.name, op.onlySize)
	case op.name == "stream" && c.Transport == transport.Shared:
		return fmt.Errorf("a stream needs a connection of its own, which %s doesn't give; choose another --op", c.Transport)
	case c.Blocks == 1:
	case op.split == split{}:
		return fmt.Errorf("%s moves one block, not %d; leave out --blocks, or use --op strided", op.name, c.Blocks)
	case c.Size%c.Blocks != 0:
		return fmt.Errorf("%s can't split %s into %d equal blocks; make --size a multiple of --blocks",
			op.name, FormatSize(c.Size), c.Blocks)
	case op.gaps && c.Size > MaxSize/2:
		return fmt.Errorf("%s has gaps between its blocks, so --size can be at most %s, not %s",
			op.name, FormatSize(MaxSize/2), FormatSize(c.Size))
	}
	if op.limits != nil {
		return op.limits(c)
	}
	return nil
}

type role uint8

const (
	initiator role = iota
	responder
)

// An endpoint is one side of one case, on whichever API the operation belongs to.
// It is called once per round, never per operation, and by one goroutine at a time.
type endpoint interface {
	// listen and then accept make the responder's connection. An adapter may need another address.
	listen(wanted netip.Addr) (netip.AddrPort, error)
	accept(context.Context) error
	// connect makes the initiator's.
	connect(context.Context, netip.AddrPort) error

	// prepare fills the source, and poisons the destination.
	prepare(round)
	// run plays this side of the round. When it returns, all data for this side has arrived.
	run(context.Context, round) (tally, error)
	// verify checks this side's memory, given the initiator's count.
	verify(_ round, count uint64) error

	close() error
}

// A loop is one side of a round on an endpoint of type E, from just after the two
// sides have met.
type loop[E any] func(context.Context, E, round) (tally, error)

// A round is one stretch of a case's operation, with its own filling.
type round struct {
	Seed uint64 `json:"seed"`
	// Duration is how long to go on. Zero means exactly one operation.
	Duration time.Duration `json:"duration_ns"`
}

// bound ends a round that is stuck although the peer lives. Past its duration a
// round has at most a window to finish, which even a slow link does at 1 MB/s.
func (r round) bound(ctx context.Context, c Case) (context.Context, context.CancelFunc) {
	limit := r.Duration + 3*patience + 2*time.Duration(c.Window)*time.Duration(c.Size)*time.Microsecond
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("the transfer didn't end within %v", limit.Round(time.Second)))
}

// A tally is what one side saw of a round.
type tally struct {
	count   uint64        // operations or round trips
	passive bool          // this side only lent its memory, and counted nothing
	elapsed time.Duration // at the initiator
	times   *histogram    // at the initiator in latency mode, until its next round
	tick    float64       // the unit of times, in nanoseconds
}
