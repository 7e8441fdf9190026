//go:build linux

package job

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/launcher/pmitest"
	"github.com/darter-rdma/darter/internal/rig"
)

// A launch gives the variables of each rank.
type launch func(rank int) map[string]string

func masterAt(host string, size int) launch {
	port := strconv.Itoa(10_000 + rand.IntN(20_000)) // below those that the kernel hands out
	return func(rank int) map[string]string {
		return map[string]string{"RANK": strconv.Itoa(rank), "WORLD_SIZE": strconv.Itoa(size), "MASTER_ADDR": host, "MASTER_PORT": port}
	}
}

func byMaster(size int) launch { return masterAt(pmitest.Loopback(), size) }

func byPMI(server *pmitest.Server) launch {
	return launch(server.Variables).with("DARTER_JOB_NETWORK", "127.0.0.0/8")
}

func (l launch) with(name, value string) launch {
	return func(rank int) map[string]string {
		variables := l(rank)
		variables[name] = value
		return variables
	}
}

// join makes a rank within this process. If the test doesn't close it, it is aborted.
func (l launch) join(t *testing.T, rank int, options Options) (*Job, error) {
	variables := l(rank)
	j, err := join(rig.Context(t), options, func(name string) string { return variables[name] })
	if err == nil {
		t.Cleanup(func() { _ = j.Close() })
	}
	return j, err
}

func (l launch) joinAll(t *testing.T, size int, options Options) []*Job {
	t.Helper()
	jobs := make([]*Job, size)
	rig.Check(t, atOnce(size, func(rank int) (err error) {
		jobs[rank], err = l.join(t, rank, options)
		return err
	})...)
	return jobs
}

func atOnce(n int, work func(i int) error) []error {
	errs := make([]error, n)
	var workers sync.WaitGroup
	for i := range n {
		workers.Go(func() { errs[i] = work(i) })
	}
	workers.Wait()
	return errs
}

func inEach(t *testing.T, jobs []*Job, work func(*Job) error) {
	t.Helper()
	rig.Check(t, atOnce(len(jobs), func(i int) error { return work(jobs[i]) })...)
}

// finish ends a rank's part in a job that has gone well.
func finish(j *Job) error {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	return errors.Join(j.Finish(ctx), j.Close())
}

// blames returns nil if err is a RankError for that rank.
func blames(err error, rank int) error {
	if failure, ok := errors.AsType[*RankError](err); ok && failure.Rank == rank {
		return nil
	}
	return fmt.Errorf("the error is %q, and should blame rank %d", fmt.Sprint(err), rank)
}

var anyMessage = darter.Match{Ignore: ^uint64(0)}

// greetAll sends to every other rank, and checks what comes from each.
func greetAll(ctx context.Context, j *Job) error {
	greeting := func(from, to int) []byte { return rig.Pattern(uint64(from<<16|to), 1000) }
	for rank := range j.Size() {
		if rank == j.Rank() {
			continue
		}
		peer, err := j.Peer(ctx, rank)
		if err == nil {
			err = peer.Send(ctx, 0, greeting(j.Rank(), rank))
		}
		if err != nil {
			return err
		}
	}
	buf, heard := make([]byte, 2000), make(map[int]bool)
	for range j.Size() - 1 {
		m, err := j.Node().Recv(ctx, anyMessage, buf)
		if err != nil {
			return err
		}
		rank, ok := j.RankOf(m.Peer)
		if !ok || heard[rank] || !bytes.Equal(buf[:m.Len], greeting(rank, j.Rank())) {
			return fmt.Errorf("rank %d got a wrong message from %v, which is rank %d (%v)", j.Rank(), m.Peer, rank, ok)
		}
		heard[rank] = true
		if peer, err := j.Peer(ctx, rank); peer != m.Peer {
			return errors.Join(fmt.Errorf("ranks %d and %d have two connections", j.Rank(), rank), err)
		}
	}
	return j.Barrier(ctx)
}
