package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const ucxRelease = "1.22"

type ucx struct {
	perftest string
	version  string
	cores    cores
}

func findUCX(ctx context.Context, on cores) (ucx, error) {
	perftest, err := findPerftest()
	if err != nil {
		return ucx{}, err
	}
	about, err := output(exec.CommandContext(ctx, filepath.Join(filepath.Dir(perftest), "ucx_info"), "-v"))
	if err != nil {
		return ucx{}, err
	}
	return ucx{perftest, string(regexp.MustCompile(`\d+\.\d+\.\d+`).Find(about)), on}, nil
}

func findPerftest() (string, error) {
	prefix := os.Getenv("UCX_PREFIX")
	if prefix == "" {
		if found, err := exec.LookPath("ucx_perftest"); err == nil {
			return filepath.EvalSymlinks(found)
		}
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("find ucx_perftest: %w; set UCX_PREFIX", err)
		}
		prefix = filepath.Join(cache, "darter", "ucx-"+ucxRelease)
	}
	found, err := exec.LookPath(filepath.Join(prefix, "bin", "ucx_perftest"))
	if err != nil {
		return "", fmt.Errorf("there is no bin/ucx_perftest in %q; set UCX_PREFIX, or install it with: "+
			"micromamba create -y -p %[1]q --override-channels -c conda-forge ucx=%s", prefix, ucxRelease)
	}
	return found, nil
}

// tunings returns the settings known to help UCX with a goal, after its defaults.
func tunings(g goal) [][]string {
	const eager = "UCX_RNDV_THRESH=inf"
	wide := []string{"UCX_TCP_TX_SEG_SIZE=1100k", "UCX_TCP_RX_SEG_SIZE=1100k"}
	shm, tagged, large := g.Transport == "shm", g.UCXTest == "tag_bw", g.Size >= 16<<10
	switch {
	case shm && tagged && large:
		// rkey_ptr falls back to a path with two copies, often the fastest.
		return [][]string{nil, {eager}, {"UCX_RNDV_SCHEME=rkey_ptr"}}
	case shm && (g.UCXTest == "ucp_get" || g.UCXTest == "ucp_put_bw" && g.Size > 1<<10):
		return [][]string{nil, {"UCX_TLS=posix,sysv"}} // without process_vm_readv
	case !shm && tagged && large:
		return [][]string{nil, wide, append(wide, eager)}
	case !shm && large:
		return [][]string{nil, wide}
	case !shm && tagged && g.Size <= 64: // Nagle's algorithm stalls larger messages
		return [][]string{nil, {"UCX_TCP_NODELAY=n"}}
	}
	return [][]string{nil}
}

// environment returns ours, with UCX's settings replaced. A later one wins.
func environment(g goal, tuning []string) []string {
	tls := "UCX_TLS=tcp"
	if g.Transport == "shm" {
		tls = "UCX_TLS=sm"
	}
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "UCX_") })
	// The default memory hooks are slow to install.
	common := []string{tls, "UCX_NET_DEVICES=lo", "UCX_LOG_LEVEL=error", "UCX_MEM_MMAP_HOOK_MODE=reloc"}
	return slices.Concat(inherited, common, tuning)
}

// testArgs returns the client's arguments, for a run of about 0.2 s. One block is
// registered beforehand. Several are a vector, one block apart on both sides.
func testArgs(g goal) []string {
	perOp, perByte := 10_000.0, 0.3 // nanoseconds
	if g.Transport == "shm" {
		perOp, perByte = 100, 0.1
	}
	if g.UCXTest == "ucp_get" { // a system call by default, even on shared memory
		perOp = max(perOp, 1000)
	}
	payload := fmt.Sprintf("-s %d -z", g.Size)
	if g.Blocks > 1 {
		block := g.Size / g.Blocks
		payload, perByte = fmt.Sprintf("-s %d:%d -D iov,iov -i %d", block, g.Blocks, 2*block), 1
	}
	n := max(50, int(2e8/(perOp+perByte*float64(g.Size))))
	return strings.Fields(fmt.Sprintf("-t %s -n %d -w %d %s -O %d", g.UCXTest, n, n/10, payload, g.Window))
}

// sample runs every tuning, and reports the fastest.
func (u ucx) sample(ctx context.Context, g goal) (float64, error) {
	var best reading
	for _, tuning := range tunings(g) {
		r, err := u.run(ctx, environment(g, tuning), testArgs(g))
		if err != nil {
			return 0, err
		}
		if r.perSecond > best.perSecond {
			best = r
		}
	}
	return best.figure(g.Mode)
}

func (u ucx) run(ctx context.Context, env, args []string) (reading, error) {
	out, err := duet{"ucx_perftest", func(ctx context.Context, port int, client bool) *exec.Cmd {
		cmd := exec.CommandContext(ctx, u.perftest, "-p", strconv.Itoa(port))
		cmd.Env = env
		if client {
			cmd.Args = slices.Concat(cmd.Args, []string{"-c", strconv.Itoa(u.cores[1]), "127.0.0.1", "-f", "-v"}, args)
		} else {
			cmd.Args = append(cmd.Args, "-c", strconv.Itoa(u.cores[0]))
		}
		return cmd
	}, u.cores}.run(ctx)
	if err != nil {
		return reading{}, err
	}
	return parsePerftest(out)
}

// The columns are iterations; median, recent and overall latency; recent and
// overall bandwidth; and recent and overall rate.
var perftestRow = regexp.MustCompile(`(?m)^ *\d+,([\d.]+)(?:,[\d.]+){5},([\d.]+)$`)

func parsePerftest(out string) (reading, error) {
	rows := perftestRow.FindAllStringSubmatch(out, -1)
	if len(rows) == 0 {
		return reading{}, fmt.Errorf("ucx_perftest printed no result: %q", out)
	}
	last := rows[len(rows)-1]
	microseconds, err1 := strconv.ParseFloat(last[1], 64)
	perSecond, err2 := strconv.ParseFloat(last[2], 64)
	if err1 != nil || err2 != nil {
		return reading{}, fmt.Errorf("ucx_perftest printed a bad result: %q", last[0])
	}
	return reading{microseconds, perSecond}, nil
}
