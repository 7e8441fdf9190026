package hello

import (
	"encoding/binary"
	"net/netip"
)

// The longest lists. Longer ones must not be appended.
const (
	MaxRoutes = 8
	MaxSkips  = 2 * MaxRoutes
)

// Terms is what an end tells its peer once that is authenticated.
type Terms struct {
	Incarnation     uint32
	Messages, Bytes uint32
	Offload         bool
	Ticket          uint64
}

func (t Terms) append(b []byte) []byte {
	for _, word := range [...]uint32{t.Incarnation, t.Messages, t.Bytes} {
		b = binary.BigEndian.AppendUint32(b, word)
	}
	return binary.BigEndian.AppendUint64(append(b, flags(t.Offload)), t.Ticket)
}

func (r *reader) terms() Terms {
	t := Terms{Incarnation: r.uint32(), Messages: r.uint32(), Bytes: r.uint32()}
	r.flags(&t.Offload)
	t.Ticket = r.uint64()
	return t
}

// A Proof is the dialer's answer to a challenge. Its MAC is what proves.
type Proof struct {
	// Wanted names up to MaxRoutes transports that the dialer asks for.
	Wanted []string
	// Wire is that of the adapter that the dialer insists on, or is empty.
	Wire string
}

// Append appends the message to b.
func (p Proof) Append(b []byte) []byte {
	b = append(KindProof.Append(b), byte(len(p.Wanted)))
	for _, name := range p.Wanted {
		b = appendText(b, name, MaxName)
	}
	return appendText(b, p.Wire, MaxName)
}

// ParseProof decodes a proof.
func ParseProof(b []byte) (p Proof, _ error) {
	r := open(b, KindProof)
	for range r.count(0, MaxRoutes) {
		p.Wanted = append(p.Wanted, r.text(MaxName))
	}
	p.Wire = r.text(MaxName)
	return p, r.err
}

// A Ticket admits one connection on a better transport.
type Ticket [16]byte

// A Landmark names a byte that the peer may read, in order to learn that all it sent before has
// arrived. It is zero if an empty read will do.
type Landmark struct {
	Addr uint64
	Key  uint32
}

func (l Landmark) append(b []byte) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(b, l.Addr), l.Key)
}

func (r *reader) landmark() Landmark {
	return Landmark{r.uint64(), r.uint32()}
}

// A Route is one of the listener's transports.
type Route struct {
	Transport string
	// Wire is the protocol that its device speaks, or is empty.
	Wire string
	// Obstacle says why the dialer can't have it, or is empty.
	Obstacle string
	// TagOffload and Confidential are capabilities of the listener's device.
	TagOffload, Confidential bool
	// Adapter means that the device is one, and Insisted that the listener takes no other.
	Adapter, Insisted bool
	Address           netip.AddrPort
	Ticket            Ticket
	Landmark          Landmark
}

// An Offer is the listener's answer to a good proof.
type Offer struct {
	Terms Terms
	// Confidential is the listener's wish for a confidential transport.
	Confidential bool
	// Dialer and Listener are the ends of the first connection, as the listener sees them.
	Dialer, Listener netip.AddrPort
	// Routes lists the best first. The last is on the transport of the first connection.
	Routes []Route
}

// Append appends the message to b.
func (o Offer) Append(b []byte) []byte {
	b = append(o.Terms.append(KindOffer.Append(b)), flags(o.Confidential))
	b = append(appendAddress(appendAddress(b, o.Dialer), o.Listener), byte(len(o.Routes)))
	for _, route := range o.Routes {
		b = appendText(appendText(appendText(b, route.Transport, MaxName), route.Wire, MaxName), route.Obstacle, MaxReason)
		b = appendAddress(append(b, flags(route.TagOffload, route.Confidential, route.Adapter, route.Insisted)), route.Address)
		b = route.Landmark.append(append(b, route.Ticket[:]...))
	}
	return b
}

// ParseOffer decodes an offer, which has at least one route.
func ParseOffer(b []byte) (o Offer, _ error) {
	r := open(b, KindOffer)
	o.Terms = r.terms()
	r.flags(&o.Confidential)
	o.Dialer, o.Listener = r.address(), r.address()
	for range r.count(1, MaxRoutes) {
		route := Route{Transport: r.text(MaxName), Wire: r.text(MaxName), Obstacle: r.text(MaxReason)}
		r.flags(&route.TagOffload, &route.Confidential, &route.Adapter, &route.Insisted)
		route.Address = r.address()
		r.fill(route.Ticket[:])
		route.Landmark = r.landmark()
		o.Routes = append(o.Routes, route)
	}
	return o, r.err
}

// NoRoute is the choice of a dialer that can use none of the routes.
const NoRoute = 0xff

// A Skip says why a transport wasn't taken.
type Skip struct{ Transport, Reason string }

// A Choice is the dialer's answer to an offer.
type Choice struct {
	Terms Terms
	// Route is an index into the offer's, or NoRoute.
	Route uint8
	// Transport is the dialer's name for its end of that, and TagOffload a capability of its device.
	Transport  string
	TagOffload bool
	Skipped    []Skip
	Landmark   Landmark
}

// Append appends the message to b.
func (c Choice) Append(b []byte) []byte {
	b = appendText(append(c.Terms.append(KindChoice.Append(b)), c.Route), c.Transport, MaxName)
	b = append(b, flags(c.TagOffload), byte(len(c.Skipped)))
	for _, skip := range c.Skipped {
		b = appendText(appendText(b, skip.Transport, MaxName), skip.Reason, MaxReason)
	}
	return c.Landmark.append(b)
}

// ParseChoice decodes a choice.
func ParseChoice(b []byte) (c Choice, _ error) {
	r := open(b, KindChoice)
	c.Terms, c.Route, c.Transport = r.terms(), r.byte(), r.text(MaxName)
	r.flags(&c.TagOffload)
	for range r.count(0, MaxSkips) {
		c.Skipped = append(c.Skipped, Skip{r.text(MaxName), r.text(MaxReason)})
	}
	c.Landmark = r.landmark()
	return c, r.err
}

// A Join asks for a connection on a better transport.
type Join struct{ Ticket Ticket }

// Append appends the message to b.
func (j Join) Append(b []byte) []byte { return append(KindJoin.Append(b), j.Ticket[:]...) }

// ParseJoin decodes a join.
func ParseJoin(b []byte) (j Join, _ error) {
	r := open(b, KindJoin)
	r.fill(j.Ticket[:])
	return j, r.err
}
