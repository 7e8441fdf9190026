//go:build linux

package filecopy

import (
	"context"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

func eachTransport(t *testing.T, test func(*testing.T, *station)) {
	for _, transport := range []string{"shm", "iwarp", "roce"} {
		t.Run(transport, func(t *testing.T) { test(t, newStation(t, transport)) })
	}
}

// A station is a node that listens, and one that may call it.
type station struct {
	t                *testing.T
	transport        string
	sender, receiver *darter.Node
	listener         *darter.Listener
	dropped          chan error
}

func newStation(t *testing.T, transport string) *station {
	open := func() *darter.Node {
		node, err := darter.Open(darter.Options{Transport: transport})
		rig.Check(t, err)
		t.Cleanup(func() { rig.Check(t, node.Close()) })
		return node
	}
	s := &station{t: t, transport: transport, sender: open(), receiver: open(), dropped: make(chan error, maxCallers)}
	var err error
	s.listener, err = s.receiver.Listen("127.0.0.1:0")
	rig.Check(t, err)
	return s
}

// receive starts a receiver, and returns a function that waits for its outcome.
func (s *station) receive(ctx context.Context, dir string, progress Progress) func() error {
	to, outcome := destination(s.t, dir, false), make(chan error, 1)
	go func() {
		peer, err := Accept(ctx, s.listener, func(err error) { s.dropped <- err })
		if err == nil {
			_, err = Receive(ctx, s.receiver, peer, to, progress)
		}
		outcome <- err
	}()
	return func() error { return <-outcome }
}

func (s *station) send(ctx context.Context, source *Source, progress Progress) (Result, error) {
	return Send(ctx, s.sender, s.listener.Addr().String(), source, progress)
}

// wantFailure checks that both ends fail for one cause, and name each other.
func (s *station) wantFailure(source *Source, dir string, cause error, parts ...string) {
	s.t.Helper()
	received := s.receive(rig.Context(s.t), dir, nil)
	_, err := s.send(rig.Context(s.t), source, nil)
	rig.Is(s.t, err, cause, append(parts, s.listener.Addr().String())...)
	rig.Is(s.t, received(), cause, append(parts, "127.0.0.1:")...)
}

// call connects a peer that the test speaks for.
func (s *station) call() *darter.Peer {
	peer, err := s.sender.Dial(rig.Context(s.t), s.listener.Addr().String())
	rig.Check(s.t, err)
	return peer
}

func TestTransfer(t *testing.T) {
	eachTransport(t, func(t *testing.T, s *station) {
		from, to := oddTree(t), t.TempDir()
		unlockAtEnd(t, to)
		rig.Check(t, os.WriteFile(from+"/more than the ring", rig.Pattern(2, 2*chunks*chunkSize+1), 0o644))
		var sentBytes, receivedBytes int64
		received := s.receive(rig.Context(t), to, func(done, _ int64) { receivedBytes = done })
		source := scanAll(t, from)
		result, err := s.send(rig.Context(t), source, func(done, _ int64) { sentBytes = done })
		rig.Check(t, err)
		wantSame(t, from, to) // the sender's success alone promises it
		rig.Check(t, received())
		if result.Totals != source.Totals() || result.Route.Transport != s.transport ||
			sentBytes != result.Bytes || receivedBytes != result.Bytes {
			t.Errorf("sent %d bytes and received %d, with the result %+v", sentBytes, receivedBytes, result)
		}
	})
}

func TestStreamEndsAtEveryPlaceAroundAChunk(t *testing.T) {
	s := newStation(t, "shm")
	for _, size := range []int{0, chunkSize - 9, chunkSize - 8, chunkSize - 7, chunkSize - 1, chunkSize, chunkSize + 1} {
		from, to := plant(t, "f="+string(rig.Pattern(3, size))), t.TempDir()
		received := s.receive(rig.Context(t), to, nil)
		_, err := s.send(rig.Context(t), scanAll(t, from), nil)
		rig.Check(t, err, received())
		wantSame(t, from, to)
	}
}

func TestBothEndsLearnTheCause(t *testing.T) {
	eachTransport(t, func(t *testing.T, s *station) {
		to := plant(t, "taken=old")
		s.wantFailure(scanAll(t, plant(t, "free=new", "taken=new")), to, ErrExists, `"taken"`, "--force")

		climbing := &Source{manifest: manifest{entries: []entry{{kind: kindFile, name: "../f"}}}}
		s.wantFailure(climbing, to, ErrUnsafePath, `"../f"`)

		from := plant(t, "d/a=1", "d/b=2")
		source := scanAll(t, from)
		rig.Check(t, os.Truncate(from+"/d/b", 0))
		s.wantFailure(source, to, ErrChanged, `d/b"`)
		wantItems(t, to, "taken=old")
	})
}

func TestBadData(t *testing.T) {
	eachTransport(t, func(t *testing.T, s *station) {
		for _, c := range []struct {
			data []byte
			want error
		}{
			{[]byte("1" + "checksum"), ErrChecksum},
			{nil, ErrProtocol},
			{make([]byte, chunkSize+1), ErrProtocol},
		} {
			ctx, to := rig.Context(t), t.TempDir()
			received, peer := s.receive(ctx, to, nil), s.call()
			rig.Check(t, peer.Send(ctx, tagControl, encodeControl(codeHello)), hear(ctx, peer, codeOK),
				peer.Send(ctx, tagData, encode(entry{kind: kindFile, name: "f", size: 1})), hear(ctx, peer, codeOK))
			_ = peer.Send(ctx, tagData, c.data) // may be refused
			rig.Is(t, hear(ctx, peer, codeOK), c.want)
			rig.Check(t, peer.Close())
			rig.Is(t, received(), c.want)
			wantItems(t, to)
		}
	})
}

func TestStrangersHoldUpNobody(t *testing.T) {
	eachTransport(t, func(t *testing.T, s *station) {
		ctx, from, to := rig.Context(t), plant(t, "f=1"), t.TempDir()
		received := s.receive(ctx, to, nil)
		s.call() // and stay silent
		for hello, want := range map[string]error{magic + "\x00\x02\x00": ErrVersion, "hello?": ErrProtocol} {
			peer := s.call()
			rig.Check(t, peer.Send(ctx, tagControl, []byte(hello)))
			rig.Is(t, hear(ctx, peer, codeOK), want)
			rig.Is(t, <-s.dropped, want, "127.0.0.1:")
			rig.Check(t, peer.Close())
		}
		_, err := s.send(ctx, scanAll(t, from), nil)
		rig.Check(t, err, received())
		wantSame(t, from, to)
	})
}

// The receiver here takes all the data, and then hangs up or gives its last word.
func TestSenderNeedsConfirmation(t *testing.T) {
	eachTransport(t, func(t *testing.T, s *station) {
		for last, want := range map[string]error{"": darter.ErrDisconnected, magic + "\x00\x02\x01": ErrVersion} {
			ctx, source, sent := rig.Context(t), scanAll(t, plant(t, "f=1")), make(chan error)
			go func() {
				_, err := s.send(ctx, source, nil)
				sent <- err
			}()
			peer, err := Accept(ctx, s.listener, nil)
			rig.Check(t, err)
			for range 2 {
				rig.Check(t, peer.Send(ctx, tagControl, encodeControl(codeOK)))
				_, err = peer.Recv(ctx, tagData, make([]byte, chunkSize))
				rig.Check(t, err)
			}
			if last != "" {
				rig.Check(t, peer.Send(ctx, tagControl, []byte(last)))
			}
			_ = peer.Close()
			rig.Is(t, <-sent, want)
		}
	})
}

func TestConfirmationOutlastsTheLink(t *testing.T) {
	eachTransport(t, func(t *testing.T, s *station) {
		ctx, l := rig.Context(t), newLink(rig.Context(t), s.call(), 2)
		r, err := newRing(s.sender, l)
		rig.Check(t, err)
		defer r.close()
		defer l.close(nil)
		out := &outbound{ring: r}
		_, err = out.Write([]byte("the last bytes"))
		rig.Check(t, err, out.post())

		receiver, err := s.listener.Accept(ctx)
		rig.Check(t, err)
		_, err = receiver.Recv(ctx, tagData, make([]byte, chunkSize))
		rig.Check(t, err, receiver.Send(ctx, tagControl, encodeControl(codeOK)), receiver.Close())
		<-l.ctx.Done()
		rig.Check(t, confirm(l, out))
		rig.Is(t, confirm(l, out), darter.ErrDisconnected)
	})
}

// With no file to wait for, the receiver is done before the sender asks.
func TestReceiverFinishesFirst(t *testing.T) {
	eachTransport(t, func(t *testing.T, s *station) {
		from, to := plant(t, "d/l->x"), t.TempDir()
		received := s.receive(rig.Context(t), to, nil)
		_, err := s.send(rig.Context(t), scanAll(t, from), func(_, _ int64) { rig.Check(t, received()) })
		rig.Check(t, err)
		wantSame(t, from, to)
	})
}

func TestSilentPort(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	defer func() { _ = silent.Close() }()
	_, err = dial(rig.Context(t), newStation(t, "iwarp").sender, silent.Addr().String(), 20*time.Millisecond)
	rig.Is(t, err, darter.ErrTimeout, silent.Addr().String(), "no greeting within 20ms")
}

func TestInterruption(t *testing.T) {
	from := plant(t, "d/a=1", "d/b=")
	rig.Check(t, os.Truncate(from+"/d/b", 8*chunks*chunkSize))
	eachTransport(t, func(t *testing.T, s *station) {
		for _, atSender := range []bool{true, false} {
			to, sending, receiving := t.TempDir(), rig.Context(t), rig.Context(t)
			interrupted, interrupt := context.WithCancel(rig.Context(t))
			midway := func(done, _ int64) {
				if done > 2*chunks*chunkSize {
					interrupt()
				}
			}
			var sent, arrived Progress
			if atSender {
				sending, sent = interrupted, midway
			} else {
				receiving, arrived = interrupted, midway
			}
			received := s.receive(receiving, to, arrived)
			_, err := s.send(sending, scanAll(t, from), sent)
			rig.Is(t, err, ErrInterrupted)
			rig.Is(t, received(), ErrInterrupted)
			wantItems(t, to)
		}
	})
}

func TestFullDisk(t *testing.T) {
	confined := rig.Declare(t, "confined", func(*rig.Pipe) {
		to := t.TempDir()
		rig.Check(t, syscall.Mount("small", to, "tmpfs", 0, "size=1m"))
		defer func() { rig.Check(t, syscall.Unmount(to, syscall.MNT_DETACH)) }()
		source := scanAll(t, plant(t, "d/a=1", "d/b="+string(make([]byte, 2*chunks*chunkSize))))
		for _, transport := range []string{"shm", "iwarp", "roce"} {
			s := newStation(t, transport)
			s.wantFailure(source, to, ErrDiskFull, "bytes are needed")
			wantItems(t, to)

			rig.Check(t, os.Mkdir(to+"/d", 0o755))
			s.wantFailure(source, to, ErrDiskFull, "bytes are needed")
			rig.Check(t, os.Remove(to+"/d"))
		}
		kib := func(n int) string { return string(make([]byte, n<<10)) }
		admit := func(items ...string) error {
			return destination(t, to, true).admit(t.Context(), &scanAll(t, plant(t, items...)).manifest)
		}

		// The disk fills after the check.
		err := copyLocally(t, scanAll(t, plant(t, "f="+kib(600))), destination(t, to, false), func(*tape) {
			rig.Check(t, os.WriteFile(to+"/a", []byte(kib(600)), 0o644))
		})
		rig.Is(t, err, ErrDiskFull, `write "f"`)

		// A file that is replaced makes room, but not for its own successor.
		rig.Check(t, admit("a=1", "b="+kib(600)))
		rig.Is(t, admit("a="+kib(600)), ErrDiskFull)

		// A folder that is a mount has space of its own.
		rig.Check(t, os.Mkdir(to+"/d", 0o755), syscall.Mount("larger", to+"/d", "tmpfs", 0, "size=2m"))
		rig.Check(t, admit("d/new/f="+kib(2000), "e="+kib(400)))
		rig.Is(t, admit("d/new/f="+kib(2100)), ErrDiskFull)
		rig.Is(t, admit("d/f=1", "e="+kib(600)), ErrDiskFull)
	})
	ownMounts := func(cmd *exec.Cmd) {
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Pdeathsig: syscall.SIGKILL, Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
	}
	probe := exec.Command("mount", "-t", "tmpfs", "probe", t.TempDir())
	ownMounts(probe)
	if output, err := probe.CombinedOutput(); err != nil {
		lacking := t.Skipf
		if os.Getenv("CI") == "true" {
			lacking = t.Fatalf
		}
		lacking("this host lacks user namespaces that can mount: %v %s", err, output)
	}
	confined.Start(ownMounts).Wait()
}
