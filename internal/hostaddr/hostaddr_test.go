package hostaddr

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"testing"
)

const running = net.FlagUp | net.FlagRunning

func on(ip, link string, flags net.Flags) Address {
	return Address{IP: netip.MustParseAddr(ip), Link: &net.Interface{Name: link, Flags: flags}}
}

var host = []Address{
	on("127.0.0.1", "lo", running|net.FlagLoopback),
	on("10.255.0.1", "lo", running|net.FlagLoopback),
	on("172.17.0.1", "docker0", running),
	on("172.18.0.1", "br-0123456789ab", running),
	on("10.8.0.1", "down0", 0),
	on("10.9.0.1", "unplugged0", net.FlagUp),
	on("169.254.0.1", "eth0", running),
	on("fe80::1", "eth0", running),
	on("10.1.0.1", "eth0", running),
	on("fd00::1", "eth0", running),
	on("10.2.0.1", "br0", running),
}

func TestChoose(t *testing.T) {
	for _, test := range []struct {
		name, peer string
		route      string // the source that the kernel would use, if any
		want       string
	}{
		{"anywhere, with no default route", "", "", "[10.1.0.1 fd00::1 10.2.0.1]"},
		{"anywhere, the default route first", "", "10.2.0.1", "[10.2.0.1 10.1.0.1 fd00::1]"},
		{"anywhere, by a private bridge", "", "172.17.0.1", "[10.1.0.1 fd00::1 10.2.0.1]"},
		{"any IPv4 peer", "0.0.0.0", "", "[10.1.0.1 10.2.0.1]"},
		{"the route first", "10.2.0.9", "10.2.0.1", "[10.2.0.1 10.1.0.1]"},
		{"IPv6", "fd00::9", "fd00::1", "[fd00::1]"},
		{"a container", "172.17.0.9", "172.17.0.1", "[172.17.0.1 10.1.0.1 10.2.0.1]"},
		{"loopback named", "127.0.0.1", "127.0.0.1", "[127.0.0.1 10.1.0.1 10.2.0.1]"},
		{"no route", "192.0.2.9", "", "[]"},
		{"a route from loopback", "192.0.2.9", "127.0.0.1", "[]"},
	} {
		peer, _ := netip.ParseAddr(test.peer)
		source := func(to netip.Addr) (netip.Addr, bool) {
			from, err := netip.ParseAddr(test.route)
			return from, err == nil && from.Is4() == to.Is4()
		}
		if got := fmt.Sprint(choose(host, peer, source)); got != test.want {
			t.Errorf("%s: %s, want %s", test.name, got, test.want)
		}
	}
}

func TestAddrPortUnmaps(t *testing.T) {
	if got := AddrPort(&net.TCPAddr{IP: net.ParseIP("10.1.0.1"), Port: 7}); got.String() != "10.1.0.1:7" {
		t.Errorf("a TCP address became %v", got)
	}
	if got := AddrPort(&net.UnixAddr{Name: "@name"}); got.IsValid() {
		t.Errorf("a Unix address became %v", got)
	}
}

func TestInterfaceOf(t *testing.T) {
	for _, text := range []string{"127.0.0.1", "127.1.2.3", "::ffff:127.0.0.1"} {
		if link, err := InterfaceOf(netip.MustParseAddr(text)); err != nil || link.Flags&net.FlagLoopback == 0 {
			t.Errorf("%s is on %+v: %v", text, link, err)
		}
	}
	if link, err := InterfaceOf(netip.IPv4Unspecified()); !errors.Is(err, syscall.EADDRNOTAVAIL) {
		t.Errorf("the wildcard is on %+v: %v", link, err)
	}
}
