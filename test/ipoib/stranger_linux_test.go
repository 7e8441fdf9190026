package ipoib

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/app/ipoib"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/inet"
	wire "github.com/darter-rdma/darter/internal/wire/ipoib"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// A stranger plays a stack that knows only the standard, on a queue pair of shm.
type stranger struct {
	end         *rig.End
	mr          *verbs.MR
	link        wire.LinkAddr
	host, group verbs.Destination
}

const slot, slots = verbs.GRHSize + 4096, 128

var strangerAddr = netip.MustParseAddr("10.7.0.50")

func newStranger(h *host) *stranger {
	t, r := h.t, h.report()
	device := rig.NewHost(t, func() (*verbs.Device, error) { return shm.Open(shm.Options{}) })
	to := func(gid netip.Addr, qpn uint32) verbs.Destination {
		ah, err := device.PD.NewAH(verbs.Path{GID: gid.As16()})
		rig.Check(t, err)
		rig.CloseAtEnd(t, ah)
		return verbs.Destination{AH: ah, QPN: qpn, QKey: ipoib.QKey}
	}
	s := &stranger{end: device.NewEnd(), mr: device.Alloc(slots * slot), host: to(r.GID, r.Queues[0].QPN), group: to(r.Group, verbs.MulticastQPN)}
	qp, err := device.PD.NewQP(verbs.QPOptions{Type: verbs.Datagram, SendCQ: s.end.CQ, MaxInline: 1024})
	rig.Check(t, err)
	rig.CloseAtEnd(t, qp)
	s.end.QP = qp
	for n := range slots {
		s.end.Receive(uint64(n), s.mr.Slice(n*slot, slot))
	}
	address, err := qp.Address()
	s.link = wire.LinkAddr{QPN: address.QPN, GID: address.GID}
	rig.Check(t, err, qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToReceive, QKey: ipoib.QKey}, verbs.AttrState|verbs.AttrQKey),
		qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToSend}, verbs.AttrState), qp.Attach(r.Group.As16()))
	return s
}

func (s *stranger) send(to verbs.Destination, frame []byte) {
	s.end.Post(verbs.SendRequest{Inline: frame, To: to, Flags: verbs.Unsignalled})
}

// await takes frames until one is wanted.
func (s *stranger) await(wanted func(_ wire.Type, body []byte) bool) {
	for found := false; !found; {
		c := s.end.Succeed()
		kind, body, err := wire.Open(s.mr.Bytes()[c.ID*slot:][verbs.GRHSize:c.Len])
		found = err == nil && wanted(kind, body)
		s.end.Receive(c.ID, s.mr.Slice(int(c.ID)*slot, slot))
	}
}

func (s *stranger) awaitARP(want wire.Kind) (m wire.Message) {
	s.await(func(kind wire.Type, body []byte) bool {
		return kind == wire.ARP && m.ParseARP(body) == nil && m.Kind == want && m.From != s.link
	})
	return m
}

func udpFrame(from, to netip.Addr, text string) []byte {
	frame := inet.AppendHeader([]byte{8, 0, 0, 0}, from, to, inet.UDP, 64, 8+len(text))
	return append(append(frame, 0x1b, 0x58, 0x1b, 0x58, 0, byte(8+len(text)), 0, 0), text...) // port 7000, and no checksum
}

func TestStandardNeighbour(t *testing.T) {
	inLab(t, func() {
		const flows = 16
		h := newLab(t, "shm").join("--queues=4")
		s, addr, link := newStranger(h), netip.MustParseAddr(h.v4), h.report().LinkAddress
		for range flows {
			_, err := h.udp(h.v4, 0).WriteToUDPAddrPort([]byte("hello"), netip.AddrPortFrom(strangerAddr, 7000))
			rig.Check(t, err)
		}
		question := s.awaitARP(wire.Question)
		if question.Target != strangerAddr || question.Sender != addr || question.From.String() != link {
			t.Fatalf("the question is %+v", question)
		}
		s.send(s.host, (&wire.Message{Kind: wire.Answer, Sender: strangerAddr, Target: addr, From: s.link, To: question.From}).Append(nil))
		for range flows { // all go to its one queue pair
			s.await(func(kind wire.Type, body []byte) bool {
				return kind == wire.IPv4 && bytes.HasSuffix(body, []byte("hello"))
			})
		}
		s.send(s.group, (&wire.Message{Kind: wire.Question, Sender: strangerAddr, Target: addr, From: s.link}).Append(nil))
		if answer := s.awaitARP(wire.Answer); answer.Sender != addr || answer.Target != strangerAddr || answer.From != question.From {
			t.Errorf("the answer is %+v", answer)
		}
	})
}

func TestBadDatagrams(t *testing.T) {
	inLab(t, func() {
		h := newLab(t, "shm").join()
		s, addr, socket := newStranger(h), netip.MustParseAddr(h.v4), h.udp(h.v4, 7000)
		bad := udpFrame(strangerAddr, addr, "bad")
		question := wire.Message{Kind: wire.Question, Sender: strangerAddr, Target: addr, From: s.link}
		arp := question.Append(nil)
		question.From.GID[15]++
		solicitation := (&wire.Message{Kind: wire.Question, Sender: netip.MustParseAddr("fd07::50"), Target: netip.MustParseAddr(h.v6), From: s.link}).Append(nil)
		solicitation[len(solicitation)-1]++
		fromGroup := question
		fromGroup.From.GID = h.report().Group.As16()

		malformed := [][]byte{
			{}, bad[:3], bad[:4], bad[:len(bad)-1], slices.Concat([]byte{0x86, 0xdd}, bad[2:]),
			arp[:len(arp)-1], slices.Concat(arp, []byte("DRTR\x01\xff\x04\x00")), solicitation, fromGroup.Append(nil),
		}
		foreign := [][]byte{
			slices.Concat([]byte{0x88, 0xcc}, bad[2:]),
			slices.Concat(arp[:5], []byte{1}, arp[6:]), // Ethernet's
			question.Append(nil),                       // in another's name
		}
		for _, frame := range slices.Concat(malformed, foreign) {
			s.send(s.host, frame)
		}
		wrongKey := s.host
		wrongKey.QKey++
		s.send(wrongKey, bad)
		s.send(s.host, udpFrame(strangerAddr, addr, "good"))

		wantDatagram(t, socket, "good")
		r := h.report()
		if c := r.Queues[0].Counters; c["dropped_malformed"] != uint64(len(malformed)) || c["dropped_foreign"] != uint64(len(foreign)) ||
			r.Device["dropped_wrong_key"] != 1 || r.Neighbours != 0 {
			t.Errorf("after %d malformed datagrams, %d foreign ones and a wrong key, the report is %+v", len(malformed), len(foreign), r)
		}
	})
}
