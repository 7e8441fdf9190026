package rig

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// BuildCommand writes the command darter to a path, built as the tests were: with or without -race.
func BuildCommand(path string) error {
	return buildCommand(path, fmt.Sprint("-race=", UnderRaceDetector()))
}

// BuildPlainCommand writes the command darter to a path, without cgo or -race, and with the comma-separated tags.
func BuildPlainCommand(path, tags string) error {
	return buildCommand(path, "-tags="+tags, "CGO_ENABLED=0")
}

func buildCommand(path, flag string, environment ...string) error {
	build := exec.Command("go", "build", "-buildvcs=false", flag, "-o", path, "github.com/darter-rdma/darter/cmd/darter")
	build.Env = append(os.Environ(), environment...)
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the command: %w\n%s", err, output)
	}
	return nil
}

// DependOnCommand tells go test's cache that the result depends on the command's sources, which a
// suite in a folder of test/ builds but doesn't import. The cache doesn't see what TestMain does.
func DependOnCommand(t testing.TB) {
	t.Helper()
	Check(t, listSources())
}

var listSources = sync.OnceValue(func() error {
	return filepath.WalkDir("../..", func(_ string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	})
})
