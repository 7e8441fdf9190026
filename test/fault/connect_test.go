//go:build linux

package fault

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// smallQueuePairs returns queue pairs that share a completion queue.
func smallQueuePairs(t *testing.T, h *rig.Host, count int) (*rig.End, []*verbs.QP) {
	shared, qps := h.NewEnd(), make([]*verbs.QP, count)
	for i := range qps {
		qp, err := h.PD.NewQP(verbs.QPOptions{SendCQ: shared.CQ, SendDepth: 1, RecvDepth: 1})
		rig.Check(t, err)
		t.Cleanup(func() { rig.Check(t, qp.Close()) })
		qps[i] = qp
	}
	return shared, qps
}

func TestCrowdAtSmallBacklog(t *testing.T) {
	const clients = 400
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		crowd := rig.Declare(t, "crowd", func(parent *rig.Pipe) {
			address, ctx := rig.Hear[string](parent), rig.Context(t)
			shared, qps := smallQueuePairs(t, tr.host(t), clients)
			var wg sync.WaitGroup
			for i, qp := range qps {
				wg.Go(func() {
					_, err := qp.Connect(ctx, address, verbs.ConnOptions{PrivateData: []byte(strconv.Itoa(i))})
					if err == nil {
						_, err = qp.PostSend([]verbs.SendRequest{{Op: verbs.OpSend}})
					}
					if err != nil {
						t.Errorf("client %d: %v", i, err)
					}
				})
			}
			parent.Signal()
			wg.Wait()
			for range clients {
				shared.Succeed()
			}
			parent.Linger()
		})
		h := tr.host(t)
		shared, qps := smallQueuePairs(t, h, clients)
		ln := h.Listen(loopback, verbs.ListenOptions{Backlog: 2})
		peer := crowd.Start()
		rig.Tell(peer.Pipe, ln.Addr().String())
		peer.Await()
		time.Sleep(300 * time.Millisecond) // so that they pile up

		ctx, seen := rig.Context(t), make(map[string]bool)
		for _, qp := range qps {
			request, err := ln.Next(ctx)
			rig.Check(t, err)
			seen[string(request.Info().PrivateData)] = true
			_, err = qp.PostRecv([]verbs.RecvRequest{{}})
			rig.Check(t, err, request.Accept(ctx, qp, verbs.ConnOptions{}))
		}
		for range clients {
			shared.Succeed()
		}
		if len(seen) != clients {
			t.Errorf("%d different clients connected, want %d", len(seen), clients)
		}
	})
}

// declareCaller declares a role that connects to the address that it hears, and
// checks the connection.
func declareCaller(t *testing.T, tr transport) rig.Role {
	return rig.Declare(t, "caller", func(parent *rig.Pipe) {
		tr.host(t).NewEnd().Connect(rig.Hear[string](parent)).Do(rig.Probe)
	})
}

// The listener dies with the request in hand, and is replaced. The caller is frozen
// meanwhile, so that a slow replacement doesn't use up its retries.
func TestMomentaryRefusal(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		callerRole := declareCaller(t, tr)
		doomed := rig.Declare(t, "doomed", func(parent *rig.Pipe) {
			ln := tr.host(t).ListenLocally()
			rig.Tell(parent, ln.Addr().String())
			_, err := ln.Next(rig.Context(t))
			rig.Check(t, err)
			parent.Signal()
			parent.Linger()
		}).Start()
		h, caller, address := tr.host(t), callerRole.Start(), rig.Hear[string](doomed.Pipe)
		rig.Tell(caller.Pipe, address)
		doomed.Await()
		caller.Freeze()
		doomed.Kill()
		ln := h.Listen(address, verbs.ListenOptions{})
		caller.Thaw()
		h.NewEnd().Accept(ln)
		caller.Wait()
	})
}

// The client gives up before the answer, and asks again. The server answers both.
func TestRepeatedRequest(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		peer := rig.Declare(t, "impatient", func(parent *rig.Pipe) {
			end, address := tr.host(t).NewEnd(), rig.Hear[string](parent)
			ctx, giveUp := context.WithCancel(rig.Context(t))
			result := make(chan error)
			go func() {
				_, err := end.QP.Connect(ctx, address, verbs.ConnOptions{})
				result <- err
			}()
			parent.Await()
			giveUp()
			rig.Is(t, <-result, context.Canceled)
			end.Connect(address).Do(verbs.SendRequest{Op: verbs.OpSend}, rig.Probe)
		}).Start()
		h := tr.host(t)
		ln, stale, live := h.ListenLocally(), h.NewEnd(), h.NewEnd()
		rig.Tell(peer.Pipe, ln.Addr().String())
		first, err := ln.Next(rig.Context(t))
		rig.Check(t, err)
		peer.Signal()
		second, err := ln.Next(rig.Context(t))
		rig.Check(t, err)

		if err = first.Accept(rig.Context(t), stale.QP, verbs.ConnOptions{}); err == nil {
			err = stale.Failure()
		}
		live.Receive(0)
		rig.Check(t, second.Accept(rig.Context(t), live.QP, verbs.ConnOptions{}))
		rig.Is(t, err, verbs.ErrDisconnected)
		live.Succeed()
		peer.Wait()
	})
}

// The answer is sent, but the client dies without reading it, and its successor asks.
func TestLostAnswer(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		callerRole := declareCaller(t, tr)
		h := tr.host(t)
		ln, end, caller := h.ListenLocally(), h.NewEnd(), callerRole.Start()
		rig.Tell(caller.Pipe, ln.Addr().String())
		request, err := ln.Next(rig.Context(t))
		rig.Check(t, err)
		caller.Freeze()
		rig.Check(t, request.Accept(rig.Context(t), end.QP, verbs.ConnOptions{}))
		caller.Kill()
		rig.Is(t, end.Failure(), verbs.ErrDisconnected)

		reset(t, end)
		caller = callerRole.Start()
		rig.Tell(caller.Pipe, ln.Addr().String())
		end.Accept(ln)
		caller.Wait()
	})
}

// reset makes an end ready to connect again.
func reset(t *testing.T, end *rig.End) {
	t.Helper()
	for _, state := range []verbs.State{verbs.StateReset, verbs.StateInit} {
		rig.Check(t, end.QP.Modify(verbs.QPAttrs{State: state}, verbs.AttrState))
	}
}

// stranger connects to a listener, and says something that isn't a request.
func stranger(t *testing.T, tr transport, ln *verbs.Listener, words []byte) net.Conn {
	t.Helper()
	conn, err := tr.dial(ln.Addr().String())
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, conn.Close()) })
	if len(words) > 0 {
		_, _ = conn.Write(words) // it may have been dropped already
	}
	return conn
}

func awaitDrop(t *testing.T, conn net.Conn) {
	t.Helper()
	rig.Check(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("a stranger wasn't dropped")
	}
}

func wantNoRequest(t *testing.T, ln *verbs.Listener) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := ln.Next(ctx)
	rig.Is(t, err, context.DeadlineExceeded)
}

func TestStrangersAreDropped(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		h := tr.host(t)
		ln := h.Listen(loopback, verbs.ListenOptions{HandshakeTimeout: 100 * time.Millisecond})
		var strangers []net.Conn
		for _, words := range [][]byte{
			nil, {0}, []byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"), rig.Pattern(1, 4096),
			[]byte("MPA ID Req Frame"), []byte("MPA ID Req Frame\x00\x02\xff\xff"), []byte("darter-shm"),
		} {
			strangers = append(strangers, stranger(t, tr, ln, words))
		}
		if tr.unconnected { // there is nothing to hang up, and the silent one has left no trace
			rig.Eventually(t, "their packets are counted", func() bool { return counters(t, h)["dropped_malformed"] == uint64(len(strangers)-1) })
			strangers = nil
		}
		for _, conn := range strangers {
			awaitDrop(t, conn)
		}
		wantNoRequest(t, ln)
	})
}

// There are more silent clients than a listener greets at once, and their deadline
// is far off, so the real one gets in only by displacing them.
func TestStrangersHoldUpNobody(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		caller := declareCaller(t, tr).Start()
		h := tr.host(t)
		ln := h.Listen(loopback, verbs.ListenOptions{HandshakeTimeout: time.Hour})
		for i := range uint64(400) {
			stranger(t, tr, ln, nil)
			if i%10 == 0 {
				stranger(t, tr, ln, rig.Pattern(i, 100))
			}
		}
		rig.Tell(caller.Pipe, ln.Addr().String())
		h.NewEnd().Accept(ln)
		caller.Wait()
		wantNoRequest(t, ln)
	})
}

func TestFrozenListener(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		peer := declareServer(t, tr, "server", offerSize).Start()
		address := rig.Hear[offer](peer.Pipe).Address
		peer.Freeze()
		ctx, cancel := context.WithTimeout(t.Context(), shortTimeout)
		defer cancel()
		_, err := tr.host(t).NewEnd().QP.Connect(ctx, address, verbs.ConnOptions{})
		if rig.Is(t, err, context.DeadlineExceeded); !strings.Contains(err.Error(), address) || !strings.Contains(err.Error(), "; check ") {
			t.Errorf("the error %q lacks the address or a cure", err)
		}
		peer.Kill()
	})
}
