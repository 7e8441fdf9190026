package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/rig"
)

// programVariable passes the command on to the processes of a test.
const programVariable = "CLUSTER_TEST_PROGRAM"

const secret = "the secret of the cluster"

func TestMain(m *testing.M) {
	if os.Getenv(programVariable) == "" {
		dir, err := os.MkdirTemp("", "darter-test-")
		if err != nil {
			panic(err)
		}
		defer func() { _ = os.RemoveAll(dir) }()
		// The tag hides this host's adapters and subnets.
		program := filepath.Join(dir, "darter")
		if err := errors.Join(rig.BuildPlainCommand(program, "noibverbs"), os.Setenv(programVariable, program), os.Unsetenv("DARTER_SECRET_FILE")); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// darter runs the command, which must end with a status.
func darter(t testing.TB, status int, args ...string) (stdout, stderr string) {
	t.Helper()
	rig.DependOnCommand(t)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var out, errOut strings.Builder
	cmd := exec.CommandContext(ctx, os.Getenv(programVariable), args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status {
		t.Fatalf("%.300s: %v, want status %d\n%s%s", strings.Join(args, " "), err, status, &out, &errOut)
	}
	return out.String(), errOut.String()
}

// A report is what fabric check prints.
type report struct {
	Hosts, Answered int
	Findings        []diag.Finding
	Changes         []diag.Change
}

func decoded[T report | diag.Matrix](t testing.TB, status int, args ...string) (value T) {
	t.Helper()
	stdout, _ := darter(t, status, append(args, "--json")...)
	rig.Check(t, json.Unmarshal([]byte(stdout), &value))
	return value
}

// wantFindings checks that there are just these kinds, each on just these hosts.
func wantFindings(t testing.TB, findings []diag.Finding, want map[string][]string) {
	t.Helper()
	got := map[string][]string{}
	for _, f := range findings {
		for _, place := range f.Places {
			got[f.ID] = append(got[f.ID], place.Host)
		}
		if want[f.ID] == nil {
			t.Errorf("a false alarm: %+v", f)
		}
	}
	for id, hosts := range want {
		if !slices.Equal(slices.Compact(slices.Sorted(slices.Values(got[id]))), slices.Sorted(slices.Values(hosts))) {
			t.Errorf("%s is on %v, want %v", id, got[id], hosts)
		}
	}
}

func writeFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	rig.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
