package bench

import (
	"cmp"
	"fmt"
	"time"

	"github.com/darter-rdma/darter/pattern"
)

// A Mode says what a case measures.
type Mode string

const (
	// Latency keeps one operation in flight, and times each.
	Latency Mode = "latency"
	// Rate keeps a window of operations in flight, and counts them.
	Rate Mode = "rate"
)

// Memory says where a case's buffers come from.
type Memory string

const (
	// Alloc is memory that Darter allocated.
	Alloc Memory = "alloc"
	// Heap is a slice of Go's heap, registered only where the API needs that.
	Heap Memory = "heap"
)

// The limits on a case.
const (
	// MaxSize is the largest payload.
	MaxSize = 1 << 30
	// MaxBlocks is the most blocks of a payload.
	MaxBlocks = pattern.MaxEntries
	// MaxWindow is the most operations in flight.
	MaxWindow = 1024
	// MinDuration is the shortest timed run.
	MinDuration = time.Millisecond
	// MaxDuration is the longest.
	MaxDuration = time.Hour
	// MaxMemory is what a case's buffers take on one side: a source and a
	// destination.
	MaxMemory = 2 * MaxSize
)

// A Case is one thing to measure. It is a plain value.
type Case struct {
	// Transport is the provider's name.
	Transport string `json:"transport"`
	// Op is one of [Operations], or [AllToAll].
	Op string `json:"op"`
	// Mode says what is measured.
	Mode Mode `json:"mode"`
	// Size is the payload of one operation, in bytes.
	Size int `json:"size"`
	// Blocks is how many pieces the payload is in.
	Blocks int `json:"blocks"`
	// Window is the most operations uncompleted at the initiator.
	Window int `json:"window"`
	// Memory is the kind of buffer on both sides.
	Memory Memory `json:"memory"`
}

// String names the case, as in "shm send rate 4 KiB" or "shm get rate 4 KiB in 8 blocks".
func (c Case) String() string {
	name := fmt.Sprintf("%s %s %s %s", c.Transport, c.Op, c.Mode, FormatSize(c.Size))
	if c.Blocks > 1 {
		name += fmt.Sprintf(" in %d blocks", c.Blocks)
	}
	return name
}

// check validates a case, whether from the user or from a peer.
func (c Case) check() error {
	if err := checkTransport(c.Transport); err != nil {
		return err
	}
	op, err := findOperation(c.Op)
	if err != nil {
		return err
	}
	return c.checkFor(op)
}

// checkFor validates all but the transport.
func (c Case) checkFor(op operation) error {
	switch {
	case c.Mode != Latency && c.Mode != Rate:
		return fmt.Errorf("unknown mode %q; use %s or %s", c.Mode, Latency, Rate)
	case c.Memory != Alloc && c.Memory != Heap:
		return fmt.Errorf("unknown kind of memory %q; use %s or %s", c.Memory, Alloc, Heap)
	case c.Size < 1 || c.Size > MaxSize:
		return fmt.Errorf("the size is %d, but must be from 1 B to %s", c.Size, FormatSize(MaxSize))
	case c.Mode == Latency && c.Window != 1:
		return fmt.Errorf("latency has a window of 1, not %d", c.Window)
	case op.blocking && c.Window != 1:
		return fmt.Errorf("%s has a window of 1, not %d", c.Op, c.Window)
	}
	if err := cmp.Or(CheckBlocks(c.Blocks), checkWindow(c.Window)); err != nil {
		return err
	}
	return op.takes(c)
}

// CheckBlocks says why no payload can have that many blocks, if none can.
func CheckBlocks(blocks int) error {
	if blocks < 1 || blocks > MaxBlocks {
		return fmt.Errorf("the number of blocks is %d, but must be from 1 to %d", blocks, MaxBlocks)
	}
	return nil
}

func checkWindow(window int) error {
	if window < 1 || window > MaxWindow {
		return fmt.Errorf("the window is %d, but must be from 1 to %d", window, MaxWindow)
	}
	return nil
}

// A Result is the outcome of a case. It belongs to the caller.
type Result struct {
	Case
	// Latency is the median in microseconds, and nil in [Rate] mode.
	Latency *float64 `json:"latency_us"`
	// P99 is the 99th percentile in microseconds, and nil in [Rate] mode.
	P99 *float64 `json:"p99_us"`
	// MessagesPerSecond is the mean over the timed run. A round trip counts as two.
	MessagesPerSecond float64 `json:"msgs_per_s"`
	// BytesPerSecond counts payload only.
	BytesPerSecond float64 `json:"bytes_per_s"`
	// Verified reports that both sides found the right bytes and counts.
	Verified bool `json:"verified"`
}
