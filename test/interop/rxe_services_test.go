//go:build interop

package interop

import (
	"errors"
	"net"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// This file meets udaddy and mckey, from rdma-core. Each sends a few datagrams, whose immediate
// data is the sender's queue pair. They never fill in the bytes, so only lengths can be checked.

const (
	datagrams, datagramSize = 3, 101
	udaddyPort              = "7174"
	// serviceKey is what rdma_cm gives every datagram queue pair.
	serviceKey = 0x01234567
	// group is of IPv4, since rdma_cm joins none of IPv6.
	group = "239.1.2.3"
)

func testServices(t *testing.T) {
	for _, family := range []family{ipv4, ipv6} {
		t.Run("udaddy-client-"+family.name, func(t *testing.T) { askUdaddy(t, family) })
		t.Run("udaddy-server-"+family.name, func(t *testing.T) { answerUdaddy(t, family) })
	}
	t.Run("mckey-sender", sendToMckey)
	t.Run("mckey-receiver", hearMckey)
}

func gidOf(address string) verbs.GID { return netip.MustParseAddr(address).As16() }

func (e *endpoint) handle(path verbs.Path) *verbs.AH {
	e.t.Helper()
	ah, err := e.pd.NewAH(path)
	rig.Check(e.t, err)
	rig.CloseAtEnd(e.t, ah)
	return ah
}

// receiveFrom waits for a datagram from an address, and returns the way back.
func (e *endpoint) receiveFrom(source string, into *verbs.MR) (verbs.Completion, verbs.Path) {
	e.t.Helper()
	c := e.receive()
	path, err := verbs.ReturnPath(c, into.Bytes())
	if rig.Check(e.t, err); path.GID != gidOf(source) {
		e.t.Errorf("a datagram is from %v, want %s", netip.AddrFrom16(path.GID), source)
	}
	return c, path
}

// A station is an endpoint with receives for all that one of the tools sends.
type station struct {
	*endpoint
	family  family
	inboxes [datagrams]*verbs.MR
}

func newStation(t *testing.T, family family) *station {
	s := &station{endpoint: facingRxe(t, family, verbs.Datagram, roce.Options{}), family: family}
	for i := range s.inboxes {
		s.inboxes[i] = s.region(verbs.GRHSize + datagramSize)
		s.postRecv(whole(s.inboxes[i]))
	}
	return s
}

func (s *station) start(count int, command ...string) (wait func() error) {
	return startInGuest(s.t, append(command, "-C", strconv.Itoa(count), "-S", strconv.Itoa(datagramSize))...)
}

func (s *station) sendAll(to verbs.Destination) {
	for range datagrams {
		s.do(verbs.SendRequest{Op: verbs.OpSendImmediate, To: to, Immediate: s.qp.Number(), Inline: make([]byte, datagramSize)})
	}
}

func (s *station) receiveAll() (from verbs.Path, qpn uint32) {
	for _, inbox := range s.inboxes {
		var c verbs.Completion
		if c, from = s.receiveFrom(s.family.guest, inbox); c.Op != verbs.OpRecvImmediate || c.Len != len(inbox.Bytes()) || c.Immediate != c.SourceQPN {
			s.t.Errorf("a datagram arrives as %+v", c)
		}
		qpn = c.SourceQPN
	}
	return from, qpn
}

func askUdaddy(t *testing.T, family family) {
	s := newStation(t, family)
	wait := s.start(datagrams, "udaddy", "-b", family.guest)
	var service verbs.Service
	err := verbs.ErrRefused
	for errors.Is(err, verbs.ErrRefused) && s.ctx.Err() == nil {
		service, err = s.device.Resolve(s.ctx, net.JoinHostPort(family.guest, udaddyPort), verbs.ConnOptions{})
	}
	rig.Check(t, err)
	s.sendAll(verbs.Destination{AH: s.handle(service.Path), QPN: service.QPN, QKey: service.QKey})
	if _, qpn := s.receiveAll(); qpn != service.QPN || service.QKey != serviceKey {
		t.Errorf("the queue pair %d answers for %+v", qpn, service)
	}
	rig.Check(t, wait())
}

func answerUdaddy(t *testing.T, family family) {
	s := newStation(t, family)
	listener := s.listen(net.JoinHostPort(family.host, udaddyPort))
	wait := s.start(datagrams, "udaddy", "-s", family.host)
	s.accept(listener)
	path, qpn := s.receiveAll()
	s.sendAll(verbs.Destination{AH: s.handle(path), QPN: qpn, QKey: serviceKey})
	rig.Check(t, wait())
}

func sendToMckey(t *testing.T) {
	s := newStation(t, ipv4)
	to := verbs.Destination{AH: s.handle(verbs.Path{GID: gidOf(group)}), QPN: verbs.MulticastQPN, QKey: serviceKey}
	wait := s.start(datagrams, "mckey", "-m", group, "-b", ipv4.guest)
	done := make(chan error, 1)
	go func() { done <- wait() }()
	for { // nothing shows when it has joined
		select {
		case err := <-done:
			rig.Check(t, err)
			return
		case <-time.After(200 * time.Millisecond):
			s.sendAll(to)
		}
	}
}

func hearMckey(t *testing.T) {
	s := newStation(t, ipv4)
	rig.Check(t, s.qp.Attach(gidOf(group)))
	// mckey ends without waiting for its sends, and those that rxe hasn't got to are lost. So it
	// makes more than are needed, and yields to rxe.
	wait := s.start(100*datagrams, "chrt", "--idle", "0", "mckey", "-s", "-m", group, "-b", ipv4.guest)
	s.receiveAll()
	rig.Check(t, wait())
}
