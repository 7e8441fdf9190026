package sys_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
)

// securePair returns an encrypted socket, and its peer.
func securePair(t *testing.T) (*sys.Socket, *tls.Conn) {
	config := rig.TLSConfig(t)
	config.ServerName = "localhost"
	near, far := tcpPair(t)
	under, peer, shaken := sys.NewUnderlay(near), tls.Client(far, config), make(chan error)
	go func() { shaken <- peer.Handshake() }()
	cipher := tls.Server(under, config)
	rig.Check(t, cipher.Handshake(), <-shaken)
	socket, err := under.TakeSocket(cipher)
	rig.Check(t, err)
	t.Cleanup(func() { socket.Close(); _ = far.Close() })
	return socket, peer
}

// Every read waits for epoll, which can't see the plaintext that the cipher holds.
func TestBufferedPlaintextKeepsTheSocketReadable(t *testing.T) {
	socket, peer := securePair(t)
	poller, err := sys.NewPoller()
	rig.Check(t, err)
	rig.Check(t, poller.Add(socket, 1))
	want, written := rig.Pattern(1, 200_000), make(chan error)
	go func() { _, err := peer.Write(want); written <- err }()

	var v sys.Vector
	var tokens [sys.PollBatch]int32
	got, random := make([]byte, len(want)), rand.New(rand.NewPCG(1, 2))
	for done := 0; done < len(got); poller.Arm(socket, 1, sys.Readable) {
		rig.Eventually(t, "the socket is readable", func() bool { return len(poller.Ready(&tokens)) > 0 })
		v.Add(got[done:min(done+1+random.IntN(5000), len(got))])
		n, err := socket.Read(&v)
		rig.Check(t, err)
		done += n
	}
	v.Add(make([]byte, 1))
	if n, err := socket.Read(&v); n != 0 || err != nil || !bytes.Equal(got, want) {
		t.Errorf("the stream arrived changed, or was followed by %d bytes and the error %v", n, err)
	}
	poller.Remove(socket)
	poller.Ready(&tokens) // the portable poller keeps an event from before the removal
	rig.Check(t, <-written, poller.Add(socket, 1))
	if len(poller.Ready(&tokens)) > 0 {
		t.Error("a drained socket is readable")
	}
	if allocations := testing.AllocsPerRun(100, func() { v.Add(got); _, _ = socket.Read(&v) }); allocations > 0 {
		t.Errorf("an empty read makes %v allocations", allocations)
	}
	rig.Check(t, poller.Close())
}

func TestEncryptedWritesAreCountedInPlaintext(t *testing.T) {
	socket, peer := securePair(t)
	stream, random := rig.Pattern(1, 32<<20), rand.New(rand.NewPCG(1, 2))
	var v sys.Vector
	written, delivered := 0, -1
	checkDelivered := func() {
		now := written - socket.Unacknowledged()
		if now < delivered || now > written {
			t.Fatalf("of %d bytes, %d had been delivered, and now %d have", written, delivered, now)
		}
		delivered = now
	}
	for socket.Committed() == 0 { // until the socket is full
		for at := written; at < written+100_000 && v.Room() > 0; {
			size := 1 << random.IntN(16)
			v.Add(stream[at : at+size])
			at += size
		}
		n, err := socket.Write(&v)
		rig.Check(t, err)
		written += n
		checkDelivered()
	}
	if delivered == written && sys.SeesAcknowledgements {
		t.Error("a full socket has nothing unacknowledged")
	}

	// All that was reported must arrive without another write.
	got := make([]byte, written)
	_, err := io.ReadFull(peer, got)
	rig.Check(t, err)
	rig.Eventually(t, "all is acknowledged", func() bool { checkDelivered(); return delivered == written })

	end, finished := written+socket.Committed(), make(chan error)
	go func() { finished <- socket.Closing().Finish(stream[end:end+10], func(io.Reader) error { return nil }) }()
	rest, err := io.ReadAll(peer)
	rig.Check(t, err, <-finished)
	if !bytes.Equal(append(got, rest...), stream[:end+10]) {
		t.Error("the stream arrived changed")
	}
}
