package tun

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/wire/inet"
)

// backlog is how many packets wait in a queue before the kernel drops any.
const backlog = 1024

// Options describes an interface.
type Options struct {
	Name      string
	Addresses []netip.Prefix
	// Namespace is the network namespace to make it in: a name of ip netns, or a path. By default it is the process's.
	Namespace   string
	MTU, Queues int
	// Offload has the kernel leave checksums undone, and hand over up to [inet.MaxSegments] of TCP as one packet.
	Offload bool
}

// An Interface lasts until it is closed, or its process ends.
type Interface struct {
	// Queues doesn't change.
	Queues []*Queue

	name    string
	link    netlink.Link
	netlink *netlink.Handle
	netconf *nl.SocketHandle // for a request that the handle lacks
	news    *nl.NetlinkSocket
	changed chan struct{}
	tasks   sync.WaitGroup
}

// Create makes an interface, and brings it up. The caller must close it.
func Create(o Options) (*Interface, error) {
	i := &Interface{name: o.Name, netconf: new(nl.SocketHandle), changed: make(chan struct{}, 1)}
	err := inNamespace(o.Namespace, func() error { return i.open(&o) })
	if err == nil {
		err = i.configure(&o)
	}
	if err != nil {
		i.Close()
		return nil, err
	}
	i.tasks.Go(i.watchNews)
	return i, nil
}

// inNamespace calls work there. The descriptors that it opens stay of that namespace.
func inNamespace(name string, work func() error) error {
	if name == "" {
		return work()
	}
	path := name
	if !strings.Contains(name, "/") {
		path = filepath.Join("/run/netns", name)
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("open the network namespace %s: %w; give a name from ip netns, or /proc/PID/ns/net", path, err)
	}
	namespace, result := netns.NsHandle(fd), make(chan error)
	defer func() { _ = namespace.Close() }() // it was only read
	var enter func()
	enter = func() {
		runtime.LockOSThread()              // for good, so that the thread ends with the goroutine
		if unix.Gettid() == unix.Getpid() { // that one can't end, and stands for the process in /proc
			defer runtime.UnlockOSThread()
			var other sync.WaitGroup
			other.Go(enter)
			other.Wait()
			return
		}
		switch err := netns.Set(namespace); {
		case errors.Is(err, unix.EPERM):
			result <- fmt.Errorf("entering the network namespace %s needs the capability CAP_SYS_ADMIN; run as root", path)
		case err != nil:
			result <- fmt.Errorf("%s is no network namespace (%w); give a name from ip netns, or /proc/PID/ns/net", path, err)
		default:
			result <- work()
		}
	}
	go enter()
	return <-result
}

func (i *Interface) open(o *Options) (err error) {
	if err := i.openQueues(o); err != nil {
		return err
	}
	if i.netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE); err == nil {
		i.netconf.Socket, err = nl.Subscribe(unix.NETLINK_ROUTE)
	}
	if err == nil {
		i.news, err = nl.Subscribe(unix.NETLINK_ROUTE, unix.RTNLGRP_LINK, unix.RTNLGRP_IPV6_NETCONF,
			unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV6_IFADDR, unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV6_ROUTE)
	}
	return os.NewSyscallError("open netlink", err)
}

func (i *Interface) configure(o *Options) (err error) {
	h := i.netlink
	if i.link, err = h.LinkByName(o.Name); err == nil {
		err = errors.Join(h.LinkSetMTU(i.link, o.MTU), h.LinkSetTxQLen(i.link, backlog),
			h.LinkSetGSOMaxSegs(i.link, inet.MaxSegments), h.LinkSetUp(i.link))
	}
	if err != nil {
		return fmt.Errorf("set up %s: %w", o.Name, err)
	}
	for _, prefix := range o.Addresses {
		network := &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
		err := h.AddrAdd(i.link, &netlink.Addr{IPNet: network, Flags: unix.IFA_F_NODAD})
		if prefix.Addr().Is6() && (errors.Is(err, unix.EACCES) || errors.Is(err, unix.EOPNOTSUPP)) {
			return fmt.Errorf("%s can't have %v, since IPv6 is off; see sysctl net.ipv6.conf.default.disable_ipv6", o.Name, prefix)
		}
		if err != nil {
			return fmt.Errorf("give %s the address %v: %w", o.Name, prefix, err)
		}
	}
	return nil
}

// Close removes the interface. No other call may overlap or follow it.
func (i *Interface) Close() {
	if i.news != nil {
		i.news.Close()
	}
	if i.tasks.Wait(); i.netlink != nil {
		i.netlink.Close()
	}
	i.netconf.Close()
	for _, q := range i.Queues {
		q.close()
	}
}
