package region

import (
	"bytes"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

const (
	remoteAccess = verbs.RemoteRead | verbs.RemoteWrite | verbs.RemoteAtomic
	allAccess    = verbs.LocalWrite | remoteAccess | verbs.BindWindows
	size         = 64
)

func newView(table *Table, domain Domain, qp uint32) *View {
	v := table.View(domain, qp)
	v.Rights = remoteAccess
	return &v
}

func addRegion(table *Table, addr uint64, access verbs.Access) *Entry {
	e := &Entry{Domain: 1, Addr: addr, Bytes: make([]byte, size), Access: access}
	table.Add(e)
	return e
}

func addWindow(table *Table, kind Kind) *Entry {
	w := &Entry{Domain: 1, Kind: kind}
	table.Add(w)
	return w
}

func wantFault(t *testing.T, v *View, at verbs.Remote, n int, need verbs.Access, want Fault) {
	t.Helper()
	if b, _, got := v.Remote(at, n, need); got != want || got != Allowed && b != nil {
		t.Errorf("%d bytes at %#x: %v, want %v", n, at, got, want)
	}
}

// Bounds are checked against exact arithmetic, near every edge where 64 bits wrap.
func TestBounds(t *testing.T) {
	random, table := rand.New(rand.NewPCG(1, 0)), new(Table)
	v := newView(table, 1, 1)
	for _, base := range []uint64{0, 1000, 1<<63 - 10, math.MaxUint64 - size} {
		e := addRegion(table, base, allAccess)
		for range 5000 {
			addr := []uint64{0, base, base + size, 1 << 63}[random.IntN(4)] + random.Uint64N(20) - 10
			n := []int{1, size - 12, math.MaxInt - 20}[random.IntN(3)] + random.IntN(20)
			end := new(big.Int).Add(new(big.Int).SetUint64(addr), big.NewInt(int64(n)))
			inside := addr >= base && end.Cmp(new(big.Int).SetUint64(base+size)) <= 0

			piece := verbs.Piece{Addr: addr, Len: n, Key: e.Key()}
			remote, _, _ := v.Remote(verbs.Remote{Addr: addr, Key: e.Key()}, n, verbs.RemoteWrite)
			source, _ := v.Local(piece, 0)
			sink, _ := v.Local(piece, verbs.LocalWrite)
			for i, b := range [][]byte{remote, source, sink, v.RecentSource(&piece), v.RecentSink(&piece)} {
				if (b != nil) != inside || inside && (len(b) != n || &b[0] != &e.Bytes[addr-base]) {
					t.Fatalf("look-up %d of %d bytes at %#x, in a region at %#x, gave %d", i, n, addr, base, len(b))
				}
			}
		}
	}
}

func TestFaults(t *testing.T) {
	table := new(Table)
	v, e := newView(table, 1, 1), addRegion(table, 0, verbs.RemoteRead)
	at, piece := verbs.Remote{Key: e.Key()}, verbs.Piece{Len: 1, Key: e.Key()}
	wantFault(t, v, at, 1, verbs.RemoteRead, Allowed)
	wantFault(t, v, verbs.Remote{}, 0, verbs.RemoteWrite, Allowed)
	wantFault(t, v, verbs.Remote{}, 1, verbs.RemoteRead, WrongKey)
	wantFault(t, v, verbs.Remote{Key: e.Key() ^ 1}, 1, verbs.RemoteRead, WrongKey)
	wantFault(t, newView(table, 2, 1), at, 1, verbs.RemoteRead, WrongDomain)
	wantFault(t, v, at, 1, verbs.RemoteWrite, NoRight)
	wantFault(t, v, at, size+1, verbs.RemoteRead, OutOfBounds)

	pieces := []verbs.Piece{piece}
	if !v.Check(pieces, 0) || v.Check(pieces, verbs.LocalWrite) || v.RecentSink(&piece) != nil || newView(table, 2, 1).Check(pieces, 0) {
		t.Error("a piece's rights or domain are misjudged")
	}
	v.Rights = 0
	wantFault(t, v, at, 1, verbs.RemoteRead, NoRight)

	table.Remove(e)
	wantFault(t, v, at, 1, verbs.RemoteRead, WrongKey)
	if v.Check(pieces, 0) || v.RecentSource(&piece) != nil || v.RecentSource(&verbs.Piece{Len: 1}) != nil {
		t.Error("a removed region is still found")
	}
}

func TestWordNeedsBothAddressesAligned(t *testing.T) {
	table, memory := new(Table), make([]byte, size)
	v := newView(table, 1, 1)
	for skew := range 8 {
		for addr := range uint64(8) {
			e := &Entry{Domain: 1, Addr: addr, Bytes: memory[skew:], Access: allAccess}
			table.Add(e)
			_, _, fault := v.Word(verbs.Remote{Addr: addr, Key: e.Key()})
			if aligned := addr == 0 && sys.Address(e.Bytes)%8 == 0; (fault == Allowed) != aligned {
				t.Errorf("at address %d and skew %d: %v", addr, skew, fault)
			}
		}
	}
}

func TestKeysSurviveGrowth(t *testing.T) {
	random, table := rand.New(rand.NewPCG(2, 0)), new(Table)
	v := newView(table, 1, 1)
	var entries []*Entry
	for range 5000 {
		entries = append(entries, addRegion(table, 0, allAccess))
		if e := entries[random.IntN(len(entries))]; random.IntN(3) == 0 {
			table.Remove(e) // perhaps not for the first time
		}
	}
	for _, e := range entries {
		if _, found, _ := v.Remote(verbs.Remote{Key: e.Key()}, 1, verbs.RemoteRead); (found == e) == e.removed {
			t.Fatalf("key %#x: removed is %v, but it finds %p", e.Key(), e.removed, found)
		}
	}
}

func TestScatterGather(t *testing.T) {
	random, table := rand.New(rand.NewPCG(3, 0)), new(Table)
	v := newView(table, 1, 1)
	for range 500 {
		var pieces []verbs.Piece
		var parts [][]byte
		for range random.IntN(5) {
			e, start, n := addRegion(table, 100, allAccess), random.IntN(size/2), random.IntN(size/2)
			pieces = append(pieces, verbs.Piece{Addr: e.Addr + uint64(start), Len: n, Key: e.Key()})
			parts = append(parts, e.Bytes[start:start+n])
		}
		want := bytes.Join(parts, nil)
		offset := random.IntN(len(want) + 1)
		payload := want[offset:][:random.IntN(len(want)-offset+1)]
		for i := range payload {
			payload[i] = byte(i + 1)
		}
		back, list := make([]byte, len(payload)), &List{Pieces: pieces}
		if !v.Scatter(list, offset, payload) || !bytes.Equal(bytes.Join(parts, nil), want) ||
			!v.Gather(back, list, offset) || !bytes.Equal(back, payload) {
			t.Fatalf("%d bytes at %d in %v went astray", len(payload), offset, pieces)
		}
		if long := make([]byte, len(want)+1); v.Gather(long, list, 0) || v.Scatter(list, 0, long) {
			t.Fatalf("%v holds more than its pieces", pieces)
		}
	}
}

func TestWindow(t *testing.T) {
	table := new(Table)
	v, other, e, w := newView(table, 1, 1), newView(table, 1, 2), addRegion(table, 0, allAccess), addWindow(table, Window)
	at, on := verbs.Remote{Addr: 8, Key: w.Key() ^ 1}, verbs.Piece{Addr: 8, Len: 16, Key: e.Key()}
	wantFault(t, v, verbs.Remote{Key: w.Key()}, 1, verbs.RemoteRead, WrongKey)
	rig.Is(t, v.Bind(at.Key, on, verbs.RemoteRead, nil), nil)

	wantFault(t, v, at, 16, verbs.RemoteRead, Allowed)
	wantFault(t, v, at, 17, verbs.RemoteRead, OutOfBounds)
	wantFault(t, v, at.At(-1), 1, verbs.RemoteRead, OutOfBounds)
	wantFault(t, v, at, 1, verbs.RemoteWrite, NoRight)
	wantFault(t, other, at, 1, verbs.RemoteRead, WrongDomain)
	rig.Is(t, v.Bind(at.Key, on, verbs.RemoteRead, nil), errBound)
	rig.Is(t, other.Invalidate(at.Key), errNotBound)
	rig.Is(t, v.Invalidate(e.Key()), errNotBound)
	if v.Check([]verbs.Piece{{Addr: 8, Len: 1, Key: at.Key}}, 0) || table.Remove(e) {
		t.Error("a window works as a local key, or doesn't hold its region")
	}

	rig.Is(t, v.Invalidate(at.Key), nil)
	wantFault(t, v, at, 1, verbs.RemoteRead, WrongKey)
	if !table.Remove(e) {
		t.Error("an unbound window holds the region")
	}
}

func TestBadBinds(t *testing.T) {
	table := new(Table)
	v, w := newView(table, 1, 1), addWindow(table, Window)
	piece := func(access verbs.Access, n int) verbs.Piece {
		return verbs.Piece{Len: n, Key: addRegion(table, 0, access).Key()}
	}
	good := piece(allAccess, 1)
	rig.Is(t, v.Bind(good.Key, good, verbs.RemoteRead, nil), errNoWindow)
	rig.Is(t, newView(table, 2, 1).Bind(w.Key(), good, verbs.RemoteRead, nil), errNoWindow)
	rig.Is(t, v.Bind(w.Key(), piece(verbs.LocalWrite, 1), verbs.RemoteRead, nil), errNotBindable)
	rig.Is(t, v.Bind(w.Key(), piece(allAccess, size+1), verbs.RemoteRead, nil), errNotBindable)
	rig.Is(t, v.Bind(w.Key(), piece(verbs.BindWindows, 1), verbs.RemoteWrite, nil), errReadOnly)
}

func TestRebindingRevokesBeforeItWaits(t *testing.T) {
	table := new(Table)
	v, other, e, w := newView(table, 1, 1), newView(table, 1, 2), addRegion(table, 0, allAccess), addWindow(table, DomainWindow)
	old, on := verbs.Remote{Key: w.Key()}, verbs.Piece{Len: 8, Key: e.Key()}
	rig.Is(t, v.Bind(old.Key, on, verbs.RemoteRead, func() {}), nil)
	wantFault(t, other, old, 8, verbs.RemoteRead, Allowed)

	waited := false
	rig.Is(t, v.Bind(old.Key^1, verbs.Piece{}, 0, func() {
		waited = true
		wantFault(t, other, old, 8, verbs.RemoteRead, WrongKey)
		if table.Remove(e) {
			t.Error("the region was let go while it might be in use")
		}
	}), nil)
	if !waited || !table.Remove(e) {
		t.Error("unbinding didn't wait, or kept the region")
	}
}

func TestConcurrentBindsTakeTurns(t *testing.T) {
	table := new(Table)
	v, other, e, w := newView(table, 1, 1), newView(table, 1, 2), addRegion(table, 0, allAccess), addWindow(table, DomainWindow)
	on, second := verbs.Piece{Len: 8, Key: e.Key()}, make(chan error)
	rig.Is(t, v.Bind(w.Key()^1, on, verbs.RemoteRead, func() {
		waiting := make(chan struct{})
		go func() {
			second <- other.Bind(w.Key()^2, on, verbs.RemoteRead, sync.OnceFunc(func() { close(waiting) }))
		}()
		<-waiting
	}), nil)
	rig.Is(t, <-second, nil)
	wantFault(t, v, verbs.Remote{Key: w.Key() ^ 2}, 8, verbs.RemoteRead, Allowed)
	if got := table.BoundTo(w); got != e.Key() {
		t.Errorf("the window is bound to %#x, want %#x", got, e.Key())
	}
}

func TestEntryKnowsItsUsers(t *testing.T) {
	table := new(Table)
	first, second := newView(table, 1, 2), newView(table, 1, 3)
	for name, use := range map[string]func(*View, *Entry){
		"local":  func(v *View, e *Entry) { v.Local(verbs.Piece{Len: 1, Key: e.Key()}, 0) },
		"remote": func(v *View, e *Entry) { v.Remote(verbs.Remote{Key: e.Key()}, 1, verbs.RemoteRead) },
	} {
		e := addRegion(table, 0, allAccess)
		got := []Users{e.Users()}
		for _, v := range []*View{first, first, second, first} {
			use(v, e)
			got = append(got, e.Users())
		}
		if want := []Users{Nobody, 2, 2, Everybody, Everybody}; !slices.Equal(got, want) {
			t.Errorf("%s: the users are %v in turn, want %v", name, got, want)
		}
	}
	e, w := addRegion(table, 0, allAccess), addWindow(table, DomainWindow)
	if err := first.Bind(w.Key(), verbs.Piece{Len: 1, Key: e.Key()}, verbs.RemoteRead, func() {}); err != nil || e.Users() != Everybody {
		t.Errorf("under a window, the users are %v (%v), want everybody", e.Users(), err)
	}
}
