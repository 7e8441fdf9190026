package soak

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

var (
	seedFlag = flag.Uint64("seed", 0, "fixes the exercises and the faults; by default random")
	duration = flag.Duration("duration", 0, "how long to go on starting rounds; by default there is one")
	patience = flag.Duration("patience", 3*rig.Patience, "after how long a wait counts as a hang")
	cores    = flag.Float64("cores", 0.2, "the processor time that the members on one transport aim at, together")
)

// A transport is one of package darter, or shared for the shared one with promotion.
type transport string

const (
	shm    transport = "shm"
	shared transport = "shared"
)

var transports = []transport{shm, "iwarp", "roce", shared}

const (
	members = 8
	// Members below elders are never killed. Those below spared meet no fault of their own, and keep one
	// connection with each other for the whole run.
	elders, spared = 4, 2

	// silence is the nodes' Timeout.
	silence = 3 * time.Second
)

func TestMain(m *testing.M) {
	// The transports mostly wait, so they run side by side on any number of cores.
	if err := flag.Set("test.parallel", fmt.Sprint(len(transports))); err != nil {
		panic(err)
	}
	m.Run()
}

func TestSoak(t *testing.T) {
	seed := cmp.Or(*seedFlag, rand.Uint64())
	rig.Each(t, transports, func(t *testing.T, over transport) {
		t.Parallel()
		member := rig.Declare(t, "member", func(director *rig.Pipe) { playMember(t, director) })
		director := rig.Declare(t, "director", func(*rig.Pipe) { direct(t, member, over, seed) })
		if deadline, ok := t.Deadline(); ok && *duration > 0 && time.Until(deadline) < *duration+*patience*2 {
			t.Fatalf("the test would time out; give -timeout %v", *duration+*patience*3)
		}
		rig.NeedNetworks(t)
		t.Logf("-seed %d", seed)
		process := director.Start(rig.Unshared(syscall.CLONE_NEWNET), func(cmd *exec.Cmd) {
			cmd.Args = append(cmd.Args, fmt.Sprint("-seed=", seed), fmt.Sprint("-duration=", *duration),
				fmt.Sprint("-patience=", *patience), fmt.Sprint("-cores=", *cores))
			cmd.Stdout = t.Output()
			cmd.Stderr = cmd.Stdout
		})
		process.Linger()
	})
}
