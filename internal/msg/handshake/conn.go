package handshake

import (
	"cmp"
	"net/netip"

	"github.com/darter-rdma/darter/internal/wire/hello"
	"github.com/darter-rdma/darter/verbs"
)

// A Conn is an authenticated connection, which its receiver owns and must close. Its
// methods are safe for concurrent use.
type Conn struct {
	Transport *Transport
	QP        *verbs.QP
	// CQ gets the completions of QP's sends and receives.
	CQ *verbs.CQ
	// Peer is the other end's terms.
	Peer Terms
	// Offload means that both ends' terms ask for it, and both devices have it.
	Offload bool
	// Local and Remote are the ends of the connection to the port, whatever the transport.
	Local, Remote netip.AddrPort
	// Skipped says why each better transport wasn't taken. It is the same on both ends.
	Skipped []Skip
}

// Confirm lets the peer's Dial return, with one small unsignalled send. The accepting
// end calls it once, when it is ready to receive.
func (c *Conn) Confirm() error {
	_, err := c.QP.PostSend([]verbs.SendRequest{{Flags: verbs.Unsignalled, Inline: hello.KindConfirmation.Append(nil)}})
	return err
}

// Close closes the queue pair and then the completion queue, and returns the error of
// [verbs.QP.Close].
func (c *Conn) Close() error { return cmp.Or(c.QP.Close(), c.CQ.Close()) }

// record fills in what the handshake has found out.
func (c *Conn) record(first verbs.ConnInfo, offer *hello.Offer, choice *hello.Choice, peer hello.Terms) {
	c.Peer, c.Local, c.Remote = Terms(peer), first.LocalAddr, first.RemoteAddr
	c.Offload = offer.Terms.Offload && choice.Terms.Offload && offer.Routes[choice.Route].TagOffload && choice.TagOffload
	for _, skip := range choice.Skipped {
		c.Skipped = append(c.Skipped, Skip(skip))
	}
}
