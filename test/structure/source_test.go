package structure

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

const module = "github.com/darter-rdma/darter"

var checkout = os.DirFS("../..")

// A graph has what each of the module's packages imports, outside its tests. Those packages are
// named by their folder, and the root is darter.
type graph map[string][]string

func readSource(t *testing.T) graph {
	g := graph{}
	walkSource(t, func(name string) error {
		if path.Ext(name) != ".go" {
			return nil
		}
		return g.read(name)
	})
	return g
}

// walkSource visits the module's files, other than tests.
func walkSource(t *testing.T, visit func(name string) error) {
	rig.Check(t, fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && isForeign(name):
			return fs.SkipDir
		case entry.IsDir() || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		return visit(name)
	}))
}

// isForeign reports whether the go command would leave a folder out of this module.
func isForeign(folder string) bool {
	_, err := fs.Stat(checkout, folder+"/go.mod")
	return err == nil || path.Base(folder) == "testdata" || strings.HasPrefix(path.Base(folder), ".")
}

func (g graph) read(name string) error {
	source, err := fs.ReadFile(checkout, name)
	if err != nil {
		return err
	}
	file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
	if err != nil {
		return err
	}
	pkg := shorten(path.Join(module, path.Dir(name)))
	imports := g[pkg]
	for _, spec := range file.Imports {
		if imported := shorten(strings.Trim(spec.Path.Value, `"`)); !slices.Contains(imports, imported) {
			imports = append(imports, imported)
		}
	}
	g[pkg] = imports
	return nil
}

func shorten(importPath string) string {
	if importPath == module {
		return "darter"
	}
	return strings.TrimPrefix(importPath, module+"/")
}

// reach returns a package and all that it imports, also through others of the module.
func (g graph) reach(pkg string) []string {
	all := []string{pkg}
	for i := 0; i < len(all); i++ {
		for _, imported := range g[all[i]] {
			if !slices.Contains(all, imported) {
				all = append(all, imported)
			}
		}
	}
	return all
}

// matches takes patterns as the go command does: a/... is a and all that is beneath it.
func matches(pkg string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		top, wild := strings.CutSuffix(pattern, "/...")
		return pkg == top || wild && strings.HasPrefix(pkg, top+"/")
	})
}
