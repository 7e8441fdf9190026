//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/rig/promise"
)

// An ibvSuite runs the program of testdata/libibverbs, in a network that has only loopback.
type ibvSuite struct {
	t                *testing.T
	program, library string
}

func withIBVSuite(t *testing.T, test func(ibvSuite)) {
	s := ibvSuite{t, filepath.Join(builtCAPI(t), "suite-libibverbs"), builtVerbsLibrary(t)}
	if _, err := os.Stat(s.program); err != nil {
		s.compile()
	}
	enterStage(t, func() { test(s) })
}

func (s ibvSuite) compile(flags ...string) {
	sources, err := filepath.Glob("testdata/libibverbs/*.c")
	rig.Check(s.t, err)
	usual := strings.Fields("-D_GNU_SOURCE -Wall -Wextra -Werror -pthread -libverbs -ldl -o")
	outputOf(s.t, exec.Command("cc", slices.Concat(flags, sources, usual, []string{s.program})...))
}

func builtVerbsLibrary(t *testing.T) string {
	library := filepath.Join(builtCAPI(t), "lib", "libdarter-verbs.so")
	if _, err := os.Stat(library); err != nil {
		rig.Lacking(t, "the Debian packages libibverbs-dev and librdmacm-dev", err)
	}
	return library
}

// run runs some tests of the suite in one process, and returns all that it has said.
func (s ibvSuite) run(transport, tests string, env ...string) string {
	s.t.Helper()
	names := strings.Fields(tests)
	cmd := exec.Command("timeout", slices.Concat([]string{"-s", "KILL", fmt.Sprint(patience.Seconds()), s.program}, names)...)
	cmd.Env = append([]string{"PATH=/usr/bin:/bin", "LD_PRELOAD=" + s.library, "DARTER_RUN=" + transport}, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	output, err := cmd.CombinedOutput()
	if err != nil || slices.ContainsFunc(names, func(name string) bool { return !strings.Contains(string(output), name+" passed\n") }) {
		s.t.Errorf("%s on %s: %v\n%s", tests, transport, err, output)
	}
	return string(output)
}

// iWARP connects only through librdmacm, whose tests carry its traffic.
var outOfBandTransports = []string{"shm", "roce"}

func TestCVerbsCarryTraffic(t *testing.T) {
	withIBVSuite(t, func(s ibvSuite) {
		for _, transport := range outOfBandTransports {
			s.run(transport, "transfers regions windows builder datagrams channels shared faults threads leaks")
		}
	})
}

func TestCVerbsMisuse(t *testing.T) {
	withIBVSuite(t, func(s ibvSuite) {
		s.run("iwarp", "queries objects")
		s.run("shm", "queries objects states requests")
		rig.WantText(t, s.run("roce", "queries objects states requests", "DARTER_LOG=info"),
			"from IBV_QPS_INIT to IBV_QPS_RTR also needs IBV_QP_RQ_PSN", "RoCE needs the peer's GID", "max_send_wr is 65537")
		rig.WantText(t, s.run("roce", "stranger"), "without its LID")
	})
}

func TestCVerbsListDevicesWithoutGo(t *testing.T) {
	withIBVSuite(t, func(s ibvSuite) {
		for transport, want := range map[string]string{
			"":       "darter_shm darter_iwarp darter_roce listing",
			"any":    "darter_shm darter_iwarp darter_roce listing",
			"iwarp":  "darter_iwarp listing",
			"pigeon": `darter: DARTER_RUN is "pigeon", which leaves no device`,
		} {
			if output := s.run(transport, "listing"); !strings.HasPrefix(output, want) {
				t.Errorf("with %q the program said %q, want %q first", transport, output, want)
			}
		}
	})
}

func TestCVerbsProgramKeepsItsProcess(t *testing.T) {
	withIBVSuite(t, func(s ibvSuite) {
		for _, transport := range outOfBandTransports {
			s.run(transport, "signals", "GOGC=1")
			rig.WantText(t, s.run(transport, "fork"), "this process was forked", "transfers passed")
			s.run(transport, "departure exit")
		}
		s.run("roce", "departure", "WITHOUT_LID=1")
	})
}

func TestCVerbsWaitOutsideGo(t *testing.T) {
	withIBVSuite(t, func(s ibvSuite) {
		for _, transport := range outOfBandTransports {
			s.run(transport, "watcher lookout")
		}
	})
}

// The sanitizer also finds what the library leaks.
func TestCVerbsUnderAddressSanitizer(t *testing.T) {
	withIBVSuite(t, func(s ibvSuite) {
		s.program = filepath.Join(s.t.TempDir(), "sanitized")
		s.compile("-fsanitize=address")
		s.run("shm", "transfers regions windows builder datagrams shared faults")
	})
}

// With the collector at its most eager, one small allocation in each round would start it dozens of times.
func TestCVerbsDataPathMakesNoGarbage(t *testing.T) {
	withIBVSuite(t, func(s ibvSuite) {
		before, rest, _ := strings.Cut(s.run("shm", "garbage", "GOGC=1", "GODEBUG=gctrace=1"), "from here")
		during, _, _ := strings.Cut(rest, "to here")
		if !strings.Contains(before, "gc 1 @") || strings.Count(during, " ms clock") > 3 {
			t.Errorf("the collector's trace has before the stretch:\n%s\nand during it:%s", before, during)
		}
	})
}

func TestCVerbsCounters(t *testing.T) {
	withIBVSuite(t, func(s ibvSuite) {
		path := filepath.Join(t.TempDir(), "counters")
		s.run("roce", "transfers", "DARTER_COUNTERS="+path)
		content, err := os.ReadFile(path)
		var report struct {
			Device   string
			Counters map[string]uint64
		}
		rig.Check(t, err, json.Unmarshal(content, &report))
		for name, want := range map[string]uint64{
			"send_requests": 2, "send_bytes": 6, "write_requests": 102, "write_bytes": 32<<10 + 100,
			"read_requests": 1, "read_bytes": 32 << 10, "atomic_requests": 2, "atomic_bytes": 16, "dropped_bad_crc": 0,
		} {
			if got, ok := report.Counters[name]; !ok || got != want || report.Device != "darter_roce" {
				t.Errorf("want %s to be %d in %s", name, want, content)
			}
		}
		rig.WantText(t, s.run("iwarp", "queries", "DARTER_COUNTERS=/"), "DARTER_COUNTERS must name a file")
	})
}

// A function that is missing would reach the system's library with one of our objects.
func TestCVerbsLibraryHasDebiansFunctions(t *testing.T) {
	// Debian's own programs call the first, and the others belong to the sanitizer and the C library.
	wanted := map[string]bool{"ibv_query_gid_type": true, "__asan_default_options": true, "sigaction": true, "signal": true}
	ours := exportedFunctions(t, builtVerbsLibrary(t))
	for _, name := range []string{"libibverbs.so.1", "librdmacm.so.1"} {
		path := strings.TrimSpace(outputOf(t, exec.Command("cc", "-print-file-name="+name)))
		for _, function := range exportedFunctions(t, path) {
			if !strings.Contains(function.Version, "PRIVATE") {
				wanted[function.Name] = true
			}
		}
	}
	for _, function := range ours {
		if !wanted[function.Name] || function.Version != "" {
			t.Errorf("the library exports %s, with the version %q", function.Name, function.Version)
		}
		delete(wanted, function.Name)
	}
	for name := range wanted {
		t.Errorf("the library lacks %s", name)
	}
}

func TestPromisedCounters(t *testing.T) {
	withIBVSuite(t, func(s ibvSuite) {
		record := filepath.Join(t.TempDir(), "counters")
		for _, transport := range []string{"shm", "iwarp", "roce"} {
			s.run(transport, "queries", "DARTER_COUNTERS="+record)
		}
		content, err := os.ReadFile(record)
		rig.Check(t, err)
		var lines []string
		for line := range strings.Lines(string(content)) {
			var report struct {
				Device   string
				Counters map[string]uint64
			}
			var fields map[string]json.RawMessage
			rig.Check(t, json.Unmarshal([]byte(line), &report), json.Unmarshal([]byte(line), &fields))
			for name := range fields {
				lines = append(lines, report.Device+": ."+name)
			}
			for name := range report.Counters {
				lines = append(lines, report.Device+": .counters."+name)
			}
		}
		promise.Keep(t, "counters.txt", lines)
	})
}
