//go:build linux

package job

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/launcher/pmitest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/roster"
)

func TestMasterNameThatResolvesLate(t *testing.T) {
	t.Parallel()
	rig.InOwnNetwork(t, func() {
		rig.IP(t, "link set lo up")
		var refusals atomic.Int32
		// The name server is within this process, and like many hosts' own names this one is on loopback.
		net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			go answerName(server, refusals.Add(1) > 12)
			return client, nil
		}}
		jobs := masterAt("head.test.", 2).joinAll(t, 2, Options{Insecure: true})
		inEach(t, jobs, func(j *Job) error { return errors.Join(greetAll(rig.Context(t), j), finish(j)) })
	})
}

func TestMasterIsLocalhostOnRankZeroOnly(t *testing.T) {
	t.Parallel()
	rig.InOwnNetwork(t, func() {
		rig.IP(t, "link set lo up\nlink add eth0 up type veth peer name port\nlink set port up\naddress add 10.1.0.1/24 dev eth0")
		rig.AwaitCarrier(t, "eth0")
		network := netip.MustParsePrefix("10.1.0.0/24")
		for _, options := range []Options{{Network: network, Insecure: true}, {Node: darter.Options{Secret: rig.Pattern(1, 32)}}} {
			worker := masterAt("10.1.0.1", 2)
			launches := []launch{worker.with("MASTER_ADDR", "localhost"), worker}
			jobs := launch(func(rank int) map[string]string { return launches[rank](rank) }).joinAll(t, 2, options)
			inEach(t, jobs, func(j *Job) error { return errors.Join(greetAll(rig.Context(t), j), finish(j)) })
		}
		_, err := masterAt("localhost", 2).join(t, 0, Options{Network: network})
		wantText(t, err, "network 10.1.0.0/24 is beyond loopback")
	})
}

// answerName answers one query on a stream, with 127.0.1.1 if the name is known.
func answerName(conn net.Conn, known bool) {
	defer func() { _ = conn.Close() }()
	var m dnsmessage.Message
	query := make([]byte, 512)
	if n, err := conn.Read(query); err != nil || m.Unpack(query[2:n]) != nil {
		return
	}
	m.Response, m.Authoritative, m.Additionals = true, true, nil
	if q := m.Questions[0]; !known {
		m.RCode = dnsmessage.RCodeNameError
	} else if q.Type == dnsmessage.TypeA {
		header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}
		m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 1, 1}}}}
	}
	if reply, err := m.Pack(); err == nil {
		_, _ = conn.Write(append([]byte{0, byte(len(reply))}, reply...))
	}
}

// Every host has the same container bridge, an interface that is down, and the same address
// on the way of its default route. Only eth0 leads to the others.
const hostScript = `
link set lo up
link add docker0 up type veth peer name container
link set container up
address add 172.17.0.1/16 dev docker0
link add dead type veth
address add 10.2.0.%[1]d/24 dev dead
link add uplink up type veth peer name modem
link set modem up
address add 10.3.0.1/24 dev uplink
route add default dev uplink
address add 10.1.0.%[1]d/24 dev eth0
link set eth0 up`

func TestRanksInFourNamespaces(t *testing.T) {
	rig.Each(t, []string{"PMI_FD", "MASTER_ADDR"}, func(t *testing.T, route string) {
		const size = 4
		role := rig.Declare(t, "rank", func(parent *rig.Pipe) {
			host := rig.Hear[int](parent)
			rig.IP(t, fmt.Sprintf(hostScript, host))
			rig.AwaitCarrier(t, "eth0", "uplink", "docker0")
			j, err := Join(rig.Context(t), Options{Insecure: true})
			rig.Check(t, err)
			want := [roster.MaxAddresses]netip.Addr{netip.AddrFrom4([4]byte{10, 1, 0, byte(host)}), netip.MustParseAddr("10.3.0.1")}
			if route == "PMI_FD" && j.Rank() == 0 { // which can't know the way to the others
				slices.Reverse(want[:2])
			}
			if j.card.Addresses != want {
				t.Errorf("it advertises %v", j.card.Addresses)
			}
			rig.Check(t, greetAll(rig.Context(t), j), finish(j))
		})
		rig.InOwnNetwork(t, func() {
			rig.IP(t, "link set lo up\nlink add switch up type bridge")
			server, l := pmitest.NewServer(t, size), masterAt("10.1.0.1", size)
			var ranks []*rig.Process
			for rank := range size {
				launched := l.asRank(rank)
				if route == "PMI_FD" {
					launched = inheriting(server, rank, size)
				}
				ranks = append(ranks, role.Start(rig.OwnNetwork, launched))
				rig.IP(t, fmt.Sprintf("link add port%d master switch up type veth peer name eth0 netns %d", rank, ranks[rank].PID()))
				rig.Tell(ranks[rank].Pipe, rank+1)
			}
			for _, rank := range ranks {
				rank.Wait()
			}
		})
	})
}
