package handshake

import (
	"fmt"

	"github.com/darter-rdma/darter/internal/cure"
	"github.com/darter-rdma/darter/internal/wire/hello"
	"github.com/darter-rdma/darter/verbs"
)

// spoken is the versions of the protocol that this package speaks.
var spoken = hello.Versions{Lowest: 1, Highest: 1}

func (c *Config) refusal(cause hello.Cause) hello.Refusal {
	return hello.Refusal{Versions: spoken, Cause: cause, Service: uint8(c.Service)}
}

// explain turns a refusal of a dialer that speaks the given versions into an error,
// which reads the same on both ends.
func explain(refusal hello.Refusal, asked hello.Versions) error {
	switch refusal.Cause {
	case hello.UnknownVersion:
		return fmt.Errorf("%w: the dialer speaks %v, and the listener %v; upgrade the older end", ErrVersion, asked, refusal.Versions)
	case hello.OtherService:
		return fmt.Errorf("%w: the node listens for %s", verbs.ErrRefused, serviceAndCure(Service(refusal.Service)))
	case hello.SecretNeeded:
		return fmt.Errorf("%w: the listener has a secret, and the dialer none; %s", ErrAuth, shareSecret)
	case hello.SecretUnexpected:
		return fmt.Errorf("%w: the dialer has a secret, and the listener none; %s", ErrAuth, shareSecret)
	case hello.WrongSecret:
		return fmt.Errorf("%w: the ends have different secrets; %s", ErrAuth, shareSecret)
	case hello.Unavailable:
		return fmt.Errorf("%w: the listener is closing, or out of resources", verbs.ErrRefused)
	case hello.Full:
		return fmt.Errorf("%w: the listener's node has as many peers as it may; try again later, or raise its Options.MaxPeers", verbs.ErrLimit)
	case hello.Malformed:
		return fmt.Errorf("%w: the listener got no Darter hello", ErrProtocol)
	}
	return fmt.Errorf("%w: the listener gives cause %d", verbs.ErrRefused, refusal.Cause)
}

// explainOn is explain for the refusal of a proof, which covers the connection's binding.
func explainOn(conn verbs.ConnInfo, refusal hello.Refusal, asked hello.Versions) error {
	if refusal.Cause == hello.WrongSecret && len(conn.ChannelBinding) > 0 {
		return fmt.Errorf("%w: the ends have different secrets, or a proxy between them ends TLS; %s, and let TLS pass through",
			ErrAuth, shareSecret)
	}
	return explain(refusal, asked)
}

const shareSecret = "give both the same one, " + cure.SetSecret

func serviceAndCure(s Service) string {
	switch s {
	case Messages:
		return cure.UseDial
	case Stream:
		return cure.UseStream
	case Promotion:
		return "promotions of its peers; check the port"
	}
	return fmt.Sprintf("service %d, which is unknown here", s)
}

// broken marks an error from decoding what the peer sent.
func broken(err error) error { return fmt.Errorf("%w: %w", ErrProtocol, err) }
