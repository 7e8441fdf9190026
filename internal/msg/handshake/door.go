package handshake

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"

	"github.com/darter-rdma/darter/internal/wire/hello"
	"github.com/darter-rdma/darter/verbs"
)

// A door is a listener for dialers that have been invited. That on the port's own transport
// is for those that come with an adapter.
type door struct {
	config    *Config
	transport *Transport

	opening  sync.Mutex
	listener *verbs.Listener // nil until it is open, and then unchanged

	mu      sync.Mutex
	invited map[hello.Ticket]*invitation // those not yet used
}

// An invitation lets one dialer through a door once.
type invitation struct {
	door       *door
	ticket     hello.Ticket
	ctx        context.Context // the session's
	transcript transcript      // up to the offer
	answered   chan struct{}
	link       *link // set before answered is closed, if the dialer got through
}

// open opens a door unless it is open, and returns why it stays shut, or is empty.
func (d *door) open(ln *Listener) (obstacle string) {
	d.opening.Lock()
	defer d.opening.Unlock()
	if d.listener != nil {
		return ""
	}
	if obstacle = d.config.obstacle(d.transport, listener); obstacle != "" {
		return obstacle
	}
	err := context.Cause(ln.ctx) // or close might miss the listener
	if err == nil {
		address := netip.AddrPortFrom(ln.Addr().Addr(), 0).String()
		d.listener, err = d.transport.Device.Listen(address, verbs.ListenOptions{HandshakeTimeout: ln.limits.patience})
	}
	if err != nil {
		return fmt.Sprintf("the listener can't listen on it: %v", err)
	}
	ln.tasks.Go(func() { ln.accept(d.listener, func(r *verbs.ConnRequest) { d.answer(r, &ln.tasks, ln.log) }) })
	return ""
}

func (d *door) close() error {
	d.opening.Lock()
	defer d.opening.Unlock()
	if d.listener == nil {
		return nil
	}
	return d.listener.Close()
}

// route returns what to offer a dialer at peer.
func (d *door) route(ln *Listener, peer netip.Addr) hello.Route {
	route := d.config.newRoute(d.transport, d.open(ln))
	if route.Obstacle != "" {
		return route
	}
	if route.Address = d.listener.Addr(); route.Address.Addr().IsUnspecified() {
		host, obstacle := reach(d.transport, peer, listener)
		if obstacle != "" && route.Adapter { // its network may be another than the port's
			host, _ = reach(d.transport, netip.Addr{}, listener)
		}
		if !host.IsValid() {
			return d.config.newRoute(d.transport, obstacle)
		}
		route.Address = netip.AddrPortFrom(host, route.Address.Port())
	}
	_, _ = rand.Read(route.Ticket[:]) // it never fails
	return route
}

func (c *Config) newRoute(t *Transport, obstacle string) hello.Route {
	route := hello.Route{Transport: t.Name, Wire: t.wire(), Obstacle: obstacle, Adapter: t.isAdapter(), Insisted: c.Insist == t.Name}
	if obstacle == "" {
		capabilities := t.Device.Capabilities()
		route.TagOffload, route.Confidential = capabilities.TagOffload, capabilities.Confidential
		route.Landmark = t.landmark()
	}
	return route
}

// invite makes a ticket valid. The caller must withdraw the invitation.
func (d *door) invite(ctx context.Context, ticket hello.Ticket, offered transcript) *invitation {
	inv := &invitation{door: d, ticket: ticket, ctx: ctx, transcript: offered, answered: make(chan struct{})}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.invited[ticket] = inv
	return inv
}

// withdraw ends an invitation, and returns the link that came of it, or nil. It is
// called once.
func (inv *invitation) withdraw() *link {
	d := inv.door
	d.mu.Lock()
	_, unused := d.invited[inv.ticket]
	delete(d.invited, inv.ticket)
	d.mu.Unlock()
	if unused {
		return nil
	}
	<-inv.answered
	return inv.link
}

// redeem uses up the invitation that a join proves, and returns it with the welcome. A
// forged join uses up nothing.
func (d *door) redeem(conn verbs.ConnInfo) (_ *invitation, welcome []byte) {
	signed := unpadded(conn.PrivateData, hello.Join{}.Append(nil))
	join, err := hello.ParseJoin(signed)
	d.mu.Lock()
	defer d.mu.Unlock()
	inv := d.invited[join.Ticket]
	if err != nil || inv == nil {
		return nil, nil
	}
	branch := inv.transcript
	if _, ok := branch.verify(dialer, signed); !ok {
		return nil, nil
	}
	delete(d.invited, join.Ticket)
	branch.bind(conn)
	return inv, branch.sign(listener, hello.KindWelcome.Append(nil))
}

// answer rejects a request at once, or starts a task that accepts it.
func (d *door) answer(request *verbs.ConnRequest, tasks *sync.WaitGroup, log *slog.Logger) {
	inv, welcome := d.redeem(request.Info())
	if inv == nil {
		log.Info("uninvited client dropped", "transport", d.transport.Name, "client", request.Info().RemoteAddr)
		reject(request, d.config.refusal(hello.NotInvited))
		return
	}
	tasks.Go(func() {
		defer close(inv.answered)
		l, err := newLink(d.config, d.transport)
		if err == nil {
			err = l.expect()
		}
		if err == nil {
			err = request.Accept(inv.ctx, l.conn.QP, verbs.ConnOptions{PrivateData: welcome})
		}
		if err != nil {
			cause, level := hello.Unavailable, slog.LevelInfo
			if errors.Is(err, verbs.ErrLimit) {
				cause, level = hello.AtLimit, slog.LevelWarn
			}
			log.Log(inv.ctx, level, "invited client not accepted", "transport", d.transport.Name, "error", err)
			reject(request, d.config.refusal(cause))
			l.close()
			return
		}
		inv.link = l
	})
}
