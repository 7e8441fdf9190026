//go:build interop

package interop

import (
	"flag"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
)

const (
	// pyverbsTests is where Debian's python3-pyverbs has rdma-core's tests, the larger of them compressed.
	pyverbsTests = "/usr/share/doc/rdma-core/tests"
	// passedByRxe names those that pass on Linux's rxe. They take too long in a guest to be run each time.
	passedByRxe = "testdata/pyverbs/rxe.txt"

	lackPage    = "../../docs/libibverbs.md"
	lackHeading = "\n## rdma-core's tests\n"
)

var recordRxe = flag.Bool("record-rxe", false, "run rdma-core's Python tests on rxe, and rewrite "+passedByRxe)

// unpackPyverbs puts the tests in a folder, and returns a command that runs them there and writes the file "report".
func unpackPyverbs(t *testing.T, folder, device string) []string {
	t.Helper()
	if _, err := os.Stat(pyverbsTests); err != nil {
		lacks(t, "the Debian package python3-pyverbs, with its files in /usr/share/doc")
	}
	const unpack = `cp -R "$1" testdata/pyverbs/report.py "$2"; gunzip "$2"/tests/*.gz; chmod -R a+rX "$2"/tests "$2"/report.py`
	outputOf(t, exec.Command("sh", "-ec", unpack, "sh", pyverbsTests, folder))
	return []string{"/usr/bin/python3", "-B", "-X", "faulthandler", "report.py", "tests", "report", "--dev", device}
}

// A result is a line of report.py.
type result struct{ outcome, reason string }

// readReport returns the result of each test, or its first failure.
func readReport(t *testing.T, folder string) map[string]result {
	t.Helper()
	results := make(map[string]result)
	for line := range strings.Lines(readFile(t, filepath.Join(folder, "report"))) {
		outcome, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name, reason, _ := strings.Cut(rest, " "); results[name].outcome != "fail" {
			results[name] = result{outcome, reason}
		}
	}
	return results
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	rig.Check(t, err)
	return string(content)
}

// listedLacks returns the patterns of names in the manual's table, each of whose rows must name a capability.
func listedLacks(t *testing.T) (patterns []string) {
	_, section, found := strings.Cut(readFile(t, lackPage), lackHeading)
	if !found {
		t.Fatalf("%s lacks the heading %q", lackPage, lackHeading)
	}
	section, _, _ = strings.Cut(section, "\n## ")
	for _, row := range regexp.MustCompile("(?m)^\\| (`[^|]*)\\| *[^| ]").FindAllStringSubmatch(section, -1) {
		for _, span := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(row[1], -1) {
			patterns = append(patterns, span[1])
		}
	}
	return patterns
}

// crash matches the end of a process. The tests of rdma_cm take a child that a signal has killed for one that has passed.
var crash = regexp.MustCompile(`Fatal Python error.*|fatal error: .*|panic: .*`)

// TestPyverbs runs rdma-core's own tests on darter_roce.
func TestPyverbs(t *testing.T) {
	folder := installedDarter(t)
	enterStage(t, func() {
		s := newVerbsStage(stage{t, folder}, "roce")
		// The tests of rdma_cm skip a device unless this folder names its interface.
		rig.Check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
		rig.Check(t, unix.Mount("tmpfs", "/sys/class", "tmpfs", 0, ""))
		unix.Umask(0o022)
		rig.Check(t, os.MkdirAll("/sys/class/infiniband/darter_roce/device/net/"+stageInterface, 0o755))

		a := s.cast("rdma-core's tests")
		a.launch(s.underDarter(s.transport, unpackPyverbs(t, a.scratch, "darter_roce")...))
		if <-a.ended; !a.cmd.ProcessState.Success() || crash.MatchString(a.read("output")) {
			t.Errorf("%s failed: %v %s", a.line, a.cmd.ProcessState, crash.FindString(a.read("output")))
		}
		compareWithRxe(t, readReport(t, a.scratch))
	})
}

func compareWithRxe(t *testing.T, results map[string]result) {
	managed := 0
	for _, name := range slices.Sorted(maps.Keys(results)) {
		switch r := results[name]; {
		case r.outcome == "fail":
			t.Errorf("%s failed: %s", name, r.reason)
		case r.outcome == "skip" && strings.HasPrefix(name, "test_rdmacm."): // rxe skips them, for want of the folder in /sys
			t.Errorf("%s was skipped: %s", name, r.reason)
		case strings.HasPrefix(name, "test_rdmacm."):
			managed++
		}
	}
	if managed < 10 {
		t.Errorf("only %d of the ten tests of rdma_cm passed", managed)
	}
	patterns, needed := listedLacks(t), make(map[string]bool)
	for _, name := range strings.Fields(readFile(t, passedByRxe)) {
		listed := false
		for _, pattern := range patterns {
			matches, err := path.Match(pattern, name)
			if rig.Check(t, err); matches {
				listed, needed[pattern] = true, true
			}
		}
		switch r, ran := results[name]; {
		case !ran:
			t.Errorf("%s didn't run; if rdma-core has changed, see -record-rxe", name)
		case r.outcome == "skip" && !listed:
			t.Errorf("%s passes on rxe, but is skipped here, and %s doesn't list it: %s", name, lackPage, r.reason)
		case r.outcome == "pass" && listed:
			t.Errorf("%s passes, but %s lists it", name, lackPage)
		}
	}
	for _, pattern := range patterns {
		if !needed[pattern] {
			t.Errorf("%s lists %s, which is no test that rxe passes", lackPage, pattern)
		}
	}
}

func TestRecordPyverbsOnRxe(t *testing.T) {
	if !*recordRxe {
		t.Skip("this test runs only with -record-rxe")
	}
	bootLab(t, "rxe", 1)
	command := unpackPyverbs(t, shared(""), "rxe0")
	output := machine{ipv4.guest, firstGuest.enter, shared("")}.startFor(t, labLifetime-time.Minute, strings.Join(command, " ")).wait()
	if t.Log(output); !regexp.MustCompile(`(?m)^Ran \d+ tests`).MatchString(output) {
		t.Fatal("the tests didn't finish")
	}
	var passed []string
	for name, r := range readReport(t, shared("")) {
		if r.outcome == "pass" {
			passed = append(passed, name+"\n")
		}
	}
	slices.Sort(passed)
	rig.Check(t, os.WriteFile(passedByRxe, []byte(strings.Join(passed, "")), 0o644))
}
