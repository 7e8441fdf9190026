// Package ipoib makes a network interface whose packets travel as the datagrams of a device, in the form of RFC 4391.
//
// Each queue has a queue pair, a queue of a TUN, and a worker that moves packets between the two and shares no lock
// with the others. Neighbours tell each other their queue pairs, so the sender's hash of a flow picks the worker that
// receives it. One more goroutine, the resolver, follows routes and neighbours, and publishes a view of them.
package ipoib

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	wire "github.com/darter-rdma/darter/internal/wire/ipoib"
)

const (
	// MaxQueues is the most that an interface has.
	MaxQueues = wire.MaxQueues
	// QKey is the one that subnet managers customarily give the broadcast group.
	QKey = 0x0b1b

	maxName = 15
)

// Options describes an interface.
type Options struct {
	// Name is the interface's, and must be free.
	Name string
	// Addresses are its first ones. It follows later changes.
	Addresses []netip.Prefix
	// Namespace is the network namespace to make it in: a name of ip netns, or a path. By default it is the
	// process's, where the device is in any case.
	Namespace string
	// Group is the broadcast group, which makes the link. By default it is RFC 4391's for the default partition, or on
	// a device with a GID of IPv4 one of that family.
	Group netip.Addr
	// Queues is by default the number of Cores, or else that of the process's, up to four.
	Queues int
	// Cores are given to the queues' workers in turn. By default they are those that the process may use.
	Cores []int
	// Singly moves each packet by itself: no batches, no splitting and no coalescing.
	Singly bool
	// Warn, if set, is told of trouble that doesn't end the interface, by one goroutine at a time.
	Warn func(string)
}

// Check returns an error, in terms of the command's flags, if the options can't be right on any host.
func (o *Options) Check() error {
	odd := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("/:%", r) }
	switch {
	case o.Name == "":
		return errors.New("give the interface a name, as in --name ib0")
	case len(o.Name) > maxName || strings.ContainsFunc(o.Name, odd) || slices.Contains([]string{".", "..", "all", "default"}, o.Name):
		return fmt.Errorf("--name can't be %q; write up to %d letters and digits, such as ib0", o.Name, maxName)
	case len(o.Addresses) == 0:
		return errors.New("give the interface an address, as in --addr 10.7.0.1/24")
	case o.Group.IsValid() && (!o.Group.IsMulticast() || o.Group.Zone() != ""):
		return fmt.Errorf("--group is %v, but must be a multicast address, such as 239.192.0.7", o.Group)
	case o.Queues < 0 || o.Queues > MaxQueues:
		return fmt.Errorf("--queues is %d, but must be from 1 to %d", o.Queues, MaxQueues)
	case len(o.Cores) > MaxQueues || o.Queues > 0 && len(o.Cores) > o.Queues:
		return fmt.Errorf("--cpus names %d, which is more than there are queues; each of at most %d uses one", len(o.Cores), MaxQueues)
	}
	for i, prefix := range o.Addresses {
		switch addr := prefix.Addr(); {
		case addr.Is4In6() || !addr.IsGlobalUnicast() && !addr.IsLinkLocalUnicast():
			return fmt.Errorf("--addr is %v, but must be a host's own address, such as 10.7.0.1/24", prefix)
		case slices.ContainsFunc(o.Addresses[:i], func(p netip.Prefix) bool { return p.Addr() == addr }):
			return fmt.Errorf("--addr has %v twice", addr)
		}
	}
	return nil
}
