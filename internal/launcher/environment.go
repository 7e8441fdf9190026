// Package launcher finds out what has started this process as a rank of a job, and speaks to
// that launcher if it is one with PMI. Its functions are safe for concurrent use.
package launcher

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/darter-rdma/darter/internal/wire/roster"
	"github.com/darter-rdma/darter/verbs"
)

// An Environment is what the variables of a process say about its job. With neither PMI nor
// MasterHost, that is a job of one. It is a plain value.
type Environment struct {
	// Rank and Size are known here unless there is a PMI, whose [Client] then has them.
	Rank, Size int
	// MasterHost and MasterPort are where rank 0 listens.
	MasterHost string
	MasterPort uint16
	// PMI says how to reach the launcher, or is zero.
	PMI Endpoint
}

// An Endpoint is a process's way to its launcher. It is a plain, comparable value.
type Endpoint struct {
	descriptor, rank, size int // of PMI_FD

	address string // of PMI_PORT
	id      int
}

// Read interprets the variables that getenv returns. White space around a value doesn't count.
// Its errors are [verbs.ErrInvalid].
func Read(getenv func(name string) string) (Environment, error) {
	var env Environment
	var err error
	switch v := variables(getenv); {
	case v.has("PMI_FD"):
		env.PMI, err = v.descriptor()
	case v.has("PMI_PORT"):
		env.PMI, err = v.port()
	case v.has("RANK"), v.has("WORLD_SIZE"):
		env, err = v.master()
	default:
		env.Size, err = 1, v.checkAlone()
	}
	if err != nil {
		return Environment{}, fmt.Errorf("%w: %w", verbs.ErrInvalid, err)
	}
	return env, nil
}

type variables func(name string) string

func (v variables) get(name string) string { return strings.TrimSpace(v(name)) }
func (v variables) has(name string) bool   { return v.get(name) != "" }

func (v variables) complain(name, cure string) error {
	if !v.has(name) {
		return fmt.Errorf("%s isn't set; %s", name, cure)
	}
	return fmt.Errorf("%s is %.80q; %s", name, v.get(name), cure)
}

func (v variables) number(name, meaning string, least, most int) (int, error) {
	n, err := strconv.Atoi(v.get(name))
	if err != nil || n < least || n > most {
		return 0, v.complain(name, fmt.Sprintf("set it to %s, from %d to %d", meaning, least, most))
	}
	return n, nil
}

func (v variables) place(rankName, sizeName string) (rank, size int, err error) {
	if size, err = v.number(sizeName, "the number of ranks", 1, roster.MaxRanks); err == nil {
		rank, err = v.number(rankName, "this process's rank, which is below "+sizeName, 0, size-1)
	}
	return rank, size, err
}

const launchersOwn = "only a launcher sets that, so unset it, or start the program with MPICH's mpiexec or srun --mpi=pmi2"

func (v variables) descriptor() (e Endpoint, err error) {
	if e.descriptor, err = strconv.Atoi(v.get("PMI_FD")); err != nil || e.descriptor < 0 {
		return e, v.complain("PMI_FD", launchersOwn)
	}
	if e.rank, e.size, err = v.place("PMI_RANK", "PMI_SIZE"); err != nil {
		return e, fmt.Errorf("PMI_FD is set, but %w", err)
	}
	return e, nil
}

func (v variables) port() (e Endpoint, err error) {
	e.address = v.get("PMI_PORT")
	host, port, _ := net.SplitHostPort(e.address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || !isHost(host) {
		return e, v.complain("PMI_PORT", launchersOwn)
	}
	if e.id, err = v.number("PMI_ID", "the launcher's number for this process", 0, 1<<31-1); err != nil {
		return e, fmt.Errorf("PMI_PORT is set, but %w", err)
	}
	return e, nil
}

func (v variables) master() (env Environment, err error) {
	if env.Rank, env.Size, err = v.place("RANK", "WORLD_SIZE"); err != nil || env.Size == 1 {
		return env, err
	}
	env.MasterHost = v.get("MASTER_ADDR")
	if strings.HasPrefix(env.MasterHost, "[") && strings.HasSuffix(env.MasterHost, "]") {
		env.MasterHost = env.MasterHost[1 : len(env.MasterHost)-1]
	}
	if !isHost(env.MasterHost) {
		return env, v.complain("MASTER_ADDR", "set it to the name or address of rank 0's host, with no port")
	}
	port, err := v.number("MASTER_PORT", "a port that is free on rank 0's host", 1, 65535)
	env.MasterPort = uint16(port)
	return env, err
}

// hostName wants more than digits in the last label, which tells a name from a mistyped address.
var hostName = regexp.MustCompile(`^([\w-]{1,63}\.)*\d*[A-Za-z_-][\w-]*\.?$`)

func isHost(text string) bool {
	if addr, err := netip.ParseAddr(text); err == nil {
		return !addr.IsMulticast() && (addr.Zone() == "" || hostName.MatchString(addr.Zone()))
	}
	return len(text) <= 254 && hostName.MatchString(text)
}

// checkAlone keeps the processes of a launcher without PMI-1 from each running as a job of one.
func (v variables) checkAlone() error {
	for _, other := range []struct{ name, cure string }{
		{"OMPI_COMM_WORLD_SIZE", "Open MPI's launcher doesn't speak PMI-1, so use MPICH's mpiexec (mpiexec.mpich on Debian)"},
		{"SLURM_STEP_NUM_TASKS", "srun gave no PMI_FD, so run it with --mpi=pmi2"},
		{"PMI_SIZE", "the launcher gave neither PMI_FD nor PMI_PORT, so use MPICH's mpiexec or srun --mpi=pmi2"},
	} {
		if v.has(other.name) && v.get(other.name) != "1" {
			return v.complain(other.name, other.cure+", or set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT")
		}
	}
	return nil
}
