package iwarp

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"

	"github.com/darter-rdma/darter/internal/cure"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/verbs"
)

// How each protocol's first bytes look, so that an end can name a mismatch.
const (
	mpaPrefix      = "MPA"
	tlsHelloPrefix = "\x16\x03"
	tlsAlertPrefix = "\x15\x03"
	// tlsRefusal is a fatal handshake_failure alert.
	tlsRefusal = tlsAlertPrefix + "\x03\x00\x02\x02\x28"
)

var (
	errPeerHasTLS   = fmt.Errorf("%w: it speaks TLS, and this end doesn't"+cure.SetTLS, verbs.ErrAuth)
	errPeerLacksTLS = fmt.Errorf("%w: this end speaks TLS, and it doesn't"+cure.SetTLS, verbs.ErrAuth)
)

// settleTLS returns a copy of config with the defaults filled in.
func settleTLS(config *tls.Config) (*tls.Config, error) {
	config = config.Clone()
	config.MinVersion = cmp.Or(config.MinVersion, tls.VersionTLS13)
	if config.MaxVersion != 0 && config.MaxVersion < config.MinVersion {
		return nil, fmt.Errorf("%w: TLS.MaxVersion is below TLS.MinVersion, which is TLS 1.3 unless it is set", verbs.ErrInvalid)
	}
	config.DynamicRecordSizingDisabled = true
	config.Renegotiation = tls.RenegotiateNever // the data path can't wait for a handshake
	if choose := config.GetConfigForClient; choose != nil {
		config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			chosen, err := choose(hello)
			if chosen == nil || err != nil {
				return nil, err
			}
			return settleTLS(chosen)
		}
	}
	return config, nil
}

func checkCanListen(config *tls.Config) error {
	if config != nil && len(config.Certificates) == 0 && config.GetCertificate == nil && config.GetConfigForClient == nil {
		return fmt.Errorf("%w: a listener needs a certificate; set Options.TLS.Certificates", verbs.ErrInvalid)
	}
	return nil
}

// serverName returns the name that a listener at address must prove.
func serverName(address string) string {
	host, _, _ := net.SplitHostPort(address) // it has been dialled
	ip, err := netip.ParseAddr(host)
	switch {
	case host == "" || ip.IsUnspecified():
		return "localhost"
	case err == nil:
		return ip.WithZone("").String()
	}
	return host
}

// A tlsConn is a connection inside TLS, until MPA has started.
type tlsConn struct {
	*tls.Conn
	under   *sys.Underlay
	binding []byte // set by handshake
}

// handshake runs TLS's handshake, and exports the channel binding of RFC 9266. That
// fails for a TLS 1.2 peer without the extended master secret, where it isn't unique.
func (c *tlsConn) handshake() (err error) {
	if err = c.Handshake(); err == nil {
		state := c.ConnectionState()
		c.binding, err = state.ExportKeyingMaterial("EXPORTER-Channel-Binding", []byte{}, 32)
	}
	return err
}

// Close sends no closing record, which could block. Startup frames state their length.
func (c tlsConn) Close() error { return c.under.Close() }

// startTLS runs the client's handshake. In TLS 1.3 the listener's verdict on this
// end's certificate comes only with the first read.
func startTLS(tcp *net.TCPConn, config *tls.Config, address string) (net.Conn, error) {
	if config.ServerName == "" {
		config = config.Clone()
		config.ServerName = serverName(address)
	}
	under := sys.NewUnderlay(tcp)
	conn := tlsConn{Conn: tls.Client(under, config), under: under}
	err := conn.handshake()
	return conn, classifyTLS(err)
}

// classifyTLS tells a failure of TLS from one of the network beneath it.
func classifyTLS(err error) error {
	_, ofNetwork := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return nil
	case ofNetwork || sys.PeerGone(err):
		return soft.Classify(err)
	case beganWithMPA(err):
		return errPeerLacksTLS
	case isAlert(err):
		return fmt.Errorf("%w: the listener ended the TLS handshake (%w); check that it trusts this end's certificate, "+
			"and that the ends have a version in common", verbs.ErrAuth, err)
	}
	return fmt.Errorf("%w: %w", verbs.ErrAuth, err)
}

// beginsTLS reports whether what came in place of a startup frame is TLS.
func beginsTLS(first []byte, reply bool) bool {
	if reply {
		return bytes.HasPrefix(first, []byte(tlsAlertPrefix))
	}
	return bytes.HasPrefix(first, []byte(tlsHelloPrefix))
}

func beganWithMPA(err error) bool {
	bad, ok := errors.AsType[tls.RecordHeaderError](err)
	return ok && bytes.HasPrefix(bad.RecordHeader[:], []byte(mpaPrefix))
}

// isAlert reports whether the peer's TLS sent err. Package tls has no type for that.
func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

// acceptTLS runs the listener's handshake.
func acceptTLS(tcp *net.TCPConn, config *tls.Config) (net.Conn, error) {
	under := sys.NewUnderlay(tcp)
	conn := tlsConn{Conn: tls.Server(under, config), under: under}
	err := conn.handshake()
	switch {
	case err == nil:
		return conn, nil
	case beganWithMPA(err):
		turnAway(tcp, []byte(tlsRefusal))
		return nil, errPeerLacksTLS
	}
	turnAway(tcp, nil) // TLS has sent its own alert
	return nil, fmt.Errorf("TLS handshake: %w", err)
}

// refuseTLS answers a TLS client in MPA, from which it can tell what is wrong.
func refuseTLS(tcp *net.TCPConn) {
	turnAway(tcp, (&mpa.Startup{Reply: true, Reject: true, Revision: 1}).Append(nil))
}

// maxIgnored is how much is read from a client that has been turned away.
const maxIgnored = 64 << 10

// turnAway sends a last answer, and lets the client hang up first, within the
// listener's deadline. Closing with input unread would send a reset, which the client
// would take for a refusal, and try again. Errors mean that the client has gone.
func turnAway(tcp *net.TCPConn, answer []byte) {
	_, _ = tcp.Write(answer)
	_ = tcp.CloseWrite()
	_, _ = io.CopyN(io.Discard, tcp, maxIgnored)
}
