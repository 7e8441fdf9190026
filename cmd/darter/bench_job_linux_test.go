package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/internal/app/bench"
	"github.com/darter-rdma/darter/internal/launcher/pmitest"
	"github.com/darter-rdma/darter/internal/rig"
)

// ranks returns a job's processes, which haven't been started.
func ranks(t *testing.T, size int, args string) (all []*process) {
	place := []string{fmt.Sprint("WORLD_SIZE=", size), "MASTER_ADDR=" + pmitest.Loopback(), fmt.Sprint("MASTER_PORT=", 10_000+rand.IntN(20_000))}
	for rank := range size {
		p := command(t, strings.Fields("bench --op alltoall "+args)...)
		p.Env = append(append(p.Env, place...), fmt.Sprint("RANK=", rank))
		all = append(all, p)
	}
	return all
}

func TestAllToAllIsPrintedByRankZero(t *testing.T) {
	t.Parallel()
	all := ranks(t, 3, "--size 9,200KiB --memory heap --duration 2ms")
	for _, p := range all {
		rig.Check(t, p.Start())
	}
	for rank, p := range all {
		p.wantStatus(t, 0)
		if text := p.stdout.String(); rank == 0 && (strings.Count(text, "shm           alltoall") != 4 || !strings.Contains(text, "3 ranks")) ||
			rank > 0 && text != "" {
			t.Errorf("rank %d printed %q", rank, text)
		}
	}
}

func TestAllToAllNamesAKilledRank(t *testing.T) {
	t.Parallel()
	sizes := "1" // so many that the run outlasts the test
	for size := 2; size < 1000; size++ {
		sizes += fmt.Sprint(",", size)
	}
	all := ranks(t, 4, "--json --mode latency --duration 20ms --size "+sizes)
	all[0].Stdout = nil
	results, err := all[0].StdoutPipe()
	rig.Check(t, err)
	for _, p := range all {
		rig.Check(t, p.Start())
	}
	rig.Check(t, json.NewDecoder(results).Decode(new(bench.Result)), all[2].Process.Kill())
	for _, rank := range []int{0, 1, 3} {
		all[rank].wantError(t, exitFailure, "darter: rank 2: ")
	}
}

func TestAllToAllBeyondLoopbackNeedsASecret(t *testing.T) {
	t.Parallel()
	p := ranks(t, 2, "")[0]
	p.Env = append(p.Env, "MASTER_ADDR=192.0.2.1", "DARTER_SECRET_FILE=")
	rig.Check(t, p.Start())
	p.wantError(t, exitUsage, "or add --insecure")
}

// fourHosts runs its arguments as a rank in each of four network namespaces on one switch.
const fourHosts = `set -e
export WORLD_SIZE=4 MASTER_ADDR=10.1.0.1 MASTER_PORT=29500
mount -t tmpfs none /run
ip link add switch up type bridge
for rank in 3 2 1 0; do
	ip netns add host$rank
	ip link add port$rank master switch up type veth peer name eth0 netns host$rank
	enter="nsenter --net=/run/netns/host$rank"
	$enter sh -ec "ip link set lo up; ip address add 10.1.0.$((rank + 1))/24 dev eth0; ip link set eth0 up"
	RANK=$rank $enter "$@" &
	started="$started $!"
done
for id in $started; do wait $id; done`

func TestAllToAllInFourNamespaces(t *testing.T) {
	t.Parallel()
	const namespaces = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID // the last ends all with the shell
	path := "PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin"
	rig.NeedNamespaces(t, "ip, nsenter, and user namespaces with veth and bridge devices", namespaces, exec.Command("env", path, "sh", "-ec",
		"mount -t tmpfs none /run; nsenter --version; ip netns add a; ip link add type veth; ip link add type bridge"))
	p := command(t, "bench", "--op", "alltoall", "--insecure", "--json", "--duration", "2ms")
	p.Path, p.Args, p.Env = "/bin/sh", append([]string{"sh", "-c", fourHosts, "sh"}, p.Args...), append(p.Env, path)
	rig.Unshared(namespaces)(p.Cmd)
	rig.Check(t, p.Start())
	p.wantStatus(t, 0)
	cases := 0
	for line := range strings.Lines(p.stdout.String()) {
		var r bench.Result
		rig.Check(t, json.Unmarshal([]byte(line), &r))
		if cases++; r.Transport != "iwarp" || r.Op != "alltoall" || !r.Verified || r.BytesPerSecond <= 0 || (r.Latency != nil) != (r.Mode == bench.Latency) {
			t.Errorf("it printed %s", line)
		}
	}
	if cases != 4 {
		t.Errorf("it printed %d cases", cases)
	}
}
