package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc64"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/examples/internal/exampletest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openNode(t *testing.T) *darter.Node {
	node, err := darter.Open(darter.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, node.Close()) })
	return node
}

// start runs a server until the test ends. connect makes a client of it.
func start(t *testing.T) (_ *server, connect func() *client) {
	node := openNode(t)
	store, err := newServer(node)
	must(t, err)
	listener, err := node.Listen("127.0.0.1:0")
	must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() { store.serve(t.Context(), listener) })
	t.Cleanup(serving.Wait)
	return store, func() *client {
		c, err := dial(t.Context(), openNode(t), listener.Addr().String())
		must(t, err)
		return c
	}
}

func TestRun(t *testing.T) {
	exampletest.EachTransport(t, func(t *testing.T, transport string) {
		var out strings.Builder
		if err := run(t.Context(), &out); err != nil || !strings.HasSuffix(out.String(), " reads over "+transport+"\n") {
			t.Errorf("printed %q, and returned %v", &out, err)
		}
	})
}

func TestFullTable(t *testing.T) {
	_, connect := start(t)
	c, ctx := connect(), t.Context()
	for i := range slotCount {
		must(t, c.set(ctx, strconv.Itoa(i), fmt.Sprint("value ", i)))
	}
	for i := range slotCount {
		if got, err := c.get(ctx, strconv.Itoa(i)); got != fmt.Sprint("value ", i) {
			t.Fatalf("key %d has %q, %v", i, got, err)
		}
	}
	if _, err := c.get(ctx, "absent"); !errors.Is(err, errNotFound) {
		t.Errorf("an absent key: %v", err)
	}
	for _, e := range []entry{{"one too many", ""}, {"", "no key"}, {"0", strings.Repeat("x", maxEntry)}} {
		if c.set(ctx, e.key, e.value) == nil {
			t.Errorf("stored %q", e)
		}
	}
	must(t, c.set(ctx, "0", strings.Repeat("x", maxEntry-1)))
}

// version returns a value of one letter throughout, which also sets its length.
func version(n int) string { return strings.Repeat(string(rune('a'+n%26)), 200+n%26) }

func TestReadersSeeOnlyWholeValues(t *testing.T) {
	exampletest.EachTransport(t, func(t *testing.T, _ string) {
		store, connect := start(t)
		must(t, connect().set(t.Context(), "key", version(0)))

		// Updates in the server's own loop are frequent enough to tear many reads.
		var writer, readers sync.WaitGroup
		writing, stop := context.WithCancel(t.Context())
		defer writer.Wait()
		defer stop()
		writer.Go(func() {
			for n := 0; writing.Err() == nil; n++ {
				if err := store.set(new(entry{"key", version(n)}.encode())); err != nil {
					t.Error(err)
					return
				}
				runtime.Gosched()
			}
		})
		for _, c := range []*client{connect(), connect()} {
			readers.Go(func() {
				for range 1000 {
					if got, err := c.get(t.Context(), "key"); err != nil || got == "" || got != version(int(got[0]-'a')) {
						t.Errorf("read %q, %v", got, err)
						return
					}
				}
			})
		}
		readers.Wait()
	})
}

func TestReaderWaitsOutAnUpdate(t *testing.T) {
	exampletest.EachTransport(t, func(t *testing.T, _ string) {
		store, connect := start(t)
		c, update := connect(), entry{"key", version(26)[:100] + version(1)[:100]}
		must(t, c.set(t.Context(), "key", version(0)))
		var place []byte
		for offset := range offsets("key") {
			place = store.table[offset:][:slotSize]
			break
		}

		next := update.encode()
		copy(place[slotSize/2:], next[slotSize/2:])
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		if got, err := connect().get(ctx, "key"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("half way, read %q, %v", got, err)
		}
		copy(place, next[:])
		if got, err := c.get(t.Context(), "key"); got != update.value {
			t.Errorf("afterwards, read %q, %v", got, err)
		}
	})
}

func TestEveryTearShows(t *testing.T) {
	before, after := entry{"key", version(0)}.encode(), entry{"key", version(1)}.encode()
	for from := range slotSize {
		for to := from; to <= slotSize; to++ {
			torn := before
			copy(torn[from:to], after[from:to])
			if e, err := torn.decode(); (err == nil) != (torn == before || torn == after) {
				t.Fatalf("with new bytes from %d to %d: %q, %v", from, to, e, err)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(new(entry{"key", "value"}.encode())[:])
	f.Add([]byte("checksum\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var s slot
		copy(s[:], data)
		binary.LittleEndian.PutUint64(s[:], crc64.Checksum(s[8:], crcTable))
		if e, err := s.decode(); err == nil {
			if again, err := new(e.encode()).decode(); again != e || err != nil {
				t.Errorf("%q became %q, %v", e, again, err)
			}
		}
	})
}
