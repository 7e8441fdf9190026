//go:build linux

package fault

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// The comments of this package and of the next name tests and cases all over the tree.
func TestNamedTestsExist(t *testing.T) {
	t.Parallel()
	tree := os.DirFS("../..")
	read := func(path string) string {
		text, err := fs.ReadFile(tree, path)
		rig.Check(t, err)
		return string(text)
	}
	defined := make(map[string]bool)
	rig.Check(t, fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case path == ".git" && entry.IsDir():
			return fs.SkipDir
		case strings.HasSuffix(path, "_test.go"):
			for line := range strings.Lines(read(path)) {
				if rest, ok := strings.CutPrefix(line, "func Test"); ok {
					name, _, _ := strings.Cut(rest, "(")
					defined["Test"+name] = true
				}
			}
		case strings.HasPrefix(path, "internal/verbstest/"):
			for _, quoted := range strings.Split(read(path), `"`) {
				defined[quoted] = true
			}
		}
		return err
	}))

	comments := read("test/fault/doc.go") + read("test/fault/node/doc.go")
	for _, match := range regexp.MustCompile(` (Test[A-Z]\w*|[a-z-]+/[\w/-]+)`).FindAllStringSubmatch(comments, -1) {
		if _, err := fs.Stat(tree, match[1]); err != nil && !defined[match[1]] {
			t.Errorf("%s is no test, case or folder", match[1])
		}
	}
}
