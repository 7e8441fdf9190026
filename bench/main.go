// Bench runs Darter and a baseline, such as UCX or gRPC, by turns. For each case it
// prints how many times as fast Darter is, beside the goal. From the root of the
// repository:
//
//	go run -C bench .
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
)

const usage = `Usage: go run -C bench . [flags]

Runs Darter and a baseline by turns on two pinned cores, and prints how many times
as fast Darter is, beside the goal. Higher is better, for latency too.

Most operations of darter bench are measured against UCX. These are measured
against what a Go programmer would use instead:

  stream   a net.Conn, against a Unix or a TCP socket
  crowd    64 goroutines that send on one peer, against 64 streams of gRPC
  cold     tagged messages that cycle through 256 MiB, against copy in one process
  strided  a patterned put of 8-byte elements, against a put for each
  indexed  a patterned put of shuffled blocks, against one contiguous put
  object   a value with 64 slices, against encoding/gob over TCP

These set two steered queues, a core each, against one. They drain a backlog with
handlers that take 20 µs a message:

  pool     LeastLoaded, so a message goes to whichever queue is free
  shards   a strict ByTag, so each queue has its own messages, in order

This sets the package dat against the package verbs:

  pingpong  one message there and back

The group libibverbs runs the programs of the package perftest under darter run. It
builds the C libraries, unless DARTER_LIBDIR names them:

  ib_send_lat, ib_write_lat  against a TCP ping-pong whose ends never sleep
  ib_write_bw                against darter bench, on registered memory

The distance between two cores can change within seconds on a shared machine, so a
pair of samples counts only if it held still. The ratio is the median of the pairs'.
A goal is met at 100% or more, within noise from 90%, and short below that. The exit
status is 1 if a goal is short, or couldn't be measured. The rows of roce come again
with Linux's stock socket buffer, and then have no goal.

ucx_perftest comes from $UCX_PREFIX/bin, PATH or ~/.cache/darter/ucx-1.22/bin. Its
data and perftest's stay on this host, but each briefly listens on all addresses.

Flags:
`

type options struct {
	filter filter
	pairs  int
	json   bool
	chart  string
}

func main() { os.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

func run(args []string, stdout, stderr io.Writer) int {
	o, goals, err := parseArgs(args, stdout)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		fmt.Fprintf(stderr, "bench: %v (see --help)\n", err)
		return 2
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := score(ctx, o, goals, stdout); err != nil {
		fmt.Fprintln(stderr, "bench:", err)
		return 1
	}
	return 0
}

func parseArgs(args []string, help io.Writer) (options, []goal, error) {
	var o options
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.StringVar(&o.filter.group, "group", "", "only this `group` of goals: verbs, messaging, patterns, steering, dat, libibverbs or roce")
	flags.StringVar(&o.filter.against, "against", "", "only this `baseline`: ucx, unix, tcp, grpc, copy, puts, contiguous, gob, one-queue, verbs, busy-tcp or bench")
	flags.StringVar(&o.filter.transport, "transport", "", "only this `transport`, such as shm")
	flags.StringVar(&o.filter.op, "op", "", "only this `operation`, such as send")
	flags.IntVar(&o.pairs, "pairs", 5, "the `number` of pairs of samples per goal")
	flags.BoolVar(&o.json, "json", false, "print one line of JSON per goal")
	flags.StringVar(&o.chart, "chart", "", "also draw the goals against UCX in this SVG `file`, whose path counts from bench/")
	flags.SetOutput(io.Discard)
	err := flags.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(help, usage)
		flags.SetOutput(help)
		flags.PrintDefaults()
		return o, nil, err
	case err != nil:
		return o, nil, err
	case flags.NArg() > 0:
		return o, nil, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.pairs < 1 || o.pairs > maxPairs:
		return o, nil, fmt.Errorf("--pairs is %d, but must be from 1 to %d", o.pairs, maxPairs)
	}
	goals, err := o.filter.choose()
	if err == nil && o.chart != "" {
		err = checkChart(o.chart, goals)
	}
	return o, goals, err
}

func checkChart(path string, goals []goal) error {
	if !slices.ContainsFunc(goals, func(g goal) bool { return g.Against == againstUCX }) {
		return errors.New("--chart draws the goals against UCX, but none of them is chosen")
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("--chart needs a folder that exists: %w", err)
	}
	return nil
}

func score(ctx context.Context, o options, goals []goal, out io.Writer) error {
	cores, err := firstTwoCores()
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "darter-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()

	field := newField(cores, scratch)
	contests := make([]contest, len(goals))
	for i, g := range goals {
		if contests[i], err = field.contest(ctx, g); err != nil {
			return err
		}
	}

	board := scoreboard{out: out, json: o.json, ucxVersion: field.ucx.version}
	board.begin(cores)
	for i, g := range goals {
		pairs, err := contests[i].play(ctx, g, o.pairs)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if err := board.add(judge(g, pairs, err)); err != nil {
			return err
		}
	}
	if o.chart != "" {
		var image bytes.Buffer
		if err = drawChart(&image, board.verdicts, board.ucxVersion); err == nil {
			err = os.WriteFile(o.chart, image.Bytes(), 0o666) //nolint:gosec // an image is no secret
		}
	}
	return errors.Join(err, board.end())
}
