package iwarp

import (
	"crypto/tls"
	"fmt"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// BenchmarkTLS shows what TLS costs, in the round trip of one read over loopback.
func BenchmarkTLS(b *testing.B) {
	for _, size := range []int{8, 4 << 20} {
		for _, config := range []*tls.Config{nil, rig.TLSConfig(b)} {
			b.Run(fmt.Sprintf("size=%d/tls=%t", size, config != nil), func(b *testing.B) {
				near, far := hostWith(b, config), hostWith(b, config)
				read := []verbs.SendRequest{rig.Request(verbs.OpRead, near.Heap(size), size, far.Heap(size).Remote(0))}
				client, done := near.NewEnd(), make([]verbs.Completion, 1)
				client.Join(far.NewEnd(), far.ListenLocally())
				b.SetBytes(int64(size))
				for b.Loop() {
					client.Post(read...)
					if _, err := client.CQ.Wait(b.Context(), done); err != nil || done[0].Status != verbs.StatusSuccess {
						b.Fatal(err, client.QP.Err())
					}
				}
			})
		}
	}
}
