//go:build interop

package interop

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/capture"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// A sniffer records what arrives on the loopback interface. It has a packet once its addressee does.
type sniffer struct {
	t       *testing.T
	socket  int
	frames  [][]byte
	packets []packet // one for each frame
}

// A packet is a frame as Darter's codec reads it.
type packet struct {
	ib.Packet
	capture.Datagram
}

// newSniffer needs a network namespace of the test's own.
func newSniffer(t *testing.T) *sniffer {
	// The interface would pass a train whole, unless it says that it can't.
	rig.IP(t, "link set lo gso_max_segs 1 up")
	lo, err := net.InterfaceByName("lo")
	rig.Check(t, err)
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, unix.Close(socket)) })
	all := binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL})
	rig.Check(t, unix.SetsockoptInt(socket, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
		unix.Bind(socket, &unix.SockaddrLinklayer{Protocol: all, Ifindex: lo.Index}))
	return &sniffer{t: t, socket: socket}
}

// collect empties the socket, which holds about a hundred packets.
func (s *sniffer) collect() {
	s.t.Helper()
	for buf := make([]byte, 1<<16); ; {
		n, err := unix.Read(s.socket, buf)
		if errors.Is(err, unix.EAGAIN) {
			return
		}
		rig.Check(s.t, err)
		frame := bytes.Clone(buf[:n])
		udp, err := capture.Datagrams(capture.File([][]byte{frame}))
		// A dialler that gets no quick answer also tries the service's own port.
		if rig.Check(s.t, err); len(udp) == 1 && udp[0].To.Port() == ib.Port {
			p := packet{Datagram: udp[0]}
			rig.Check(s.t, p.Parse(udp[0].Payload[:len(udp[0].Payload)-ib.CRCSize]))
			s.frames, s.packets = append(s.frames, frame), append(s.packets, p)
		}
	}
}

// await returns the first packet of a kind.
func (s *sniffer) await(what string, is func(packet) bool) packet {
	s.t.Helper()
	rig.Eventually(s.t, what, func() bool {
		s.collect()
		return slices.ContainsFunc(s.packets, is)
	})
	return s.packets[slices.IndexFunc(s.packets, is)]
}

// dissect has tshark read the packets, and fails the test if it finds fault with any.
func (s *sniffer) dissect() (all []dissection) {
	s.t.Helper()
	s.collect()
	root := runTshark(s.t, capture.File(s.frames), "rpcordma", "smb_direct", "smc", "nvme-rdma", "lnet", "iser", "infiniband.eoib", "infiniband_sdp", "fcoib")
	for i, frame := range root.Children {
		d := dissection{}
		frame.walk(func(n *node) {
			if d[strings.TrimPrefix(n.Name, "infiniband.")] = n; n.Name == "_ws.malformed" || n.Name == "_ws.expert" {
				s.t.Errorf("tshark says %q of packet %d, a %v", n.Label, i, s.packets[i].Opcode)
			}
		})
		all = append(all, d)
	}
	if len(all) != len(s.packets) {
		s.t.Fatalf("tshark finds %d packets, want %d", len(all), len(s.packets))
	}
	return all
}

// expect checks that tshark reads in the packets from an address all that are wanted, in order.
// Between them there may be only what depends on timing: repetitions, and those that are spare.
func (s *sniffer) expect(all []dissection, from netip.AddrPort, want []fields, spare func(packet) bool) {
	s.t.Helper()
	seen := map[string]bool{}
	for i, p := range s.packets {
		if p.From != from {
			continue
		}
		body := p.Datagram.Payload[:len(p.Datagram.Payload)-ib.CRCSize]
		base := fields{"bth.opcode": number(int(p.Opcode)), "bth.destqp": number(p.DestQP), "bth.psn": number(p.PSN), "bth.p_key": "65535", "bth.tver": "0"}
		if wrong := all[i].differences(base); wrong != nil {
			s.t.Errorf("packet %d: %s", i, wrong)
		}
		switch {
		case len(want) > 0 && all[i].differences(want[0]) == nil:
			want = want[1:]
		case seen[string(body)] || spare(p):
			if len(want) > 0 && want[0]["bth.opcode"] == base["bth.opcode"] {
				s.t.Logf("packet %d is passed over: %s", i, all[i].differences(want[0]))
			}
		case len(want) > 0:
			s.t.Fatalf("packet %d, a %v from %v: %s", i, p.Opcode, from, all[i].differences(want[0]))
		default:
			s.t.Fatalf("packet %d, a %v from %v, is one too many", i, p.Opcode, from)
		}
		seen[string(body)] = true
	}
	if len(want) > 0 {
		s.t.Errorf("%v never sent %v", from, want[0])
	}
}
