//go:build linux

package roce

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"time"

	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// firstEntropyPort starts the range from which other stacks pick their source ports. Darter's own
	// lie below, so a source port shows where answers go.
	firstEntropyPort = 0xc000
	minSocketBuffer  = 16 << 10
	maxSocketBuffer  = 1 << 30
	maxRetries       = 1 << 20
)

func (o *Options) settle() (err error) {
	if text := os.Getenv("DARTER_ROCE_ADDR"); text != "" && !o.Addr.IsValid() {
		if o.Addr, err = netip.ParseAddr(text); err != nil {
			return fmt.Errorf("%w: DARTER_ROCE_ADDR is %q; set it to an IP address of this host, without a port", verbs.ErrInvalid, text)
		}
	}
	for name, value := range map[string]*int{"DARTER_ROCE_PORT": &o.UDPPort, "DARTER_ROCE_MTU": &o.MTU, "DARTER_ROCE_BUFFER": &o.SocketBuffer} {
		if text := os.Getenv(name); text != "" && *value == 0 {
			if *value, err = strconv.Atoi(text); err != nil {
				return fmt.Errorf("%w: %s is %q; set it to a whole number", verbs.ErrInvalid, name, text)
			}
		}
	}
	if o.Addr = o.Addr.Unmap(); o.Addr.IsUnspecified() {
		o.Addr = netip.Addr{}
	}
	o.MTU, o.SocketBuffer = cmp.Or(o.MTU, ib.MaxMTU), cmp.Or(o.SocketBuffer, 4<<20)
	return o.check()
}

func (o *Options) check() error {
	var wrong string
	switch {
	case o.Addr.IsMulticast():
		wrong = fmt.Sprintf("Addr or DARTER_ROCE_ADDR is the group %v, but must be an address of this host", o.Addr)
	case o.UDPPort < 0 || o.UDPPort >= firstEntropyPort:
		wrong = fmt.Sprintf("UDPPort or DARTER_ROCE_PORT is %d, but must be from 1 to %d", o.UDPPort, firstEntropyPort-1)
	case !validMTU(o.MTU):
		wrong = fmt.Sprintf("MTU or DARTER_ROCE_MTU is %d, but must be 256, 512, 1024, 2048 or 4096", o.MTU)
	case o.SocketBuffer < minSocketBuffer || o.SocketBuffer > maxSocketBuffer:
		wrong = fmt.Sprintf("SocketBuffer or DARTER_ROCE_BUFFER is %d, but must be from %d to %d", o.SocketBuffer, minSocketBuffer, maxSocketBuffer)
	case o.AckTimeout < 0 || o.AckTimeout > time.Minute:
		wrong = fmt.Sprintf("AckTimeout is %v, but must be positive, and at most 1m", o.AckTimeout)
	case min(o.Retries, o.ReceiverRetries) < 0 || max(o.Retries, o.ReceiverRetries) > maxRetries:
		wrong = fmt.Sprintf("Retries and ReceiverRetries must be from 0 to %d", maxRetries)
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", verbs.ErrInvalid, wrong)
}
