package ipoib

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/app/ipoib"
	"github.com/darter-rdma/darter/internal/rig"
)

// The hosts differ in their queues, and the last neither splits nor coalesces. So its kernel checks each segment of the others.
func TestThreeHosts(t *testing.T) {
	onEach(t, func(t *testing.T, l *lab) {
		hosts := []*host{l.join("--queues=4"), l.join("--queues=1"), l.join("--queues=2", "--batching=false")}
		for i, from := range hosts {
			to := hosts[(i+1)%len(hosts)]
			for _, address := range []string{to.v4, to.v6} {
				from.ping(address)
				from.ping(address, "-s", "20000") // in fragments
				transfer, err := from.Iperf(rig.Context(t), to.Host, address, "--bytes=4M", "--parallel=2", "--window=128K")
				if rig.Check(t, err); transfer.Bytes < 2<<20 { // it doesn't wait for the last window
					t.Errorf("iperf3 moved %.0f bytes to %s", transfer.Bytes, address)
				}
				wantStream(from, to, address)
			}
		}
		for i, h := range hosts {
			const margin = 500 // for ARP and its like; each host has had thousands of segments
			split := h.total(ipoib.TxDatagrams) > h.total(ipoib.TxPackets)+margin
			// The first host's segments come singly, so it is chance whether any wait together.
			if coalesced := h.total(ipoib.RxDatagrams) > h.total(ipoib.RxPackets)+margin; split != (i < 2) || i > 0 && coalesced != (i < 2) {
				t.Errorf("%s: split is %v, and coalesced %v", h.v4, split, coalesced)
			}
			if n := h.total(ipoib.DroppedMalformed, ipoib.DroppedForeign, ipoib.DroppedTooBig, ipoib.DroppedRefused); n > 0 {
				t.Errorf("%s dropped %d", h.v4, n)
			}
			if n := h.tcpCount("InCsumErrors"); n != 0 {
				t.Errorf("%s got %d wrong checksums", h.v4, n)
			}
		}
	})
}

// connect returns both ends of a connection of TCP, which the caller must close.
func connect(from, to *host, address string) (client, server net.Conn) {
	t := from.t
	var ln net.Listener
	rig.Check(t, to.Do(func() (err error) { ln, err = net.Listen("tcp", at(address, 0).String()); return err }))
	rig.Check(t, from.Do(func() (err error) { client, err = net.DialTimeout("tcp", ln.Addr().String(), rig.Patience); return err }))
	server, err := ln.Accept()
	rig.Check(t, err, ln.Close())
	return client, server
}

const streamSize = 3<<20 + 1

// wantStream sends bytes over TCP, and compares them.
func wantStream(from, to *host, address string) {
	t, sent := from.t, rig.Pattern(1, streamSize)
	client, server := connect(from, to, address)
	written := make(chan error, 1)
	go func() {
		_, err := client.Write(sent)
		written <- errors.Join(err, client.Close())
	}()
	rig.Check(t, server.SetDeadline(time.Now().Add(rig.Patience)))
	got, err := io.ReadAll(server)
	if rig.Check(t, err, server.Close()); !bytes.Equal(got, sent) {
		t.Errorf("%d bytes reached %s, and differ from the %d sent", len(got), address, len(sent))
	}
	rig.Check(t, <-written)
}

// tcpCount returns one of the kernel's.
func (h *host) tcpCount(name string) uint64 {
	var text []byte
	rig.Check(h.t, h.Do(func() (err error) { text, err = os.ReadFile("/proc/thread-self/net/snmp"); return err }))
	tables := strings.Split(string(text), "\nTcp:")
	n, err := strconv.ParseUint(strings.Fields(tables[2])[slices.Index(strings.Fields(tables[1]), name)], 10, 64)
	rig.Check(h.t, err)
	return n
}

// Both ends of each flow send at once, from before they know each other. That is when packets wait for a neighbour, and
// when Linux would move a flow to another queue.
func TestFlowsSpreadInOrder(t *testing.T) {
	const flows, queues, rounds, burst = 64, 4, 40, 4
	// Each flow has up to two bursts in flight. On roce all must fit one socket, which by default holds about 500 datagrams.
	const together = 16
	onEach(t, func(t *testing.T, l *lab) {
		a, b := l.join("--queues=4"), l.join("--queues=4")
		var all sync.WaitGroup
		for flow := range flows {
			near, far := a.udp(a.v4, 20000+flow), b.udp(b.v4, 30000+flow)
			all.Go(func() { converse(t, near, far.LocalAddr(), rounds, burst) })
			all.Go(func() { converse(t, far, near.LocalAddr(), rounds, burst) })
			if (flow+1)%together == 0 {
				all.Wait()
			}
		}
		for _, h := range []*host{a, b} {
			var shares []uint64
			for _, q := range h.report().Queues {
				shares = append(shares, (q.Counters["rx_packets"]+burst)/(rounds*burst)) // the last may not be counted yet
			}
			if t.Logf("%s received %v flows", h.v4, shares); slices.Min(shares) == 0 || slices.Max(shares) > 2*flows/queues {
				t.Error("that is too uneven")
			}
		}
	})
}

// converse sends bursts of numbered datagrams, and takes the other end's, which must all come in order.
func converse(t *testing.T, conn *net.UDPConn, to net.Addr, rounds, burst uint32) {
	var err error
	number := make([]byte, 4)
	for first := uint32(0); first < rounds*burst && err == nil; first += burst {
		for n := first; n < first+burst && err == nil; n++ {
			_, err = conn.WriteTo(binary.BigEndian.AppendUint32(nil, n), to)
		}
		for n := first; n < first+burst && err == nil; n++ {
			if _, err = conn.Read(number); err == nil && binary.BigEndian.Uint32(number) != n {
				err = fmt.Errorf("datagram %d came in place of %d", binary.BigEndian.Uint32(number), n)
			}
		}
	}
	if err != nil {
		t.Errorf("from %v: %v", to, err)
	}
}

func TestRoutesAndGroups(t *testing.T) {
	onEach(t, func(t *testing.T, l *lab) {
		a, b, apart := l.join(), l.join(), l.join("--group", "239.192.0.7")
		b.ip(`address add 10.8.0.1/32 dev lo
			address add fd08::1/128 dev lo
			address add 10.9.0.1/32 dev lo
			address add 10.7.0.102/24 dev ib0
			address add fe80::2/64 dev ib0`)
		a.ip(`route add 10.8.0.0/16 via 10.7.0.2
			route add 10.0.0.0/8 via inet6 fd07::2
			route add ::/0 via fe80::2 dev ib0
			route add 224.0.0.1 dev ib0
			route add 255.255.255.255 dev ib0
			route add table local multicast ff02::1 dev ib0`)
		for _, address := range []string{"10.8.0.1", "fd08::1", "10.9.0.1", "10.7.0.102", "fe80::2%ib0"} {
			a.ping(address)
		}
		for wildcard, groups := range map[string][]string{"0.0.0.0": {"10.7.0.255", "255.255.255.255", "224.0.0.1"}, "::": {"ff02::1"}} {
			listener, sender := b.udp(wildcard, 7000), a.udp(wildcard, 0)
			for _, address := range groups {
				_, err := sender.WriteToUDPAddrPort([]byte(address), at(address, 7000))
				rig.Check(t, err)
				wantDatagram(t, listener, address)
			}
		}
		if n := apart.total(ipoib.RxDatagrams); n > 0 {
			t.Errorf("a host of another group has received %d datagrams", n)
		}
	})
}

func TestFabricOfIPv6(t *testing.T) {
	inLab(t, func() {
		l := newLab(t, "roce")
		a, b := l.newHost(), l.newHost()
		for i, h := range []*host{a, b} {
			h.ip(fmt.Sprintf("address flush dev eth0 scope global\naddress add fd01::%d/64 dev eth0 nodad", i+1))
			if r := h.start().report(); r.Group.String() != "ff12:401b:ffff::ffff:ffff" {
				t.Errorf("the group is %v", r.Group)
			}
		}
		a.ping(b.v4)
		wantStream(b, a, a.v6)
	})
}

func TestMTUs(t *testing.T) {
	inLab(t, func() {
		l := newLab(t, "roce")
		large := l.join()
		l.mtu = 2200
		middle := l.join()
		l.mtu = 1500
		small := l.newHost()
		small.wantRefusal("IPv6 needs 1280")
		small.wantRefusal("would loop", "--addr=10.1.0.77/16")
		small.start("--addr", small.v4+"/24")
		for h, mtu := range map[*host]int{large: 4092, middle: 2044, small: 1020} {
			if link := h.ip("link show ib0"); !strings.Contains(link, fmt.Sprint(" mtu ", mtu, " ")) {
				t.Errorf("want an MTU of %d:\n%s", mtu, link)
			}
		}
		large.ping(middle.v4, "-M", "do", "-s", fmt.Sprint(2044-28))
		large.ping(small.v4, "-M", "dont", "-s", "3000")
		large.ping(small.v4, "-M", "dont", "-s", "9000") // fragments of fragments
		if n := large.total(ipoib.DroppedTooBig); n > 0 {
			t.Errorf("%d packets were dropped that could have been fragmented", n)
		}
		large.wantPingError("mtu = 1020", small.v4, "-s", "3000")
		large.wantPingError("mtu=2044", middle.v6, "-s", "3000")
		large.ping(small.v4, "-s", "3000") // the kernel has learnt
		large.ping(middle.v6, "-s", "3000")
		wantStream(large, small, small.v4)
		wantStream(small, large, large.v4)
		if large.total(ipoib.DroppedTooBig) < 2 {
			t.Error("the packets that were too big aren't counted")
		}
	})
}
