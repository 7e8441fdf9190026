package darter

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/darter-rdma/darter/internal/logging"
	"github.com/darter-rdma/darter/verbs"
)

// Options configures a node. The zero value works. [Open] copies it.
type Options struct {
	// Secret, if set, is what both ends of a connection prove to know, without sending it.
	// It has from 16 to 4096 bytes, which should be random. By default it is read from
	// the file that DARTER_SECRET_FILE names, if that is set, by [ReadSecret]. A secret keeps
	// strangers from connecting. It doesn't hide or protect what then crosses the network.
	Secret Secret
	// TLS, if set, puts iWARP inside TLS, and rules out every transport that would cross a
	// network in clear. It serves for both dialling and listening. To check clients, set its
	// ClientAuth or a Secret. An iwarp in Devices has the same effect by its own TLS option,
	// and this one must then be nil.
	TLS *tls.Config
	// Transport insists on one transport, such as "shm", "iwarp" or "roce". By default
	// it is DARTER_TRANSPORT. A scheme in an address overrides it. Software RoCE is taken only
	// if either end insists on it, or has it in Devices.
	Transport string
	// Devices are further transports, which rank below shm and above iwarp, in this order.
	// One with the name of either takes its place, and a roce ranks like any other. An adapter is
	// taken if the peer has one of the same wire. If Transport names it, it also meets the peer's
	// software RoCE or iWARP. The caller closes them, after the node.
	Devices []*verbs.Device
	// Sharing, if set, starts every peer on a transport that all share, and gives connections of their own
	// only to the busiest. One end is enough to ask for that.
	Sharing *Sharing
	// MaxPeers is how many peers and streams the node can have; by default 131,072, and at most 1,000,000.
	// Beyond it, dials from either end fail with [ErrLimit]. A peer counts until it is closed.
	MaxPeers int

	// Timeout is the time within which a peer that has fallen silent is given up, from
	// 10 ms up; by default 30 s. An idle peer is asked for a sign of life.
	Timeout time.Duration
	// UnexpectedMessages is how many messages of each peer can wait for their receive; by
	// default 8192, and at most 1<<20. Beyond it, that peer's sends block. Each takes about 300
	// bytes, and its payload.
	UnexpectedMessages int
	// UnexpectedBytes is how much of them is kept here; by default 4 MiB, and at most 1 GiB.
	// Beyond it, the bytes wait at the sender. A message of over 64 bytes counts as the next
	// power of two. Both bounds may be exceeded by a quarter.
	UnexpectedBytes int
	// DisableOffload keeps devices from matching messages, so that they pass through
	// registered buffers as they do on a device without [verbs.Capabilities.TagOffload].
	DisableOffload bool

	// Logger gets the messages of the node, and of the devices that it opens. By default it
	// is silent, unless the environment sets DARTER_LOG.
	Logger *slog.Logger
}

// Sharing lets a node have very many peers. Each takes no descriptor and no goroutine, and while it is idle
// under 2 KiB, apart from the keys that it has used.
// A peer that becomes busy is promoted to a dedicated connection on the best transport, and
// demoted when it cools down. Operations and keys are unaffected by either. The zero value works.
//
// Streams always have connections of their own. So do peers that the shared transport doesn't reach, or for
// which either end insists on another; see [Route.Skipped]. Those don't count against the budget. To insist on
// "emulated" rules dedicated connections out.
type Sharing struct {
	_ [0]func() // rules == out, so that a slice or a function can be added

	// Budget is how many peers can be promoted at once. With zero, none is.
	Budget int
	// Transport, if set, is the only one that promoted peers take. [Options.Transport] must be empty.
	Transport string
	// HalfLife is how fast a peer's traffic is forgotten, from 10 ms to an hour; by default a second. A peer
	// is busy with 6 operations in each such time, or with 8 at once.
	HalfLife time.Duration
	// Device, if set, is one from emulated.Open that no other node has used. The caller closes it, after
	// the node. By default the node opens one over software RoCE, and so needs UDP to pass.
	Device *verbs.Device
}

const (
	defaultHalfLife          = time.Second
	minHalfLife, maxHalfLife = 10 * time.Millisecond, time.Hour
	// mostPeers leaves a device address handles for the connections that are being made and ended.
	defaultPeers, mostPeers = 1 << 17, 1_000_000
)

func (s *Sharing) settle() error {
	switch s.HalfLife = cmp.Or(s.HalfLife, defaultHalfLife); {
	case s.Budget < 0:
		return fmt.Errorf("%w: Sharing.Budget is %d, but can't be negative", ErrInvalid, s.Budget)
	case s.Transport == sharedName:
		return fmt.Errorf("%w: Sharing.Transport is for dedicated connections; to have none, leave Budget at zero", ErrInvalid)
	case s.HalfLife < minHalfLife || s.HalfLife > maxHalfLife:
		return fmt.Errorf("%w: Sharing.HalfLife is %v, but must be from %v to %v", ErrInvalid, s.HalfLife, minHalfLife, maxHalfLife)
	}
	return nil
}

const minTimeout = 10 * time.Millisecond

// settle checks the options, and fills in the defaults.
func (o *Options) settle() (err error) {
	if o.Sharing != nil && o.Transport != "" && o.Transport != sharedName {
		return fmt.Errorf("%w: insisting on %q would rule Sharing out; name it in Sharing.Transport instead", ErrInvalid, o.Transport)
	}
	o.Transport = cmp.Or(o.Transport, os.Getenv("DARTER_TRANSPORT"))
	o.Timeout = cmp.Or(o.Timeout, 30*time.Second)
	o.UnexpectedMessages = cmp.Or(o.UnexpectedMessages, 8192)
	o.UnexpectedBytes = cmp.Or(o.UnexpectedBytes, 4<<20)
	if o.MaxPeers = cmp.Or(o.MaxPeers, defaultPeers); o.Sharing != nil {
		o.Sharing = new(*o.Sharing)
		if err := o.Sharing.settle(); err != nil {
			return err
		}
	}
	switch {
	case o.MaxPeers < 0 || o.MaxPeers > mostPeers:
		return fmt.Errorf("%w: MaxPeers is %d, but must be from 1 to %d", ErrInvalid, o.MaxPeers, mostPeers)
	case o.Timeout < minTimeout:
		return fmt.Errorf("%w: Timeout is %v, but must be at least %v", ErrInvalid, o.Timeout, minTimeout)
	case o.UnexpectedMessages < 0 || o.UnexpectedMessages > 1<<20:
		return fmt.Errorf("%w: UnexpectedMessages is %d, but must be from 1 to %d", ErrInvalid, o.UnexpectedMessages, 1<<20)
	case o.UnexpectedBytes < 0 || o.UnexpectedBytes > 1<<30:
		return fmt.Errorf("%w: UnexpectedBytes is %d, but must be from 1 to %d", ErrInvalid, o.UnexpectedBytes, 1<<30)
	}
	if o.Logger == nil {
		if o.Logger, err = logging.Default(); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	if o.Secret != nil {
		o.Secret = bytes.Clone(o.Secret)
		return checkSecret(o.Secret)
	}
	if path := os.Getenv("DARTER_SECRET_FILE"); path != "" {
		if o.Secret, err = ReadSecret(path); err != nil {
			return fmt.Errorf("DARTER_SECRET_FILE: %w", err)
		}
	}
	return nil
}
