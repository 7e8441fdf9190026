package object_test

import (
	"os"
	"testing"

	"github.com/darter-rdma/darter/internal/msg/adaptertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
	"golang.org/x/sys/unix"
)

func TestAMemberBeyondTheRealLimitOnLockedMemory(t *testing.T) {
	const limit = 4 << 20
	adaptertest.NeedReal(t, func(t *testing.T, device *verbs.Device) {
		var options []rig.Option
		if os.Geteuid() == 0 { // whom the limit doesn't bind
			options = append(options, rig.OtherUser(t))
		}
		rig.Alone(t, func() {
			rig.Check(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: limit, Max: limit}))
			a, b := pair(t, insistOn(device))
			survives(t, a, b, newModel(1, large, limit))
		}, options...)
	})
}
