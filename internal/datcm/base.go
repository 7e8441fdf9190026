package datcm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strconv"
	"syscall"

	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A base is what the managers have in common.
type base struct {
	device     *verbs.Device
	log        *slog.Logger
	addr       netip.Addr
	maxPrivate int
	counters   *counters
}

func newBase(device *verbs.Device, options Options, maxPrivate int) base {
	return base{device: device, log: options.Logger, addr: options.Addr, maxPrivate: maxPrivate, counters: newCounters()}
}

func (b *base) PrivateData() int { return b.maxPrivate }

func (b *base) Counters() map[string]uint64 { return b.counters.snapshot() }

// portOf folds a qualifier into a port, as OpenFabrics' cma provider does.
func portOf(qualifier uint64) uint16 {
	const lastPort, folded = 1<<16 - 1, 32001
	if qualifier > lastPort {
		return uint16(lastPort - folded + qualifier%folded)
	}
	return uint16(qualifier)
}

// listenAddress returns the "host:port" for the arguments of Listen.
func (b *base) listenAddress(addr netip.Addr, qualifier uint64) string {
	if !addr.IsValid() {
		addr = b.addr
	}
	if !addr.IsValid() {
		return ":" + strconv.Itoa(int(portOf(qualifier)))
	}
	return netip.AddrPortFrom(addr.Unmap(), portOf(qualifier)).String()
}

// target checks the arguments of Connect, and returns where they lead.
func (b *base) target(qp *verbs.QP, to netip.Addr, qualifier uint64, privateData []byte) (netip.AddrPort, error) {
	to = to.Unmap()
	err := b.checkEnd(qp, privateData)
	switch {
	case err != nil:
	case !to.IsValid() || to.IsMulticast():
		err = fmt.Errorf("%w: the peer's address is %v; give that of a host", verbs.ErrInvalid, to)
	case qualifier == 0:
		err = fmt.Errorf("%w: nobody can listen at the qualifier 0", verbs.ErrRefused)
	default:
		err = b.checkReach(to)
	}
	return netip.AddrPortFrom(to, portOf(qualifier)), err
}

// checkEnd checks what Connect and Accept have in common.
func (b *base) checkEnd(qp *verbs.QP, privateData []byte) error {
	state := qp.Query().State
	switch datagram := qp.Options().Type == verbs.Datagram; {
	case datagram && state != verbs.StateReadyToReceive && state != verbs.StateReadyToSend:
		return fmt.Errorf("%w: the queue pair is in %q, where it would drop the peer's datagrams", verbs.ErrState, state)
	case !datagram && state != verbs.StateInit:
		return fmt.Errorf("%w: the queue pair is in %q, but connects only from %q", verbs.ErrState, state, verbs.StateInit)
	}
	return b.checkPrivate(privateData)
}

func (b *base) checkPrivate(data []byte) error {
	if len(data) > b.maxPrivate {
		return fmt.Errorf("%w: %d bytes of private data, but at most %d can go; send the rest as a message", verbs.ErrLimit, len(data), b.maxPrivate)
	}
	return nil
}

// checkReach rules out the peers that a socket would reach, and the device wouldn't.
func (b *base) checkReach(peer netip.Addr) error {
	if b.device.Wire() != "shm" || peer.IsUnspecified() {
		return nil
	}
	local, err := hostaddr.IsLocal(peer)
	if err == nil && !local {
		err = fmt.Errorf("%w: %v is another host, and shared memory reaches only this one; use another transport", ErrUnreachable, peer)
	}
	return err
}

// unreachable adds [ErrUnreachable] to an error from dialling, if it means that nothing came back from the peer.
func unreachable(err error) error {
	for _, cause := range []syscall.Errno{syscall.ENETUNREACH, syscall.EHOSTUNREACH, syscall.ETIMEDOUT} {
		if sys.IsErrno(err, cause) || errors.Is(err, verbs.ErrTimeout) {
			return fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
	}
	return err
}

// unreachableUnlessEnded is unreachable, but blames nothing on the peer once the caller has given up.
func unreachableUnlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return err
	}
	return unreachable(err)
}
