//go:build linux && (amd64 || arm64) && !noibverbs

package ibverbs_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/ibverbs"
	"github.com/darter-rdma/darter/verbs"
)

// idleRound is the number of requests in a round, as in testdata/idle_loop.c.
const idleRound = 512

// BenchmarkIdle gives what a request costs through the package verbs, beside its cost in a C loop on the
// same device. An operation is a round: 512 signalled requests of one piece are posted in batches, and then
// polled in batches. The figures are nanoseconds per request in the median round; extra-ns is how much
// more Go takes, for the post and the poll together.
func BenchmarkIdle(b *testing.B) {
	libraries := buildIdle(b)
	for _, op := range []string{"send", "recv"} {
		for _, batch := range []int{1, 16} {
			b.Run(fmt.Sprintf("%s/batch=%d", op, batch), func(b *testing.B) {
				if libraries == "" {
					timeRounds(b, op, batch)
					return
				}
				rounds := strconv.Itoa(b.N)
				goPost, goPoll := idleMedians(b, libraries, "/proc/self/exe", "-test.run=^$", "-test.benchtime="+rounds+"x",
					"-test.bench=^"+strings.ReplaceAll(b.Name(), "/", "$/^")+"$")
				cPost, cPoll := idleMedians(b, libraries, libraries+"/loop", op, strconv.Itoa(batch), rounds)
				for unit, value := range map[string]float64{
					"ns/op": 0, "go-post-ns": goPost, "go-poll-ns": goPoll, "c-post-ns": cPost, "c-poll-ns": cPoll,
					"extra-ns": goPost + goPoll - cPost - cPoll,
				} {
					b.ReportMetric(value, unit)
				}
			})
		}
	}
}

// idleMedians runs one contender, and returns its last figures.
func idleMedians(b *testing.B, libraries, program string, args ...string) (post, poll float64) {
	cmd := exec.Command(program, args...)
	rig.Check(b, os.WriteFile(useIdle(b, cmd, libraries)+"/arrivals", []byte("1"), 0o600))
	output, err := cmd.CombinedOutput()
	lines := regexp.MustCompile(`medians \d+ \d+`).FindAllString(string(output), -1)
	if err != nil || lines == nil {
		b.Fatalf("%s: %v\n%s", program, err, output)
	}
	_, err = fmt.Sscanf(lines[len(lines)-1], "medians %g %g", &post, &poll)
	rig.Check(b, err)
	return post / idleRound, poll / idleRound
}

func timeRounds(b *testing.B, op string, batch int) {
	h := openIdle(b, ibverbs.Options{})
	piece := []verbs.Piece{h.Alloc(8).Slice(0, 8)}
	e := readyEnd(b, h, idlePeer)
	sends, receives := make([]verbs.SendRequest, batch), make([]verbs.RecvRequest, batch)
	for i := range batch {
		sends[i], receives[i] = verbs.SendRequest{ID: uint64(i), Local: piece}, verbs.RecvRequest{ID: uint64(i), Local: piece}
	}
	completions, sending := make([]verbs.Completion, batch), op == "send"
	posts, polls := make([]time.Duration, b.N), make([]time.Duration, b.N)
	for round := range b.N {
		start := time.Now()
		for done := 0; done < idleRound; done += batch {
			var err error
			if sending {
				_, err = e.QP.PostSend(sends)
			} else {
				_, err = e.QP.PostRecv(receives)
			}
			if err != nil {
				b.Fatal(err)
			}
		}
		posts[round] = time.Since(start)
		for done := 0; done < idleRound; done += batch {
			if n, err := e.CQ.Poll(completions); n != batch || completions[batch-1].Status != verbs.StatusSuccess {
				b.Fatalf("polled %+v: %v", completions[:n], err)
			}
		}
		polls[round] = time.Since(start) - posts[round]
	}
	slices.Sort(posts)
	slices.Sort(polls)
	fmt.Println("medians", posts[b.N/2].Nanoseconds(), polls[b.N/2].Nanoseconds())
}

func idleAllocatesNothing(t *testing.T) {
	idleSettings{"arrivals": 1}.apply(t)
	h := openIdle(t, ibverbs.Options{})
	mr := h.Alloc(64)
	e := readyEnd(t, h, idlePeer)
	word, two := []verbs.Piece{mr.Slice(0, 8)}, []verbs.Piece{mr.Slice(0, 8), mr.Slice(16, 8)}
	sends := []verbs.SendRequest{
		{Op: verbs.OpSend, Local: two}, {Op: verbs.OpSendImmediate, Inline: []byte("inline")},
		{Op: verbs.OpWrite, Local: word, Flags: verbs.Unsignalled}, {Op: verbs.OpWriteImmediate, Local: word},
		{Op: verbs.OpRead, Local: word}, {Op: verbs.OpFetchAdd, Local: word}, {Op: verbs.OpCompareSwap, Local: word},
	}
	receives := []verbs.RecvRequest{{Local: word}, {Local: two}}
	completions, ctx := make([]verbs.Completion, 16), rig.Context(t)
	expect := func(want int) func(int, error) {
		return func(n int, err error) {
			if n != want || err != nil {
				t.Fatalf("the result is %d, %v; want %d", n, err, want)
			}
		}
	}
	allSends, signalled, allReceives, none := expect(len(sends)), expect(len(sends)-1), expect(len(receives)), expect(0)
	if n := testing.AllocsPerRun(2*rig.Depth, func() {
		allSends(e.QP.PostSend(sends))
		signalled(e.CQ.Poll(completions))
		allReceives(e.QP.PostRecv(receives))
		allReceives(e.CQ.Wait(ctx, completions))
		none(e.CQ.Poll(completions))
	}); n != 0 {
		t.Errorf("posting and polling allocate %v times a turn", n)
	}
}
