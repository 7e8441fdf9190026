// Package promise compares what Darter offers with the record in the folder api, so that a
// program written against a release keeps working. It serves Darter's own tests.
package promise

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const recordVariable = "DARTER_TEST_RECORD"

// Cure says how to make an addition a promise.
const Cure = "if it is to stay forever, run this test with " + recordVariable + "=1"

// Recording reports whether tests are to add what is new to the record. They never take anything from it.
func Recording() bool { return os.Getenv(recordVariable) == "1" }

// Path returns that of a file in the record.
func Path(t testing.TB, name string) string {
	t.Helper()
	folder, err := os.Getwd()
	for ; err == nil && folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "api", "README.md")); err == nil {
			return filepath.Join(folder, "api", filepath.FromSlash(name))
		}
	}
	t.Fatalf("no folder above this one has api/README.md (%v)", err)
	return ""
}

// Keep fails the test unless the lines of a file in the record are those that are offered, in any order.
func Keep(t testing.TB, name string, offered []string) {
	t.Helper()
	keep(t, Path(t, name), offered, Recording())
}

type reporter interface {
	Helper()
	Errorf(format string, args ...any)
}

func keep(t reporter, path string, offered []string, record bool) {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v", err)
		return
	}
	promised := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range without(promised, offered) {
		t.Errorf("%s promises %q, which is gone", path, line)
	}
	added := without(offered, promised)
	if !record {
		for _, line := range added {
			t.Errorf("%s lacks %q; %s", path, line, Cure)
		}
		return
	}
	all := slices.Compact(slices.Sorted(slices.Values(append(promised, added...))))
	if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
		t.Errorf("%v", err)
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}
