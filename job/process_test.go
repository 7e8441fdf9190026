//go:build linux

package job

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/launcher/pmitest"
	"github.com/darter-rdma/darter/internal/rig"
)

func (l launch) asRank(rank int) rig.Option {
	return func(cmd *exec.Cmd) {
		for name, value := range l(rank) {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
}

func inheriting(server *pmitest.Server, rank, size int) rig.Option {
	return func(cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, fmt.Sprint("PMI_FD=", 3+len(cmd.ExtraFiles)), fmt.Sprint("PMI_RANK=", rank), fmt.Sprint("PMI_SIZE=", size))
		cmd.ExtraFiles = append(cmd.ExtraFiles, server.Socket())
	}
}

// In a job of ten, no rank is the neighbour of all others.
func TestLostRankFailsEveryCall(t *testing.T) {
	type loss struct {
		rank   int
		frozen bool
	}
	rig.Each(t, []loss{{0, false}, {7, false}, {3, true}}, func(t *testing.T, lost loss) {
		const size = 10
		var options Options
		if lost.frozen {
			options.Node.Timeout = 3 * time.Second
		}
		role := rig.Declare(t, "victim", func(parent *rig.Pipe) {
			_, err := Join(rig.Context(t), options)
			rig.Check(t, err)
			parent.Signal()
			parent.Linger()
		})
		t.Parallel()
		l, jobs := byMaster(size), make([]*Job, size)
		victim := role.Start(l.asRank(lost.rank))
		rig.Check(t, atOnce(size, func(rank int) (err error) {
			if rank != lost.rank {
				jobs[rank], err = l.join(t, rank, options)
			}
			return err
		})...)
		if victim.Await(); lost.frozen {
			victim.Freeze()
			defer victim.Kill()
		} else {
			victim.Kill()
		}
		inEach(t, slices.Delete(jobs, lost.rank, lost.rank+1), func(j *Job) error {
			errs := atOnce(2, func(call int) (err error) {
				if call == 0 {
					return j.Barrier(rig.Context(t))
				}
				_, err = j.Peer(rig.Context(t), lost.rank)
				return err
			})
			return errors.Join(blames(errs[0], lost.rank), blames(errs[1], lost.rank), blames(j.Close(), lost.rank))
		})
	})
}

func TestSurvivorsAreNotBlamed(t *testing.T) {
	rig.Each(t, []string{"Abort", "Close"}, func(t *testing.T, reaction string) {
		const size, lost = 7, 5
		role := rig.Declare(t, "victim", func(parent *rig.Pipe) {
			_, err := Join(rig.Context(t), Options{})
			rig.Check(t, err)
			parent.Signal()
			parent.Linger()
		})
		t.Parallel()
		l, jobs, peers := byMaster(size), make([]*Job, size), make([]*darter.Peer, size)
		victim := role.Start(l.asRank(lost))
		rig.Check(t, atOnce(size, func(rank int) (err error) {
			if rank == lost {
				return nil
			}
			if jobs[rank], err = l.join(t, rank, Options{}); err == nil {
				peers[rank], err = jobs[rank].Peer(rig.Context(t), lost)
			}
			return err
		})...)
		victim.Await()
		rig.Check(t, atOnce(size, func(rank int) error {
			if rank == lost {
				victim.Kill()
				return nil
			}
			if _, err := peers[rank].Recv(rig.Context(t), 1, nil); reaction == "Abort" {
				jobs[rank].Abort(err)
			}
			return blames(jobs[rank].Close(), lost)
		})...)
	})
}

func TestRankKilledWhileOthersJoin(t *testing.T) {
	role := rig.Declare(t, "victim", func(*rig.Pipe) {
		_, err := Join(rig.Context(t), Options{})
		t.Errorf("joining ended with %v", err)
	})
	t.Parallel()
	l := byMaster(3)
	victim, joined, log := role.Start(l.asRank(2)), make(chan error, 1), make(enrolments, 1)
	go func() {
		_, err := l.join(t, 0, Options{Node: darter.Options{Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))}})
		joined <- err
	}()
	rig.Eventually(t, "the victim enrols", func() bool { return len(log) > 0 })
	victim.Kill()
	err := <-joined
	rig.Check(t, blames(err, 2))
	rig.Is(t, err, darter.ErrDisconnected)
}

// enrolments is a log that keeps only those.
type enrolments chan struct{}

func (e enrolments) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("rank enrolled")) {
		e <- struct{}{}
	}
	return len(line), nil
}
