//go:build interop

package interop

import (
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

// plantTree returns a new folder named tree, with files of those sizes. A name that ends in a slash is a
// folder's, and files whose names end in .ro are read-only.
func plantTree(t *testing.T, seed uint64, sizes map[string]int) string {
	root := filepath.Join(t.TempDir(), "tree")
	for name, size := range sizes {
		rig.Check(t, os.MkdirAll(filepath.Dir(root+"/"+name), 0o755))
		if mode := fs.FileMode(0o644); !strings.HasSuffix(name, "/") {
			if strings.HasSuffix(name, ".ro") {
				mode = 0o444
			}
			rig.Check(t, os.WriteFile(root+"/"+name, rig.Pattern(seed+uint64(size), size), mode))
		}
	}
	rig.Check(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		when := time.Unix(1e9+int64(seed)+int64(len(path)), 123456700) // Windows counts in 100 ns
		return os.Chtimes(path, when, when)
	}))
	return root
}

// surveyTree describes all that is in a folder, as far as both systems keep it.
func surveyTree(t *testing.T, root string) map[string]string {
	found := make(map[string]string)
	rig.Check(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		var content []byte
		if rig.Check(t, err); !info.IsDir() {
			content, err = os.ReadFile(path)
		}
		found[strings.TrimPrefix(path, root)] = fmt.Sprint(info.Mode()&^0o155, info.ModTime().UnixNano(), len(content), crc32.ChecksumIEEE(content))
		return err
	}))
	return found
}

func wantSameTree(t *testing.T, copied, original string) {
	t.Helper()
	if got, want := surveyTree(t, copied), surveyTree(t, original); !maps.Equal(got, want) {
		t.Fatalf("the copy is\n%v\nbut the original is\n%v", got, want)
	}
}

// A copyRoute is two systems, and the receiver's folder.
type copyRoute struct {
	from, to system
	inbox    string
}

// copy sends a tree. Both ends must succeed, or else fail with the refusal.
func (r copyRoute) copy(t *testing.T, tree, refusal string, recvFlags ...string) {
	t.Helper()
	address, wait := r.to.serve(t, append([]string{"recv", "--dir", r.to.path(r.inbox)}, recvFlags...)...)
	r.from.run(t, min(len(refusal), 1), []string{"send", r.from.path(tree), address}, refusal)
	if err := wait(); (err == nil) != (refusal == "") {
		t.Fatalf("the receiver ended with %v", err)
	}
}

func testCopying(t *testing.T, windows, linux system) {
	sizes := map[string]int{"empty": 0, "large": 9<<20 + 1, "locked.ro": 10, "ünï ✓.txt": 3, "void/": 0, strings.Repeat("deep folder/", 25) + "leaf": 1}
	for i := range 20 {
		sizes[fmt.Sprint("many/", i)] = 1000 * i
	}
	for name, ends := range map[string][2]system{"to-linux": {windows, linux}, "to-windows": {linux, windows}} {
		t.Run(name, func(t *testing.T) {
			route := copyRoute{ends[0], ends[1], filepath.Join(t.TempDir(), "new/inbox")}
			first, second := plantTree(t, 1, sizes), plantTree(t, 2, sizes)
			route.copy(t, first, "")
			route.copy(t, second, "already exists")
			wantSameTree(t, route.inbox+"/tree", first)
			route.copy(t, second, "", "--force")
			wantSameTree(t, route.inbox+"/tree", second)
		})
	}
	t.Run("foreign-names", func(t *testing.T) {
		route := copyRoute{linux, windows, t.TempDir()}
		for name, refusal := range map[string]string{`..\..\up`: "character", "a:stream": "character", "a.": "ends in a dot", "nul.txt": "device", "A": "same name"} {
			route.copy(t, plantTree(t, 1, map[string]int{"a": 1, name: 2}), refusal, "--force")
		}
		if left := surveyTree(t, route.inbox); len(left) > 1 {
			t.Errorf("refused transfers have left %v", left)
		}
	})
}
