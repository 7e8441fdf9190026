//go:build linux

package fault

import (
	"bytes"
	"errors"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// What a buffer holds before it is taken back, what its owner puts there
// afterwards, and what the peer writes.
const (
	original = 0x11
	reused   = 0xee
	foreign  = 0x77
)

func eachMemory(t *testing.T, test func(*testing.T, transport, memoryKind)) {
	rig.Each(t, dataPaths, func(t *testing.T, tr transport) {
		rig.Each(t, memoryKinds, func(t *testing.T, kind memoryKind) { test(t, tr, kind) })
	})
}

func TestBufferReusedAfterTimeout(t *testing.T) {
	const size = 8 << 20 // more than TCP takes, and less than shm can lend at once
	eachMemory(t, func(t *testing.T, tr transport, kind memoryKind) {
		rig.Each(t, []verbs.Op{verbs.OpSend, verbs.OpWrite, verbs.OpRead}, func(t *testing.T, op verbs.Op) {
			peer := rig.Declare(t, "server", func(parent *rig.Pipe) {
				h := tr.host(t)
				s, own := serve(h, parent, loopback, size), h.Heap(offerSize)
				theirs := rig.Hear[verbs.Remote](parent)
				write, read := rig.Request(verbs.OpWrite, own, offerSize, theirs), rig.Request(verbs.OpRead, own, offerSize, theirs)
				s.Do(read, write, read)
				rig.Fill(own.Bytes(), foreign)
				parent.Signal()

				parent.Await() // until frozen and thawed
				s.Post(write, rig.Request(verbs.OpSend, own, offerSize, theirs), read)
				_ = s.Failure() // its kind depends on what was under way
				for requests := 0; requests < 3; {
					c := s.Next()
					if c.Op == verbs.OpRead && c.Status == verbs.StatusSuccess {
						t.Error("a late read succeeded")
					}
					if c.Op < verbs.OpRecv {
						requests++
					}
				}
				if bytes.IndexByte(s.heap.Bytes(), reused) >= 0 || bytes.IndexByte(own.Bytes(), reused) >= 0 {
					t.Error("bytes of the reused buffer arrived")
				}
			}).Start()
			h := tr.host(t)
			c, buffer := visit(t, h, peer), kind.region(h, size)
			rig.Fill(buffer.Bytes(), original)
			c.Receive(2, buffer.Slice(0, size))
			rig.Tell(peer.Pipe, buffer.Remote(0))
			peer.Await()

			peer.Freeze()
			last := rig.Probe
			last.ID = 1
			c.Post(rig.Request(op, buffer, size, c.Heap), last)
			c.SetTimeout(shortTimeout)
			drain(t, c.End, 0, 3)
			rig.Fill(buffer.Bytes(), reused)

			peer.Thaw()
			peer.Signal()
			if peer.Wait(); !rig.HoldsOnly(buffer.Bytes(), reused) {
				t.Error("a late write landed in the reused buffer")
			}
		})
	})
}

// declareStreamer declares a role that repeats an operation on the region that it
// is told of, until that is refused. No read that succeeds may see reused bytes.
func declareStreamer(t *testing.T, tr transport, op verbs.Op, size int) rig.Role {
	return rig.Declare(t, "streamer", func(parent *rig.Pipe) {
		h, o := tr.host(t), rig.Hear[offer](parent)
		local, end := h.Heap(size), h.NewEnd().Connect(o.Address)
		rig.Fill(local.Bytes(), foreign)
		r := rig.Request(op, local, lengthOf(op, size), o.Allocated)
		r.Add = 1
		end.Do(r, r, r, rig.Probe)
		parent.Signal()
		for end.Post(r); end.Next().Status == verbs.StatusSuccess; end.Post(r) {
			if op == verbs.OpRead && bytes.IndexByte(local.Bytes(), reused) >= 0 {
				t.Fatal("a read succeeded with bytes from after the revocation")
			}
		}
	})
}

// underFire returns once the streamer is at work on the region.
func underFire(h *rig.Host, streamer rig.Role, target *verbs.MR) (*rig.End, *rig.Process) {
	ln, peer := h.ListenLocally(), streamer.Start()
	rig.Tell(peer.Pipe, offer{Address: ln.Addr().String(), Allocated: target.Remote(0)})
	end := h.NewEnd().Accept(ln)
	peer.Await()
	return end, peer
}

// reuse overwrites memory whose key is revoked, and checks that it stays so.
func reuse(t *testing.T, memory []byte, streamer *rig.Process) {
	t.Helper()
	rig.Fill(memory, reused)
	if streamer.Wait(); !rig.HoldsOnly(memory, reused) {
		t.Error("bytes changed after Close had succeeded")
	}
}

func TestRevocationDuringTransfers(t *testing.T) {
	const size = 4 << 20
	eachMemory(t, func(t *testing.T, tr transport, kind memoryKind) {
		rig.Each(t, []verbs.Op{verbs.OpWrite, verbs.OpRead, verbs.OpFetchAdd}, func(t *testing.T, op verbs.Op) {
			streamer := declareStreamer(t, tr, op, size)
			h := tr.host(t)
			target := kind.region(h, size)
			end, peer := underFire(h, streamer, target)
			rig.Check(t, target.Close())
			reuse(t, target.Bytes(), peer)
			failedWith(t, end.Failure(), verbs.StatusLocalAccess)
		})
	})
}

func TestRevocationWithWriterFrozen(t *testing.T) {
	const size, attempts = 8 << 20, 50
	rig.Each(t, []string{"killed", "thawed"}, func(t *testing.T, cure string) {
		streamer := declareStreamer(t, overShm, verbs.OpWrite, size)
		h := overShm.host(t)
		memory := h.Alloc(size).Bytes()
		// The streamer spends nearly all of its time inside a write.
		for range attempts {
			target := h.Register(memory)
			_, peer := underFire(h, streamer, target)
			clear(memory[:1])
			rig.Eventually(t, "the stream starts", func() bool { return memory[0] == foreign })
			peer.Freeze()
			err := rig.Bounded(t, target.Close)
			caught := errors.Is(err, verbs.ErrTimeout)
			if !caught {
				rig.Check(t, err)
			}
			if cure == "killed" {
				peer.Kill()
			} else {
				peer.Thaw()
			}
			rig.Check(t, target.Close())
			if reuse(t, memory, peer); caught {
				return
			}
		}
		t.Fatalf("Close never reported a frozen writer, in %d attempts", attempts)
	})
}

// Each round maps new memory, most often where the last was, and moves its own
// pattern out of it and into it.
func TestAddressReuse(t *testing.T) {
	const size, rounds = 128 << 10, 40
	eachMemory(t, func(t *testing.T, tr transport, kind memoryKind) {
		role := rig.Declare(t, "server", func(parent *rig.Pipe) {
			h := tr.host(t)
			s := serve(h, parent, loopback, size)
			var previous, current verbs.Remote
			for round := range uint64(rounds) {
				previous, current = current, rig.Hear[verbs.Remote](parent)
				if s.Succeed(); !bytes.Equal(s.heap.Bytes(), rig.Pattern(round, size)) {
					t.Fatalf("round %d: the message came from other memory", round)
				}
				copy(s.heap.Bytes(), rig.Pattern(^round, size))
				write := rig.Request(verbs.OpWrite, s.heap, size, current)
				s.Do(write, write, rig.Probe)
				parent.Signal()
			}
			s.Post(rig.Request(verbs.OpRead, s.heap, 8, verbs.Remote{Addr: current.Addr, Key: previous.Key}))
			failedWith(t, s.Failure(), verbs.StatusRemoteAccess)
			parent.Signal()
		})
		rig.Alone(t, func() {
			h, peer := tr.host(t), role.Start()
			c, addresses := visit(t, h, peer), make(map[uint64]bool)
			for round := range uint64(rounds) {
				mr, free := mapRegion(t, h, kind, size)
				addresses[sys.Address(mr.Bytes())] = true
				copy(mr.Bytes(), rig.Pattern(round, size))
				c.Do(rig.Request(verbs.OpSend, mr, size, verbs.Remote{}))
				rig.Tell(peer.Pipe, mr.Remote(0))
				if peer.Await(); !bytes.Equal(mr.Bytes(), rig.Pattern(^round, size)) {
					t.Fatalf("round %d: the write went to other memory", round)
				}
				if round == rounds-1 {
					peer.Await()
				}
				free()
			}
			if len(addresses) == rounds {
				t.Error("no address was reused, so nothing was tested")
			}
		})
	})
}

func mapRegion(t *testing.T, h *rig.Host, kind memoryKind, size int) (_ *verbs.MR, free func()) {
	if kind == allocated {
		mr := h.Alloc(size)
		return mr, func() { rig.Check(t, mr.Close()) }
	}
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	rig.Check(t, err)
	mr := h.Register(memory)
	return mr, func() { rig.Check(t, mr.Close(), unix.Munmap(memory)) }
}
