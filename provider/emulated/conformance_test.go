//go:build linux

package emulated_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/verbstest"
	"github.com/darter-rdma/darter/provider/emulated"
	"github.com/darter-rdma/darter/provider/ibverbs"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// An adapter is used only if it is named for the tests, in a network made for the purpose.
var testAdapter = os.Getenv("DARTER_TEST_ADAPTER")

func overAdapter() (*verbs.Device, error) { return ibverbs.Open(ibverbs.Options{Adapter: testAdapter}) }

var (
	onRoCE    = verbstest.Config{Name: "roce", Open: opener(overRoCE(roce.Options{}), emulated.Options{})}
	onSHM     = verbstest.Config{Name: "shm", Open: opener(overSHM, emulated.Options{})}
	onAdapter = verbstest.Config{Name: "adapter", Open: opener(overAdapter, emulated.Options{}), Host: os.Getenv("DARTER_TEST_HOST")}
	small     = verbstest.Config{Name: "small", Open: opener(overRoCE(roce.Options{MTU: 256}), emulated.Options{QueuePairs: 1, Depth: 8})}
)

func TestMain(m *testing.M) {
	verbstest.Serve(onRoCE, onSHM, onAdapter)
	m.Run()
}

// With at most eight packets of 200 bytes on their way, the cases that move megabytes would take a minute.
var lightCases = regexp.MustCompile(`^goroutines$|^(connect|out-of-band|atomic|flow|srq|teardown)/|^pattern/random/|/hundred-queue-pairs$|^stress/heap$`)

func TestConformance(t *testing.T) {
	t.Run(onRoCE.Name, func(t *testing.T) { verbstest.Run(t, onRoCE) })
	t.Run(onSHM.Name, func(t *testing.T) { verbstest.Run(rig.Apart{T: t}, onSHM) })
	t.Run(small.Name, func(t *testing.T) { verbstest.Run(choosy{t, lightCases}, small) })
}

func TestConformanceOnAdapter(t *testing.T) {
	if testAdapter == "" || onAdapter.Host == "" {
		t.Skip("lacks an adapter: the interop tests set DARTER_TEST_ADAPTER and DARTER_TEST_HOST in their guests")
	}
	verbstest.Run(t, onAdapter)
}

// A choosy reporter runs only the parts whose names match.
type choosy struct {
	*testing.T
	names *regexp.Regexp
}

func (c choosy) Run(name string, f func(choosy)) bool {
	return !c.names.MatchString(name) || c.T.Run(name, func(t *testing.T) { f(choosy{t, c.names}) })
}
