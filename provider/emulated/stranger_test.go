//go:build linux

package emulated_test

import (
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/ib"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// A stranger is a plain datagram queue pair that has found an emulated device's listener.
type stranger struct {
	t          *testing.T
	host       *rig.Host
	qp         *verbs.QP
	cq         *verbs.CQ
	inbox      *verbs.MR
	to         verbs.Destination
	invitation wire.Invitation
}

func newDatagramQP(t *testing.T, h *rig.Host) (*verbs.QP, *verbs.CQ) {
	cq, err := h.Device.NewCQ(verbs.CQOptions{})
	rig.Check(t, err)
	rig.CloseAtEnd(t, cq)
	qp, err := h.PD.NewQP(verbs.QPOptions{Type: verbs.Datagram, SendCQ: cq, MaxInline: ib.MinMTU})
	rig.Check(t, err)
	rig.CloseAtEnd(t, qp)
	for _, state := range []verbs.State{verbs.StateReadyToReceive, verbs.StateReadyToSend} {
		rig.Check(t, qp.Modify(verbs.QPAttrs{State: state}, verbs.AttrState))
	}
	return qp, cq
}

func newStranger(t *testing.T, ln *verbs.Listener) *stranger {
	h := rig.NewHost(t, overRoCE(roce.Options{}))
	s := &stranger{t: t, host: h, inbox: h.Heap(1024)}
	s.inquire(ln)
	s.qp, s.cq = newDatagramQP(t, h)
	_, err := s.qp.PostRecv([]verbs.RecvRequest{{Local: []verbs.Piece{s.inbox.Slice(0, 1024)}}})
	rig.Check(t, err)
	return s
}

// inquire gets a new invitation.
func (s *stranger) inquire(ln *verbs.Listener) {
	service, err := s.host.Device.Resolve(rig.Context(s.t), ln.Addr().String(), verbs.ConnOptions{PrivateData: []byte(wire.Inquiry)})
	rig.Check(s.t, err)
	ah, err := s.host.PD.NewAH(service.Path)
	rig.Check(s.t, err)
	rig.CloseAtEnd(s.t, ah)
	s.to = verbs.Destination{AH: ah, QPN: service.QPN, QKey: service.QKey}
	s.invitation, err = wire.ParseInvitation(service.PrivateData)
	rig.Check(s.t, err)
}

func (s *stranger) send(datagram []byte) {
	_, err := s.qp.PostSend([]verbs.SendRequest{{Op: verbs.OpSend, Inline: datagram, To: s.to, Flags: verbs.Unsignalled}})
	rig.Check(s.t, err)
}

func (s *stranger) tell(h wire.Header, payload []byte) {
	datagram := make([]byte, wire.HeaderSize)
	h.Put(datagram)
	s.send(append(datagram, payload...))
}

// hear returns the first datagram that has ever come.
func (s *stranger) hear() wire.Header {
	var done [1]verbs.Completion
	_, err := s.cq.Wait(rig.Context(s.t), done[:])
	rig.Check(s.t, err)
	h, err := wire.ParseHeader(s.inbox.Bytes()[verbs.GRHSize:done[0].Len])
	rig.Check(s.t, err)
	return h
}

func TestStrangersAreCountedAndHarmNoConnection(t *testing.T) {
	client, tap := newTappedHost(t)
	server := rig.NewHost(t, onRoCE.Open)
	ln := server.ListenLocally()
	c := newConnection(t, client, server).join(ln)
	c.use()
	s, known := newStranger(t, ln), tap.lastHeader()

	s.send(nil)
	s.send([]byte{1, 0, 0})
	s.send(make([]byte, 40))
	s.tell(wire.Header{Kind: wire.Gone + 1, To: known.To, From: known.From}, nil)
	s.tell(wire.Header{Kind: wire.Packet, To: known.To, From: known.From}, nil)
	s.tell(wire.Header{Kind: wire.Packet, To: known.To, From: known.From}, []byte{4, 0})
	const malformed = 6

	// Only the last of these is answered.
	s.tell(wire.Header{Kind: wire.Gone, To: known.To + 1, From: 1}, nil)
	s.tell(wire.Header{Kind: wire.Leave, To: known.To, From: known.From + 1}, nil)
	s.tell(wire.Header{Kind: wire.Gone, To: known.To, From: known.From + 1}, nil)
	s.tell(wire.Header{Kind: wire.Packet, To: wire.OutOfBand(2, 3), From: 2}, nil)
	unknown := wire.Header{Kind: wire.Packet, To: known.To + 1, From: 3}
	s.tell(unknown, nil)
	const misaddressed = 4
	if got := s.hear(); got != unknown.Answer(wire.Gone) {
		t.Errorf("the first answer is %+v", got)
	}

	c.use()
	if counters := countersOf(t, server); counters["dropped_malformed"] != malformed || counters["dropped_misaddressed"] != misaddressed {
		t.Errorf("the counters are %v, want %d malformed and %d misaddressed", counters, malformed, misaddressed)
	}
}

func TestRequestWithBadTermsIsDropped(t *testing.T) {
	client, server := rig.NewHost(t, onRoCE.Open), rig.NewHost(t, onRoCE.Open)
	ln := server.ListenLocally()
	s := newStranger(t, ln)
	request := wire.Header{Kind: wire.Request, To: s.invitation.ID, From: wire.ByAddress}
	rig.Eventually(t, "the invitation is forgotten", func() bool {
		s.tell(request, wire.Terms{MTU: 8}.Append(nil))
		return countersOf(t, server)["dropped_misaddressed"] > 0
	})
	if got := s.hear(); got != request.Answer(wire.Gone) {
		t.Errorf("the answer is %+v", got)
	}
	newConnection(t, client, server).join(ln).use()
}
