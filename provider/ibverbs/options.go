package ibverbs

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/netip"
	"os"

	"github.com/darter-rdma/darter/internal/logging"
	"github.com/darter-rdma/darter/verbs"
)

const maxServiceLevel = 15

// Options configures a device. The zero value works. [Open] copies it, with the numbers that it points to.
type Options struct {
	_ [0]func() // rules == out, so that a slice or a function can be added

	// Logger gets the device's messages. By default it is silent, unless the environment sets DARTER_LOG.
	Logger *slog.Logger
	// Adapter is one of [Adapters]. By default it is DARTER_IBVERBS_ADAPTER, or else the first that works.
	Adapter string
	// Port, from 1, is the one that serves datagrams and connections made out of band, which have no route
	// to go by when they give out their address. By default it is the first that works.
	Port uint8
	// Addr is their address on RoCE. By default it is the port's first of IPv4, or else of IPv6.
	Addr netip.Addr
	// TrafficClass goes into IP's field of that name, or its type of service, or InfiniBand's global route
	// header. Nil leaves it to the route.
	TrafficClass *uint8
	// ServiceLevel, up to 15, is that of what this end sends: InfiniBand's, or on RoCE the priority in a
	// VLAN. Nil leaves it to the route.
	ServiceLevel *uint8
	// PartitionKey is InfiniBand's partition; by default the port's first. A connection by address takes
	// that of the address's interface, and fails if that is another than is set here.
	PartitionKey uint16

	laxWindows bool // lets tests use those of rxe
}

func (o *Options) settle() (err error) {
	o.Adapter = cmp.Or(o.Adapter, os.Getenv("DARTER_IBVERBS_ADAPTER"))
	o.Addr = o.Addr.Unmap().WithZone("")
	o.TrafficClass, o.ServiceLevel = copyOf(o.TrafficClass), copyOf(o.ServiceLevel)
	if level := chosen(o.ServiceLevel, 0); level > maxServiceLevel {
		return fmt.Errorf("%w: ServiceLevel is %d, but can be at most %d", verbs.ErrInvalid, level, maxServiceLevel)
	}
	if _, err = logging.TraceRefs(); err == nil && o.Logger == nil {
		o.Logger, err = logging.Default()
	}
	if err != nil {
		return fmt.Errorf("%w: %w", verbs.ErrInvalid, err)
	}
	return nil
}

func copyOf(option *uint8) *uint8 {
	if option == nil {
		return nil
	}
	return new(*option)
}

// chosen returns an option's value, if it has one.
func chosen(option *uint8, otherwise uint8) uint8 {
	if option == nil {
		return otherwise
	}
	return *option
}
