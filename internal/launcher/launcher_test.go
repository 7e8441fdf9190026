package launcher

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/darter-rdma/darter/internal/launcher/pmitest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// read takes assignments with semicolons between them, of which the last for a name counts.
func read(assignments string) (Environment, error) {
	return Read(func(name string) (found string) {
		for assignment := range strings.SplitSeq(assignments, ";") {
			if value, ok := strings.CutPrefix(assignment, name+"="); ok {
				found = value
			}
		}
		return found
	})
}

const good = "RANK=1;WORLD_SIZE=4;MASTER_ADDR=head;MASTER_PORT=29500;"

func TestGoodEnvironments(t *testing.T) {
	at := func(host string) Environment {
		return Environment{Rank: 1, Size: 4, MasterHost: host, MasterPort: 29500}
	}
	for assignments, want := range map[string]Environment{
		"":                                       {Size: 1},
		"MASTER_ADDR=head":                       {Size: 1},
		"SLURM_STEP_NUM_TASKS=1":                 {Size: 1},
		"RANK=0;WORLD_SIZE=1":                    {Size: 1},
		good:                                     at("head"),
		good + "RANK= 01\r;MASTER_ADDR=head\r\n": at("head"),
		good + "MASTER_ADDR=[2001:db8::1]":       at("2001:db8::1"),
		good + "MASTER_ADDR=job-0.job.default.svc.":   at("job-0.job.default.svc."),
		good + "SLURM_STEP_NUM_TASKS=4":               at("head"),
		good + "PMI_FD=6;PMI_RANK=2;PMI_SIZE=3":       {PMI: Endpoint{descriptor: 6, rank: 2, size: 3}},
		"PMI_PORT=head:4000;PMI_ID=0;PMI_SIZE=absurd": {PMI: Endpoint{address: "head:4000"}},
	} {
		if env, err := read(assignments); err != nil || env != want {
			t.Errorf("%q gives %+v and %v", assignments, env, err)
		}
	}
}

func TestBadEnvironments(t *testing.T) {
	for assignments, want := range map[string]string{
		"RANK=1":                            "WORLD_SIZE isn't set; set it to the number of ranks",
		"WORLD_SIZE=2":                      "RANK isn't set",
		good + "RANK=4":                     `RANK is "4"; set it to this process's rank, which is below WORLD_SIZE, from 0 to 3`,
		good + "RANK=-1":                    "from 0 to 3",
		good + "RANK=\x1b[2J":               `"\x1b[2J"`,
		good + "WORLD_SIZE=0":               "from 1 to 65536",
		good + "WORLD_SIZE=65537":           "from 1 to 65536",
		good + "WORLD_SIZE=4.0":             `WORLD_SIZE is "4.0"`,
		good + "MASTER_ADDR=":               "MASTER_ADDR isn't set",
		good + "MASTER_ADDR=head:29500":     "with no port",
		good + "MASTER_ADDR=tcp://head":     "name or address",
		good + "MASTER_ADDR=node[01-04]":    "name or address",
		good + "MASTER_ADDR=10.0.0.256":     "name or address",
		good + "MASTER_ADDR=$(POD_IP)":      "name or address",
		good + "MASTER_PORT=0":              "from 1 to 65535",
		good + "MASTER_PORT=tcp://head:1":   "MASTER_PORT is",
		"PMI_FD=three":                      "only a launcher sets that",
		"PMI_FD=3;PMI_SIZE=2":               "PMI_RANK isn't set",
		"PMI_PORT=4000;PMI_ID=0":            "only a launcher sets that",
		"PMI_PORT=head:4000":                "PMI_ID isn't set",
		"SLURM_STEP_NUM_TASKS=2":            "--mpi=pmi2",
		"OMPI_COMM_WORLD_SIZE=2;PMI_SIZE=1": "MPICH's mpiexec",
	} {
		if _, err := read(assignments); !errors.Is(err, verbs.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", assignments, err, want)
		}
	}
}

func endpoint(t *testing.T, server *pmitest.Server, rank int) Endpoint {
	env, err := Read(func(name string) string { return server.Variables(rank)[name] })
	rig.Check(t, err)
	return env.PMI
}

func connect(t *testing.T, server *pmitest.Server, rank int) *Client {
	client, err := Connect(rig.Context(t), endpoint(t, server, rank))
	rig.Check(t, err)
	return client
}

func TestDescriptorThatIsNoSocketIsLeftAlone(t *testing.T) {
	file, err := os.Open(os.DevNull)
	rig.Check(t, err)
	env, err := read("PMI_RANK=0;PMI_SIZE=2;PMI_FD=" + strconv.Itoa(int(file.Fd())))
	rig.Check(t, err)
	_, err = Connect(rig.Context(t), env.PMI)
	rig.Is(t, err, verbs.ErrInvalid)
	rig.Check(t, file.Close())
}

func TestSecondSessionIsRefused(t *testing.T) {
	server := pmitest.NewServer(t, 1)
	connect(t, server, 0)
	_, err := Connect(rig.Context(t), endpoint(t, server, 0))
	rig.Is(t, err, verbs.ErrInvalid)
}

func TestLaunchersLimitIsKept(t *testing.T) {
	server := pmitest.NewServer(t, 1)
	server.MaxValue = 8 // which counts a zero byte, and six bytes take eight letters
	_, err := connect(t, server, 0).Broadcast(rig.Context(t), make([]byte, 6), time.Now().Add(rig.Patience))
	rig.Is(t, err, verbs.ErrLimit)
}

func TestLateRankAfterOthersHaveSignedIn(t *testing.T) {
	t.Parallel()
	server := pmitest.NewServer(t, 2)
	first, late := connect(t, server, 0), connect(t, server, 1)
	rig.Check(t, first.send("barrier_in"))
	first.waiting = true
	rig.Check(t, first.await(rig.Context(t), time.Millisecond), late.barrier(rig.Context(t), time.Now().Add(rig.Patience)))
	// The end of the barrier is now ahead of the answer.
	if rig.Check(t, first.publish(rig.Context(t), "0", 0)); first.waiting {
		t.Error("the end of the barrier was overlooked")
	}
}

func TestNobodyIsBlamedWithoutNameService(t *testing.T) {
	server := pmitest.NewServer(t, 3)
	server.NoNames = true
	_, err := connect(t, server, 1).Broadcast(rig.Context(t), nil, time.Now().Add(20*time.Millisecond))
	if rig.Is(t, err, verbs.ErrTimeout); errors.As(err, new(*AbsentError)) {
		t.Errorf("the error is %v", err)
	}
}

func TestRankWithMuchTimeSignsInSoon(t *testing.T) {
	t.Parallel()
	server := pmitest.NewServer(t, 2)
	patient, other := connect(t, server, 0), connect(t, server, 1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- patient.barrier(ctx, time.Now().Add(time.Hour)) }()
	rig.Eventually(t, "it signs in", func() bool {
		_, err := other.lookUp(rig.Context(t), "0")
		return err == nil
	})
	cancel()
	rig.Is(t, <-ended, context.Canceled)
}

func TestLastRankComesDuringTheRollCall(t *testing.T) {
	ours, theirs := net.Pipe()
	rig.CloseAtEnd(t, ours)
	rig.CloseAtEnd(t, theirs)
	go func() {
		requests := bufio.NewScanner(theirs)
		for _, reply := range []string{
			"", // to barrier_in
			"cmd=publish_result rc=0\n",
			"cmd=lookup_result port=0\n",
			"cmd=lookup_result info=fail\n",
			"cmd=barrier_out\ncmd=lookup_result info=fail\n",
			"cmd=publish_result rc=0\n",
		} {
			if requests.Scan() && reply != "" {
				fmt.Fprint(theirs, reply)
			}
		}
	}()
	client := &Client{Size: 2, conn: ours, reader: bufio.NewReader(ours)}
	rig.Check(t, client.barrier(rig.Context(t), time.Now()))
}

func FuzzEnvironment(f *testing.F) {
	for _, seed := range []string{good, good + "MASTER_ADDR=[fe80::1%eth0]", "PMI_FD=6;PMI_RANK=2;PMI_SIZE=3", "PMI_PORT=head:4000;PMI_ID=0", "PMI_SIZE=2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, assignments string) {
		switch env, err := read(assignments); {
		case err != nil:
			if rig.Is(t, err, verbs.ErrInvalid); strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Fatalf("the error is %q", err)
			}
		case env.PMI != (Endpoint{}) || env == (Environment{Size: 1}):
		case env.Rank < 0 || env.Rank >= env.Size || env.MasterPort == 0 || env.MasterHost == "" || strings.ContainsFunc(env.MasterHost, unicode.IsSpace):
			t.Fatalf("the environment is %+v", env)
		}
	})
}
