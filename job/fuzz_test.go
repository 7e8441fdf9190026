//go:build linux

package job

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/printable"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/roster"
)

// A recital is a control stream whose other end says a text, and then hangs up or stays silent.
type recital struct {
	net.Conn // a pipe, on which nothing comes
	t        *testing.T
	text     *bytes.Reader
	hangsUp  bool
	pause    time.Duration // before each read
	closed   atomic.Bool
}

func (r *recital) Read(b []byte) (int, error) {
	if time.Sleep(r.pause); r.text.Len() > 0 || r.hangsUp {
		return r.text.Read(b)
	}
	return r.Conn.Read(b)
}

func (r *recital) Write(b []byte) (int, error) {
	if _, n, err := roster.ParseHeader((*[roster.HeaderSize]byte)(b), fuzzedSize); err != nil || n != len(b)-roster.HeaderSize {
		r.t.Errorf("the rank has sent %x, which is no frame", b)
	}
	return len(b), nil
}

func (r *recital) Close() error {
	r.closed.Store(true)
	return r.Conn.Close()
}

func (*recital) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback, 1))
}

// fuzzedSize leaves one rank too many to be a child of rank 0.
const fuzzedSize = fanOut + 2

// nextStream separates the streams of a script.
var nextStream = []byte("\n--\n")

// live has a rank form a job and pass a barrier, in virtual time, among ranks that follow a script.
// The first stream is the parent's, unless this is rank 0; the others are callers'. A bit of hangUps is for each.
// The rank has no node, and so can't dial what a card names.
func live(t *testing.T, leads bool, hangUps uint8, script []byte) (j *Job, err error) {
	j = &Job{size: fuzzedSize, rank: 1, options: Options{Node: darter.Options{Logger: slog.New(slog.DiscardHandler)}}}
	j.lifetime, j.end = context.WithCancelCause(context.Background())
	j.tree, j.pairs = newTree(j), newPairs(j)
	if leads {
		j.rank, j.registry = 0, newRegistry(j, time.Now().Add(time.Minute))
	}
	var streams []*recital
	for i, text := range bytes.SplitN(script, nextStream, 8) {
		silent, _ := net.Pipe()
		r := &recital{Conn: silent, t: t, text: bytes.NewReader(text), hangsUp: hangUps>>i&1 != 0}
		if streams = append(streams, r); i == 0 && !leads {
			continue
		}
		j.tasks.Go(func() {
			ctx, cancel := j.exchange(j.lifetime)
			defer cancel()
			j.answer(ctx, line{r, j.size})
		})
		synctest.Wait()
	}

	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	if leads {
		bound, cancel := j.within(ctx)
		err = j.registry.await(bound)
		cancel()
	} else {
		streams[0].pause = time.Millisecond // so that its release follows this rank's vote
		j.tree.attach(line{streams[0], j.size}, 0)
	}
	if err == nil {
		err = j.Barrier(ctx)
	}
	if err := j.release(); err != nil || slices.ContainsFunc(streams, func(r *recital) bool { return !r.closed.Load() }) {
		t.Errorf("a stream is left open, or the error is %v", err)
	}
	return j, err
}

func cardOf(rank int) roster.Card {
	card := roster.Card{Network: uint64(rank), ControlPort: 1, DataPort: 2}
	copy(card.Addresses[:rank%3], []netip.Addr{loopback, netip.IPv6Loopback()})
	return card
}

func frames(all ...roster.Frame) (b []byte) {
	for _, f := range all {
		b = f.Append(b)
	}
	return b
}

// goodScripts returns what rank 0 and what rank 1 hear in a job that passes a barrier.
func goodScripts() (leader, follower []byte) {
	var enrolments [][]byte
	cards := roster.Card{}.Append(nil)
	for rank := 1; rank < fuzzedSize; rank++ {
		then := roster.Arrive
		if rank > fanOut {
			then = roster.Done
		}
		terms := roster.Enrolment{Size: fuzzedSize, Patience: 1000}
		enrolments = append(enrolments,
			frames(roster.Frame{Kind: roster.Enrol, Rank: rank, Number: terms.Number(), Body: cardOf(rank).Append(nil)}, roster.Frame{Kind: then}))
		cards = cardOf(rank).Append(cards)
	}
	return bytes.Join(enrolments, nextStream), slices.Concat(
		frames(roster.Frame{Kind: roster.Cards, Body: cards}, roster.Frame{Kind: roster.Release}), nextStream,
		frames(roster.Frame{Kind: roster.Attach, Rank: fuzzedSize - 1}, roster.Frame{Kind: roster.Arrive}))
}

func TestScriptedJobPassesABarrier(t *testing.T) {
	leader, follower := goodScripts()
	for leads, script := range map[bool][]byte{true: leader, false: follower} {
		synctest.Test(t, func(t *testing.T) {
			if j, err := live(t, leads, 0, script); err != nil || j.tree.directory.Load().card(2) != cardOf(2) {
				t.Errorf("at rank %d, a card is wrong, or the error is %v", j.rank, err)
			}
		})
	}
}

// A card that understates its addresses shifts those behind it, which may still parse.
func TestBytesAfterTheLastCardAreRefused(t *testing.T) {
	j, body := &Job{size: 1}, append(roster.Card{}.Append(nil), 0)
	rig.Is(t, newTree(j).spread(body), darter.ErrProtocol)
	rig.Is(t, j.attach(t.Context(), roster.Frame{Kind: roster.Place, Body: body}), darter.ErrProtocol)
}

// FuzzRanks lets the other ranks say anything. Nothing may hang or be left, and a failure must name a rank
// of the job, in words that are safe to print.
func FuzzRanks(f *testing.F) {
	leader, follower := goodScripts()
	badge, _ := darter.Key{}.MarshalBinary() // it never fails
	f.Add(true, uint8(0), leader)
	f.Add(true, uint8(2), leader[:len(leader)/2])
	f.Add(false, uint8(0), follower)
	f.Add(false, uint8(0), slices.Concat(follower, nextStream, frames(roster.Frame{Kind: roster.Call, Rank: 2, Body: badge}, roster.Frame{Kind: roster.Dialed})))
	f.Add(false, uint8(1), frames(roster.Frame{Kind: roster.Failure, Rank: 3, Body: []byte("it has \x1b[2J")}))
	f.Add(false, uint8(1), frames(roster.Frame{Kind: roster.Refusal, Body: []byte("no")}))
	f.Fuzz(func(t *testing.T, leads bool, hangUps uint8, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			j, err := live(t, leads, hangUps, script)
			switch failure, ok := errors.AsType[*RankError](err); {
			case err == nil || !ok && errors.Is(err, context.DeadlineExceeded): // a rank is silent in the barrier
			case !ok || failure.Rank < 0 || failure.Rank >= j.size || printable.Line(err.Error()) != err.Error():
				t.Errorf("the error is %q", err)
			}
			if d := j.tree.directory.Load(); d != nil {
				var cards []byte
				for rank := range j.size {
					cards = d.card(rank).Append(cards)
				}
				if !bytes.Equal(cards, d.cards) {
					t.Errorf("the directory reads %x as %x", d.cards, cards)
				}
			}
		})
	})
}
