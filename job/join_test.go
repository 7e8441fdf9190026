//go:build linux

package job

import (
	"context"
	"encoding/base64"
	"errors"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/launcher/pmitest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/roster"
)

func wantText(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("the error is %v, and should have %q", err, want)
	}
}

func TestJobOfOne(t *testing.T) {
	for _, l := range []launch{func(int) map[string]string { return nil }, byMaster(1), byPMI(pmitest.NewServer(t, 1))} {
		j := l.joinAll(t, 1, Options{})[0]
		if j.Rank() != 0 || j.Size() != 1 || j.Node() == nil {
			t.Errorf("it is rank %d of %d", j.Rank(), j.Size())
		}
		for _, rank := range []int{-1, 0, 1} {
			_, err := j.Peer(rig.Context(t), rank)
			rig.Is(t, err, darter.ErrInvalid)
		}
		rig.Check(t, j.Barrier(rig.Context(t)), finish(j), finish(j))
		rig.Is(t, j.Barrier(rig.Context(t)), darter.ErrClosed)
		rig.Is(t, context.Cause(j.Context()), darter.ErrClosed)
	}
}

func TestLauncherCarriesOnlyARandomSecret(t *testing.T) {
	t.Parallel()
	for _, own := range [][]byte{nil, rig.Pattern(1, 32)} {
		server := pmitest.NewServer(t, 3)
		jobs := byPMI(server).joinAll(t, 3, Options{Node: darter.Options{Secret: own}})
		written, err := base64.RawURLEncoding.DecodeString(server.Value("darter-job"))
		rig.Check(t, err)
		invitation, err := roster.ParseInvitation(written)
		if rig.Check(t, err); len(invitation.Secret) != 32-len(own) || server.Finalized() != 3 {
			t.Errorf("the launcher carried a secret of %d bytes, and saw %d ranks finish", len(invitation.Secret), server.Finalized())
		}
		stranger, err := darter.Open(darter.Options{})
		rig.Check(t, err)
		rig.CloseAtEnd(t, stranger)
		_, err = stranger.Dial(rig.Context(t), jobs[1].data.Addr().String())
		rig.Is(t, err, darter.ErrAuth)
		inEach(t, jobs, func(j *Job) error { return errors.Join(greetAll(rig.Context(t), j), finish(j)) })
	}
}

func TestRankZeroStartsLast(t *testing.T) {
	t.Parallel()
	l := byMaster(7)
	rig.Check(t, atOnce(7, func(rank int) error {
		if rank == 0 {
			time.Sleep(100 * time.Millisecond)
		}
		j, err := l.join(t, rank, Options{})
		if err != nil {
			return err
		}
		return errors.Join(greetAll(rig.Context(t), j), finish(j))
	})...)
}

// It isn't parallel, since a rank that other tests hold up would be late as well.
func TestRankThatNeverStarts(t *testing.T) {
	const size, short = 7, "3s"
	master := byMaster(size)
	cases := []struct {
		launch
		absent int
	}{
		{byPMI(pmitest.NewServer(t, size)).with("DARTER_JOB_TIMEOUT", short), 0},
		{byPMI(pmitest.NewServer(t, size)).with("DARTER_JOB_TIMEOUT", short), 2},
		{func(rank int) map[string]string { // one rank's deadline counts for all
			if rank == 6 {
				return master.with("DARTER_JOB_TIMEOUT", short)(rank)
			}
			return master(rank)
		}, 4},
	}
	start := time.Now()
	rig.Check(t, atOnce(len(cases)*size, func(i int) error {
		c, rank := cases[i/size], i%size
		if rank == c.absent {
			return nil
		}
		_, err := c.join(t, rank, Options{})
		return blames(err, c.absent)
	})...)
	if took := time.Since(start); took > rig.Patience*3/4 {
		t.Errorf("it took %v", took)
	}
}

func TestTimeToEnrolAfterTheLaunchersBarrier(t *testing.T) {
	j := &Job{size: 1000}
	for left, want := range map[time.Duration]time.Duration{
		-time.Second: 2 * time.Second, 10 * time.Second: 10 * time.Second, time.Hour: 40 * time.Second,
	} {
		if got := j.enrolmentTime(left); got != want {
			t.Errorf("with %v left it is %v, want %v", left, got, want)
		}
	}
}

func TestRankZeroNeverStarts(t *testing.T) {
	_, err := byMaster(2).join(t, 1, Options{JoinTimeout: 50 * time.Millisecond})
	rig.Check(t, blames(err, 0))
	rig.Is(t, err, darter.ErrTimeout)
}

func TestTimeOutMentionsLoopback(t *testing.T) {
	for rank := range 2 {
		_, err := byMaster(2).join(t, rank, Options{JoinTimeout: 10 * time.Millisecond})
		wantText(t, err, "loopback")
	}
}

func TestCancelledJoin(t *testing.T) {
	for rank := range 2 {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10*time.Millisecond, cancel)
		variables := byMaster(2)(rank)
		_, err := join(ctx, Options{}, func(name string) string { return variables[name] })
		rig.Is(t, err, context.Canceled)
	}
}

func TestMisfitsAreRefusedAndTheJobGoesOn(t *testing.T) {
	t.Parallel()
	l, options := byMaster(2).with("DARTER_JOB_NETWORK", "127.0.0.0/8"), Options{Node: darter.Options{Secret: rig.Pattern(1, 32)}}
	jobs := l.joinAll(t, 2, options)
	_, err := l.join(t, 1, options)
	wantText(t, err, "has a rank 1 already")
	_, err = l.with("WORLD_SIZE", "3").join(t, 2, options)
	wantText(t, err, "has 2 ranks, not 3")
	_, err = l.join(t, 0, options)
	wantText(t, err, "a MASTER_PORT that nothing else uses")
	_, err = l.join(t, 1, Options{})
	rig.Is(t, err, darter.ErrAuth)
	inEach(t, jobs, func(j *Job) error { return errors.Join(greetAll(rig.Context(t), j), finish(j)) })
}

func TestBadSettings(t *testing.T) {
	for want, l := range map[string]launch{
		`DARTER_JOB_TIMEOUT is "90"; set it to a time with its unit`: byMaster(2).with("DARTER_JOB_TIMEOUT", "90"),
		`DARTER_JOB_NETWORK is "eth0"; set it to one network`:        byMaster(2).with("DARTER_JOB_NETWORK", "eth0"),
		"name it in every rank's DARTER_SECRET_FILE":                 masterAt("192.0.2.1", 2),
	} {
		_, err := l.join(t, 0, Options{})
		rig.Is(t, err, darter.ErrInvalid)
		wantText(t, err, want)
	}
	_, err := byMaster(2).join(t, 0, Options{JoinTimeout: -1})
	rig.Is(t, err, darter.ErrInvalid)
	_, err = addressesIn(netip.MustParsePrefix("203.0.113.255/32"))
	wantText(t, err, "check DARTER_JOB_NETWORK")
}

func TestWhoAnswersIsChecked(t *testing.T) {
	t.Parallel()
	ours, theirs := byMaster(3).joinAll(t, 3, Options{}), byMaster(3).joinAll(t, 3, Options{})
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	rig.CloseAtEnd(t, silent)
	wrong := []string{theirs[2].control.Addr().String(), ours[1].control.Addr().String()}
	a := ours[0].race(rig.Context(t), destination{2, wrong})
	wantText(t, a.err, "another job answers")
	wantText(t, a.err, "rank 1 answers")

	right := ours[2].control.Addr().String()
	a = ours[0].race(rig.Context(t), destination{2, append(wrong, silent.Addr().String(), right)})
	rig.Check(t, a.err)
	if taken := a.conn.RemoteAddr().String(); taken != right {
		t.Errorf("it took %s", taken)
	}
	a.close()
}

func TestLargeDirectoryIsCompact(t *testing.T) {
	const size = 10_000
	card := func(rank int) roster.Card {
		return roster.Card{DataPort: uint16(rank), Addresses: [roster.MaxAddresses]netip.Addr{netip.MustParseAddr("192.0.2.1")}}
	}
	var cards []byte
	for rank := range size {
		cards = card(rank).Append(cards)
	}
	d, err := newDirectory(cards, size)
	rig.Check(t, err)
	if each := (len(d.cards) + 4*len(d.starts)) / size; each > 22 || d.card(size-1) != card(size-1) {
		t.Errorf("a rank takes %d bytes, and the last has the card %v", each, d.card(size-1))
	}
	if _, err := newDirectory(cards, size+1); err == nil {
		t.Error("a directory that lacks a rank is taken")
	}
}

func TestPeersTakeNoGoroutineAndNothingLeaks(t *testing.T) {
	const size = 22 // so that the tree is three links deep
	run := func() {
		jobs := byMaster(size).joinAll(t, size, Options{})
		inEach(t, jobs, func(j *Job) error { return j.Barrier(rig.Context(t)) })
		for _, j := range jobs {
			if len(j.pairs.peers)+len(j.pairs.attempts) > 0 || len(j.tree.children) > fanOut {
				t.Errorf("rank %d has %d peers and %d children", j.rank, len(j.pairs.peers), len(j.tree.children))
			}
		}
		before := runtime.NumGoroutine()
		for rank := 1; rank < size; rank++ {
			_, err := jobs[0].Peer(rig.Context(t), rank)
			rig.Check(t, err)
		}
		rig.Eventually(t, "the calls' goroutines end", func() bool { return runtime.NumGoroutine() < before+size/2 })
		inEach(t, jobs, finish)
	}
	rig.Alone(t, func() {
		run()
		rig.LeaksNothing(t, run)
	})
}
