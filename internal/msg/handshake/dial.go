package handshake

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/wire/hello"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// dialTimeout bounds a dial whose context has no deadline.
	dialTimeout = 30 * time.Second
	// dialAttempts is how often a dialer starts, if a crowded listener takes it for a
	// silent client.
	dialAttempts = 3
)

var (
	errNotDarter = fmt.Errorf("%w: what listens there isn't a Darter node; check the address", ErrProtocol)
	errDropped   = fmt.Errorf("%w: the listener hung up before it made an offer", verbs.ErrRefused)
)

// Dial connects to the listener at address, a "host:port", and returns once that has
// confirmed. If ctx has no deadline, it gives up with [verbs.ErrTimeout] after 30 s. It
// is safe for concurrent use.
func Dial(ctx context.Context, config *Config, address string) (*Conn, error) {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, dialTimeout, verbs.ErrTimeout)
		defer cancel()
	}
	var conn *Conn
	err := config.check(dialer)
	if err == nil {
		for range dialAttempts {
			d := &dialing{config: config}
			if conn, err = d.run(ctx, address); !errors.Is(err, errDropped) {
				break
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("dial %q: %w", address, err)
	}
	return conn, nil
}

// A dialing is the dialer's side of one handshake.
type dialing struct {
	config     *Config
	first      *link
	info       verbs.ConnInfo // of first
	transcript transcript
	offer      hello.Offer
}

func (d *dialing) run(ctx context.Context, address string) (_ *Conn, err error) {
	if d.first, err = newLink(d.config, d.config.first()); err != nil {
		return nil, err
	}
	// The listener has closed an unchosen first link before it confirms, so this is quick.
	defer d.first.close()
	if err := d.greet(ctx, address); err != nil {
		return nil, err
	}
	if err := d.prove(ctx); err != nil {
		return nil, overdue(ctx, err, "authenticating")
	}
	chosen, choice := d.choose(ctx)
	defer chosen.close()
	if ctx.Err() != nil {
		return nil, overdue(ctx, context.Cause(ctx), "choosing a transport")
	}
	signed := d.transcript.sign(dialer, choice.Append(nil))
	if chosen == nil {
		_ = d.first.send(ctx, signed) // only for the listener's log
		return nil, noTransport(choice.Skipped)
	}
	route := &d.offer.Routes[choice.Route]
	chosen.nudges = route.Adapter && route.Wire == "iwarp"
	if err := d.announce(ctx, chosen, signed); err != nil {
		return nil, overdue(ctx, err, "waiting to be taken")
	}
	chosen.conn.record(d.info, &d.offer, &choice, dialer)
	return chosen.handOver()
}

// overdue names the stage, after the greeting, at which the deadline of ctx has ended a handshake.
func overdue(ctx context.Context, err error, stage string) error {
	if soft.DeadlineEnded(ctx, err) {
		return fmt.Errorf("%w: the listener answered, but the time ran out while %s; "+
			"check that its program isn't stopped or busy, and that it accepts its peers", err, stage)
	}
	return err
}

// greet makes the first connection.
func (d *dialing) greet(ctx context.Context, address string) (err error) {
	greeting := hello.Hello{
		Versions: spoken, Service: uint8(d.config.Service), HasSecret: d.config.Secret != nil, Nonce: newNonce(),
	}.Append(nil)
	if d.info, err = d.first.conn.QP.Connect(ctx, address, verbs.ConnOptions{PrivateData: greeting}); err != nil {
		return explainConnect(ctx, err)
	}
	challenge, err := hello.ParseChallenge(d.info.PrivateData)
	if err != nil {
		return errNotDarter
	}
	chosen := hello.Versions{Lowest: challenge.Version, Highest: challenge.Version}
	if _, ok := spoken.Common(chosen); !ok {
		return explain(hello.Refusal{Versions: chosen, Cause: hello.UnknownVersion}, spoken)
	}
	d.transcript = newTranscript(d.config.Secret, greeting, d.info.PrivateData)
	d.transcript.bind(d.info)
	return nil
}

func explainConnect(ctx context.Context, err error) error {
	if rejection, ok := errors.AsType[*verbs.RejectError](err); ok {
		refusal, err := hello.ParseRefusal(rejection.PrivateData)
		if err != nil {
			return errNotDarter
		}
		return explain(refusal, spoken)
	}
	_, network := errors.AsType[net.Error](err)
	known := []error{ErrAuth, verbs.ErrRefused, verbs.ErrTimeout, verbs.ErrInvalid, verbs.ErrLimit, verbs.ErrClosed}
	if network || ctx.Err() != nil || slices.ContainsFunc(known, func(kind error) bool { return errors.Is(err, kind) }) {
		return err
	}
	// What remains is an answer that the transport couldn't make sense of.
	return fmt.Errorf("%w (%w)", errNotDarter, err)
}

// prove authenticates both ends, and gets the offer.
func (d *dialing) prove(ctx context.Context) error {
	answer, err := d.first.ask(ctx, d.transcript.sign(dialer, d.config.wishes().Append(nil)))
	if errors.Is(err, verbs.ErrDisconnected) {
		return errDropped
	}
	if err != nil {
		return err
	}
	if refusal, err := hello.ParseRefusal(answer); err == nil {
		return explainOn(d.info, refusal, spoken)
	}
	message, ok := d.transcript.verify(listener, answer)
	if !ok {
		return fmt.Errorf("%w: the listener didn't prove that it knows the secret; check the address, and %s", ErrAuth, shareSecret)
	}
	if d.offer, err = hello.ParseOffer(message); err != nil {
		return broken(err)
	}
	return nil
}

// announce sends the choice, and waits for the confirmation on the chosen link.
func (d *dialing) announce(ctx context.Context, chosen *link, choice []byte) error {
	if err := chosen.trust(); err != nil {
		return err
	}
	var answer []byte
	var err error
	if chosen == d.first {
		answer, err = chosen.ask(ctx, choice)
	} else if err = chosen.expect(); err == nil {
		if err = d.first.send(ctx, choice); err == nil {
			answer, err = chosen.receive(ctx)
		}
	}
	if errors.Is(err, verbs.ErrDisconnected) {
		return fmt.Errorf("%w: the listener hung up before it took the connection", verbs.ErrRefused)
	}
	if err != nil {
		return err
	}
	if len(answer) > 0 {
		return fmt.Errorf("%w: the listener sent %d bytes in place of its confirmation", ErrProtocol, len(answer))
	}
	return nil
}
