package bench

import (
	"context"
	"errors"
	"fmt"

	"github.com/darter-rdma/darter"
)

// openControlNode opens the node whose streams are control connections. They use
// iWARP, which reaches every peer, whichever transports are measured.
func openControlNode(secret []byte) (*darter.Node, error) {
	return darter.Open(darter.Options{Transport: "iwarp", Secret: secret})
}

// Dial connects to a [Listener] at address, a "host:port". Both must have the same
// secret, or none; the caller leaves it unchanged. The session lasts no longer
// than ctx.
func Dial(ctx context.Context, address string, secret []byte) (*Session, error) {
	node, err := openControlNode(secret)
	if err != nil {
		return nil, err
	}
	dialing, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := node.DialStream(dialing, address)
	if err != nil {
		if !errors.Is(err, darter.ErrAuth) && !errors.Is(err, darter.ErrVersion) {
			err = fmt.Errorf("%w; is darter bench --listen running there?", err)
		}
		return nil, errors.Join(err, node.Close())
	}
	s := &Session{
		control: newControl(ctx, conn),
		peer:    conn.(*darter.Stream).Route().Remote.Addr(),
		secret:  secret,
		release: func(bool) error {
			_ = conn.Close() // in good order, unless the control has done so already
			return node.Close()
		},
	}
	if err := s.greet(); err != nil {
		return nil, errors.Join(fmt.Errorf("connect to %s: %w", address, err), s.Close())
	}
	return s, nil
}
