//go:build linux

package roce_test

import (
	"net"
	"net/netip"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/verbstest"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

var loopback = netip.MustParseAddr("127.0.0.1")

var configs = []verbstest.Config{
	{Name: "default", Open: opener(roce.Options{Addr: loopback}), Huge: true, Multicast: true},
	{Name: "ipv6", Open: opener(roce.Options{Addr: netip.IPv6Loopback(), MTU: 1024, FixedTimeout: true}), Host: "::1"},
	{Name: "small", Open: opener(roce.Options{Addr: loopback, MTU: 256, SocketBuffer: 64 << 10})},
}

func opener(options roce.Options) func() (*verbs.Device, error) {
	return func() (*verbs.Device, error) { return roce.Open(options) }
}

func TestMain(m *testing.M) {
	verbstest.Serve(configs...)
	m.Run()
}

func TestConformance(t *testing.T) {
	for _, config := range configs {
		t.Run(config.Name, func(t *testing.T) {
			if config.Host != "" {
				probe, err := net.ListenPacket("udp", net.JoinHostPort(config.Host, "0"))
				if err != nil {
					t.Skipf("this host lacks the address %s: %v", config.Host, err)
				}
				_ = probe.Close()
			}
			if config.Name == "default" {
				verbstest.Run(t, config)
			} else {
				verbstest.Run(rig.Apart{T: t}, config)
			}
		})
	}
}
