package limits

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/job"
	"github.com/darter-rdma/darter/object"
	"github.com/darter-rdma/darter/pattern"
)

func exchange(t *testing.T, sender, receiver *darter.Peer) {
	t.Helper()
	want, got := rig.Pattern(1, 100), make([]byte, 100)
	if rig.Check(t, sender.Send(rig.Context(t), 0, want), errorOf(receiver.Recv(rig.Context(t), 0, got))); !bytes.Equal(got, want) {
		t.Errorf("afterwards, a message arrives as %q", got)
	}
}

func TestNodeOptions(t *testing.T) {
	capped(t, func() {
		option := func(row string, with func(n int) darter.Options) setting {
			return setting{row, func(n int) error { return closed(darter.Open(with(n))) }, darter.ErrInvalid, darter.ErrInvalid}
		}
		d := newDuo(t, darter.Options{})
		check(t,
			option("Options.MaxPeers", func(n int) darter.Options { return darter.Options{MaxPeers: n} }),
			option("Options.UnexpectedMessages", func(n int) darter.Options { return darter.Options{UnexpectedMessages: n} }),
			option("Options.UnexpectedBytes", func(n int) darter.Options { return darter.Options{UnexpectedBytes: n} }),
			option("Sharing.HalfLife", func(n int) darter.Options {
				return darter.Options{Sharing: &darter.Sharing{HalfLife: time.Duration(n)}}
			}),
			setting{"QueueOptions.Depth", func(n int) error {
				return closed(d.client.NewQueue(darter.QueueOptions{Depth: n}))
			}, darter.ErrLimit, darter.ErrInvalid},
			setting{"SteeringOptions.Queues", func(n int) error {
				return errorOf(d.client.NewSteering(darter.SteeringOptions{Queues: n}))
			}, darter.ErrLimit, darter.ErrInvalid},
		)
		secret := documented(t, "Options.Secret")
		for _, n := range []int{secret.least - 1, secret.most + 1} {
			refused(t, "a secret", func() error { return closed(darter.Open(darter.Options{Secret: make([]byte, n)})) },
				darter.ErrInvalid, fmt.Sprint(secret.least, " to ", secret.most))
		}
		refused(t, "an endless secret", func() error { return errorOf(darter.ReadSecret("/dev/zero")) }, darter.ErrInvalid, strconv.Itoa(secret.most))
		sender, receiver := d.connect()
		exchange(t, sender, receiver)
	})
}

// Options that have no upper limit are added to other times, and must not overflow.
func TestEndlessOptions(t *testing.T) {
	capped(t, func() {
		for _, options := range []darter.Options{
			{Transport: "shm"}, {Transport: "iwarp"}, {Transport: "roce"},
			{Sharing: &darter.Sharing{Budget: math.MaxInt}},
		} {
			options.Timeout = math.MaxInt64
			sender, receiver := newDuo(t, options).connect()
			rig.Eventually(t, "the peer has a connection of its own", func() bool {
				exchange(t, sender, receiver)
				return sender.Route().Transport != "emulated"
			})
			time.Sleep(50 * time.Millisecond) // for a timer that has wrapped to fire
			exchange(t, receiver, sender)
		}
	})
}

func TestRegions(t *testing.T) {
	capped(t, func() {
		node, buf := newDuo(t, darter.Options{}).server, make([]byte, 8)
		exhaust(t, "Regions of a node", darter.ErrLimit, func() (*darter.Region, error) { return node.Register(buf) })
	})
}

func TestRemoteMemory(t *testing.T) {
	capped(t, func() {
		const size = 4096
		d, ctx, buf := newDuo(t, darter.Options{}), rig.Context(t), make([]byte, 8)
		for _, n := range []int{1 << 50, math.MaxInt} {
			refused(t, "an allocation", func() error { return closed(d.server.Alloc(n)) }, darter.ErrLimit, "memory and swap")
		}
		for _, n := range below(0) {
			refused(t, "an allocation", func() error { return closed(d.server.Alloc(n)) }, darter.ErrInvalid, "positive")
		}

		sender, receiver := d.connect()
		region := must(d.server.Alloc(size))(t)
		key := must(region.Grant(0, size, darter.Read|darter.Write|darter.Atomic))(t).Key()
		wide := pattern.MustCompile(pattern.Strided{Count: 2, Block: 4, Stride: pattern.MaxSize / 2})
		for _, n := range append(above(size), append(below(0), math.MaxInt-7)...) {
			for what, call := range map[string]func() error{
				"a grant's offset": func() error { return errorOf(region.Grant(n, 8, darter.Read)) },
				"a grant's length": func() error { return errorOf(region.Grant(8, n, darter.Read)) },
			} {
				refused(t, fmt.Sprint(what, " at ", n), call, darter.ErrInvalid, strconv.Itoa(size))
			}
			for what, call := range map[string]func() error{
				"a put":           func() error { return sender.Put(ctx, key.At(n), buf) },
				"a get":           func() error { return sender.Get(ctx, buf, key.At(n)) },
				"an atomic":       func() error { return errorOf(sender.FetchAdd(ctx, key.At(n), 1)) },
				"a patterned put": func() error { return sender.PutPattern(ctx, key.At(n), wide, buf, nil) },
			} {
				refused(t, fmt.Sprint(what, " at ", n), call, darter.ErrAccess, strconv.Itoa(size))
			}
		}
		if exchange(t, sender, receiver); !rig.HoldsOnly(region.Bytes(), 0) {
			t.Error("a refused access has changed the region")
		}
	})
}

func TestPatterns(t *testing.T) {
	capped(t, func() {
		nested := func(levels, count int) (d pattern.Description) {
			d = pattern.Contiguous{Len: 1}
			for stride := 2; levels > 0; levels-- {
				d, stride = pattern.Nested{Count: count, Stride: stride, Of: d}, stride*(2*count-1)
			}
			return d
		}
		indexes := make([]int, 2*pattern.MaxEntries)
		for row, describe := range map[string]func(n int) pattern.Description{
			"Loops of a pattern":             func(n int) pattern.Description { return nested(n, 2) },
			"Descriptions within each other": func(n int) pattern.Description { return nested(n-1, 1) },
			"Entries of a list":              func(n int) pattern.Description { return pattern.Indexed{Block: 1, Indexes: indexes[:n]} },
			"Size and extent":                func(n int) pattern.Description { return pattern.Contiguous{Len: n} },
		} {
			most := documented(t, row).most
			refused(t, row, func() error { return errorOf(pattern.Compile(describe(most + 1))) }, pattern.ErrLimit, strconv.Itoa(most))
			must(pattern.Compile(describe(most)))(t)
		}
	})
}

type link struct{ Next *link }

// A word marshals itself as text.
type word string

func (w word) MarshalText() ([]byte, error) { return []byte(w), nil }

func (w *word) UnmarshalText(text []byte) error {
	*w = word(text)
	return nil
}

func TestObjects(t *testing.T) {
	capped(t, func() {
		sender, receiver := newDuo(t, darter.Options{}).connect()
		ctx := rig.Context(t)

		most := documented(t, "Text form of a value").most
		text := word(strings.Repeat("x", most+1))
		refused(t, "a text form", func() error { return object.Send(ctx, sender, 0, &text) }, darter.ErrLimit, spellings(most)...)

		most = documented(t, "Levels of an object").most
		chain := make([]link, most/2+1)
		for i := range chain[1:] {
			chain[i].Next = &chain[i+1]
		}
		if err := object.Send(ctx, sender, 0, &chain[0]); !strings.Contains(fmt.Sprint(err), strconv.Itoa(most)) {
			t.Errorf("a list of %d links gives %v", len(chain), err)
		}

		// The members are all one slice, so the sender needs little memory for what it asks of the receiver.
		preset := leading(cells(t, "Memory for one object")[1])
		for _, size := range []int{preset + 1<<20, 4 << 30} {
			member, members := make([]byte, 1<<20), make([][]byte, size>>20)
			for i := range members {
				members[i] = member
			}
			sent := make(chan error, 1)
			go func() { sent <- object.Send(ctx, sender, 0, &members) }()
			refused(t, "an object", func() error { return object.Recv(ctx, receiver, 0, new([][]byte), object.Options{}) },
				darter.ErrLimit, strconv.Itoa(preset))
			rig.Is(t, <-sent, darter.ErrDeclined)
		}
		exchange(t, sender, receiver)
	})
}

func TestJobs(t *testing.T) {
	capped(t, func() {
		check(t, setting{"Options.JoinTimeout", func(n int) error {
			j, err := job.Join(rig.Context(t), job.Options{JoinTimeout: time.Duration(n)})
			if err == nil {
				err = j.Finish(context.Background())
			}
			return closed(j, err)
		}, darter.ErrInvalid, darter.ErrInvalid})

		most := documented(t, "Ranks").most
		for _, n := range append(above(most), below(1)...) {
			rig.Check(t, os.Setenv("RANK", "0"), os.Setenv("WORLD_SIZE", strconv.Itoa(n)))
			refused(t, "ranks", func() error { return closed(job.Join(rig.Context(t), job.Options{})) }, darter.ErrInvalid, strconv.Itoa(most))
		}
	})
}
