package structure

import (
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// readLayers returns the patterns in each row of the page's first table.
func readLayers(t *testing.T) (layers [][]string) {
	page, err := fs.ReadFile(checkout, "docs/architecture.md")
	rig.Check(t, err)
	table := regexp.MustCompile(`(?m)(^\|.*\n)+`).Find(page)
	quoted := regexp.MustCompile("`([^`{]+)(?:\\{(.+?)\\})?`")
	for row := range strings.Lines(string(table)) {
		var layer []string
		for _, name := range quoted.FindAllStringSubmatch(strings.Split(row, "|")[1], -1) {
			for ending := range strings.SplitSeq(name[2], ",") {
				layer = append(layer, name[1]+ending)
			}
		}
		layers = append(layers, layer)
	}
	return layers
}

func isScaffolding(pkg string) bool {
	return matches(pkg, "test/...", "internal/rig/...", "internal/sim") || strings.HasSuffix(pkg, "test")
}

func TestImportsPointDown(t *testing.T) {
	source, layers := readSource(t), readLayers(t)
	rowOf := func(pkg string) int {
		return slices.IndexFunc(layers, func(layer []string) bool { return matches(pkg, layer...) })
	}
	for pkg, imports := range source {
		if rowOf(pkg) < 0 {
			if !isScaffolding(pkg) {
				t.Errorf("the table lacks %s", pkg)
			}
			continue
		}
		for _, imported := range imports {
			if _, ours := source[imported]; ours && rowOf(imported) < rowOf(pkg) {
				t.Errorf("%s imports %s, which isn't below it in the table", pkg, imported)
			}
		}
	}
	for _, pattern := range slices.Concat(layers...) {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(source)), func(pkg string) bool { return matches(pkg, pattern) }) {
			t.Errorf("the table names %s, which doesn't exist", pattern)
		}
	}
}

func TestForbiddenImports(t *testing.T) {
	source := readSource(t)
	for _, rule := range []struct {
		reason          string
		packages, avoid []string
	}{
		{"a provider imports no other", []string{"provider/..."}, []string{"provider/..."}},
		{"commands keep to the public API", []string{"cmd/...", "internal/app/..."},
			[]string{"internal/driver/...", "internal/channel", "internal/msg/...", "internal/mux", "internal/ibv"}},
		{"codecs and state machines do no I/O", []string{"internal/wire/...", "internal/rc", "internal/cm"},
			[]string{"os", "net", "syscall", "internal/sys", "golang.org/x/sys/unix", "golang.org/x/sys/windows"}},
	} {
		for pkg, imports := range source {
			for _, imported := range imports {
				if matches(pkg, rule.packages...) && matches(imported, rule.avoid...) {
					t.Errorf("%s imports %s, but %s", pkg, imported, rule.reason)
				}
			}
		}
	}
}

func TestUnsafeCodeKeepsToItsPackages(t *testing.T) {
	allowed := map[string][]string{
		"C":      {"capi/..."},
		"unsafe": {"capi/...", "internal/sys", "internal/ibv", "internal/layout/kernel", "internal/shape", "internal/app/catalogue"},
	}
	for pkg, imports := range readSource(t) {
		for _, imported := range imports {
			if patterns, limited := allowed[imported]; limited && !matches(pkg, patterns...) {
				t.Errorf("%s imports %s, which only %s may", pkg, imported, patterns)
			}
		}
	}
}

func TestUsersPackagesStayLight(t *testing.T) {
	source := readSource(t)
	for _, pkg := range []string{"darter", "object", "job", "dat", "verbs", "pattern"} {
		if len(source[pkg]) == 0 {
			t.Errorf("there is no package %s", pkg)
		}
		for _, imported := range source.reach(pkg) {
			if host, _, _ := strings.Cut(imported, "/"); strings.Contains(host, ".") && !matches(imported, "golang.org/x/sys/...") {
				t.Errorf("%s needs %s", pkg, imported)
			}
		}
	}
}
