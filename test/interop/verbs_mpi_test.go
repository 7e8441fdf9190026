//go:build interop

package interop

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// Open MPI's commands go by their own names, since the usual ones may be MPICH's.
const (
	mpicc  = "mpicc.openmpi"
	mpirun = "mpirun.openmpi"
	ranks  = 4
	// overVerbs leaves Open MPI no other way to move a message, even within a host.
	overVerbs = "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs;ofi_rxm --mca btl self"
)

// TestOpenMPI runs testdata/mpi/job.c over libfabric.
func TestOpenMPI(t *testing.T) {
	needTools(t, mpicc, mpirun)
	bill := playbill{t: t, folder: installedDarter(t)}
	job := filepath.Join(bill.folder, "job")
	if _, err := os.Stat(job); err != nil {
		outputOf(t, exec.Command(mpicc, "-O2", "-Wall", "-Wextra", "-Werror", "-o", job, "testdata/mpi/job.c"))
		rig.Check(t, os.Chmod(job, 0o755))
	}
	alone := make(room, 1)
	for transport, device := range map[string]string{"": "darter_roce", "shm": "darter_shm", "iwarp": "darter_iwarp"} {
		bill.perform(alone, cmp.Or(transport, "default"), func(s stage) { runJob(newVerbsStage(s, transport), job, device) })
	}
	bill.all.Wait()
}

func runJob(s verbsStage, job, device string) {
	a := s.cast(mpirun).counting()
	a.env = append(a.env, "HOME="+a.scratch, "TMPDIR="+a.scratch)
	launcher := strings.Fields(fmt.Sprint(mpirun, " -n ", ranks, " --oversubscribe --mca plm isolated ", overVerbs))
	if s.transport == "" { // darter run may come first, and then the launcher must not load Go
		a.libraries = []string{"our libdarter-verbs"}
		a.launch(s.underDarter("", append(launcher, job)...))
	} else {
		a.launch(slices.Concat(launcher, s.underDarter(s.transport, job)))
	}
	a.expect()

	var sent, carried uint64
	for rank := range ranks {
		verdict := regexp.MustCompile(fmt.Sprintf(`rank %d of %d is correct, and sent ([1-9]\d*) bytes`, rank, ranks)).FindStringSubmatch(a.read("output"))
		if verdict == nil {
			s.t.Fatalf("rank %d gave no verdict", rank)
		}
		bytes, err := strconv.ParseUint(verdict[1], 10, 64)
		rig.Check(s.t, err)
		sent += bytes
	}
	// A large message counts for the rank that reads it, so only the sums can be compared.
	byRank := a.carried(device)
	for _, bytes := range byRank {
		carried += bytes
	}
	if len(byRank) != ranks || carried < sent {
		s.t.Errorf("%s carried %v bytes by process, but %d ranks sent %d besides their collectives", device, byRank, ranks, sent)
	}
}
