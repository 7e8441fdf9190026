//go:build interop

package interop

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// capiVariable names a finished build, for the processes that play a test's roles.
const capiVariable = "DARTER_TEST_CAPI"

// capiFolder is this process's own build, if it has made one.
var capiFolder string

func TestMain(m *testing.M) {
	_ = os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin") // Debian keeps opensm and its tools off a user's path
	m.Run()
	if err := errors.Join(stopWine(), os.RemoveAll(capiFolder), os.RemoveAll(stageFolder)); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

var makeCAPI = sync.OnceValue(func() (err error) {
	if os.Getenv(capiVariable) != "" {
		return nil
	}
	if capiFolder, err = os.MkdirTemp("", "darter-capi-"); err != nil {
		return err
	}
	if output, err := exec.Command("make", "-j2", "-C", "../..", "capi", "BUILD="+capiFolder, "CFLAGS=-O2 -g -Werror").CombinedOutput(); err != nil {
		return fmt.Errorf("make capi: %w\n%s", err, output)
	}
	return os.Setenv(capiVariable, capiFolder)
})

// builtCAPI returns the folder with lib and include that make capi has filled, once for all tests.
// A test that starts roles calls it first, so that they share the build.
func builtCAPI(t *testing.T) (buildDir string) {
	t.Helper()
	needTools(t, "make", "cc")
	rig.Check(t, makeCAPI())
	return os.Getenv(capiVariable)
}

func needTools(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			rig.Lacking(t, "the command "+name, err)
		}
	}
}
