package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// unmodified runs the programs of the package perftest under darter run.
type unmodified struct {
	darter string
	cores  cores
}

// prepareUnmodified builds the C libraries where darter will find them, unless the user has named others.
func prepareUnmodified(ctx context.Context, d darter) (unmodified, error) {
	if _, err := exec.LookPath("ib_write_bw"); err != nil {
		return unmodified{}, fmt.Errorf("%w; install the package perftest", err)
	}
	if os.Getenv("DARTER_LIBDIR") == "" {
		if _, err := output(exec.CommandContext(ctx, "make", "-C", "..", "capi", "BUILD="+filepath.Dir(d.program))); err != nil {
			return unmodified{}, fmt.Errorf("build the C libraries: %w", err)
		}
	}
	return unmodified{d.program, d.cores}, nil
}

// ibArgs returns a program and the flags of both its ends, for a run of about 0.2 s.
func ibArgs(g goal) []string {
	if g.Mode == latency {
		return strings.Fields(fmt.Sprintf("ib_%s_lat -F -s %d -n 100000", g.Op, g.Size))
	}
	return strings.Fields(fmt.Sprintf("ib_%s_bw -F -s %d -n %d -t %d --noPeak", g.Op, g.Size, 2<<30/g.Size, g.Window))
}

func (u unmodified) sample(ctx context.Context, g goal) (float64, error) {
	args := ibArgs(g)
	out, err := duet{args[0], func(ctx context.Context, port int, client bool) *exec.Cmd {
		cmd := exec.CommandContext(ctx, u.darter, "run", "--transport", g.Transport, "--")
		cmd.Args = append(append(cmd.Args, args...), "-p", strconv.Itoa(port))
		if client {
			cmd.Args = append(cmd.Args, "127.0.0.1")
		}
		return cmd
	}, u.cores}.run(ctx)
	if err != nil {
		return 0, err
	}
	r, err := parseIBTable(out)
	if err != nil {
		return 0, err
	}
	return r.figure(g.Mode)
}

// Either table has the size, the iterations and two more columns before the one that counts:
// the median of the latencies, or the millions of messages a second.
var ibTable = regexp.MustCompile(`(t_typical\[usec\]|MsgRate\[Mpps\]).*\n\s*\d+\s+\d+(?:\s+[\d.]+){2}\s+([\d.]+)`)

func parseIBTable(out string) (reading, error) {
	match := ibTable.FindStringSubmatch(out)
	if match == nil {
		return reading{}, fmt.Errorf("perftest printed no result: %q", out)
	}
	figure, err := strconv.ParseFloat(match[2], 64)
	if err != nil {
		return reading{}, fmt.Errorf("perftest printed a bad result: %q", match[2])
	}
	if strings.HasPrefix(match[1], "MsgRate") {
		return reading{perSecond: figure * 1e6}, nil
	}
	return reading{microseconds: figure}, nil
}
