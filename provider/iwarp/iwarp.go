// Package iwarp is the provider for any TCP network. It speaks standard iWARP on
// ordinary sockets, over IPv4 and IPv6, and is tested against itself and Linux's
// siw: MPA without markers (RFC 5044, RFC 6581), DDP (RFC 5041)
// and RDMAP (RFC 5040), with atomics and immediate data (RFC 7306).
//
// The standard shows through in [verbs.Capabilities]. A message that finds no
// receive ends the connection. A send or write completes when TCP has it. Immediate
// data goes with writes only. No connection is made out of band. Atomics and
// immediate data aren't negotiated, so a peer that lacks them ends the connection.
// Remote patterns are described only to Darter; other peers get a request for each run.
package iwarp

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/netip"
	"os"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/verbs"
)

// A CRCMode says when this end asks for MPA's CRC. A connection has it if either
// end asks.
type CRCMode uint8

const (
	// CRCAuto asks unless the peer is on this host, where no wire can corrupt a
	// frame, or TLS checks every byte already. DARTER_IWARP_CRC=always or never in
	// the environment overrides it.
	CRCAuto CRCMode = iota
	// CRCAlways always asks.
	CRCAlways
	// CRCNever relies on TCP's checksum, or on protection such as IPsec.
	CRCNever
)

// Options configures a device. The zero value works.
type Options struct {
	_ [0]func() // rules == out, so that a slice or a function can be added

	// Logger gets the device's messages. By default it is silent, unless the
	// environment sets DARTER_LOG.
	Logger *slog.Logger
	// CRC says when to ask for a CRC on every frame.
	CRC CRCMode
	// FrameSize is the largest DDP segment to send, from 128 to the default, 64768.
	// Frames are not aligned with TCP's segments. Those of any size are received.
	FrameSize int
	// MPARevision is what Connect speaks: 1, or the default, 2. Listeners take both.
	// Revision 1 exchanges no limits on reads, so the ends must agree on them, and
	// the accepting end transmits only after the connecting end has.
	MPARevision int
	// TLS, if set, puts every connection of the device inside TLS, which only Darter
	// speaks beneath MPA. Open clones it, and it serves both roles. ServerName is by
	// default the host that is dialled, and MinVersion is TLS 1.3. To listen, it
	// needs a certificate.
	TLS *tls.Config
	// AwaitReceives makes a message that finds no receive wait for one, in place of ending the
	// connection. Nothing behind it is read meanwhile, not even the peer's leaving, and after
	// [verbs.QPAttrs.Timeout] the connection fails with [verbs.StatusReceiverNotReady]. Until then
	// the sender can't tell, so this isn't [verbs.Capabilities.ReceiverNotReady].
	AwaitReceives bool
}

const minFrameSize = 128

// Open returns a new device, which the caller must close. It is safe for
// concurrent use.
func Open(options Options) (*verbs.Device, error) {
	err := options.settle()
	d := &device{options: options}
	if err == nil {
		d.Device, err = soft.NewDevice(soft.Config{
			Name: "iwarp",
			Capabilities: verbs.Capabilities{
				Atomics: true, WriteImmediate: true, Windows: true, SharedReceive: true, Sockets: true,
				HostAtomics: true, TagOffload: true, Patterns: true, Confidential: options.TLS != nil,
			},
			Logger: options.Logger,
			Tuning: progress.Tuning{HotLinks: 8, PollsPerLinger: 1, PollsPerClock: 24, PollsPerDispatch: 128},
			WrapQP: func(base *soft.QP) driver.QP { return &qp{QP: base, device: d} },
		})
	}
	if err != nil {
		return nil, fmt.Errorf("open iwarp: %w", err)
	}
	return driver.Wrap(d), nil
}

func (o *Options) settle() (err error) {
	if o.TLS != nil {
		if o.TLS, err = settleTLS(o.TLS); err != nil {
			return err
		}
	}
	if o.FrameSize == 0 {
		o.FrameSize = mpa.MaxULPDU
	}
	if o.MPARevision == 0 {
		o.MPARevision = 2
	}
	switch {
	case o.CRC > CRCNever:
		return fmt.Errorf("%w: unknown CRCMode %d", verbs.ErrInvalid, o.CRC)
	case o.FrameSize < minFrameSize || o.FrameSize > mpa.MaxULPDU:
		return fmt.Errorf("%w: FrameSize is %d, but must be from %d to %d", verbs.ErrInvalid, o.FrameSize, minFrameSize, mpa.MaxULPDU)
	case o.MPARevision != 1 && o.MPARevision != 2:
		return fmt.Errorf("%w: MPARevision is %d, but must be 1 or 2", verbs.ErrInvalid, o.MPARevision)
	case o.CRC != CRCAuto:
		return nil
	}
	name := os.Getenv("DARTER_IWARP_CRC")
	mode, known := map[string]CRCMode{"": CRCAuto, "auto": CRCAuto, "always": CRCAlways, "never": CRCNever}[name]
	if !known {
		return fmt.Errorf("%w: DARTER_IWARP_CRC is %q; set it to auto, always or never", verbs.ErrInvalid, name)
	}
	o.CRC = mode
	return nil
}

type device struct {
	*soft.Device
	options Options
}

func (*device) Addresses(peer netip.Addr) ([]netip.Addr, error) { return hostaddr.Advertisable(peer) }

type qp struct {
	*soft.QP
	device  *device
	staging staging
}

func (*qp) Address() (verbs.QPAddress, error) { return verbs.QPAddress{}, verbs.ErrUnsupported }
