package sys_test

import (
	"io"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
)

func tcpPair(t *testing.T) (_, _ *net.TCPConn) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	near, err := net.Dial("tcp", ln.Addr().String())
	rig.Check(t, err)
	far, err := ln.Accept()
	rig.Check(t, err, ln.Close())
	return near.(*net.TCPConn), far.(*net.TCPConn)
}

// socketPair returns a socket, and its peer.
func socketPair(t *testing.T) (*sys.Socket, *net.TCPConn) {
	near, far := tcpPair(t)
	socket, err := sys.TakeSocket(near)
	rig.Check(t, err)
	t.Cleanup(func() { socket.Close(); _ = far.Close() })
	return socket, far
}

// A running poller passes on its events until the test ends.
type running struct {
	*sys.Poller
	t      *testing.T
	events chan int32
}

func runPoller(t *testing.T) running {
	poller, err := sys.NewPoller()
	rig.Check(t, err)
	p, done := running{poller, t, make(chan int32, 1024)}, make(chan struct{})
	go func() {
		defer close(done)
		p.Run(func() {
			var buf [sys.PollBatch]int32
			for tokens := p.Ready(&buf); len(tokens) > 0; tokens = p.Ready(&buf) {
				for _, token := range tokens {
					p.events <- token
				}
			}
		})
	}()
	t.Cleanup(func() { rig.Check(t, p.Close()); <-done })
	return p
}

// want waits for events, in any order, and then for the alarm, to see that no other comes.
func (p running) want(tokens ...int32) {
	p.t.Helper()
	for _, wanted := range [][]int32{tokens, {sys.AlarmToken}} {
		if slices.Contains(wanted, sys.AlarmToken) {
			p.SetAlarm(time.Hour)
			p.SetAlarm(10 * time.Millisecond)
		}
		var got []int32
		for range wanted {
			select {
			case token := <-p.events:
				got = append(got, token)
			case <-time.After(rig.Patience):
				p.t.Fatalf("the events are only %v, want %v", got, wanted)
			}
		}
		if slices.Sort(got); !slices.Equal(got, wanted) {
			p.t.Fatalf("the events are %v, want %v", got, wanted)
		}
	}
}

func transfer(move func(*sys.Vector) (int, error), b []byte) (int, error) {
	var v sys.Vector
	v.Add(b)
	return move(&v)
}

func TestPollerGivesOneEventForEachArming(t *testing.T) {
	socket, peer := socketPair(t)
	p := runPoller(t)
	rig.Check(t, p.Add(socket, 7))
	p.want()
	p.Arm(socket, 7, sys.Readable|sys.Writable) // while it is armed for less
	p.want(7)
	_, err := peer.Write([]byte("ab"))
	rig.Check(t, err)
	p.want()
	for range 2 { // what is left unread counts again
		p.Arm(socket, 7, sys.Readable)
		p.want(7)
		if n, err := transfer(socket.Read, make([]byte, 1)); n != 1 || err != nil {
			t.Fatalf("read %d bytes, with the error %v", n, err)
		}
	}
	p.Arm(socket, 7, sys.Readable)
	p.want()
	rig.Check(t, peer.Close())
	p.want(7)
	_, err = transfer(socket.Read, make([]byte, 1))
	rig.Is(t, err, io.EOF)
}

func TestPollerMissesNothingThatCameWhileASocketWasWithdrawn(t *testing.T) {
	socket, peer := socketPair(t)
	p := runPoller(t)
	rig.Check(t, p.Add(socket, 7))
	for round := range 3 {
		_, err := peer.Write([]byte("a"))
		rig.Check(t, err)
		if round > 0 && !p.Arm(socket, 7, sys.Readable) {
			t.Fatal("the socket can't be armed")
		}
		p.want(7)
		if n, err := transfer(socket.Read, make([]byte, 1)); n != 1 || err != nil {
			t.Fatalf("read %d bytes, with the error %v", n, err)
		}
		p.Withdraw(socket)
		p.Withdraw(socket)
	}
	p.Remove(socket)
	p.want()

	rig.Check(t, p.Add(socket, 8))
	if !p.Arm(socket, 8, sys.Writable) {
		t.Fatal("the socket can't be armed after it was added again")
	}
	p.want(8)
	p.Remove(socket)
}

func TestPollerTellsOfRoomAndOfAReset(t *testing.T) {
	socket, peer := socketPair(t)
	p := runPoller(t)
	rig.Check(t, p.Add(socket, 1))
	var written int64
	for n, chunk := 1, make([]byte, 256<<10); n > 0; written += int64(n) {
		var err error
		n, err = transfer(socket.Write, chunk)
		rig.Check(t, err)
	}
	p.Arm(socket, 1, sys.Readable|sys.Writable)
	_, err := io.CopyN(io.Discard, peer, written)
	rig.Check(t, err)
	p.want(1)

	p.Arm(socket, 1, sys.Readable)
	rig.Check(t, peer.SetLinger(0), peer.Close())
	p.want(1)
	_, readErr := transfer(socket.Read, make([]byte, 1))
	if _, writeErr := transfer(socket.Write, make([]byte, 1)); !sys.PeerGone(readErr) || !sys.PeerGone(writeErr) {
		t.Errorf("after a reset, reading gives %v, and writing %v", readErr, writeErr)
	}
}

func TestPollerWithMoreEventsThanABatch(t *testing.T) {
	var tokens []int32
	var peers []*net.TCPConn
	var sockets []*sys.Socket
	for i := range int32(sys.PollBatch + 8) {
		socket, peer := socketPair(t)
		tokens, sockets, peers = append(tokens, i+1), append(sockets, socket), append(peers, peer)
	}
	p := runPoller(t)
	for i, socket := range sockets {
		rig.Check(t, p.Add(socket, tokens[i]))
	}
	p.Remove(sockets[0])
	for _, peer := range peers[:len(peers)-1] { // the last is still armed when the poller closes
		rig.Check(t, peer.CloseWrite())
	}
	p.want(tokens[1 : len(tokens)-1]...)
}

func TestErrorNumbersHaveTheirNamesFromPOSIX(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	rig.CloseAtEnd(t, ln)
	_, taken := net.Listen("tcp", ln.Addr().String())
	_, foreign := net.Listen("tcp", "198.51.100.77:0")
	if !sys.IsErrno(taken, syscall.EADDRINUSE) || !sys.IsErrno(foreign, syscall.EADDRNOTAVAIL) || sys.IsErrno(taken, syscall.EADDRNOTAVAIL) {
		t.Errorf("the errors aren't told apart: %v, and %v", taken, foreign)
	}
}

func TestElapsedMovesInSmallSteps(t *testing.T) {
	rig.Eventually(t, "the clock takes a step of less than 50 µs", func() bool {
		start, now := sys.Elapsed(), time.Duration(0)
		for now <= start {
			now = sys.Elapsed()
		}
		return now-start < 50*time.Microsecond
	})
}
