package object_test

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/object"
)

func TestValuesSurvive(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b end) {
		survives(t, a, b, struct{}{})
		survives(t, b, a, newModel(1, 0, 100))
		survives(t, a, b, newModel(2, large-1, large, large+1, 5<<20+3))
		survives(t, a, b, [large]byte(rig.Pattern(3, large)))
		survives(t, a, b, map[string][large]byte{string(rig.Pattern(4, large)): {1: 1}, "short": {2: 2}})

		// A long head, alone and with a large member; and more members than can be in flight.
		words := slices.Repeat([]string{"word"}, 40_000)
		survives(t, a, b, words)
		survives(t, b, a, append(words, string(rig.Pattern(5, large))))
		survives(t, a, b, slices.Collect(slices.Chunk(rig.Pattern(6, 600*large), large)))
	})
}

func TestAValueIsOneMessage(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b end) {
		survives(t, a, b, newModel(1, 1))
		survives(t, a, b, newModel(1, large, large))
		if sent, received := a.Stats().MessagesSent, b.Stats().MessagesReceived; sent != 2 || received != 2 {
			t.Errorf("%d messages were sent, and %d received", sent, received)
		}
	})
}

func TestAKeyArrivesUsable(t *testing.T) {
	a, b := pair(t, darter.Options{})
	region, err := a.node.Register([]byte("granted"))
	rig.Check(t, err)
	grant, err := region.Grant(0, 7, darter.Read)
	rig.Check(t, err)
	rig.Check(t, <-sending(t, a, []darter.Key{grant.Key()}))

	var keys []darter.Key
	rig.Check(t, object.Recv(rig.Context(t), b.Peer, tag, &keys, defaults))
	got := make([]byte, 7)
	if rig.Check(t, b.Get(rig.Context(t), got, keys[0].At(0))); string(got) != "granted" {
		t.Errorf("got %q", got)
	}
}

func TestMembersMoveBetweenAllocations(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b end) {
		const size = 3 * large
		source, err := a.node.Alloc(size)
		rig.Check(t, err)
		pool, err := b.node.Alloc(size + 2)
		rig.Check(t, err)
		copy(source.Bytes(), rig.Pattern(1, size))
		sent := sending(t, a, map[string]tensor{"w": {Data: source.Bytes()}})

		var asked []string
		var got map[string]tensor
		rig.Check(t, object.Recv(rig.Context(t), b.Peer, tag, &got, object.Options{Place: func(m object.Member) ([]byte, error) {
			asked = append(asked, fmt.Sprint(m.Path(), " ", m.Size, " ", m.Align))
			return pool.Bytes()[1:][:m.Size], nil
		}}), <-sent)
		if want := []string{`["w"].Data 98304 1`}; !slices.Equal(asked, want) {
			t.Errorf("Place was asked for %q, want %q", asked, want)
		}
		if data := got["w"].Data; &data[0] != &pool.Bytes()[1] || cap(data) != size ||
			!bytes.Equal(pool.Bytes(), slices.Concat([]byte{0}, source.Bytes(), []byte{0})) {
			t.Error("the member isn't just where it was placed")
		}
		rig.Check(t, source.Close(), pool.Close()) // which are no longer in use
	})
}

func TestConcurrentValuesOnOneTag(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b end) {
		const workers, each = 4, 25
		numbered := func(n int) model { return newModel(uint64(n), n%3*large, n%2*(large+n)) }
		ctx := rig.Context(t)
		var seen sync.Map
		var results []<-chan error
		for w := range workers {
			results = append(results, aside(func() (err error) {
				for i := 0; i < each && err == nil; i++ {
					err = object.Send(ctx, a.Peer, tag, new(numbered(w*each+i)))
				}
				return err
			}), aside(func() error {
				for range each {
					var got model
					if err := object.Recv(ctx, b.Peer, tag, &got, defaults); err != nil {
						return err
					}
					n := int(got.Saved.Unix())
					if _, twice := seen.LoadOrStore(n, true); twice || !reflect.DeepEqual(got, numbered(n)) {
						return fmt.Errorf("value %d came twice, or changed", n)
					}
				}
				return nil
			}))
		}
		for _, result := range results {
			rig.Check(t, <-result)
		}
	})
}

func TestWildcardsSeeOnlyTheProgramsMessages(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b end) {
		ctx, all, buf := rig.Context(t), darter.Match{Ignore: ^uint64(0)}, make([]byte, 64)
		var first darter.Message
		received := aside(func() (err error) {
			first, err = a.node.Recv(ctx, all, buf)
			return err
		})
		want := newModel(1, large)
		sent := sending(t, a, want)
		claim, err := b.node.Probe(ctx, all)
		rig.Check(t, err)
		var got model
		rig.Check(t, object.Take(ctx, claim, &got, defaults), <-sent)
		if claim.Tag != tag || !reflect.DeepEqual(got, want) {
			t.Error("the value or its tag has changed")
		}

		if rig.Check(t, b.Send(ctx, 99, []byte("first")), <-received); first.Tag != 99 {
			t.Errorf("the sender's wildcard got a message with tag %d", first.Tag)
		}
		if claim, err := b.node.TryProbe(all); claim != nil || err != nil {
			t.Errorf("the receiver is left with %v, %v", claim, err)
		}
	})
}

func TestAPlainReceiveEndsTheSend(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b end) {
		sent := sending(t, a, newModel(1, large))
		_, err := b.Recv(rig.Context(t), tag, make([]byte, 1024))
		rig.Check(t, err)
		rig.Is(t, <-sent, darter.ErrDeclined)
		survives(t, a, b, newModel(2, large))
	})
}

// BenchmarkTransfer has the sender and the receiver in one process.
func BenchmarkTransfer(b *testing.B) {
	values := []struct {
		name        string
		count, size int
	}{{"1x64B", 1, 64}, {"1x32KiB", 1, large}, {"64x1MiB", 64, 1 << 20}}
	for _, transport := range []string{"shm", "iwarp", "roce"} {
		for _, v := range values {
			b.Run(transport+"/"+v.name, func(b *testing.B) {
				from, to := pair(b, darter.Options{Transport: transport})
				value := slices.Collect(slices.Chunk(rig.Pattern(1, v.count*v.size), v.size))
				ctx, got := b.Context(), new([][]byte)
				b.SetBytes(int64(v.count * v.size))
				b.ReportAllocs()
				b.ResetTimer()
				sent := aside(func() (err error) {
					for i := 0; i < b.N && err == nil; i++ {
						err = object.Send(ctx, from.Peer, tag, &value)
					}
					return err
				})
				for range b.N {
					rig.Check(b, object.Recv(ctx, to.Peer, tag, got, defaults))
				}
				rig.Check(b, <-sent)
			})
		}
	}
}
