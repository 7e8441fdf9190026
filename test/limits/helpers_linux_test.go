package limits

import (
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// must returns a value, or ends the test: must(f())(t).
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		if err != nil {
			t.Helper()
			t.Fatal(err)
		}
		return value
	}
}

func errorOf[T any](_ T, err error) error { return err }

func openSHM() (*verbs.Device, error)   { return shm.Open(shm.Options{}) }
func openIWARP() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{}) }

// A duo is two nodes, of which the server listens.
type duo struct {
	t              testing.TB
	client, server *darter.Node
	listener       *darter.Listener
}

func newDuo(t testing.TB, options darter.Options) *duo {
	d := &duo{t: t, client: must(darter.Open(options))(t), server: must(darter.Open(options))(t)}
	rig.CloseAtEnd(t, d.client)
	rig.CloseAtEnd(t, d.server)
	d.listener = must(d.server.Listen("127.0.0.1:0"))(t)
	return d
}

// connect returns the two ends of a new connection.
func (d *duo) connect() (toServer, toClient *darter.Peer) {
	toServer = must(d.client.Dial(d.t.Context(), d.listener.Addr().String()))(d.t)
	return toServer, must(d.listener.Accept(d.t.Context()))(d.t)
}
