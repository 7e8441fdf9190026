package apidiff

import (
	"bytes"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/rig/promise"
)

var private = regexp.MustCompile(`/(internal|test|cmd|capi|packaging)(/|$)`)

// present returns the public packages, and the record that they would have.
func present(t *testing.T) (public []*types.Package, _ record) {
	config := &packages.Config{Mode: packages.NeedName | packages.NeedFiles, Dir: "../.."}
	all, err := packages.Load(config, "./...")
	rig.Check(t, err)
	var paths []string
	for _, pkg := range all {
		if !private.MatchString(pkg.PkgPath) {
			paths = append(paths, pkg.PkgPath)
			_, err := os.ReadDir(pkg.Dir) // so that go test knows when its cached result is stale
			rig.Check(t, err)
		}
	}
	config.Mode |= packages.NeedTypes
	loaded, err := packages.Load(config, paths...)
	if rig.Check(t, err); packages.PrintErrors(loaded) > 0 {
		t.FailNow()
	}
	offered := record{}
	for _, pkg := range loaded {
		public = append(public, pkg.Types)
		offered[pkg.PkgPath], err = declarations(pkg.Types)
		rig.Check(t, err)
	}
	return public, offered
}

// The file of darter/provider/shm is darter.provider.shm.txt.
func fileOf(path string) string {
	return "darter" + strings.ReplaceAll(strings.TrimPrefix(path, module), "/", ".") + ".txt"
}

func pathOf(file string) string {
	return module + strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(file, "darter"), ".txt"), ".", "/")
}

func TestPromisedPackages(t *testing.T) {
	folder := promise.Path(t, "go")
	files, err := os.ReadDir(folder)
	rig.Check(t, err)
	promised := record{}
	for _, file := range files {
		promised[pathOf(file.Name())], err = os.ReadFile(filepath.Join(folder, file.Name()))
		rig.Check(t, err)
	}

	public, offered := present(t)
	wantNoBreak(t, promised, public)
	wantNoBreak(t, offered, public)
	for path, source := range offered {
		switch file := filepath.Join(folder, fileOf(path)); {
		case bytes.Equal(source, promised[path]):
		case promise.Recording():
			rig.Check(t, os.WriteFile(file, source, 0o644))
		default:
			t.Errorf("%s has a compatible change that %s lacks; %s", path, file, promise.Cure)
		}
	}
}

func wantNoBreak(t *testing.T, r record, public []*types.Package) {
	t.Helper()
	breaks, err := r.breaks(public)
	if rig.Check(t, err); len(breaks) > 0 {
		t.Fatalf("these changes break programs:\n%s", strings.Join(breaks, "\n"))
	}
}

// Each case makes the record promise what the root package doesn't keep.
func TestBreaksAreFound(t *testing.T) {
	public, offered := present(t)
	for _, c := range []struct{ is, was, want string }{
		{"func Open(", "func Gone() {}\nfunc Open(", "Gone: removed"},
		{"func (Key) At(offset int)", "func (Key) At(offset int64)", "At: changed"},
		{"func (*Peer) Close(", "func (Peer) Close(", "Close: removed"},
		{"const KeySize = 25", "const KeySize = 24", "KeySize: value changed"},
		{"type Match struct {", "type Match struct {\nMask uint64", "Match.Mask: removed"},
		{"type Queue struct {\n\t_ [0]func()", "type Queue struct {", "Queue: old is comparable"},
	} {
		changed := maps.Clone(offered)
		changed[module] = bytes.Replace(offered[module], []byte(c.is), []byte(c.was), 1)
		breaks, err := changed.breaks(public)
		if rig.Check(t, err); len(breaks) != 1 || !strings.Contains(breaks[0], c.want) {
			t.Errorf("a change from %q gives %q", c.was, breaks)
		}
	}
}
