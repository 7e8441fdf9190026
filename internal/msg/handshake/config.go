package handshake

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/wire/hello"
	"github.com/darter-rdma/darter/verbs"
)

// The kinds of error that a handshake adds to those of package verbs.
var (
	// ErrAuth means that a secret is wrong or missing, or that TLS failed.
	ErrAuth = verbs.ErrAuth
	// ErrVersion means that the ends have no version of the protocol in common.
	ErrVersion = layout.ErrVersion
	// ErrTransport means that no transport is usable, or not the one insisted on.
	ErrTransport = errors.New("no usable transport")
	// ErrProtocol means that the peer isn't a Darter node, or broke the protocol.
	ErrProtocol = errors.New("protocol error")
)

// A Transport is one way to reach peers. Its owner keeps the device and the domain
// open, and the fields unchanged, while any dial, listener or connection uses it.
type Transport struct {
	// Name is how this end knows it, in at most 32 bytes.
	Name string
	// Device is nil if the transport is unusable here, and Err then says why.
	Device *verbs.Device
	PD     *verbs.PD
	Err    error
	// Wake, if set, keeps the transport in reserve: it is taken only if this end insists on
	// it, or the peer asks for it. Wake sets Device and PD, which are read only after it has
	// succeeded. It is called before each use, from any goroutine.
	Wake func() error
	// Shared marks one in reserve that an end takes if it wants to Share.
	Shared bool
	// Wire is what the device of a transport in reserve will speak.
	Wire string
	// Landmark, if set, is a byte that every peer may read, since the device can't be trusted
	// with an empty read.
	Landmark *verbs.MR
	// Equip, if set, obtains what a connection needs besides its queues. That precedes the
	// choice, so that the next transport is tried if it fails. It is called from any goroutine.
	Equip func() (io.Closer, error)
}

func (t *Transport) wire() string {
	if t.Wake != nil || t.Device == nil {
		return t.Wire
	}
	return t.Device.Wire()
}

func (t *Transport) landmark() hello.Landmark {
	if t.Landmark == nil {
		return hello.Landmark{}
	}
	return hello.Landmark(t.Landmark.Remote(0))
}

func (t *Transport) isAdapter() bool {
	return t.Wake == nil && t.Device != nil && t.Device.Adapter() != ""
}

// A Service is what a connection is for. Both ends must want the same.
type Service uint8

// The services.
const (
	Messages Service = iota
	Stream
	// Promotion is a second connection to a peer on the shared transport.
	Promotion
)

// Terms is what an end tells its peer once that is authenticated. It is a plain
// value, of which the handshake reads only Offload.
type Terms struct {
	Incarnation     uint32
	Messages, Bytes uint32
	Offload         bool
	Ticket          uint64
}

// A Skip says why a transport wasn't taken. It is a plain value, of printable text.
type Skip struct{ Transport, Reason string }

// Config describes one end. Many dials and listeners can share it, and it must not
// change while they do.
type Config struct {
	// Transports lists at most 8, the best first. The last is the one that the port
	// speaks, and must have a device with [verbs.Capabilities.QPAccess].
	Transports []*Transport
	// Secret is what both ends must prove to know. If it is nil, the peer's must be too.
	Secret []byte
	// Confidential takes only devices with that capability. Either end's wish counts.
	Confidential bool
	// Insist names the only transport to take, or is empty. Either end may insist.
	Insist string
	// Share asks for the transport that is Shared. Either end may.
	Share bool
	// Room, if set, bounds a listener's clients.
	Room    Room
	Service Service
	Terms   Terms
	// QP is the template of a connection's queue pair, without completion queues. Its InFlight
	// and MaxInline are lowered to a device's limits. One that pins memory gets two SendPieces.
	QP verbs.QPOptions
	// Timeout becomes that queue pair's [verbs.QPAttrs.Timeout].
	Timeout time.Duration
	// Background, if set, runs the closing of an adapter's link whose join has failed, which can take
	// minutes. The transport is in use until that returns. It is called from within Dial.
	Background func(closing func())
	// Logger is told of the clients that a listener drops. It may be nil.
	Logger *slog.Logger
}

// A Room has places for peers. It is safe for concurrent use.
type Room interface {
	// Reserve reports whether it had a place for a client that has proved itself. That goes with the
	// connection, or else to Release.
	Reserve() bool
	Release()
}

// A role is an end's part in the handshake. It goes into MACs, and into reasons, which
// both ends read.
type role string

const (
	dialer   role = "dialer"
	listener role = "listener"
)

// first returns the transport of the first connection.
func (c *Config) first() *Transport { return c.Transports[len(c.Transports)-1] }

// check finds what would fail every handshake.
func (c *Config) check(self role) error {
	switch {
	case len(c.Transports) == 0 || len(c.Transports) > hello.MaxRoutes || c.first().Device == nil:
		return fmt.Errorf("%w: it takes 1 to %d transports, the last with a device", verbs.ErrInvalid, hello.MaxRoutes)
	case !c.first().Device.Capabilities().QPAccess:
		return fmt.Errorf("%w: the device called %s can't keep memory from strangers, and so can't serve the port; give it another name",
			verbs.ErrInvalid, c.first().Name)
	case c.Secret != nil && len(c.Secret) == 0:
		return fmt.Errorf("%w: the secret is empty; use a long random one, or none", verbs.ErrInvalid)
	}
	var names []string
	for _, t := range c.Transports {
		if t.Name == "" || t.Name != hello.Printable(t.Name, hello.MaxName) || slices.Contains(names, t.Name) {
			return fmt.Errorf("%w: a transport is called %q, but needs a printable name of its own, of at most %d bytes",
				verbs.ErrInvalid, t.Name, hello.MaxName)
		}
		names = append(names, t.Name)
	}
	if c.Insist != "" && !slices.Contains(names, c.Insist) {
		return fmt.Errorf("%w: none is called %q; choose from %s", ErrTransport, c.Insist, strings.Join(names, ", "))
	}
	return c.checkUsable(func(i int) string { return c.obstacle(c.Transports[i], self) })
}

// checkUsable returns an error if every transport has an obstacle.
func (c *Config) checkUsable(obstacle func(index int) string) error {
	var skipped []hello.Skip
	for i, t := range c.Transports {
		if c.inReserve(t) {
			continue
		}
		reason := obstacle(i)
		if reason == "" {
			return nil
		}
		skipped = append(skipped, hello.Skip{Transport: t.Name, Reason: reason})
	}
	return noTransport(skipped)
}

// inReserve reports whether a transport is only for a peer that asks for it.
func (c *Config) inReserve(t *Transport) bool {
	return t.Wake != nil && c.Insist != t.Name && (!t.Shared || !c.Share)
}

// insistsOnAdapter reports whether t is an adapter that is to meet even a device in software.
func (c *Config) insistsOnAdapter(t *Transport) bool {
	return c.Insist == t.Name && t.isAdapter() && t != c.first()
}

// wishes returns what a dialer asks for.
func (c *Config) wishes() (proof hello.Proof) {
	for _, t := range c.Transports {
		if !c.inReserve(t) && c.obstacle(t, dialer) == "" {
			if proof.Wanted = append(proof.Wanted, t.Name); c.insistsOnAdapter(t) {
				proof.Wire = t.wire()
			}
		}
	}
	return proof
}

// obstacle says why this end won't use a transport with any peer, or is empty. It wakes one
// that is in reserve.
func (c *Config) obstacle(t *Transport, self role) string {
	if c.Insist != "" && c.Insist != t.Name {
		return fmt.Sprintf("the %s insists on %s", self, c.Insist)
	}
	err := t.Err
	if t.Wake != nil {
		err = t.Wake()
	}
	switch {
	case err != nil || t.Device == nil:
		return fmt.Sprintf("the %s can't use it: %v", self, err)
	case c.Confidential && !t.Device.Capabilities().Confidential:
		return inClear(self)
	}
	return ""
}

func inClear(objector role) string {
	return fmt.Sprintf("it isn't encrypted, and the %s takes only confidential transports", objector)
}

func noTransport(skipped []hello.Skip) error {
	var reasons []string
	for _, skip := range skipped {
		reasons = append(reasons, skip.Transport+": "+skip.Reason)
	}
	return fmt.Errorf("%w (%s)", ErrTransport, strings.Join(reasons, "; "))
}
