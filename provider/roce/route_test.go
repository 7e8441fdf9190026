//go:build linux

package roce

import (
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

func TestOnlyCallersThatWaitShareASearchForHome(t *testing.T) {
	d := &device{options: Options{Addr: netip.MustParseAddr("127.0.0.1"), MTU: ib.MinMTU}}
	ask := func() {
		if addr, mtu, err := d.home(); addr != d.options.Addr || mtu != d.options.MTU || err != nil {
			t.Errorf("home is %v with an MTU of %d and the error %v, want %v and %d", addr, mtu, err, d.options.Addr, d.options.MTU)
		}
	}
	ask()
	d.options.MTU *= 2
	ask()

	rig.Eventually(t, "eight callers need one search", func() bool {
		var callers sync.WaitGroup
		d.homeSearch.mu.Lock()
		before := d.homeSearch.begun.Load()
		for range 8 {
			callers.Go(ask)
		}
		time.Sleep(10 * time.Millisecond) // for them to reach the lock
		d.homeSearch.mu.Unlock()
		callers.Wait()
		return d.homeSearch.begun.Load() == before+1
	})
}
