//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/internal/app/bench"
	"github.com/darter-rdma/darter/internal/rig"
)

// hydra is MPICH's mpiexec by its own name, since the usual one may be Open MPI's.
const hydra = "mpiexec.hydra"

// mpiexec runs a job on a host that has only loopback, and whose processes end with the launcher.
func mpiexec(t *testing.T, folder, arguments string) (stdout, stderr string, _ error) {
	const namespaces = syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWPID
	const prepare = `PATH=$PATH:/usr/sbin:/sbin; ip link set lo up; hostname localhost; `
	rig.NeedNamespaces(t, "ip and user namespaces", namespaces, exec.Command("sh", "-ec", prepare))
	ctx, cancel := context.WithTimeout(t.Context(), 6*rig.Patience)
	defer cancel()
	var out, log strings.Builder
	cmd := exec.CommandContext(ctx, "sh", "-ec", prepare+hydra+" "+arguments)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "PATH="+folder+":"+os.Getenv("PATH")), &out, &log
	rig.Unshared(namespaces)(cmd)
	err := cmd.Run()
	return out.String(), log.String(), err
}

func TestMpiexec(t *testing.T) {
	if _, err := exec.LookPath(hydra); err != nil {
		lacks(t, hydra+", of the Debian package mpich")
	}
	folder := t.TempDir()
	rig.Check(t, rig.BuildPlainCommand(filepath.Join(folder, "darter"), ""))
	for name, arguments := range map[string]string{
		"descriptor": "-n 32 darter bench --op alltoall --json",
		"port":       "-pmi-port -n 6 darter bench --op alltoall --json --duration 1ms",
	} {
		t.Run(name, func(t *testing.T) {
			stdout, stderr, err := mpiexec(t, folder, arguments)
			if err != nil || stderr != "" || strings.Count(stdout, "\n") != 4 {
				t.Fatalf("it ended with %v:\n%s%s", err, stdout, stderr)
			}
			for line := range strings.Lines(stdout) {
				var r bench.Result
				if err := json.Unmarshal([]byte(line), &r); err != nil || r.Op != "alltoall" || r.Transport != "shm" || !r.Verified {
					t.Errorf("it printed %s", line)
				}
			}
		})
	}
	t.Run("absent", func(t *testing.T) {
		stdout, stderr, err := mpiexec(t, folder,
			`-n 4 env DARTER_JOB_TIMEOUT=3s sh -c '[ $PMI_RANK = 2 ] || exec darter bench --op alltoall'`)
		if err == nil || !strings.Contains(stderr, "darter: join a job: rank 2: ") {
			t.Errorf("it ended with %v:\n%s%s", err, stdout, stderr)
		}
	})
}
