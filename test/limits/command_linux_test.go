package limits

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/rig"
)

// programVariable passes the command on to the process that has the cap.
const programVariable = "LIMITS_TEST_PROGRAM"

func TestCommand(t *testing.T) {
	if os.Getenv(programVariable) == "" {
		rig.DependOnCommand(t)
		program := filepath.Join(t.TempDir(), "darter")
		rig.Check(t, rig.BuildPlainCommand(program, "noibverbs"), os.Setenv(programVariable, program))
		t.Cleanup(func() { rig.Check(t, os.Unsetenv(programVariable)) })
	}
	capped(t, func() {
		// fails runs the command, which must say one line and end with a status.
		fails := func(status int, line string, words ...string) {
			t.Helper()
			refused(t, line, func() error {
				cmd := exec.CommandContext(rig.Context(t), os.Getenv(programVariable), strings.Fields(line)...)
				out, _ := cmd.CombinedOutput() // the status says more
				if cmd.ProcessState.ExitCode() != status || strings.Count(string(out), "\n") != 1 {
					t.Errorf("%s: %v, want status %d and one line:\n%s", line, cmd.ProcessState, status, out)
				}
				return errors.New(string(out))
			}, nil, words...)
		}

		duration := func(n int) string { return time.Duration(n).String() }
		for _, flag := range []struct {
			row, others string
			format      func(int) string
		}{
			{"bench --size", "", strconv.Itoa},
			{"bench --blocks", "", strconv.Itoa},
			{"bench --window", "", strconv.Itoa},
			{"bench --duration", "", duration},
			{"doctor --interval", "", duration},
			{"fabric check --timeout", "--hosts 127.0.0.1:1", duration},
			{"ipoib --queues", "--transport shm --name ib0 --addr 10.7.0.1/24", strconv.Itoa},
		} {
			l := documented(t, flag.row)
			for _, n := range append(above(l.most), below(l.least)...) {
				fails(2, fmt.Sprint(flag.row, "=", flag.format(n), " ", flag.others), append(spellings(l.most), "write a whole number")...)
			}
		}

		most := documented(t, "Folders above a file").most
		tree := t.TempDir()
		rig.Check(t, os.MkdirAll(tree+strings.Repeat("/d", most+1), 0o700))
		fails(1, "send "+tree+" 127.0.0.1:1", strconv.Itoa(most))
		fails(2, "fabric check --hosts @/dev/zero", spellings(documented(t, "A host file").most)...)
	})
}

func TestHostLists(t *testing.T) {
	capped(t, func() {
		most := documented(t, "Hosts of a list").most
		for _, list := range []string{
			fmt.Sprintf("n[0-%d]", most), "n[1-999999999]", "a[1-65536]b[1-65536]c[1-65536]d[1-65536]", "n" + strings.Repeat("[0-1]", 64),
		} {
			refused(t, list, func() error { return errorOf(diag.ParseHosts(list)) }, nil, strconv.Itoa(most))
		}
		must(diag.ParseHosts(fmt.Sprintf("n[1-%d]", most)))(t)
	})
}
