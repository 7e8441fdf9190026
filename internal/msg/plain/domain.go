package plain

import (
	"cmp"
	"math"
	"sync"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

// A Domain is what the channels of one protection domain share: above all, whether to copy a
// buffer or to register it. It is safe for concurrent use, and holds nothing to release.
type Domain struct {
	pd  *verbs.PD
	can verbs.Capabilities

	mu       sync.Mutex
	costs    costs
	measured bool
	asked    int // for a threshold, before that
}

// NewDomain describes a protection domain of a device, which must stay open while it is used.
func NewDomain(device *verbs.Device, pd *verbs.PD) *Domain {
	return &Domain{pd: pd, can: device.Capabilities()}
}

// NewBuffers returns the buffers for one channel, about a megabyte, which the caller must close.
func (d *Domain) NewBuffers() (*verbs.MR, error) {
	return d.pd.Register(make([]byte, poolSize+Depth*bufferSize), verbs.MROptions{Access: verbs.LocalWrite})
}

// Register returns a region over buf for one access, which the caller must close. It returns nil
// if buf is better copied, or can't be registered.
func (d *Domain) Register(buf []byte, access verbs.Access) *verbs.MR {
	return d.register(buf, access, 1)
}

// Expose is Register for a message that the peer is to read, and that would otherwise be copied at both
// ends. One that is pinned already is sent from where it is, unless it is very long.
func (d *Domain) Expose(buf []byte, pinned bool) *verbs.MR {
	if pinned && len(buf) <= mostThreshold {
		return nil
	}
	return d.register(buf, verbs.RemoteRead, 2)
}

func (d *Domain) register(buf []byte, access verbs.Access, copies int) *verbs.MR {
	if n := len(buf); d.can.Pinning && (n < leastThreshold || n < mostThreshold && n < d.threshold(copies)) {
		return nil
	}
	mr, _ := d.pd.Register(buf, verbs.MROptions{Access: access}) // copying always works
	return mr
}

// retryAfter is how many transfers pass between a measurement that has failed and the next.
const retryAfter = 16

// threshold returns the length from which registering is faster than so many copies.
func (d *Domain) threshold(copies int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.measured {
		if d.asked%retryAfter == 0 {
			d.costs, d.measured = d.measure()
		}
		if d.asked++; !d.measured {
			return mostThreshold // there is little left to pin
		}
	}
	return d.costs.breakEven(copies)
}

// The bounds of the length from which memory is pinned.
const (
	// No adapter registers as fast as so little is copied, so programs with only short transfers are
	// spared the measuring.
	leastThreshold = 32 << 10
	// So much comes from beyond the cache, where copying is slower than was measured.
	mostThreshold = 4 << 20
)

// The lengths that are timed.
const shortSample, longSample = 4 << 10, 256 << 10

// costs are the times to register both samples, and to copy the long one.
type costs struct{ short, long, copying time.Duration }

// measure times registering against copying, which takes about a millisecond.
func (d *Domain) measure() (_ costs, ok bool) {
	from, to := make([]byte, longSample), make([]byte, longSample)
	copy(from, to) // or its pages would all be the kernel's one of zeros
	var failed error
	register := func(n int) time.Duration {
		return fastest(func() {
			mr, err := d.pd.Register(to[:n], verbs.MROptions{Access: verbs.LocalWrite})
			if err == nil {
				err = mr.Close()
			}
			failed = cmp.Or(failed, err)
		})
	}
	c := costs{register(shortSample), register(longSample), fastest(func() { copy(to, from) })}
	return c, failed == nil
}

func fastest(work func()) time.Duration {
	best := time.Duration(math.MaxInt64)
	for range 3 {
		start := time.Now()
		work()
		best = min(best, time.Since(start))
	}
	return best
}

// breakEven returns the length at which registering, with a fixed cost and one for each byte,
// overtakes so many copies.
func (c costs) breakEven(copies int) int {
	perByte := max(0, float64(c.long-c.short)/(longSample-shortSample))
	fixed, gain := float64(c.short)-perByte*shortSample, float64(copies)*float64(c.copying)/longSample-perByte
	if gain <= 0 {
		return mostThreshold
	}
	return int(min(max(fixed/gain, leastThreshold), mostThreshold))
}
