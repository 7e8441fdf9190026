package neighbour

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/wire/ipoib"
)

var (
	own, other = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	kinds      = map[ipoib.Kind]string{ipoib.Question: "ask", ipoib.Answer: "answer", ipoib.Announcement: "announce"}
)

// A bench is a table in virtual time, and the host that notes what it does.
type bench struct {
	*Table
	t            *testing.T
	now          time.Time
	busy, broken bool
	notes        []string
}

func newBench(t *testing.T) *bench {
	b := &bench{t: t, now: time.Unix(1e9, 0)}
	b.Table = NewTable(b)
	b.SetAddresses([]netip.Prefix{netip.PrefixFrom(own, 24)}, b.now)
	b.wait(time.Minute).want("announce to all", "announce to all", "announce to all")
	return b
}

func (b *bench) Send(m ipoib.Message) {
	to := "all"
	if m.Unicast() {
		to = fmt.Sprint(m.To.QPN)
	}
	b.notes = append(b.notes, kinds[m.Kind]+" to "+to)
}

func (b *bench) Bind(_ netip.Addr, p Peer) bool {
	b.notes = append(b.notes, fmt.Sprint("bind ", p.Link.QPN))
	return !b.broken
}

func (b *bench) Unbind(netip.Addr)                   { b.notes = append(b.notes, "unbind") }
func (b *bench) Used(netip.Addr) bool                { return b.busy }
func (b *bench) Conflict(netip.Addr, ipoib.LinkAddr) { b.notes = append(b.notes, "conflict") }

func (b *bench) wait(d time.Duration) *bench {
	for range d / TickEvery {
		if b.now = b.now.Add(TickEvery); !b.Idle() {
			b.Tick(b.now)
		}
	}
	return b
}

func (b *bench) hear(kind ipoib.Kind, sender netip.Addr, qpn uint32) *bench {
	b.take(&ipoib.Message{Kind: kind, Sender: sender, Target: own, From: ipoib.LinkAddr{QPN: qpn}})
	return b
}

func (b *bench) take(m *ipoib.Message) {
	foreseen, before := b.Binds(m, 0, 0), len(b.notes)
	if b.Take(m, 0, 0, b.now); foreseen != slices.Contains(b.notes[before:], fmt.Sprint("bind ", m.From.QPN)) {
		b.t.Errorf("Binds is %v for %+v, but it did %q", foreseen, m, b.notes[before:])
	}
}

func (b *bench) want(notes ...string) {
	b.t.Helper()
	if !slices.Equal(b.notes, notes) {
		b.t.Fatalf("it did [%s], want [%s]", strings.Join(b.notes, "; "), strings.Join(notes, "; "))
	}
	b.notes = nil
}

// meet returns a bench that knows the other at the queue pair 7.
func meet(t *testing.T) *bench {
	b := newBench(t)
	b.Want(other, b.now)
	b.Want(other, b.now)
	b.hear(ipoib.Answer, other, 7).want("ask to all", "bind 7")
	return b
}

func TestSearchFails(t *testing.T) {
	b := newBench(t)
	b.Want(other, b.now)
	if b.wait(Patience).want("ask to all", "ask to all", "ask to all"); !b.Idle() {
		t.Error("the entry is left")
	}
}

func TestUnusedEntryAges(t *testing.T) {
	b := meet(t)
	b.wait(kept - TickEvery).want()
	if b.wait(TickEvery).want("unbind"); !b.Idle() {
		t.Error("the entry is left")
	}
}

func TestUsedEntryIsConfirmed(t *testing.T) {
	b := meet(t)
	b.busy = true
	for range 2 * kept / trusted {
		b.wait(trusted).want("ask to 7")
		b.hear(ipoib.Answer, other, 0).want() // IPv6 lets it leave the address out
	}
	b.wait(trusted).hear(ipoib.Announcement, other, 7) // which doesn't show that packets get there
	b.wait(retry+Patience).want("ask to 7", "ask to all", "ask to all", "ask to all", "unbind")
}

func TestRestart(t *testing.T) {
	b := meet(t)
	b.hear(ipoib.Announcement, other, 8).want("bind 8")
	b.hear(ipoib.Question, other, 9).want("bind 9", "answer to 9")
	b.busy = true // and this time its announcements are lost
	b.wait(presumed+retry).want("ask to 9", "ask to all")
	b.hear(ipoib.Answer, other, 10).wait(trusted - TickEvery).want("bind 10")
}

func TestWhatIsNotLearnt(t *testing.T) {
	b, third := meet(t), other.Next()
	b.hear(ipoib.Announcement, third, 5).hear(ipoib.Answer, third, 5).want()
	b.take(&ipoib.Message{Kind: ipoib.Question, Sender: third, Target: other, From: ipoib.LinkAddr{QPN: 5}})
	b.take(&ipoib.Message{Kind: ipoib.Answer, Sender: other, From: ipoib.LinkAddr{QPN: 5}, Weak: true})
	b.want()
	b.hear(ipoib.Question, third, 0).want("ask to all")
	b.broken = true
	b.hear(ipoib.Question, other, 5).want("bind 5", "answer to 7")
}

func TestAnswerToAnotherConfirmsNothing(t *testing.T) {
	b := meet(t)
	b.busy = true
	b.wait(trusted).take(&ipoib.Message{Kind: ipoib.Answer, Sender: other, Target: netip.IPv4Unspecified(), From: ipoib.LinkAddr{QPN: 7}})
	b.wait(retry).want("ask to 7", "ask to all")
}

func TestProbesAreAnswered(t *testing.T) {
	b, own6 := newBench(t), netip.MustParsePrefix("2001:db8::1/64")
	b.hear(ipoib.Question, netip.IPv4Unspecified(), 5).want("answer to all")
	b.SetAddresses([]netip.Prefix{own6}, b.now)
	b.want("announce to all")
	b.take(&ipoib.Message{Kind: ipoib.Question, Sender: netip.IPv6Unspecified(), Target: own6.Addr()})
	if b.want("announce to all"); len(b.entries) > 0 {
		t.Error("a probe has left an entry")
	}
}

func TestConflict(t *testing.T) {
	b := newBench(t)
	b.hear(ipoib.Announcement, own, 5).hear(ipoib.Announcement, own, 5).want("conflict", "announce to all")
	b.wait(defendEvery).hear(ipoib.Question, own, 5).want("conflict", "announce to all")
}

func TestAddressesChange(t *testing.T) {
	b, second := newBench(t), netip.MustParsePrefix("198.51.100.1/24")
	b.SetAddresses([]netip.Prefix{netip.PrefixFrom(own, 24), second}, b.now)
	b.want("announce to all")
	for addr, want := range map[string]string{"198.51.100.9": "198.51.100.1", "203.0.113.9": "192.0.2.1", "2001:db8::9": "::"} {
		if got := b.sourceFor(netip.MustParseAddr(addr)); got.String() != want {
			t.Errorf("%s is sought from %v", addr, got)
		}
	}
	b.SetAddresses([]netip.Prefix{second}, b.now)
	b.hear(ipoib.Question, other, 5).want()
}

func TestAddressReturns(t *testing.T) {
	b := newBench(t)
	b.SetAddresses(nil, b.now)
	b.hear(ipoib.Question, other, 5).hear(ipoib.Announcement, own, 5).want()
	b.SetAddresses([]netip.Prefix{netip.PrefixFrom(own, 24)}, b.now)
	b.wait(time.Minute).want("announce to all", "announce to all", "announce to all")
}

func TestScanIsPaced(t *testing.T) {
	const lasts = 10 * time.Second
	b, addr := meet(t), other
	b.wait(retry)
	for range lasts / TickEvery {
		for range MaxEntries {
			addr = addr.Next()
			b.Want(addr, b.now)
		}
		if b.wait(TickEvery); len(b.entries) > MaxEntries/4 {
			t.Fatalf("there are %d entries", len(b.entries))
		}
	}
	b.wait(Patience)
	if want := broadcasts * (searchBurst + int((lasts-TickEvery)/searchEvery)); len(b.notes) != want || !b.entries[other].bound {
		t.Errorf("%d broadcasts, want %d", len(b.notes), want)
	}
}

func TestFullTableSparesSearches(t *testing.T) {
	b, addr := newBench(t), other
	for range MaxEntries {
		addr = addr.Next()
		b.hear(ipoib.Question, addr, 5)
	}
	b.notes = nil
	b.Want(other, b.now)
	b.Want(addr.Next(), b.now)
	b.hear(ipoib.Answer, other, 7).want("unbind", "ask to all", "unbind", "ask to all", "bind 7")
}
