package roce

import (
	"log/slog"
	"net/netip"
	"time"
)

// Options configures a device. It is a plain value, and the zero value works.
type Options struct {
	_ [0]func() // rules == out, so that a slice or a function can be added

	// Logger gets the device's messages. By default it is silent, unless the
	// environment sets DARTER_LOG.
	Logger *slog.Logger
	// Addr is the one address of this host that the device uses. By default it is DARTER_ROCE_ADDR, or
	// else the device has them all.
	Addr netip.Addr
	// UDPPort insists on a port, below 49152. By default it is DARTER_ROCE_PORT, or else 4791 if that
	// is free, and any other if not.
	UDPPort int
	// MTU is the largest payload of a packet: 256, 512, 1024, 2048 or 4096. By default it is
	// DARTER_ROCE_MTU, or else the largest that fits the route.
	MTU int
	// SocketBuffer is the bytes to ask for each way, which Linux caps at net.core.rmem_max and wmem_max.
	// By default it is DARTER_ROCE_BUFFER, or else 4 MiB. The peers' windows are shares of it.
	SocketBuffer int

	// AckTimeout is the value that a queue pair's retransmission timer starts from, and is at most a
	// minute. The timer then adapts to the round trip. By default it starts from 2 ms, but FixedTimeout
	// and Retries then reckon with the customary 67 ms.
	AckTimeout time.Duration
	// FixedTimeout keeps the timer at AckTimeout.
	FixedTimeout bool
	// Retries, if set, fails a queue pair whose timer expires in vain more often than that in a row, but
	// never sooner than Retries+1 times AckTimeout. [verbs.QPAttrs.Timeout] applies in any case.
	Retries int
	// ReceiverRetries, if set, is how often a message that finds no receive is sent again.
	// [verbs.QPAttrs.ReceiverTimeout] applies in any case.
	ReceiverRetries int
}
