package emulated

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/mux"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

// A session is an ID at the port. While it has no connection, before and afterwards, one goroutine owns it,
// and gets what arrives as notices.
type session struct {
	port    *port
	ends    mux.Ends // has a path once the peer is known
	conn    atomic.Pointer[conn]
	notices chan notice
}

// A notice is a datagram that is no packet, and the way back to its sender.
type notice struct {
	wire.Header
	payload []byte
	path    verbs.Path
	qpn     uint32
}

func randomID() wire.ID {
	var b [8]byte
	_, _ = rand.Read(b[:]) // it never fails
	return wire.ID(binary.LittleEndian.Uint64(b[:])) | wire.ByAddress
}

func randomPSN() uint32 { return randomID().PSN() }

// newSession returns a session, which the caller must close.
func (p *port) newSession(own wire.ID) *session {
	const few = 4 // more are lost, as on the network
	s := &session{port: p, ends: mux.Ends{Own: own}, notices: make(chan notice, few)}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sessions[own] = s
	return s
}

func (p *port) session(id wire.ID) *session {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.sessions[id]
}

// forget is close, but leaves the path to another owner.
func (s *session) forget() {
	s.port.mu.Lock()
	defer s.port.mu.Unlock()
	delete(s.port.sessions, s.ends.Own)
}

func (s *session) close() {
	if s.forget(); s.ends.Path != nil {
		s.ends.Path.Close()
	}
}

func (s *session) notify(n notice) {
	select {
	case s.notices <- n:
	default:
	}
}

// The pauses between repetitions double from the first to the last.
const firstPause, lastPause = 4 * time.Millisecond, 512 * time.Millisecond

// repeat sends a datagram again and again, from after the first pause, until a notice of the peer's is wanted.
func (s *session) repeat(ctx context.Context, kind wire.Kind, payload []byte, wanted func(*notice) bool) (notice, error) {
	pause := firstPause
	timer := time.NewTimer(pause)
	defer timer.Stop()
	for {
		select {
		case n := <-s.notices:
			if n.From == s.ends.Peer && wanted(&n) {
				return n, nil
			}
		case <-timer.C:
			tell(&s.ends, kind, payload)
			pause = min(2*pause, lastPause)
			timer.Reset(pause)
		case <-s.port.failed:
			return notice{}, s.port.failure.Load()
		case <-ctx.Done():
			return notice{}, context.Cause(ctx)
		}
	}
}

// leave sees the end of a connection through, for up to patience, and closes the session.
func (s *session) leave(ctx context.Context, parting []byte, patience time.Duration) error {
	defer s.close()
	ctx, cancel := context.WithTimeoutCause(ctx, patience, verbs.ErrTimeout)
	defer cancel()
	n, err := s.repeat(ctx, wire.Leave, parting, func(n *notice) bool { return n.Kind == wire.Gone || n.Kind == wire.Leave })
	if n.Kind == wire.Leave {
		tell(&s.ends, wire.Gone, parting)
	}
	return err
}
