//go:build unix

package hostaddr

import (
	"net"
	"net/netip"
)

func connectedSource(peer netip.AddrPort) (netip.Addr, error) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(peer))
	if err != nil {
		return netip.Addr{}, err
	}
	return AddrPort(conn.LocalAddr()).Addr(), conn.Close()
}
