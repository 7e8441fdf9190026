package structure

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/rig/promise"
)

var (
	quotedVariable = regexp.MustCompile(`"(DARTER_[A-Z_0-9]+)"`)
	// With these the command speaks to its own children.
	privateVariable = regexp.MustCompile(`^DARTER_(RUN(_|$)|SELFTEST_JOB$)`)
	sourceFile      = regexp.MustCompile(`\.(go|c|cpp|h)$`)
)

func TestPromisedVariables(t *testing.T) {
	var names []string
	walkSource(t, func(name string) error {
		if !sourceFile.MatchString(name) || isScaffolding(path.Dir(name)) {
			return nil
		}
		source, err := fs.ReadFile(checkout, name)
		for _, found := range quotedVariable.FindAllStringSubmatch(string(source), -1) {
			if !privateVariable.MatchString(found[1]) {
				names = append(names, found[1])
			}
		}
		return err
	})
	promise.Keep(t, "variables.txt", names)

	pages, err := fs.Glob(checkout, "docs/*.md")
	rig.Check(t, err)
	var manual strings.Builder
	for _, name := range pages {
		page, err := fs.ReadFile(checkout, name)
		rig.Check(t, err)
		manual.Write(page)
	}
	for _, name := range names {
		if !strings.Contains(manual.String(), name) {
			t.Errorf("the manual lacks %s", name)
		}
	}
}
