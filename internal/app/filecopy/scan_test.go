//go:build linux

package filecopy

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

func arrivals(s *Source) (paths []string) {
	for _, e := range s.manifest.entries {
		paths = append(paths, s.manifest.path(e))
	}
	return paths
}

func TestArrivalNames(t *testing.T) {
	dir := plant(t, "outer/inner/f=1", "shortcut->outer/inner")
	t.Chdir(dir + "/shortcut")
	for path, want := range map[string]string{
		"f":                  "f",
		".":                  "inner inner/f",
		"../inner/":          "inner inner/f",
		"..":                 "outer outer/inner outer/inner/f",
		dir + "/shortcut":    "shortcut shortcut/f",
		dir + "/shortcut/..": "outer outer/inner outer/inner/f",
	} {
		source, err := Scan(t.Context(), []string{path}, nil)
		rig.Check(t, err)
		if got := strings.Join(arrivals(source), " "); got != want {
			t.Errorf("%s arrives as %q, want %q", path, got, want)
		}
		record(t, source)
	}
}

func TestScanRefusals(t *testing.T) {
	t.Chdir(plant(t, "a/f=1", "b/f=2", strings.Repeat("d/", maxDepth+2)))
	scan := func(paths ...string) error {
		_, err := Scan(t.Context(), paths, nil)
		return err
	}
	rig.Is(t, scan("a/f", "b/f"), ErrSameName, `"a/f" and "b/f"`)
	rig.Is(t, scan("a", "./a/"), ErrSameName)
	rig.Is(t, scan("a", "no\nsuch"), fs.ErrNotExist, `"no\nsuch"`)
	rig.Is(t, scan(""), fs.ErrNotExist)
	rig.Is(t, scan("d"), ErrLimit, "deep")
	if _, err := arrivalName("/"); err == nil {
		t.Error("the root has a name")
	}
}

func TestSpecialFilesAreNeverDroppedInSilence(t *testing.T) {
	dir := plant(t, "d/absolute->/etc", "d/climbing->../../x", "d/f=1", "d/inside->f") + "/d"
	rig.Check(t, syscall.Mkfifo(dir+"/pipe", 0o600))
	_, err := Scan(t.Context(), []string{dir}, nil)
	rig.Is(t, err, ErrSpecial, "absolute", `"/etc"`)

	var skipped []error
	source, err := Scan(t.Context(), []string{dir, os.DevNull}, func(err error) { skipped = append(skipped, err) })
	rig.Check(t, err)
	if got := arrivals(source); len(skipped) != 4 || !slices.Equal(got, []string{"d", "d/f", "d/inside"}) {
		t.Fatalf("kept %q, and skipped %q", got, skipped)
	}
	for i, want := range []string{"absolute", "climbing", "a pipe", "a device"} {
		rig.Is(t, skipped[i], ErrSpecial, want)
	}
}

func TestChangingSource(t *testing.T) {
	content := string(rig.Pattern(1, 5000))
	past := time.Unix(1e9, 0)
	write := func(content string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(content), 0o644) }
	}
	replace := func(create func(path string) error) func(string) error {
		return func(path string) error {
			rig.Check(t, os.Rename(path, path+".old"))
			return create(path)
		}
	}
	for name, c := range map[string]struct {
		change func(path string) error
		midway bool
	}{
		"grows":             {write(content + "more"), true},
		"shrinks":           {write(content[:2000]), true},
		"is rewritten":      {write(string(rig.Pattern(2, len(content)))), true},
		"has changed":       {write("other"), false},
		"has gone":          {os.Remove, false},
		"has become a link": {replace(func(path string) error { return os.Symlink("f.old", path) }), false},
		"has become a pipe": {replace(func(path string) error { return syscall.Mkfifo(path, 0o600) }), false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := plant(t, "d/f="+content)
			rig.Check(t, os.Chtimes(dir+"/d/f", past, past))
			source := scanAll(t, dir)
			change := sync.OnceFunc(func() { rig.Check(t, c.change(dir+"/d/f")) })
			if !c.midway {
				change()
			}
			rig.Is(t, source.sendContents(t.Context(), new(tape), func(int) { change() }), ErrChanged, `d/f"`)
		})
	}
}

// Files in /proc claim to be empty.
func TestSourceLongerThanItsSize(t *testing.T) {
	const path = "/proc/version"
	pinned, err := os.Open(path) // or the kernel might make it anew, with another time
	rig.Check(t, err)
	defer func() { _ = pinned.Close() }()
	source, err := Scan(t.Context(), []string{path}, nil)
	rig.Check(t, err)
	err = source.sendContents(t.Context(), new(tape), ignore)
	if err == nil || errors.Is(err, ErrChanged) || !strings.Contains(err.Error(), "differs from its stated size of 0 bytes") {
		t.Errorf("the error is %v", err)
	}
}
