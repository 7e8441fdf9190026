package handshake

import (
	"cmp"
	"io"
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
	// Equipment is what the transport's Equip returned, or nil.
	Equipment io.Closer
	// Peer is the other end's terms, and PeerTransport its name for the transport.
	Peer          Terms
	PeerTransport string
	// Landmark is where the peer's [Transport.Landmark] is, or is zero.
	Landmark verbs.Remote
	// Offload means that both ends' terms ask for it, and both devices have it.
	Offload bool
	// Local and Remote are the ends of the connection to the port, whatever the transport.
	Local, Remote netip.AddrPort
	// Skipped says why each better transport wasn't taken. It is the same on both ends, except
	// that a long reason of the peer's is abridged.
	Skipped []Skip
}

// Confirm lets the peer's Dial return, with one empty unsignalled send. The accepting
// end calls it once, when it is ready to receive.
func (c *Conn) Confirm() error {
	_, err := c.QP.PostSend([]verbs.SendRequest{{Flags: verbs.Unsignalled}})
	return err
}

// Seal takes all remote rights from the peer, if the device can do that.
func (c *Conn) Seal() error {
	if !c.Transport.Device.Capabilities().QPAccess {
		return nil
	}
	return c.QP.Modify(verbs.QPAttrs{Access: 0}, verbs.AttrAccess)
}

// Close closes the queue pair, the completion queue and the equipment, and returns the first
// error.
func (c *Conn) Close() error {
	err := cmp.Or(c.QP.Close(), c.CQ.Close())
	if c.Equipment != nil {
		err = cmp.Or(err, c.Equipment.Close())
	}
	return err
}

// record fills in what the handshake has found out.
func (c *Conn) record(first verbs.ConnInfo, offer *hello.Offer, choice *hello.Choice, self role) {
	c.Local, c.Remote = first.LocalAddr, first.RemoteAddr
	c.Peer, c.PeerTransport, c.Landmark = Terms(choice.Terms), choice.Transport, verbs.Remote(choice.Landmark)
	if route := &offer.Routes[choice.Route]; self == dialer {
		c.Peer, c.PeerTransport, c.Landmark = Terms(offer.Terms), route.Transport, verbs.Remote(route.Landmark)
	}
	c.Offload = offer.Terms.Offload && choice.Terms.Offload && offer.Routes[choice.Route].TagOffload && choice.TagOffload
	for _, skip := range choice.Skipped {
		c.Skipped = append(c.Skipped, Skip(skip))
	}
}
