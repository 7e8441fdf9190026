//go:build linux

package roce

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/darter-rdma/darter/internal/cm"
	wire "github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/verbs"
)

// A session is a connection that is made by address, from its request to its end. It implements record.
// What changes is guarded by the manager's lock.
type session struct {
	manager *manager
	port    *port
	managed *cm.Conn[*session]

	answered chan struct{} // closed when the peer has said its part, or never will
	done     chan struct{} // closed when the manager has finished, after ending is set
	ending   cm.Ending

	qp   *qp
	conn *conn // from when it is established until it ends
	left bool  // it has ended at this end

	// how the peer has ended it, or empty. It is set once, along with parting.
	how     string
	parting wire.Parting
}

func (m *manager) newSession(p *port) *session {
	return &session{manager: m, port: p, answered: make(chan struct{}), done: make(chan struct{})}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (s *session) answer() {
	if !closed(s.answered) {
		close(s.answered)
	}
}

func (s *session) ended() bool { return closed(s.done) }

// Accepted implements cm.Host.
func (*manager) Accepted(c *cm.Conn[*session]) { c.Owner.answer() }

// Confirmed implements cm.Host.
func (*manager) Confirmed(c *cm.Conn[*session]) { c.Owner.answer() }

// Leaving implements cm.Host.
func (*manager) Leaving(c *cm.Conn[*session], parting wire.Parting) {
	c.Owner.lose("the peer closed the connection", parting)
}

// Ended implements cm.Host.
func (*manager) Ended(c *cm.Conn[*session], ending cm.Ending) {
	s, how := c.Owner, "the peer gave up while connecting"
	switch ending.Cause {
	case cm.Silent:
		how = fmt.Sprintf("the client never confirmed the connection; its process may be stopped, or UDP may not pass to %v", c.Endpoint())
	case cm.Gone:
		how = "the peer's port is closed: its process has ended"
	case cm.Stale:
		how = "the peer has started another connection with its queue pair"
	}
	s.ending = ending
	s.lose(how, wire.Parting{})
	close(s.done)
}

// lose notes that the peer is gone, for whoever can take the queue pair's link.
func (s *session) lose(how string, parting wire.Parting) {
	if s.answer(); s.how != "" || s.left {
		return
	}
	if s.how, s.parting = how, parting; s.conn != nil {
		s.manager.over = append(s.manager.over, s)
	}
}

// hangUp follows lose, without the manager's lock.
func (s *session) hangUp() {
	s.manager.lock(s.port)
	c := s.conn
	if s.manager.unlock(); c != nil {
		c.hangUp(s.how, s.parting)
	}
}

// termsOf returns this end's part.
func termsOf(q *qp, options verbs.ConnOptions) cm.Terms {
	attrs := q.Query()
	return cm.Terms{
		QP: q.Number(), PSN: randomPSN(), MaxReads: uint8(attrs.MaxReads), MaxPeerReads: uint8(attrs.MaxPeerReads), Private: options.PrivateData,
	}
}

// establish connects the queue pair, and then has tell let the peer know, under the manager's lock.
func (s *session) establish(q *qp, own cm.Terms, tell func(now time.Duration)) error {
	s.qp = q
	c, err := q.establish(terms{
		port: s.port, local: s.managed.Local.Addr(), peer: s.managed.Endpoint(), peerQPN: s.managed.Peer.QP,
		sendPSN: s.managed.Peer.PSN, receivePSN: own.PSN, mtu: s.managed.MTU, peerReads: int(own.MaxPeerReads),
		class: s.managed.TrafficClass, extended: s.managed.Darter(), record: s,
	}, int(s.managed.Peer.MaxPeerReads))
	if err != nil {
		s.withdraw()
		return err
	}
	now := s.manager.lock(s.port)
	lost := s.how != ""
	if !s.left {
		s.conn = c
		tell(now)
	}
	if s.manager.unlock(); lost {
		s.hangUp()
	}
	return nil
}

// withdraw ends a session that has no connection.
func (s *session) withdraw() {
	s.manager.machine.Close(s.manager.lock(s.port), s.managed, wire.Parting{}, 0)
	s.manager.unlock()
}

func (s *session) info() verbs.ConnInfo {
	c := s.managed
	return verbs.ConnInfo{
		LocalAddr: c.Local, RemoteAddr: c.Remote, PrivateData: slices.Clone(c.Peer.Private), QPN: c.Peer.QP,
		MaxReads: int(c.Peer.MaxReads), MaxPeerReads: int(c.Peer.MaxPeerReads),
	}
}

func (s *session) heard() {
	s.manager.lock(s.port)
	defer s.manager.unlock()
	s.manager.machine.Heard(s.managed)
}

// A DREQ is repeated for the queue pair's timeout, but for no less than leastPatience. Without a timeout,
// it is for mostPatience.
const leastPatience, mostPatience = 2 * time.Second, time.Minute

func (s *session) leave(parting wire.Parting) func(context.Context) error {
	now := s.manager.lock(s.port)
	defer s.manager.unlock()
	patience := max(cmp.Or(s.qp.Attrs.Timeout, mostPatience), leastPatience)
	s.left, s.conn = true, nil
	if s.manager.machine.Close(now, s.managed, parting, patience); s.how != "" {
		return nil
	}
	return func(ctx context.Context) error {
		select {
		case <-s.done:
		case <-ctx.Done():
			return verbs.ErrClosed
		}
		if s.ending.Cause == cm.Silent {
			return verbs.ErrTimeout
		}
		return nil
	}
}
