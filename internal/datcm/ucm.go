package datcm

import (
	"bytes"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"github.com/darter-rdma/darter/internal/hostaddr"
	wire "github.com/darter-rdma/darter/internal/wire/datcm"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// ucmPrivate is the private data in a datagram.
	ucmPrivate = 128
	// closeWait is how long Close goes on telling peers of disconnections that they haven't confirmed.
	closeWait = 200 * time.Millisecond
)

// A ucm is a Manager on datagrams, and the host of its machine.
type ucm struct {
	base
	began   time.Time
	stop    context.CancelFunc
	reading sync.WaitGroup
	close   func() error

	mu        sync.Mutex
	machine   *machine
	port      *port // nil once closed
	listeners map[uint64]*listener
	alarm     *time.Timer
	quiet     chan struct{}           // if set, it is closed when nothing remains to be sent
	copies    func(*wire.Message) int // if set, by a test, how often a datagram is sent
}

// NewUCM returns a manager that exchanges addresses over one datagram queue pair, and so holds no socket for a
// connection. The device needs [verbs.Capabilities.Datagrams] and OutOfBand. The caller must close the manager.
func NewUCM(device *verbs.Device, options Options) (Manager, error) {
	if caps := device.Capabilities(); !caps.Datagrams || !caps.OutOfBand {
		return nil, fmt.Errorf("%w: ucm connects out of band and by datagrams, which device %s can't; use cma", verbs.ErrUnsupported, device.Transport())
	}
	p, err := newPort(device)
	if err != nil {
		return nil, fmt.Errorf("make ucm's queue pair: %w", err)
	}
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:]) // it never fails
	ctx, stop := context.WithCancel(context.Background())
	m := &ucm{base: newBase(device, options, ucmPrivate), began: time.Now(), stop: stop, port: p, listeners: make(map[uint64]*listener)}
	m.machine, m.close = newMachine(m, rand.New(rand.NewChaCha8(seed)), m.counters), sync.OnceValue(m.release)
	m.reading.Go(func() { m.read(ctx, p.recvCQ) })
	return m, nil
}

// lock returns the machine's time.
func (m *ucm) lock() time.Duration {
	m.mu.Lock()
	return time.Since(m.began)
}

// unlock acts on what the machine has done.
func (m *ucm) unlock() {
	defer m.mu.Unlock()
	switch due, waiting := m.machine.deadline(); {
	case m.port == nil || !waiting:
		if m.alarm != nil {
			m.alarm.Stop()
		}
	case m.alarm == nil:
		m.alarm = time.AfterFunc(due-time.Since(m.began), m.tick)
	default:
		m.alarm.Reset(due - time.Since(m.began))
	}
	if m.quiet != nil && m.machine.closing == 0 && !m.port.busy() {
		close(m.quiet)
		m.quiet = nil
	}
}

func (m *ucm) tick() {
	m.machine.tick(m.lock())
	m.unlock()
}

// read hands datagrams to the machine until ctx ends.
func (m *ucm) read(ctx context.Context, cq *verbs.CQ) {
	completions := make([]verbs.Completion, 32)
	for ctx.Err() == nil {
		n, err := cq.Wait(ctx, completions)
		if err != nil {
			if ctx.Err() == nil {
				m.log.Error("ucm can't receive any more", "error", err)
			}
			return
		}
		now := m.lock()
		for _, c := range completions[:n] {
			if err := m.port.complete(c, func(from route, message wire.Message) { m.machine.receive(now, from, message) }); err != nil {
				m.counters.add("cm_err_unexpected")
				m.log.Debug("datagram dropped", "error", err)
			}
		}
		m.unlock()
	}
}

func (m *ucm) transmit(to route, message wire.Message) {
	copies := 1
	if m.copies != nil {
		copies = m.copies(&message)
	}
	for ; copies > 0 && m.port != nil; copies-- {
		if err := m.port.send(to, message); err != nil {
			m.counters.add("cm_err")
			m.log.Debug("datagram not sent", "error", err)
		}
	}
}

func (m *ucm) Close() error { return m.close() }

func (m *ucm) release() error {
	quiet := make(chan struct{})
	m.lock()
	m.quiet = quiet
	m.unlock()
	select {
	case <-quiet:
	case <-time.After(closeWait):
	}
	m.stop()
	m.reading.Wait()
	m.lock()
	p := m.port
	m.port, m.quiet = nil, nil
	m.unlock()
	return p.close()
}

func (m *ucm) Connect(ctx context.Context, qp *verbs.QP, to netip.Addr, qualifier uint64, privateData []byte) (Connection, error) {
	target, err := m.target(qp, to, qualifier, privateData)
	if err != nil {
		return nil, err
	}
	l, err := m.find(ctx, target)
	if err != nil {
		return nil, err
	}
	source, _ := hostaddr.RouteSource(target.Addr())
	c, err := m.dial(ctx, l, qp, m.peerAt(l.to.path, netip.AddrPortFrom(source, 0), target), qualifier, privateData)
	if err != nil {
		return nil, fmt.Errorf("connect to %v: %w", target, unreachableUnlessEnded(ctx, err))
	}
	return c, nil
}

// find asks the device for the manager that listens at an address, and returns a line to it.
func (m *ucm) find(ctx context.Context, target netip.AddrPort) (*datagramLine, error) {
	unbounded, cancel := patient(ctx)
	defer cancel()
	service, err := m.device.Resolve(unbounded, target.String(), verbs.ConnOptions{})
	if _, rejected := errors.AsType[*verbs.RejectError](err); rejected {
		return nil, fmt.Errorf("connect to %v: %w: the request reached no DAT program", target, verbs.ErrRefused)
	}
	if err != nil {
		return nil, unreachableUnlessEnded(ctx, err)
	}
	name, err := wire.ParseService(service.PrivateData)
	if err != nil {
		return nil, fmt.Errorf("connect to %v: %w: %w", target, verbs.ErrRefused, err)
	}
	return &datagramLine{manager: m, to: route{service.Path, service.QPN, service.QKey}, listener: name}, nil
}

// peerAt returns the ends of an exchange. On RoCE the path of its datagrams has their true addresses.
func (m *ucm) peerAt(path verbs.Path, local, remote netip.AddrPort) Peer {
	if m.device.Wire() == "roce" && !remote.Addr().IsLinkLocalUnicast() { // a GID has no zone
		if remote = addrPort(path.GID, remote.Port()); path.Source != (verbs.GID{}) {
			local = addrPort(path.Source, local.Port())
		}
	}
	return Peer{Local: local, Remote: remote}
}

func addrPort(addr [16]byte, port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom16(addr).Unmap(), port)
}

func (m *ucm) Listen(addr netip.Addr, qualifier uint64) (Listener, error) {
	m.lock()
	p, name := m.port, m.machine.newID()
	if m.unlock(); p == nil {
		return nil, fmt.Errorf("the manager: %w", verbs.ErrClosed)
	}
	inner, err := m.device.Listen(m.listenAddress(addr, qualifier), verbs.ListenOptions{Type: verbs.Datagram})
	if err != nil {
		return nil, err
	}
	ln := m.newListener(qualifier, inner.Addr(), func() error {
		m.lock()
		delete(m.listeners, name)
		m.unlock()
		return inner.Close()
	})
	m.lock()
	m.listeners[name] = ln
	m.unlock()
	service := verbs.ConnOptions{PrivateData: wire.AppendService(nil, name)}
	ln.serve(func() error {
		r, err := inner.Next(ln.ctx)
		if err != nil {
			return err
		}
		if err := r.Accept(ln.ctx, p.qp, service); err != nil {
			refuse(r)
			m.log.Info("client dropped", "qualifier", ln.qualifier, "error", err)
		}
		return nil
	})
	return ln, nil
}

func (m *ucm) admit(t *talk, message wire.Message) verdict {
	ln := m.listeners[message.To]
	switch {
	case ln == nil || ln.checkRequest(message) != nil:
		return unwanted
	case len(ln.ready) == cap(ln.ready):
		return heldBack
	}
	message.Private = bytes.Clone(message.Private)
	peer := m.peerAt(t.route.path, addrPort(message.Host, ln.port), addrPort(message.Origin, 0))
	ln.ready <- m.newRequest(&datagramLine{manager: m, talk: t}, peer, message) // nobody else adds to it
	return admitted
}

// A datagramLine is a line on a talk.
type datagramLine struct {
	manager *ucm
	talk    *talk // a dialler's begins with its first message, which goes to the next two

	to       route
	listener uint64
}

func (l *datagramLine) send(_ context.Context, message wire.Message) error {
	m := l.manager
	now := m.lock()
	defer m.unlock()
	switch {
	case m.port == nil:
		return fmt.Errorf("the manager: %w", verbs.ErrClosed)
	case l.talk != nil:
		return m.machine.say(now, l.talk, message)
	}
	message.To = l.listener
	l.talk = m.machine.dial(now, l.to, message)
	return nil
}

func (l *datagramLine) receive(ctx context.Context) (wire.Message, error) {
	select {
	case message, open := <-l.talk.inbox:
		if !open {
			return message, l.talk.err
		}
		return message, nil
	case <-ctx.Done():
		return wire.Message{}, context.Cause(ctx)
	}
}

func (l *datagramLine) close() {
	if l.talk != nil {
		l.manager.machine.hangUp(l.manager.lock(), l.talk)
		l.manager.unlock()
	}
}
