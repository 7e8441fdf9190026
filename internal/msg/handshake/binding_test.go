package handshake

import (
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

// trusting returns TLS settings that take any peer.
func trusting(t *testing.T, name string) *tls.Config {
	settings, err := rig.NewTLSConfig(name)
	rig.Check(t, err)
	settings.InsecureSkipVerify, settings.ClientAuth = true, tls.NoClientCert
	return settings
}

// newTrustingConfig returns a node with a secret, and two transports in such TLS.
func newTrustingConfig(t *testing.T) *Config {
	config := newConfig(t)
	open := func() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{TLS: trusting(t, "node")}) }
	config.Transports = []*Transport{newTransport(t, "better", open), newTransport(t, "iwarp", open)}
	return config
}

// newTLSProxy ends its clients' TLS, and forwards what they say to target, in TLS of its
// own or in clear.
func newTLSProxy(t *testing.T, target string, inClear bool) (address string) {
	settings := trusting(t, "proxy")
	ln, err := tls.Listen("tcp", loopback, settings)
	rig.Check(t, err)
	dial := func() (net.Conn, error) {
		host, err := net.Dial("tcp", target)
		if err != nil || inClear {
			return host, err
		}
		return tls.Client(host, settings), nil
	}
	return relay(t, ln, dial, func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	})
}

func TestProofIsBoundToTLS(t *testing.T) {
	client, s := newTrustingConfig(t), newServer(t, newTrustingConfig(t), defaultLimits)
	for _, target := range []*server{s, newServer(t, newConfig(t), defaultLimits)} {
		conn, err := Dial(rig.Context(t), client, newTLSProxy(t, target.address, target != s))
		if err == nil {
			t.Fatal("the proxy went unnoticed", conn.Close())
		}
		rig.Is(t, err, ErrAuth, "a proxy between them ends TLS")
		target.log.Await(t, "different secrets")
	}

	// A proxy that lets TLS pass through is no obstacle.
	dialed, accepted := s.connect(t, client, newRelay(t, s, func([]byte) {}))
	talk(t, dialed, accepted)
}

func TestWelcomeIsBoundToTLS(t *testing.T) {
	client, s := newTrustingConfig(t), newServer(t, newTrustingConfig(t), defaultLimits)
	t.Run("proxied", func(t *testing.T) {
		d := offered(t, client, s)
		route := &d.offer.Routes[0]
		route.Address = netip.MustParseAddrPort(newTLSProxy(t, route.Address.String(), false))
		_, err := joinBy(t, d)
		rig.Is(t, err, errStranger)
	})
	_, err := joinBy(t, offered(t, client, s))
	rig.Check(t, err)
}

func TestNothingIsBoundWithoutASecret(t *testing.T) {
	client, host := newTrustingConfig(t), newTrustingConfig(t)
	client.Secret, host.Secret, client.Insist = nil, nil, "iwarp"
	s := newServer(t, host, defaultLimits)
	dialed, accepted := s.connect(t, client, newTLSProxy(t, s.address, false))
	talk(t, dialed, accepted)
}
