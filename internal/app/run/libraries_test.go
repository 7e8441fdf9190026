package run

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

func install(t *testing.T, folder string, names ...string) string {
	rig.Check(t, os.MkdirAll(folder, 0o700))
	for _, name := range names {
		rig.Check(t, os.WriteFile(filepath.Join(folder, name), nil, 0o600))
	}
	return folder
}

func TestNearestLibrariesWin(t *testing.T) {
	root := t.TempDir()
	for _, near := range []string{"lib", "lib/darter", "bin/build/lib", "bin/lib", "bin"} {
		want := install(t, filepath.Join(root, near), libraries...)
		if got, err := search(places(filepath.Join(root, "bin"))); got != want {
			t.Errorf("found %q, %v, want %s", got, err, want)
		}
	}
}

func TestUnusableLibraries(t *testing.T) {
	for says, folder := range map[string]string{
		"run make capi":      install(t, t.TempDir(), "libdat2.so.2"),
		"lacks libdat2.so.2": install(t, t.TempDir(), libraries[:2]...),
		"can't be told of":   install(t, filepath.Join(t.TempDir(), "a:b"), libraries...),
	} {
		if _, err := search([]string{folder}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("the error is %v, want %q", err, says)
		}
		t.Setenv(folderVariable, folder)
		_, err := Libraries()
		rig.Is(t, err, verbs.ErrInvalid)
	}
}
