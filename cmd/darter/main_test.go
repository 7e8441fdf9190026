package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

// program is the command, built as these tests were: with or without -race.
var program string

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "-test.fuzzworker") { // it needs no program, and may be ended before one is built
		m.Run()
		return
	}
	dir, err := os.MkdirTemp("", "darter-test-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	program = filepath.Join(dir, "darter.exe")
	if err := rig.BuildCommand(program); err != nil {
		panic(err)
	}
	// A library that doesn't load hides the host's adapters, which would take the tests beyond loopback.
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "libibverbs.so.1"), nil, 0o600), os.Setenv("LD_LIBRARY_PATH", dir)); err != nil {
		panic(err)
	}
	m.Run()
}

// A process is a run of the command, which is killed when the test ends.
type process struct {
	*exec.Cmd
	stdout, stderr strings.Builder
}

func command(t *testing.T, args ...string) *process {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	p := &process{Cmd: exec.CommandContext(ctx, program, args...)}
	p.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	t.Cleanup(func() {
		cancel()
		_ = p.Wait()
	})
	return p
}

func start(t *testing.T, args string) *process {
	t.Helper()
	p := command(t, strings.Fields(args)...)
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *process) wantStatus(t *testing.T, want int) {
	t.Helper()
	if err := p.Wait(); p.ProcessState.ExitCode() != want {
		t.Fatalf("%v: %v, want status %d\n%s", p.Args[1:], err, want, &p.stderr)
	}
}

func (p *process) wantError(t *testing.T, status int, text string) {
	t.Helper()
	p.wantStatus(t, status)
	got := p.stderr.String()
	if !strings.HasPrefix(got, "darter: ") || strings.Count(got, "\n") != 1 || !strings.Contains(got, text) {
		t.Errorf("%v: said %q, want one line with %q", p.Args[1:], got, text)
	}
}

func output(t *testing.T, args string) string {
	t.Helper()
	p := start(t, args)
	p.wantStatus(t, 0)
	return p.stdout.String()
}

// startListener returns a listener on loopback, and its address.
func startListener(t *testing.T, flags ...string) (*process, string) {
	t.Helper()
	p := command(t, append([]string{"bench", "--listen", "127.0.0.1:0"}, flags...)...)
	p.Stderr = nil
	log, err := p.StderrPipe()
	if err := errors.Join(err, p.Start()); err != nil {
		t.Fatal(err)
	}
	line, err := bufio.NewReader(log).ReadString('\n')
	address, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	if !ok {
		t.Fatalf("said %q, %v", line, err)
	}
	return p, address
}

func TestUsageErrors(t *testing.T) {
	for args, want := range map[string]string{
		"bnech":                       "did you mean bench?",
		"info now":                    "takes no arguments",
		"bench --fast":                "unknown flag",
		"bench --\x1b[2J":             `\x1b[2J`,
		"info --peer 127.0.0.1:7471":  "without a port",
		"selftest now":                "takes no arguments",
		"selftest --transport pigeon": `"pigeon" is not one of shm, iwarp, roce, emulated, ibverbs`,
		"selftest --transport shm --device mlx5_0":    "drop one of them",
		"selftest --device roce":                      "write --transport roce",
		"selftest --device=":                          "name an adapter",
		"selftest --run (":                            "a regular expression",
		"selftest --run pigeon":                       `matches "pigeon"`,
		"bench --transport shm,pigeon":                `"pigeon" is not one of`,
		"bench --op alltoall":                         "start it with mpiexec",
		"bench --op alltoall,tag":                     "no other operation",
		"bench --op alltoall --transport shm,iwarp":   "one transport",
		"bench --op alltoall --cpus 0,1":              "--cpus doesn't go with",
		"bench --op alltoall --blocks 2":              "one block",
		"bench --op sned":                             "send, write, read, atomic",
		"bench --op atomic --size 16":                 "8 bytes only",
		"bench --mode fast":                           "latency or rate",
		"bench --memory stack":                        "alloc or heap",
		"bench --size 4KB":                            "4KiB",
		"bench --size 0":                              "from 1 B to 1 GiB",
		"bench --op put --blocks 2":                   "one block",
		"bench --op object --size 1GiB --memory heap": "at most 256 MiB",
		"bench --blocks 0":                            "from 1 to 1048576",
		"bench --op strided --size 1000":              "a multiple of --blocks",
		"bench --window 0":                            "from 1 to 1024",
		"bench --duration 0s":                         "from 1ms",
		"bench --duration 5":                          "with its unit, as in 200ms",
		"bench --duration soon":                       "with its unit, as in 200ms",
		"bench --window x":                            `"--window" flag: write a whole number in place of "x"`,
		"bench --blocks 1.5":                          "a whole number",
		"bench --window 99999999999999999999":         "out of range",
		"bench --cpus 0,b":                            `a whole number in place of "b"`,
		`bench --op "send`:                            "a list with commas",
		"info --json=maybe":                           "true or false",
		"help nope":                                   `unknown command "nope"`,
		"help bnech":                                  "did you mean bench?",
		"help bench nope":                             `unknown command "nope"`,
		"completion nope":                             "one of bash, fish, powershell, zsh",
		"completion bash nope":                        `"nope"`,
		"bench --cpus 0":                              "two CPUs",
		"bench --cpus 99999,-1":                       "CPU",
		"bench --connect 127.0.0.1":                   "host:port",
		"bench --listen 127.0.0.1:99999":              "host:port",
		"bench --listen :0":                           "add --insecure",
		"bench --listen 127.0.0.1:0 --size 8":         "--size doesn't go with --listen",
		"bench --secret-file x":                       "with --listen or --connect",
		"bench --op fadd --size 4":                    "8 bytes only",
		"bench --insecure":                            "with --listen or --op alltoall only",
	} {
		start(t, args).wantError(t, exitUsage, want)
	}
}

func TestBadEnvironment(t *testing.T) {
	for _, name := range []string{"DARTER_IWARP_CRC", "DARTER_ROCE_MTU", "DARTER_LOG", "DARTER_DEBUG"} {
		for _, args := range []string{"info", "selftest", "bench", "bench --listen 127.0.0.1:0"} {
			p := command(t, strings.Fields(args)...)
			p.Env = append(p.Env, name+"=bogus")
			if err := p.Start(); err != nil {
				t.Fatal(err)
			}
			p.wantError(t, exitUsage, name)
			if p.stdout.Len() > 0 {
				t.Errorf("%s with a bad %s printed %q", args, name, &p.stdout)
			}
		}
	}
}

func TestHelpVersionAndCompletion(t *testing.T) {
	for args, want := range map[string]string{
		"":                                 "Available Commands",
		"bench --help":                     "Examples:",
		"help":                             "Available Commands",
		"help bench":                       "--window",
		"help completion bash":             "~/.bashrc",
		"help completion zsh":              "compinit",
		"completion":                       "powershell",
		"version":                          runtime.GOOS + "/" + runtime.GOARCH,
		"--version":                        runtime.GOOS + "/" + runtime.GOARCH,
		"completion bash":                  "__start_darter",
		"__complete bench --op send,w":     "send,write\n",
		"__complete bench --transport i":   "iwarp\n",
		"__complete bench --memory=":       "alloc\nheap\n",
		"__complete bench --op read --mod": "--mode",
	} {
		rig.WantText(t, output(t, args), want)
	}
}

func TestInfo(t *testing.T) {
	rig.WantText(t, output(t, "info"), "iwarp: usable", "receiver_not_ready", "patterns", "message_size=", "roce: usable", "ibverbs: unusable: ")

	var report struct {
		Version int `json:"schema_version"`
		Devices []struct {
			Name, Reason string
			Usable       bool
			Capabilities map[string]bool
			Limits       map[string]int
			Addresses    []net.IP
		}
	}
	if err := json.Unmarshal([]byte(output(t, "info --json")), &report); err != nil || report.Version != 1 || len(report.Devices) != 5 {
		t.Fatalf("%+v, %v", report, err)
	}
	for _, d := range report.Devices {
		described := d.Capabilities["atomics"] && d.Limits["message_size"] > 0 && d.Addresses != nil
		if d.Usable != described || d.Usable != (d.Reason == "") || slices.ContainsFunc(d.Addresses, net.IP.IsLoopback) {
			t.Errorf("%+v", d)
		}
	}
}

func TestInfoOnAPeer(t *testing.T) {
	t.Setenv("DARTER_ROCE_ADDR", "127.0.0.9")
	rig.WantText(t, output(t, "info --peer 127.0.0.1"),
		"127.0.0.1, since the route to 127.0.0.1 leaves from it", "127.0.0.9, since the device is confined to it")
}

func TestBenchTable(t *testing.T) {
	table := output(t, "bench --duration 2ms --size 8,1MiB")
	rig.WantText(t, table, "median µs", "GB/s", "1 MiB", "verified")
	if rows := strings.Count(table, "\niwarp "); rows != 38 || strings.Contains(table, "roce") {
		t.Errorf("%d rows for iwarp in:\n%s", rows, table)
	}
	if table = output(t, "bench --transport roce --duration 2ms --size 8,1MiB"); strings.Count(table, "\nroce ") != 38 {
		t.Errorf("rows for roce are missing in:\n%s", table)
	}
}

func TestBenchJSON(t *testing.T) {
	fields := strings.Fields("blocks bytes_per_s latency_us memory mode msgs_per_s op p99_us size transport verified window")
	var cases []string
	for line := range strings.Lines(output(t, "bench --json --duration 2ms --transport iwarp --op write --size 4KiB --window 5 --memory heap")) {
		var got map[string]json.RawMessage
		var r struct {
			Median float64 `json:"latency_us"`
			P99    float64 `json:"p99_us"`
			Rate   float64 `json:"msgs_per_s"`
			Bytes  float64 `json:"bytes_per_s"`
		}
		if err := errors.Join(json.Unmarshal([]byte(line), &got), json.Unmarshal([]byte(line), &r)); err != nil {
			t.Fatal(err)
		}
		if size := r.Bytes / r.Rate; !slices.Equal(slices.Sorted(maps.Keys(got)), fields) || r.P99 < r.Median || !(size > 4090 && size < 4100) {
			t.Errorf("got %s", line)
		}
		cases = append(cases, fmt.Sprintf("%s %s %s %s %s %v",
			got["mode"], got["size"], got["window"], got["memory"], got["verified"], r.Median > 0))
	}
	if want := []string{`"latency" 4096 1 "heap" true true`, `"rate" 4096 5 "heap" true false`}; !slices.Equal(cases, want) {
		t.Errorf("got %q, want %q", cases, want)
	}
}

func TestListenAndConnect(t *testing.T) {
	_, address := startListener(t)
	for range 2 {
		rig.WantText(t, output(t, "bench --json --duration 2ms --size 8 --connect "+address), `"transport":"iwarp"`, `"verified":true`)
	}
	start(t, "bench --listen "+address).wantError(t, exitFailure, "in use by another listener; choose another port")
}

func TestBenchWithASecret(t *testing.T) {
	right, wrong := filepath.Join(t.TempDir(), "right"), filepath.Join(t.TempDir(), "wrong")
	for path, secret := range map[string]string{right: "sixteen bytes or more", wrong: "sixteen other bytes"} {
		if err := os.WriteFile(path, []byte(secret), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	_, address := startListener(t, "--secret-file", right)
	connect := "bench --duration 2ms --mode latency --op send,tag,stream --connect " + address
	start(t, connect).wantError(t, exitFailure, "could not be authenticated")
	start(t, connect+" --secret-file "+wrong).wantError(t, exitFailure, "could not be authenticated")
	start(t, connect+" --secret-file "+wrong+".missing").wantError(t, exitUsage, "wrong.missing")
	rig.WantText(t, output(t, connect+" --secret-file "+right), "verified")
	t.Setenv("DARTER_SECRET_FILE", right)
	rig.WantText(t, output(t, connect), "verified")
}
