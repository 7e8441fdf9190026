//go:build linux

package fault

import (
	"bytes"
	"fmt"
	"net/netip"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

const (
	standardPort = 4791
	// stockBuffer is Linux's usual net.core.rmem_max.
	stockBuffer = 212992
)

func roceHost(t *testing.T, options roce.Options) *rig.Host {
	return rig.NewHost(t, func() (*verbs.Device, error) { return roce.Open(options) })
}

func counters(t *testing.T, h *rig.Host) map[string]uint64 {
	counted, err := h.Device.Counters()
	rig.Check(t, err)
	return counted
}

// The processes stand in a ring, in which each serves the one before and visits the next.
func TestProcessesShareAHost(t *testing.T) {
	const processes = 4
	type arrangement struct {
		options func(i int) roce.Options
		// port returns the UDP port that a process must get, or zero for any but the standard one.
		port func(i int) int
	}
	arrangements := map[string]arrangement{
		"own-addresses": {
			func(i int) roce.Options { return roce.Options{Addr: netip.AddrFrom4([4]byte{127, 0, 0, byte(1 + i)})} },
			func(int) int { return standardPort },
		},
		"own-ports":  {func(i int) roce.Options { return roce.Options{UDPPort: 5000 + i} }, func(i int) int { return 5000 + i }},
		"first-come": {func(int) roce.Options { return roce.Options{} }, func(i int) int { return [processes]int{standardPort}[i] }},
	}
	rig.Each(t, []string{"own-addresses", "own-ports", "first-come"}, func(t *testing.T, name string) {
		a := arrangements[name]
		role := rig.Declare(t, "member", func(parent *rig.Pipe) {
			i := rig.Hear[int](parent)
			h, address := roceHost(t, a.options(i)), loopback
			if own := a.options(i).Addr; own.IsValid() {
				address = netip.AddrPortFrom(own, 7471).String()
			}
			s := server{allocated: h.Alloc(offerSize), heap: h.Heap(offerSize), End: h.NewEnd()}
			for id := range uint64(rig.Depth) {
				s.Receive(id, s.heap.Slice(0, offerSize))
			}
			ln := h.Listen(address, verbs.ListenOptions{})
			own, err := s.QP.Address()
			if rig.Check(t, err); int(own.UDPPort) != a.port(i) && (a.port(i) != 0 || own.UDPPort == standardPort) {
				t.Errorf("process %d has the port %d", i, own.UDPPort)
			}
			rig.Tell(parent, offer{ln.Addr().String(), s.allocated.Remote(0), s.heap.Remote(0)})
			c := client{End: h.NewEnd(), offer: rig.Hear[offer](parent), t: t, host: h}
			if i == 0 {
				c.Connect(c.Address)
			}
			if s.Accept(ln); i != 0 {
				c.Connect(c.Address)
			}
			c.exercise()
			parent.Signal()
			parent.Linger()
		})
		rig.InOwnNetwork(t, func() {
			rig.IP(t, "link set lo up")
			var members []*rig.Process
			var offers []offer
			for i := range processes {
				member := role.Start()
				rig.Tell(member.Pipe, i)
				members, offers = append(members, member), append(offers, rig.Hear[offer](member.Pipe))
			}
			taken := a.options(0)
			taken.UDPPort = a.port(0)
			_, err := roceHost(t, taken).Device.Listen(":0", verbs.ListenOptions{})
			rig.Is(t, err, verbs.ErrInUse)
			for i, member := range members {
				rig.Tell(member.Pipe, offers[(i+1)%processes])
			}
			for _, member := range members {
				member.Await()
			}
		})
	})
}

// Together the senders have a hundred times the socket's buffer posted at any time.
func TestManySendersSpareTheSocket(t *testing.T) {
	const processes, size = 4, 1 << 20
	writes := 16
	if rig.Slowed() {
		writes = 4 // The receiver is too slow for more, and for the bound on drops.
	}
	rig.Each(t, []int{2, 8}, func(t *testing.T, each int) {
		role := rig.Declare(t, "senders", func(parent *rig.Pipe) {
			h, o, first := overRoCE.host(t), rig.Hear[offer](parent), rig.Hear[int](parent)
			ends, requests := make([]*rig.End, each), make([]verbs.SendRequest, each)
			for i := range ends {
				at := o.Heap
				at.Addr += uint64((first + i) * size)
				ends[i], requests[i] = h.NewEnd().Connect(o.Address), rig.Request(verbs.OpWrite, h.Register(rig.Pattern(uint64(first+i), size)), size, at)
			}
			parent.Await()
			for range writes {
				for i, end := range ends {
					end.Post(requests[i])
				}
			}
			for range writes {
				for _, end := range ends {
					end.Succeed()
				}
			}
			parent.Signal()
			parent.Linger()
		})
		h := roceHost(t, roce.Options{SocketBuffer: stockBuffer})
		ln, inbox := h.ListenLocally(), h.Heap(processes*each*size)
		var senders []*rig.Process
		var ends []*rig.End
		for i := range processes {
			sender := role.Start()
			rig.Tell(sender.Pipe, offer{Address: ln.Addr().String(), Heap: inbox.Remote(0)})
			rig.Tell(sender.Pipe, i*each)
			for range each {
				ends = append(ends, h.NewEnd().Accept(ln))
			}
			senders = append(senders, sender)
		}
		for _, sender := range senders {
			sender.Signal()
		}
		for _, sender := range senders {
			sender.Await()
		}
		got := rig.Snapshot(inbox, ends...)
		for i := range ends {
			if !bytes.Equal(got[i*size:][:size], rig.Pattern(uint64(i), size)) {
				t.Errorf("the bytes of sender %d arrived changed", i)
			}
		}
		// What is counted is a whole train, so the bound is on those: at most 15 packets each.
		counted, trains := counters(t, h), uint64(len(ends)*writes*size/(15*4096))
		report := fmt.Sprintf("of at least %d datagrams, the socket dropped %d", trains, counted["dropped_no_room"])
		if t.Log(report); counted["dropped_no_room"] > trains/20 && !rig.Slowed() {
			t.Errorf("%s; the counters are %v", report, counted)
		}
	})
}
