package adaptertest

import (
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/ibverbs"
	"github.com/darter-rdma/darter/verbs"
)

const (
	adapterVariable, hostVariable = "DARTER_TEST_ADAPTER", "DARTER_TEST_HOST"
	// subtest is the same for every adapter, so that -run '/^adapter$' picks these tests alone.
	subtest = "adapter"
)

// OnReal runs a subtest called "adapter" on the one that DARTER_TEST_ADAPTER names, and reports
// whether there is one. The device is closed when the subtest ends.
func OnReal(t *testing.T, test func(*testing.T, *verbs.Device)) bool {
	name := os.Getenv(adapterVariable)
	if name == "" {
		return false
	}
	t.Run(subtest, func(t *testing.T) {
		if os.Getenv(hostVariable) == "" {
			t.Fatalf("%s is set, but not %s; set that to the adapter's IP address", adapterVariable, hostVariable)
		}
		device, err := ibverbs.Open(ibverbs.Options{Adapter: name})
		rig.Check(t, err)
		rig.CloseAtEnd(t, device)
		test(t, device)
	})
	return true
}

// NeedReal is OnReal for a test that has nothing else to run on.
func NeedReal(t *testing.T, test func(*testing.T, *verbs.Device)) {
	if !OnReal(t, test) {
		t.Skipf("this test lacks an adapter; name one in %s, and its address in %s", adapterVariable, hostVariable)
	}
}

// IsReal reports whether a test runs within OnReal. It is safe for concurrent use.
func IsReal(t testing.TB) bool { return slices.Contains(strings.Split(t.Name(), "/"), subtest) }

// AnyPort returns where a test listens: on loopback, or within OnReal at the adapter's address.
// It is safe for concurrent use.
func AnyPort(t testing.TB) string {
	if IsReal(t) {
		return net.JoinHostPort(os.Getenv(hostVariable), "0")
	}
	return "127.0.0.1:0"
}
