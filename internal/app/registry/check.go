package registry

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/darter-rdma/darter/internal/datconf"
)

// A key is what the system's libdat2 finds an entry by.
type key struct {
	name       string
	api        datconf.Version
	threadSafe bool
}

// Check returns the number of a file's active entries, and its mistakes in the order of their lines. Of
// other entries it checks only the grammar. The error is for a file that can't be read.
func Check(path string) (entries int, _ []Finding, _ error) {
	file, err := datconf.Read(path)
	if err != nil {
		return 0, nil, err
	}
	found := findings(slices.Concat(file.Quirks, file.Problems))
	active := slices.DeleteFunc(file.Entries, func(e datconf.Entry) bool { return !e.Active() })
	present := make(map[key]bool)
	for _, e := range active {
		present[key{e.Name, e.API, e.ThreadSafe}] = true
	}
	probe, taken := newProber(), make(map[key]int)
	for _, e := range active {
		note := func(format string, args ...any) { found = append(found, Finding{e.Line, fmt.Sprintf(format, args...)}) }
		k := key{e.Name, e.API, e.ThreadSafe}
		if first, ok := taken[k]; ok {
			note("%q is never used, since line %d has that name and version; rename or remove it", e.Name, first)
		}
		if e.API == datconf.V20 && !present[key{e.Name, e.API, false}] {
			note("programs built with Debian's or OFED's headers never find a threadsafe line through the system's libdat2; write nonthreadsafe")
		}
		if strings.Contains(e.Library, "/") && !filepath.IsAbs(e.Library) {
			note("the library %q depends on each program's working directory; give its full path, with no ~ or variable", e.Library)
		} else if err := probe.library(e); err != nil {
			note("%v", err) // a later line of the same key stands in for it
		} else if taken[k] == 0 {
			taken[k] = e.Line
		}
		if err := probe.device(e); err != nil {
			note("%v", err)
		}
	}
	slices.SortStableFunc(found, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return len(active), found, nil
}
