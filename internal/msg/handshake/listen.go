package handshake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/darter-rdma/darter/internal/wire/hello"
	"github.com/darter-rdma/darter/verbs"
)

// limits bounds what clients can take of a listener.
type limits struct {
	// places is how many can be in the handshake or in serve at once.
	places int
	// patience is how long one has for each step.
	patience time.Duration
	// crowdedPatience is how long one has for its proof, if another waits for its place.
	crowdedPatience time.Duration
}

var defaultLimits = limits{places: 512, patience: 10 * time.Second, crowdedPatience: time.Second}

// A Listener takes clients through the handshake. It is safe for concurrent use.
type Listener struct {
	config *Config
	limits limits
	serve  func(context.Context, *Conn)
	log    *slog.Logger

	port  *verbs.Listener
	doors []*door // one for each transport
	lobby *lobby

	ctx    context.Context
	cancel context.CancelCauseFunc
	tasks  sync.WaitGroup
}

// Listen listens at address, a "host:port", and on a free port of the same host for each
// better transport. For one in reserve, and for the port's own, it does that only once a client
// needs it. The caller must close the listener.
//
// It calls serve for each client that is through, in that client's own goroutine. Serve
// owns the connection, and its context ends when the listener is closed. At most 512
// clients are in the handshake or in serve at once, and further ones wait. A client that
// is silent for 10 s is dropped, or after 1 s if another needs its place.
func Listen(config *Config, address string, serve func(context.Context, *Conn)) (*Listener, error) {
	return listen(config, address, serve, defaultLimits)
}

func listen(config *Config, address string, serve func(context.Context, *Conn), limits limits) (*Listener, error) {
	if err := config.check(listener); err != nil {
		return nil, fmt.Errorf("listen on %q: %w", address, err)
	}
	port, err := config.first().Device.Listen(address, verbs.ListenOptions{HandshakeTimeout: limits.patience})
	if err != nil {
		return nil, err
	}
	ln := &Listener{
		config: config, limits: limits, serve: serve, port: port, lobby: newLobby(limits),
		log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)).With("address", port.Addr()),
	}
	ln.ctx, ln.cancel = context.WithCancelCause(context.Background())
	for _, t := range config.Transports {
		d := &door{config: config, transport: t, invited: make(map[hello.Ticket]*invitation)}
		if ln.doors = append(ln.doors, d); !config.inReserve(t) && t != config.first() {
			d.open(ln) // one that stays shut is tried again for each client
		}
	}
	if err := config.checkUsable(ln.obstacle); err != nil {
		return nil, errors.Join(fmt.Errorf("listen on %q: %w", address, err), ln.Close())
	}
	ln.tasks.Go(func() { ln.accept(port, ln.admit) })
	return ln, nil
}

// obstacle says why no client can have a transport, or is empty.
func (ln *Listener) obstacle(index int) string {
	if index < len(ln.doors)-1 {
		return ln.doors[index].open(ln)
	}
	return ln.config.obstacle(ln.config.first(), listener)
}

func (ln *Listener) accept(from *verbs.Listener, answer func(*verbs.ConnRequest)) {
	for {
		request, err := from.Next(ln.ctx)
		if err != nil {
			if ln.ctx.Err() == nil {
				ln.log.Error("no longer accepting", "error", err)
			}
			return
		}
		answer(request)
	}
}

// admit waits for a place, and starts the client's goroutine in it.
func (ln *Listener) admit(request *verbs.ConnRequest) {
	place := ln.lobby.enter(ln.ctx)
	if place == nil {
		reject(request, ln.config.refusal(hello.Unavailable))
		return
	}
	ln.tasks.Go(func() {
		defer place.leave()
		s := &session{ln: ln, place: place, info: request.Info()}
		conn, err := s.run(request)
		switch {
		case err == nil:
			ln.serve(ln.ctx, conn)
		case errors.Is(err, ErrAuth), errors.Is(err, ErrVersion), errors.Is(err, ErrTransport), errors.Is(err, verbs.ErrLimit):
			ln.log.Warn("client refused", "client", s.info.RemoteAddr, "error", err)
		case ln.ctx.Err() == nil:
			ln.log.Info("client dropped", "client", s.info.RemoteAddr, "error", err)
		}
	})
}

// reject turns a request down, unless it has been answered.
func reject(request *verbs.ConnRequest, refusal hello.Refusal) {
	_ = request.Reject(refusal.Append(nil)) // the client is gone either way
}

// Addr returns the address and port listened on.
func (ln *Listener) Addr() netip.AddrPort { return ln.port.Addr() }

// Close stops listening, drops the clients that are in the handshake, and waits for
// every call of serve, which therefore must not call it. Connections are unaffected.
func (ln *Listener) Close() error {
	ln.cancel(verbs.ErrClosed)
	err := ln.port.Close()
	for _, d := range ln.doors {
		err = errors.Join(err, d.close())
	}
	ln.tasks.Wait()
	return err
}
