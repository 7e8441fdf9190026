// Trial takes one sample of a workload, with Darter or with what a Go programmer
// would use instead, and prints it as darter bench --json does. The parent
// directory's program runs it; to run it alone, from the root of the repository:
//
//	go run -C bench ./trial --op crowd --with grpc --cpus 0,1
//
// The initiator holds the clock, and starts this program again as its responder.
// Both contenders get the same processes, pinning, rounds and checks, and no data
// leaves loopback.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/darter-rdma/darter/internal/app/bench"
)

const (
	latency = "latency"
	rate    = "rate"

	alloc = "alloc"
	heap  = "heap"

	maxSize     = 1 << 20
	maxObject   = 64 << 20
	maxWindow   = 1 << 16
	maxDuration = time.Minute
)

// A spec says what to measure.
type spec struct {
	op, with, transport, mode, memory string
	size, window                      int
	duration                          time.Duration
	cpus                              []int // of the initiator and the responder, if they are pinned
	procs                             int
	respond                           bool
}

// A contender makes the two sides of a workload. They last as long as their processes.
type contender struct {
	initiate func(_ spec, address string) (side, error)
	// respond calls announce once it listens. It is nil if one process does it all.
	respond func(_ spec, announce func(address string)) (side, error)
}

// contenders is indexed by --op and --with.
var contenders = map[[2]string]contender{
	{"stream", "darter"}:   streamOver(dialDarter, listenDarter, newStream),
	{"stream", "unix"}:     streamOver(unixSockets.dial, unixSockets.listen, newStream),
	{"stream", "tcp"}:      streamOver(tcpSockets.dial, tcpSockets.listen, newStream),
	{"stream", "busy-tcp"}: streamOver(tcpSockets.dial, tcpSockets.listen, newBusyStream),

	{"crowd", "darter"}: {initiateDarterCrowd, respondToDarterCrowd},
	{"crowd", "grpc"}:   {initiateGRPCCrowd, respondToGRPCCrowd},
	{"cold", "darter"}:  {initiateCold, respondToCold},
	{"cold", "copy"}:    {initiate: initiateCopy},

	{"strided", "darter"}:    {initiateStrided, respondToStrided},
	{"strided", "puts"}:      {initiateElements, respondToStrided},
	{"object", "darter"}:     {initiateDarterObject, respondToDarterObject},
	{"object", "gob"}:        {initiateGob, respondToGob},
	{"object", "gob-slices"}: {initiateGob, respondToGob},

	{"pool", "darter"}:      drainWith(2),
	{"pool", "one-queue"}:   drainWith(1),
	{"shards", "darter"}:    drainWith(2),
	{"shards", "one-queue"}: drainWith(1),

	{"pingpong", "darter"}: {initiateDAT, respondToDAT},
	{"pingpong", "verbs"}:  {initiateVerbs, respondToVerbs},
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "trial:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	s, err := parseSpec(args)
	if err != nil {
		return err
	}
	c, ok := contenders[[2]string{s.op, s.with}]
	if !ok {
		return fmt.Errorf("there is no %q with %q; see --help", s.op, s.with)
	}
	if s.respond {
		return respond(s, c)
	}
	result, err := initiate(s, c, args)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

func parseSpec(args []string) (spec, error) {
	var s spec
	flags := flag.NewFlagSet("trial", flag.ExitOnError)
	flags.StringVar(&s.op, "op", "stream", "the `workload`: stream, crowd, cold, strided, object, pool, shards or pingpong")
	flags.StringVar(&s.with, "with", "darter", "the `contender`: darter; unix, tcp or busy-tcp for stream; grpc for crowd; copy for cold; puts for strided; gob or gob-slices for object; one-queue for pool and shards; verbs for pingpong")
	flags.StringVar(&s.transport, "transport", "shm", "shm or iwarp, or for pingpong also roce; for gRPC, the `name` means a Unix or a TCP socket")
	flags.StringVar(&s.mode, "mode", rate, "`rate`, or for stream also latency; pingpong always measures that")
	flags.IntVar(&s.size, "size", 8, "the payload in `bytes`")
	flags.IntVar(&s.window, "window", 32, "for strided, the `number` of puts in flight")
	flags.StringVar(&s.memory, "memory", alloc, "for object, the `kind` of receive: alloc, into memory that is there, or heap")
	flags.DurationVar(&s.duration, "duration", 200*time.Millisecond, "the `time` to measure")
	flags.Func("cpus", "pin the initiator and the responder to CPUs `A,B`", func(text string) error {
		s.cpus = make([]int, 2)
		if _, err := fmt.Sscanf(text+"\n", "%d,%d\n", &s.cpus[0], &s.cpus[1]); err != nil {
			return errors.New("write two CPUs, as in 0,1")
		}
		return nil
	})
	flags.IntVar(&s.procs, "procs", 2, "GOMAXPROCS in both processes, a `number`")
	flags.BoolVar(&s.respond, "respond", false, "be the responder, as the initiator asks of its child")
	err := flags.Parse(args)
	switch unit, largest := s.sizes(); {
	case err != nil:
		return s, err
	case flags.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case s.transport != "shm" && s.transport != "iwarp" && (s.transport != "roce" || s.op != "pingpong"):
		return s, fmt.Errorf("unknown transport %q; use shm or iwarp", s.transport)
	case s.mode != rate && (s.mode != latency || s.op != "stream" && s.op != "pingpong"):
		return s, fmt.Errorf("%q has no mode %q; use rate", s.op, s.mode)
	case s.size < 1 || s.size > largest:
		return s, fmt.Errorf("--size is %d, but must be from 1 to %d", s.size, largest)
	case s.size%unit != 0:
		return s, fmt.Errorf("--size is %d, but for %s must be a multiple of %d", s.size, s.op, unit)
	case s.window < 1 || s.window > maxWindow:
		return s, fmt.Errorf("--window is %d, but must be from 1 to %d", s.window, maxWindow)
	case s.memory != alloc && s.memory != heap:
		return s, fmt.Errorf("unknown kind of memory %q; use alloc or heap", s.memory)
	case s.duration <= 0 || s.duration > maxDuration:
		return s, fmt.Errorf("--duration is %v, but must be above 0 and at most %v", s.duration, maxDuration)
	case s.procs < 1 || s.procs > 256:
		return s, fmt.Errorf("--procs is %d, but must be from 1 to 256", s.procs)
	}
	return s, nil
}

// sizes returns what the workload's size is a multiple of, and its limit.
func (s spec) sizes() (unit, largest int) {
	if s.drainsBacklog() {
		return 1, maxRequest
	}
	switch s.op {
	case "strided":
		return element, maxSize
	case "object":
		return objectSlices, maxObject
	}
	return 1, maxSize
}

// settle pins this process, as darter bench does, to its place in --cpus. One that drains
// a backlog pins its queues instead, one to each.
func (s spec) settle(place int) error {
	if s.cpus != nil && (s.respond || !s.drainsBacklog()) {
		if err := bench.Pin(s.cpus[place]); err != nil {
			return err
		}
	}
	runtime.GOMAXPROCS(s.procs)
	return nil
}
