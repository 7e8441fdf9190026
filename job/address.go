package job

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/wire/roster"
)

var loopback = netip.MustParseAddr("127.0.0.1")

// networkID returns a number that two ranks share if they can meet on loopback.
func networkID() (uint64, error) {
	// Without /proc, or on clones of one running machine, the addresses tell hosts apart.
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/net")
	addresses, err := hostaddr.Advertisable(netip.Addr{})
	hash := fnv.New64a()
	fmt.Fprintln(hash, string(boot), namespace, addresses)
	return hash.Sum64(), err
}

// advertise puts addresses on this rank's card. If rank 0 is known to be at leader, the one
// that reaches it comes first.
func (j *Job) advertise(leader netip.Addr) error {
	if j.host.IsValid() {
		return nil
	}
	addresses, err := hostaddr.Advertisable(netip.Addr{})
	if network := j.options.Network; network.IsValid() {
		addresses, err = addressesIn(network)
	} else if routed, ok := routeTo(leader); ok {
		addresses = slices.Insert(slices.DeleteFunc(addresses, func(a netip.Addr) bool { return a == routed }), 0, routed)
	}
	copy(j.card.Addresses[:], addresses)
	return err
}

func routeTo(leader netip.Addr) (netip.Addr, bool) {
	if !leader.IsGlobalUnicast() {
		return netip.Addr{}, false
	}
	source, ok := hostaddr.RouteSource(leader)
	return source, ok && source.IsGlobalUnicast()
}

// addressesIn takes the user's word that a network is reachable, even if it is a bridge's.
func addressesIn(network netip.Prefix) (found []netip.Addr, _ error) {
	all, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list this host's addresses: %w", err)
	}
	for _, a := range all {
		if own, err := netip.ParsePrefix(a.String()); err == nil && own.Addr().IsGlobalUnicast() && network.Contains(own.Addr()) {
			found = append(found, own.Addr())
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: this host has no address in %v, only %v; check DARTER_JOB_NETWORK", darter.ErrInvalid, network, all)
	}
	return found, nil
}

// A destination is a rank, and where its control port may be.
type destination struct {
	rank      int
	addresses []string
}

func (j *Job) locate(rank int, card roster.Card) destination {
	hosts := card.Addresses[:]
	if j.host.IsValid() || card.Network == j.card.Network {
		hosts = []netip.Addr{cmp.Or(j.host, loopback)}
	}
	to := destination{rank: rank}
	for _, host := range hosts {
		if host.IsValid() {
			to.addresses = append(to.addresses, netip.AddrPortFrom(host, card.ControlPort).String())
		}
	}
	return to
}

// A directory has every rank's card, in the form that it has on the wire.
type directory struct {
	cards  []byte
	starts []uint32
}

func newDirectory(cards []byte, size int) (*directory, error) {
	d, rest := &directory{cards, make([]uint32, size)}, cards
	for rank := range size {
		d.starts[rank] = uint32(len(cards) - len(rest))
		var err error
		if _, rest, err = roster.ParseCard(rest); err != nil {
			return nil, err
		}
	}
	if len(rest) > 0 {
		return nil, roster.ErrMalformed
	}
	return d, nil
}

func (d *directory) card(rank int) roster.Card {
	card, _, _ := roster.ParseCard(d.cards[d.starts[rank]:]) // newDirectory has read it before
	return card
}
