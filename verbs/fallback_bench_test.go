//go:build linux

package verbs_test

import (
	"context"
	"errors"
	"testing"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// patternless only hides the capability, so that the fallback is all that it costs.
type patternless struct{ driver.Device }

func (d patternless) Describe() (string, verbs.Capabilities, verbs.Limits) {
	name, caps, limits := d.Device.Describe()
	caps.Patterns = false
	return name, caps, limits
}

// BenchmarkFallback posts a write and waits for it, with the provider's patterns and without.
func BenchmarkFallback(b *testing.B) {
	const runs = 4096
	for _, path := range []string{"native", "fallback"} {
		device := must(shm.Open(shm.Options{}))
		if path == "fallback" {
			device = driver.Wrap(patternless{driver.Unwrap(device)})
		}
		pd, cq := must(device.NewPD()), must(device.NewCQ(verbs.CQOptions{}))
		qp, peer := must(pd.NewQP(verbs.QPOptions{SendCQ: cq})), must(pd.NewQP(verbs.QPOptions{SendCQ: cq}))
		mr := must(pd.Alloc(24*runs, verbs.MROptions{Access: verbs.LocalWrite | verbs.RemoteWrite}))
		connect(qp, peer, device)
		run := func(name string, size int, p *pattern.Pattern) {
			request := []verbs.SendRequest{{Op: verbs.OpWrite, Local: []verbs.Piece{mr.Slice(0, size)}, Remote: mr.Remote(8 * runs), RemotePattern: p}}
			out := make([]verbs.Completion, 1)
			b.Run(name+"/"+path, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					must(qp.PostSend(request))
					must(cq.Wait(context.Background(), out))
				}
			})
		}
		run("plain", 8, nil)
		run("4096-runs", 8*runs, pattern.MustCompile(pattern.Strided{Count: runs, Block: 8, Stride: 16}))
		check(errors.Join(qp.Close(), peer.Close(), mr.Close(), cq.Close(), pd.Close(), device.Close()))
	}
}
