package darter_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// streamHolds is the most that waits for a stream's reader, and streamTakes what a stream
// accepts in any case.
const streamHolds, streamTakes = 4 << 20, 3 << 20

func listenForStreams(t testing.TB, options darter.Options) net.Listener {
	t.Helper()
	ln, err := open(t, options).ListenStream(anyPort(t))
	rig.Check(t, err)
	return ln
}

// streamPair connects two new nodes. A call that hangs ends by its deadline.
func streamPair(t testing.TB, options darter.Options) (client, server *darter.Stream) {
	t.Helper()
	ln := listenForStreams(t, options)
	dialled, err := open(t, options).DialStream(rig.Context(t), ln.Addr().String())
	rig.Check(t, err)
	accepted, err := ln.Accept()
	rig.Check(t, err)
	late := time.Now().Add(rig.Patience)
	rig.Check(t, dialled.SetDeadline(late), accepted.SetDeadline(late), ln.Close())
	return dialled.(*darter.Stream), accepted.(*darter.Stream)
}

func writeAndClose(conn net.Conn, b []byte) error {
	_, err := conn.Write(b)
	return errors.Join(err, conn.Close())
}

// readToEOF checks all that is left of a stream.
func readToEOF(t testing.TB, r io.Reader, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(r, got)
	rig.Check(t, err)
	same(t, got, want)
	if n, err := r.Read(make([]byte, 1)); n != 0 || err != io.EOF {
		t.Fatalf("at the end, Read returns %d and %v", n, err)
	}
}

func isOpError(t testing.TB, err error, op string, kinds ...error) {
	t.Helper()
	if e, ok := err.(*net.OpError); !ok || e.Op != op { //nolint:errorlint // users of package net assert it so
		t.Fatalf("the error is %#v, not a *net.OpError of %q", err, op)
	}
	for _, kind := range kinds {
		rig.Is(t, err, kind)
	}
}

func TestStreamIsANetConn(t *testing.T) {
	test := func(t *testing.T, options darter.Options) {
		t.Parallel() // much of it is sleep
		ln, node, ctx := listenForStreams(t, options), open(t, options), t.Context()
		nettest.TestConn(t, func() (client, server net.Conn, stop func(), err error) {
			if client, err = node.DialStream(ctx, ln.Addr().String()); err == nil {
				server, err = ln.Accept()
			}
			return client, server, func() { _, _ = client.Close(), server.Close() }, err // some are closed already
		})
	}
	onEveryPath(t, test)
	insideTLS(t, test)
	onOwnDevices(t, test)
}

func TestStreamHalfClose(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		client, server := streamPair(t, options)
		question, answer := rig.Pattern(1, 100<<10), rig.Pattern(2, streamHolds+1)
		_, err := client.Write(question)
		rig.Check(t, err, client.CloseWrite(), client.CloseWrite())
		_, err = client.Write(question)
		isOpError(t, err, "write", io.ErrClosedPipe)
		readToEOF(t, server, question)
		readToEOF(t, server, nil)

		// The answer needs credit from the end that has closed its direction.
		answered := aside(t, func() error { return writeAndClose(server, answer) })
		readToEOF(t, client, answer)
		answered()
		rig.Check(t, client.Close())
		if s := client.Stats(); s.BytesSent != uint64(len(question)) || s.BytesReceived != uint64(len(answer)) {
			t.Fatalf("the counters are %+v", s)
		}
	})
}

func TestStreamDeadlinesLoseAndRepeatNothing(t *testing.T) {
	test := func(t *testing.T, options darter.Options) {
		client, server := streamPair(t, options)
		want := rig.Pattern(3, 3*streamHolds)
		// inPieces moves all of b in calls of random sizes, under deadlines that many miss.
		inPieces := func(seed uint64, b []byte, set func(time.Time) error, move func([]byte) (int, error)) error {
			random := rand.New(rand.NewPCG(seed, 0))
			for start := time.Now(); len(b) > 0; {
				piece := b[:min(len(b), 1+random.IntN(1<<random.IntN(22)))]
				if err := set(time.Now().Add(time.Duration(random.IntN(1 << (10 + random.IntN(11)))))); err != nil {
					return err
				}
				n, err := move(piece)
				if b = b[n:]; err != nil && !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) > rig.Patience {
					return fmt.Errorf("with %d bytes to go: %w", len(b), err)
				}
			}
			return nil
		}
		// Both ends use a buffer that they spoil after each call, as its owner may.
		out, in, got := make([]byte, 2<<20), make([]byte, 2<<20), make([]byte, len(want))
		written := aside(t, func() error {
			return errors.Join(inPieces(1, want, client.SetWriteDeadline, func(b []byte) (int, error) {
				defer clear(out[:len(b)])
				return client.Write(out[:copy(out, b)])
			}), client.CloseWrite())
		})
		rig.Check(t, inPieces(2, got, server.SetReadDeadline, func(b []byte) (int, error) {
			defer clear(in[:len(b)])
			n, err := server.Read(in[:len(b)])
			return copy(b, in[:n]), err
		}))
		written()
		same(t, got, want)
		rig.Check(t, server.SetReadDeadline(time.Now().Add(rig.Patience)))
		readToEOF(t, server, nil)
	}
	onEveryPath(t, test)
	insideTLS(t, test)
	onOwnDevices(t, test)
}

func TestStreamBackPressure(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		client, server := streamPair(t, options)
		want, n := rig.Pattern(4, 2*streamHolds), 0
		interrupted := aside(t, func() (err error) {
			if n, err = client.Write(want); !os.IsTimeout(err) {
				return fmt.Errorf("a write that nobody reads took %d bytes, and ended with %w", n, err)
			}
			return nil
		})
		rig.Eventually(t, "the writer stalls", func() bool { return client.Stats().Stalls > 0 })
		rig.Check(t, client.SetWriteDeadline(time.Now()))
		if interrupted(); n < streamTakes || n > streamHolds {
			t.Fatalf("%d bytes wait for the reader", n)
		}

		// The other direction is free meanwhile.
		_, err := server.Write(want[:1000])
		rig.Check(t, err, server.CloseWrite())
		readToEOF(t, client, want[:1000])

		rig.Check(t, client.SetWriteDeadline(time.Time{}))
		written := aside(t, func() error { return writeAndClose(client, want[n:]) })
		readToEOF(t, server, want)
		written()
	})
}

func TestStreamCloseRightAfterWriteDelivers(t *testing.T) {
	test := func(t *testing.T, options darter.Options) {
		for _, n := range []int{0, 1, 70 << 10, streamTakes} {
			client, server := streamPair(t, options)
			want := rig.Pattern(5, n)
			_, err := server.Write([]byte("never read")) // which makes TCP reset a connection
			rig.Check(t, err, writeAndClose(client, want))
			readToEOF(t, server, want)
			rig.Check(t, server.Close())
		}
	}
	onEveryPath(t, test)
	insideTLS(t, test)
}

func TestStreamCloseDeliversToAPeerThatKeepsWriting(t *testing.T) {
	test := func(t *testing.T, options darter.Options) {
		client, server := streamPair(t, options)
		want, failure := rig.Pattern(6, streamTakes), make(chan error, 1)
		go func() {
			var err error
			for err == nil {
				_, err = server.Write(want[:1000])
			}
			failure <- err
		}()
		rig.Check(t, writeAndClose(client, want))
		isOpError(t, <-failure, "write", darter.ErrDisconnected)
		readToEOF(t, server, want)
	}
	onEveryPath(t, test)
	insideTLS(t, test)
}

func TestStreamCloseEndsItsCalls(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		client, server := streamPair(t, options)
		want, n := rig.Pattern(8, 2*streamHolds), 0
		read, written := make(chan error, 1), make(chan error, 1)
		go func() {
			_, err := client.Read(make([]byte, 1))
			read <- err
		}()
		go func() {
			var err error
			n, err = client.Write(want)
			written <- err
		}()
		rig.Eventually(t, "the writer stalls", func() bool { return client.Stats().Stalls > 0 })
		rig.Check(t, client.Close())
		isOpError(t, <-read, "read", net.ErrClosed, darter.ErrClosed)
		isOpError(t, <-written, "write", net.ErrClosed, darter.ErrClosed)
		readToEOF(t, server, want[:n])

		_, err := client.Read(want)
		isOpError(t, err, "read", net.ErrClosed)
		_, err = client.Write(want)
		isOpError(t, err, "write", net.ErrClosed)
		isOpError(t, client.CloseWrite(), "close", net.ErrClosed)
		isOpError(t, client.Close(), "close", net.ErrClosed)
	})
}

func TestNodeCloseEndsItsStreams(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		node := open(t, options)
		ln, err := node.ListenStream(anyPort(t))
		rig.Check(t, err)
		client, err := open(t, options).DialStream(rig.Context(t), ln.Addr().String())
		rig.Check(t, err)
		server, err := ln.Accept()
		rig.Check(t, err)
		read, accepted := make(chan error, 1), make(chan error, 1)
		go func() {
			_, err := server.Read(make([]byte, 1))
			read <- err
		}()
		go func() {
			_, err := ln.Accept()
			accepted <- err
		}()
		_, err = server.Write([]byte("last"))
		rig.Check(t, err, node.Close())
		isOpError(t, <-read, "read", net.ErrClosed)
		isOpError(t, <-accepted, "accept", net.ErrClosed, darter.ErrClosed)
		readToEOF(t, client, []byte("last"))
	})
}

func TestConcurrentStreamWritesStayWhole(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		const writers, rounds, size = 4, 5, 300<<10 + 1
		client, server := streamPair(t, options)
		var waits []func()
		for w := range writers {
			waits = append(waits, aside(t, func() (err error) {
				record := make([]byte, size)
				rig.Fill(record, byte(w))
				for i := 0; i < rounds && err == nil; i++ {
					_, err = client.Write(record)
				}
				return err
			}))
		}
		record := make([]byte, size)
		for range writers * rounds {
			_, err := io.ReadFull(server, record)
			rig.Check(t, err)
			same(t, record[1:], record[:size-1])
		}
		for _, wait := range waits {
			wait()
		}
	})
}

func TestIdleStreamOutlivesTheTimeout(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		t.Parallel()
		options.Timeout = time.Second
		client, server := streamPair(t, options)
		want := rig.Pattern(9, 2*streamHolds)
		written := aside(t, func() error { return writeAndClose(client, want) })
		time.Sleep(options.Timeout * 5 / 4) // with the reader's room used up
		readToEOF(t, server, want)
		written()
	})
}

func TestStreamAddresses(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		client, server := streamPair(t, options)
		port := func(a net.Addr) string { return a.(*net.TCPAddr).AddrPort().String() }
		if port(client.LocalAddr()) != port(server.RemoteAddr()) || port(client.RemoteAddr()) != port(server.LocalAddr()) {
			t.Fatalf("one end runs from %v to %v, and the other from %v to %v",
				client.LocalAddr(), client.RemoteAddr(), server.LocalAddr(), server.RemoteAddr())
		}
		if route := client.Route(); route.Transport != cmp.Or(options.Transport, "shm") || route.Remote.String() != port(client.RemoteAddr()) {
			t.Fatalf("the route is %+v", route)
		}
	})
}
