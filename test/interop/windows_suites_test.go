//go:build interop

package interop

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// A windowsSuite is a choice among a package's own tests. Under wine every socket call is a round trip
// to its server, so a usual run has time only for the main configuration.
type windowsSuite struct {
	name, pkg, run, skip string
	least                int // tests and subtests that must pass, so that a pattern can't go stale unseen
}

const (
	conformance     = "^TestConformance$/^default$/^processes$"
	longConformance = conformance + "/transfer/past-2GiB|" + conformance + "/pattern/random/-|" + conformance + "/pattern/new-region"
	mainMessaging   = "^Test(.*OfEverySize|EveryOperation|Truncation|Deadlines|LongSend|SendsBlock|Sleeper|EndOfAPeer|NodeClose|MessagesOutlive|CloseAmid|Access[NS]|GrantsOver|Stream|Queue[CW])"
	// Wine is too slow for the tests of allocations, and can't remove a t.TempDir that holds a file.
	beyondWine = "Allocat|Secret|InvalidEnvironment"
)

var windowsSuites = rig.Usually([]windowsSuite{
	{"sys", "internal/sys", ".", "", 10},
	{"conformance", "provider/iwarp", conformance, longConformance, 140},
	{"iwarp", "provider/iwarp", "^Test(Idle|Close|Disconnect|.*Await)|^TestConformanceInsideTLS$/^processes$/^connect$", "", 10},
	{"messaging", ".", mainMessaging + "/^iwarp$", beyondWine, 60},
	{"filecopy", "internal/app/filecopy", ".", "", 6},
	{"dat", "dat", "^Test/^iwarp", "", 40},
},
	windowsSuite{"long-conformance", "provider/iwarp", longConformance, "", 5},
	windowsSuite{"tls-conformance", "provider/iwarp", "^TestConformanceInsideTLS$/^processes$", "", 130},
	windowsSuite{"all-iwarp", "provider/iwarp", "^Test", "Conformance", 50},
	windowsSuite{"all-messaging", ".", "^Test/^iwarp$", beyondWine, 200},
	windowsSuite{"tls-messaging", ".", mainMessaging + "/^tls$", beyondWine, 10},
	windowsSuite{"pattern", "pattern", "^Test", "", 5},
	windowsSuite{"object", "object", "^Test/^iwarp$", beyondWine, 5},
)

func TestWindowsSuites(t *testing.T) {
	folder := needWine(t)
	for _, suite := range windowsSuites {
		t.Run(suite.name, func(t *testing.T) {
			program := filepath.Join(folder, "test-"+filepath.Base(suite.pkg)+".exe")
			goForWindows(t, "test", "-c", "-vet=off", "-ldflags=-w", "-o", program, "./"+suite.pkg)
			cmd := underWine(t, program, "-test.v", "-test.run="+suite.run, "-test.skip="+suite.skip)
			cmd.Dir = filepath.Join("../..", suite.pkg)
			output, err := cmd.CombinedOutput()
			if passed := strings.Count(string(output), "--- PASS"); err != nil || passed < suite.least {
				t.Errorf("%d passed, of at least %d, with the error %v:\n%s", passed, suite.least, err, noNews.ReplaceAll(output, nil))
			} else {
				t.Logf("%d passed", passed)
			}
		})
	}
}

var noNews = regexp.MustCompile(`(?m)^ *(=== (RUN|PAUSE|CONT)|--- (PASS|SKIP)).*\n`)
