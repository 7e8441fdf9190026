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
	pd        *verbs.PD
	can       verbs.Capabilities
	threshold func() int
}

// NewDomain describes a protection domain of a device, which must stay open while it is used.
func NewDomain(device *verbs.Device, pd *verbs.PD) *Domain {
	d := &Domain{pd: pd, can: device.Capabilities()}
	d.threshold = sync.OnceValue(d.measure)
	return d
}

// NewBuffers returns the buffers for one channel, about a megabyte, which the caller must close.
func (d *Domain) NewBuffers() (*verbs.MR, error) {
	return d.pd.Register(make([]byte, poolSize+Depth*bufferSize), verbs.MROptions{Access: verbs.LocalWrite})
}

// Register returns a region over buf for one transfer, which the caller must close. It returns nil
// if buf is better copied, or can't be registered.
func (d *Domain) Register(buf []byte, access verbs.Access) *verbs.MR {
	if n := len(buf); d.can.Pinning && (n < leastThreshold || n < d.threshold()) {
		return nil
	}
	mr, _ := d.pd.Register(buf, verbs.MROptions{Access: access}) // copying always works
	return mr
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

// measure times registering against copying, which takes about a millisecond.
func (d *Domain) measure() int {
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
	copying := fastest(func() { copy(to, from) })
	if short, long := register(shortSample), register(longSample); failed == nil {
		return breakEven(short, long, copying)
	}
	return mostThreshold // there is little left to pin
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
// overtakes copying. It takes the times to register both samples, and to copy the long one.
func breakEven(short, long, copying time.Duration) int {
	perByte := max(0, float64(long-short)/(longSample-shortSample))
	fixed, gain := float64(short)-perByte*shortSample, float64(copying)/longSample-perByte
	if gain <= 0 {
		return mostThreshold
	}
	return int(min(max(fixed/gain, leastThreshold), mostThreshold))
}
