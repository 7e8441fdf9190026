//go:build linux && (amd64 || arm64) && !noibverbs

package ibverbs_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/ibverbs"
	"github.com/darter-rdma/darter/verbs"
)

// idleVariable names the folder that controls the idle device, which testdata/idle.h describes. It
// is set only in a process that loads that device's libraries.
const idleVariable = "DARTER_TEST_IDLE"

// TestIdle shows what the kernel's software devices can't. Each case has a process of its own.
func TestIdle(t *testing.T) {
	if os.Getenv(idleVariable) == "" {
		probe := exec.Command("gcc", "-fsyntax-only", "-x", "c", "-include", "rdma/rdma_cma.h", os.DevNull)
		if output, err := probe.CombinedOutput(); err != nil {
			rig.Lacking(t, "gcc, or the headers of libibverbs-dev and librdmacm-dev", fmt.Errorf("%w %s", err, output))
		}
	}
	libraries := buildIdle(t)
	for name, test := range map[string]func(*testing.T){
		"allocations":       idleAllocatesNothing,
		"paths":             idlePaths,
		"own-address":       idleOwnAddress,
		"handles":           idleHandles,
		"connected-classes": idleConnectedClasses,
		"ibacm":             idleLookUps,
		"port-down":         idlePortDown,
		"device-fatal":      idleDeviceFatal,
		"cures":             idleCures,
		"locked-memory":     idleLockedMemory,
	} {
		t.Run(name, func(t *testing.T) {
			rig.Alone(t, func() { test(t) }, func(cmd *exec.Cmd) { useIdle(t, cmd, libraries) })
		})
	}
}

// buildIdle returns a folder with the libraries and the C loop, unless this process already has them.
func buildIdle(t testing.TB) string {
	if os.Getenv(idleVariable) != "" {
		return ""
	}
	folder := t.TempDir()
	libibverbs := filepath.Join(folder, "libibverbs.so.1")
	for _, args := range [][]string{
		{"-shared", "-o", libibverbs, "testdata/idle_verbs.c"},
		{"-shared", "-o", filepath.Join(folder, "librdmacm.so.1"), "testdata/idle_cm.c", libibverbs},
		{"-o", filepath.Join(folder, "loop"), "testdata/idle_loop.c", libibverbs},
	} {
		flags := strings.Fields("-O2 -fPIC -pthread -Wall -Wextra -Wno-unused-parameter -Werror")
		if output, err := exec.Command("gcc", append(flags, args...)...).CombinedOutput(); err != nil {
			t.Fatalf("gcc: %v\n%s", err, output)
		}
	}
	// The cache of go test knows only the files that this process has looked at.
	_, err := os.ReadDir("testdata")
	rig.Check(t, err)
	return folder
}

// useIdle gives a command an idle device of its own, in place of any real one, and returns its folder.
func useIdle(t testing.TB, cmd *exec.Cmd, libraries string) (control string) {
	control = t.TempDir()
	rig.Check(t, syscall.Mkfifo(filepath.Join(control, "events"), 0o600))
	cmd.Env = append(cmd.Environ(), "LD_LIBRARY_PATH="+libraries, idleVariable+"="+control, "DARTER_IBVERBS_ADAPTER=")
	return control
}

func idleFile(name string) string { return filepath.Join(os.Getenv(idleVariable), name) }

// idleSettings change the device, each by its name in the C source.
type idleSettings map[string]int

// apply lasts until the end of the test.
func (s idleSettings) apply(t testing.TB) {
	for name, value := range s {
		rig.Check(t, os.WriteFile(idleFile("next"), fmt.Append(nil, value), 0o600), os.Rename(idleFile("next"), idleFile(name)))
		t.Cleanup(func() { _ = os.Remove(idleFile(name)) }) // it may have been set twice
	}
}

// expectJournal checks that the device has noted each line since the last call, if only as the start of one.
func expectJournal(t *testing.T, lines ...string) {
	t.Helper()
	journal, err := os.ReadFile(idleFile("journal"))
	rig.Check(t, err, os.Remove(idleFile("journal")))
	for _, line := range lines {
		if !slices.ContainsFunc(strings.Split(string(journal), "\n"), func(noted string) bool { return strings.HasPrefix(noted+" ", line+" ") }) {
			t.Errorf("the device didn't note %q, but:\n%s", line, journal)
		}
	}
}

func openIdle(t testing.TB, options ibverbs.Options) *rig.Host {
	t.Helper()
	options.Adapter = "idle0"
	return rig.NewHost(t, func() (*verbs.Device, error) { return ibverbs.Open(options) })
}

// idlePeer is on the device's own InfiniBand subnet.
var idlePeer = verbs.QPAddress{GID: verbs.GID{0: 0xfe, 1: 0x80, 15: 9}, LID: 9, QPN: 77, MTU: 4096}

// readyEnd returns an end that has been connected out of band.
func readyEnd(t testing.TB, h *rig.Host, peer verbs.QPAddress) *rig.End {
	t.Helper()
	e := h.NewEnd()
	rig.ConnectOutOfBand(t, e.QP, peer)
	return e
}
