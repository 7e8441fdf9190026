//go:build interop

package interop

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

const suiteLimit = 8 * time.Minute

// A suite is the tests of another package, which take the adapter that the environment names.
type suite struct {
	name, source, flags string
	guest               machine
	witness             string // a test that can pass only on the adapter
}

// Each guest has about half of the work. To save time, the conformance suite runs only between processes.
var suites = rig.Usually([]suite{
	{"provider", "../../provider/ibverbs", "-test.skip 'Idle|TestConformance$/goroutines'", firstGuest, "TestConformance/processes"},
	// The tests that this leaves out use no adapter, and need Go, namespaces or much time.
	{"node", "../..", "-test.run '/^adapter$' -test.skip 'InREADME|AnotherNetwork|RoCELearns|ManyPeersShare'", secondGuest, "TestMessagesOfEverySize/adapter"},
}, suite{"object", "../../object", "-test.run '/^adapter$'", firstGuest, "TestValuesSurvive/adapter"})

// The emulated device needs datagrams, which iWARP lacks. Its conformance suite runs within one process.
const (
	emulatedCases = "TestConformanceOnAdapter/goroutines"
	basicCases    = "'" + emulatedCases + "/^(connect|atomic)$'"
)

var datagramSuites = rig.Usually([]suite{
	{"emulated", "../../provider/emulated", "-test.run " + basicCases, firstGuest, emulatedCases + "/connect/addresses"},
}, suite{"emulated-rest", "../../provider/emulated", "-test.run " + emulatedCases + " -test.skip " + basicCases, secondGuest, emulatedCases + "/transfer/write/sizes"})

// runSuites keeps both guests busy, each with one suite at a time.
func (a adapter) runSuites(t *testing.T) {
	suites := suites
	if a.wire == "roce" {
		suites = slices.Concat(suites, datagramSuites)
	}
	for _, guest := range []machine{firstGuest, secondGuest} {
		t.Run(guest.address, func(t *testing.T) {
			t.Parallel()
			for _, s := range suites {
				if s.guest.address == guest.address {
					t.Run(s.name, func(t *testing.T) { a.runSuite(t, s) })
				}
			}
		})
	}
}

// excusedSkip matches the reasons that lie in what the device can do, and the message that wouldn't fit in a guest.
var excusedSkip = regexp.MustCompile(`lacks (Capabilities\.|counters of dropped datagrams|a handshake that carries the limits on reads|Config\.Huge)`)

func (a adapter) runSuite(t *testing.T, s suite) {
	program := s.name + ".test"
	build(t, program, "test", "-c", s.source)
	s.guest.install(t, program)
	output := s.guest.startFor(t, suiteLimit+patience, fmt.Sprintf("DARTER_TEST_ADAPTER=%s DARTER_TEST_HOST=%s ./%s -test.v -test.timeout %v %s",
		a.name, s.guest.address, program, suiteLimit, s.flags)).expect(0, "--- PASS: "+s.witness+" ")

	skips := regexp.MustCompile(`--- SKIP: (\S+)`).FindAllStringSubmatch(output, -1)
	for _, skip := range skips {
		_, after, _ := strings.Cut(output, "=== RUN   "+skip[1]+"\n")
		if reason, _, _ := strings.Cut(after, "\n"); !excusedSkip.MatchString(reason) {
			t.Errorf("%s was skipped: %s", skip[1], reason)
		}
	}
	t.Logf("%d passed, and %d were skipped", strings.Count(output, "--- PASS: "), len(skips))
}
