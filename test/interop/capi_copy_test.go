//go:build interop

package interop

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
)

func TestCFrontCopiesALibraryOnStrictSystems(t *testing.T) {
	needTools(t, "cc")
	const front = "../../capi/front/"
	copier, library := filepath.Join(t.TempDir(), "copier"), filepath.Join(t.TempDir(), "library.so")
	outputOf(t, exec.Command("cc", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-I"+front, "-o", copier,
		"testdata/front/copier.c", front+"copy.c", front+"message.c", "-ldl"))
	link := exec.Command("cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-")
	link.Stdin = strings.NewReader("int answer(void) { return 42; }")
	outputOf(t, link)

	// One kernel insists on the seal, and another doesn't know it.
	for flag, refusal := range map[uint64]syscall.Errno{0: unix.EACCES, unix.MFD_NOEXEC_SEAL: unix.EINVAL} {
		var output []byte
		if err := rig.WithFailingCalls(t, []uint32{unix.SYS_MEMFD_CREATE}, func(call rig.Call) syscall.Errno {
			if call.Args[1]&unix.MFD_NOEXEC_SEAL == flag {
				return refusal
			}
			return 0
		}, func() (err error) {
			output, err = exec.Command(copier, library).CombinedOutput()
			return err
		}); err != nil {
			t.Errorf("where the flag %d gets %v: %v\n%s", flag, refusal, err, output)
		}
	}

	output, err := exec.Command("sh", "-c", `ulimit -f 1 && exec "$@"`, "sh", copier, library).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || !exit.Exited() {
		t.Errorf("under a limit on files, the program ended with %v", err)
	}
	rig.WantText(t, string(output), "ulimit -f")
}
