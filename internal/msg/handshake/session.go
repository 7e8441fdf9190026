package handshake

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/darter-rdma/darter/internal/wire/hello"
	"github.com/darter-rdma/darter/verbs"
)

// A session is the listener's side of one handshake.
type session struct {
	ln         *Listener
	place      *place
	first      *link
	info       verbs.ConnInfo // of first
	transcript transcript
	proof      hello.Proof
	offer      hello.Offer
	doors      []*door // of the offer's routes, but for one that is the first connection
}

func (s *session) run(request *verbs.ConnRequest) (conn *Conn, _ error) {
	defer func() { s.first.close() }()
	if err := s.authenticate(request); err != nil {
		return nil, err
	}
	s.place.secure()
	if room := s.ln.config.Room; room != nil {
		if !room.Reserve() {
			return nil, s.refuse(hello.Full)
		}
		defer func() {
			if conn == nil {
				room.Release()
			}
		}()
	}
	chosen, choice, err := s.negotiate()
	defer chosen.close()
	if err == nil {
		err = chosen.trust()
	}
	if err != nil {
		return nil, err
	}
	chosen.conn.record(s.info, &s.offer, &choice, listener)
	return chosen.handOver()
}

// refuse answers a proof.
func (s *session) refuse(cause hello.Cause) error {
	ctx, cancel := context.WithTimeout(s.ln.ctx, s.ln.limits.patience)
	defer cancel()
	refusal := s.ln.config.refusal(cause)
	_ = s.first.send(ctx, refusal.Append(nil)) // a courtesy
	return explainOn(s.info, refusal, spoken)
}

// vet returns the version to speak, or the cause to refuse the hello for.
func (s *session) vet() (version uint8, asked hello.Versions, _ hello.Cause) {
	asked, err := hello.ParseVersions(s.info.PrivateData)
	if err != nil {
		return 0, asked, hello.Malformed
	}
	version, ok := spoken.Common(asked)
	if !ok {
		return 0, asked, hello.UnknownVersion
	}
	config := s.ln.config
	switch greeting, err := hello.ParseHello(s.info.PrivateData); {
	case err != nil:
		return 0, asked, hello.Malformed
	case Service(greeting.Service) != config.Service:
		return 0, asked, hello.OtherService
	case !greeting.HasSecret && config.Secret != nil:
		return 0, asked, hello.SecretNeeded
	case greeting.HasSecret && config.Secret == nil:
		return 0, asked, hello.SecretUnexpected
	}
	return version, asked, 0
}

// authenticate answers the request, and checks the dialer's proof.
func (s *session) authenticate(request *verbs.ConnRequest) error {
	config := s.ln.config
	version, asked, cause := s.vet()
	if cause != 0 {
		reject(request, config.refusal(cause))
		return explain(config.refusal(cause), asked)
	}
	if err := s.challenge(request, version); err != nil {
		reject(request, config.refusal(hello.Unavailable))
		return err
	}
	ctx, cancel := context.WithTimeoutCause(s.place.ctx, s.ln.limits.patience, verbs.ErrTimeout)
	defer cancel()
	proof, err := s.first.receive(ctx)
	if err != nil {
		return err
	}
	if err := hello.KindProof.Check(proof); err != nil {
		return broken(err)
	}
	message, ok := s.transcript.verify(dialer, proof)
	if !ok {
		return s.refuse(hello.WrongSecret)
	}
	if s.proof, err = hello.ParseProof(message); err != nil {
		return broken(err)
	}
	return nil
}

func (s *session) challenge(request *verbs.ConnRequest, version uint8) (err error) {
	config := s.ln.config
	if s.first, err = newLink(config, config.first()); err != nil {
		return err
	}
	if err := s.first.expect(); err != nil {
		return err
	}
	challenge := hello.Challenge{Version: version, Nonce: newNonce()}.Append(nil)
	s.transcript = newTranscript(config.Secret, s.info.PrivateData, challenge)
	s.transcript.bind(s.info)
	return request.Accept(s.ln.ctx, s.first.conn.QP, verbs.ConnOptions{PrivateData: challenge})
}

// negotiate makes the offer, and returns the link that the dialer chooses.
func (s *session) negotiate() (*link, hello.Choice, error) {
	s.compose()
	tries := time.Duration(len(s.doors)) * joinTimeout
	ctx, cancel := context.WithTimeoutCause(s.ln.ctx, s.ln.limits.patience+tries, verbs.ErrTimeout)
	defer cancel()
	signed := s.transcript.sign(listener, s.offer.Append(nil))
	invitations := make(map[int]*invitation)
	for i, d := range s.doors {
		if route := &s.offer.Routes[i]; route.Obstacle == "" {
			invitations[i] = d.invite(ctx, route.Ticket, s.transcript)
		}
	}
	choice, err := s.ask(ctx, signed)

	var chosen *link
	if last := len(s.offer.Routes) - 1; err == nil && int(choice.Route) == last && last == len(s.doors) && s.offer.Routes[last].Obstacle == "" {
		chosen = s.first
	}
	for i, inv := range invitations {
		if l := inv.withdraw(); err == nil && i == int(choice.Route) {
			chosen = l
		} else {
			l.close()
		}
	}
	if err == nil && chosen == nil {
		err = fmt.Errorf("%w: the dialer chose route %d, which isn't open to it", ErrProtocol, choice.Route)
	}
	if err == nil && chosen != s.first {
		err = hearKnock(ctx, chosen)
	}
	return chosen, choice, err
}

func hearKnock(ctx context.Context, joined *link) error {
	knock, err := joined.receive(ctx)
	if err != nil {
		return err
	}
	if err := hello.KindKnock.Check(knock); err != nil {
		return broken(err)
	}
	return nil
}

func (s *session) compose() {
	config := s.ln.config
	s.offer = hello.Offer{
		Terms: hello.Terms(config.Terms), Confidential: config.Confidential,
		Dialer: s.info.RemoteAddr, Listener: s.info.LocalAddr,
	}
	for _, d := range s.ln.doors {
		switch t := d.transport; {
		case s.standsIn(t), t != config.first() && (!config.inReserve(t) || slices.Contains(s.proof.Wanted, t.Name)):
			s.doors, s.offer.Routes = append(s.doors, d), append(s.offer.Routes, d.route(s.ln, s.info.RemoteAddr.Addr()))
		case t == config.first():
			s.offer.Routes = append(s.offer.Routes, config.newRoute(t, config.obstacle(t, listener)))
		}
	}
}

// standsIn reports whether the dialer's adapter needs t, since no route so far is open to it.
func (s *session) standsIn(t *Transport) bool {
	wire := s.proof.Wire
	return wire != "" && t.wire() == wire &&
		!slices.ContainsFunc(s.offer.Routes, func(r hello.Route) bool { return r.Wire == wire && r.Obstacle == "" })
}

// ask sends the offer, and returns the choice.
func (s *session) ask(ctx context.Context, offer []byte) (choice hello.Choice, _ error) {
	answer, err := s.first.ask(ctx, offer)
	if err != nil {
		return choice, err
	}
	message, ok := s.transcript.verify(dialer, answer)
	if !ok {
		return choice, fmt.Errorf("%w: the dialer's choice was altered on its way", ErrAuth)
	}
	if choice, err = hello.ParseChoice(message); err != nil {
		return choice, broken(err)
	}
	if choice.Route == hello.NoRoute {
		return choice, noTransport(choice.Skipped)
	}
	return choice, nil
}
