package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	// goal is how many times as fast batching and coalescing are to make it.
	goal = 3
	// programVariable names the command, once the benchmark is in namespaces of its own.
	programVariable = "DARTER_BENCH_PROGRAM"
)

type options struct {
	program                          string
	rounds, seconds, streams, queues int
	only, congestion                 string
}

func main() {
	var o options
	flag.IntVar(&o.rounds, "rounds", 5, "the `number` of samples of each case")
	flag.IntVar(&o.seconds, "seconds", 3, "the `length` of a sample")
	flag.IntVar(&o.streams, "streams", 1, "the `number` of TCP connections")
	flag.IntVar(&o.queues, "queues", 1, "the `number` of queues of each interface")
	flag.StringVar(&o.only, "transport", "", "only this `transport`, shm or roce, beside the veth")
	flag.StringVar(&o.congestion, "congestion", "", "the `name` of TCP's congestion control; by default the host's")
	flag.Parse()
	if flag.NArg() > 0 || min(o.rounds, o.seconds, o.streams, o.queues) < 1 || !slices.Contains([]string{"", "shm", "roce"}, o.only) {
		fmt.Fprintln(os.Stderr, "ipoib: give only flags, with numbers from 1 on, and shm or roce for a transport (see --help)")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if o.program = os.Getenv(programVariable); o.program == "" {
		err = buildAndRerun(ctx)
	} else {
		err = compare(ctx, &o)
	}
	if stop(); err != nil {
		if _, said := err.(*exec.ExitError); !said { //nolint:errorlint // only the bare one is the second process's
			fmt.Fprintln(os.Stderr, "ipoib:", err)
		}
		os.Exit(1)
	}
}

func buildAndRerun(ctx context.Context) error {
	if _, err := exec.LookPath("iperf3"); err != nil {
		return errors.New("install iperf3")
	}
	scratch, err := os.MkdirTemp("", "darter-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	program := filepath.Join(scratch, "darter")
	if output, err := exec.CommandContext(ctx, "go", "build", "-C", "..", "-buildvcs=false", "-o", program, "./cmd/darter").CombinedOutput(); err != nil {
		return fmt.Errorf("build darter; run this as go run -C bench ./ipoib: %w\n%s", err, output)
	}
	cmd := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), programVariable+"="+program), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Pdeathsig: syscall.SIGKILL, Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("this needs user namespaces: %w", err)
	}
	return cmd.Wait()
}

// A row is a path's samples. The veth has only the first kind.
type row struct {
	path
	batched, singly []sample
}

func compare(ctx context.Context, o *options) error {
	rows := slices.DeleteFunc([]*row{{path: path{"", 1500}}, {path: path{"shm", 0}}, {path: path{"roce", 9000}}, {path: path{"roce", 1500}}},
		func(r *row) bool { return o.only != "" && r.transport != "" && r.transport != o.only })
	for range o.rounds {
		for _, r := range rows {
			s, err := r.measure(ctx, o, true)
			if r.batched = append(r.batched, s); err == nil && r.transport != "" {
				s, err = r.measure(ctx, o, false)
				r.singly = append(r.singly, s)
			}
			if err != nil {
				return fmt.Errorf("%v: %w", r.path, err)
			}
		}
	}
	fmt.Println("| Path | Gbit/s | Without batching | Ratio | Range | CPU s/GB | Without batching |\n|---|---|---|---|---|---|---|")
	var short []string
	for _, r := range rows {
		if !r.print() {
			short = append(short, r.String())
		}
	}
	if len(short) > 0 {
		return fmt.Errorf("short of the goal of %d: %s", goal, strings.Join(short, "; "))
	}
	return nil
}

// print reports whether the row meets the goal, or has none. The ratio is the median of the rounds'.
func (r *row) print() bool {
	with := middle(r.batched)
	if r.singly == nil {
		fmt.Printf("| %v | %.1f | | | | %.2f | |\n", r.path, with.gigabits, with.cost)
		return true
	}
	var ratios []float64
	for i := range r.batched {
		ratios = append(ratios, r.batched[i].gigabits/r.singly[i].gigabits)
	}
	without := middle(r.singly)
	fmt.Printf("| %v | %.1f | %.1f | %.2f | %.2f to %.2f | %.2f | %.2f |\n", r.path, with.gigabits, without.gigabits,
		median(ratios), slices.Min(ratios), slices.Max(ratios), with.cost, without.cost)
	return median(ratios) >= goal
}

func middle(samples []sample) sample {
	var gigabits, costs []float64
	for _, s := range samples {
		gigabits, costs = append(gigabits, s.gigabits), append(costs, s.cost)
	}
	return sample{median(gigabits), median(costs)}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
