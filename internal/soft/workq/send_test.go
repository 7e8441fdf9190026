package workq

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/verbs"
)

func newSend(depth, inFlight int) *Send {
	q := NewSend(verbs.QPOptions{SendDepth: depth, InFlight: inFlight, SendPieces: 2, MaxInline: 8}, inFlight)
	return &q
}

func TestWaitingRequestsHoldNoSlot(t *testing.T) {
	const depth, inFlight = 2, 5
	q, out := newSend(depth, inFlight), newOutlet()
	for id := range uint64(inFlight) {
		if !q.Post(&verbs.SendRequest{ID: id, Op: verbs.OpRead}) {
			t.Fatalf("no room with %d reads waiting", id)
		}
		q.IssueFetch(0)
	}
	for range depth {
		if !q.Post(&verbs.SendRequest{ID: 99}) {
			t.Fatal("the waiting reads hold a slot of the ring")
		}
	}
	if q.Post(&verbs.SendRequest{}) || q.Next() != nil || q.Open() || q.Retire(0, out) {
		t.Fatal("a full queue went on before any response")
	}

	q.Answered()
	if q.Retire(0, out); !slices.Equal(ids(drain(out)), []uint64{0}) {
		t.Error("the answered read didn't complete alone")
	}
	if q.Next().ID != 99 || !q.Post(&verbs.SendRequest{}) {
		t.Error("its place didn't pass to the ring")
	}
}

// Whatever the engine's pace, requests are issued intact and in order, and complete
// in order and no sooner than they may.
func TestSendOrder(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		depth, inFlight := 1+random.IntN(7), 1+random.IntN(7)
		q, out := newSend(depth, inFlight), newOutlet()
		var posted []verbs.SendRequest
		var awaited []int
		var issued, reached, retired int // request i has the mark i+1
		for range 2000 {
			switch random.IntN(4) {
			case 0:
				r := randomRequest(random, uint64(len(posted)))
				lent := r
				lent.Local, lent.Inline = slices.Clone(r.Local), slices.Clone(r.Inline)
				if r.Op == verbs.OpSend && q.Open() && random.IntN(2) == 0 {
					issued++
					q.Track(&lent, len(r.Inline), uint64(issued))
					posted = append(posted, r)
				} else if room := len(posted)-retired < depth+inFlight; q.Post(&lent) != room {
					t.Fatalf("seed %d: Post is wrong about room, with %d outstanding", seed, len(posted)-retired)
				} else if room {
					posted = append(posted, r)
				}
				clear(lent.Local)
				clear(lent.Inline)
			case 1:
				r := q.Next()
				if r == nil {
					continue
				}
				if want := posted[issued]; r.ID != want.ID || !slices.Equal(r.Pieces, want.Local) || !bytes.Equal(r.Inline, want.Inline) {
					t.Fatalf("seed %d: issued %+v, want %+v", seed, r, want)
				}
				if issued++; r.Fetches() {
					awaited = append(awaited, issued-1)
					q.IssueFetch(uint64(issued))
				} else {
					q.Issue(uint64(issued))
				}
			case 2:
				if len(awaited) > 0 {
					if got := q.Fetch(0).ID; got != uint64(awaited[0]) {
						t.Fatalf("seed %d: the oldest fetch is %d, want %d", seed, got, awaited[0])
					}
					q.Answered()
					awaited = awaited[1:]
				}
			case 3:
				reached += random.IntN(issued - reached + 1)
				var want []uint64
				for ; retired < reached && !slices.Contains(awaited, retired); retired++ {
					if posted[retired].Flags&verbs.Unsignalled == 0 {
						want = append(want, uint64(retired))
					}
				}
				q.Retire(uint64(reached), out)
				if got := ids(drain(out)); !slices.Equal(got, want) {
					t.Fatalf("seed %d: %v completed, want %v", seed, got, want)
				}
			}
		}
	}
}

func randomRequest(random *rand.Rand, id uint64) verbs.SendRequest {
	r := verbs.SendRequest{ID: id, Op: verbs.OpSend, Inline: bytes.Repeat([]byte{byte(id)}, random.IntN(9))}
	if random.IntN(3) == 0 {
		r.Op, r.Inline, r.Local = verbs.OpRead, nil, slices.Repeat([]verbs.Piece{{Addr: id, Len: 3}}, random.IntN(3))
	}
	if random.IntN(3) == 0 {
		r.Flags = verbs.Unsignalled
	}
	return r
}

func TestSendFlush(t *testing.T) {
	q, out := newSend(2, 2), newOutlet()
	for id := range uint64(4) {
		q.Post(&verbs.SendRequest{ID: id, Op: verbs.OpRead, Flags: verbs.Unsignalled})
	}
	q.IssueFetch(0)
	q.Next().Status = verbs.StatusLocalProtection
	q.Flush(out)

	var want []verbs.Completion
	for id := range uint64(4) {
		want = append(want, verbs.Completion{ID: id, QPN: out.QP, Op: verbs.OpRead, Status: verbs.StatusFlushed})
	}
	want[1].Status = verbs.StatusLocalProtection
	if got := drain(out); !slices.Equal(got, want) {
		t.Errorf("flushed %+v, want %+v", got, want)
	}
	if q.InFlight() != 0 || q.Fetches() != 0 || !q.Open() {
		t.Error("the queue isn't empty")
	}
}
