//go:build interop

package interop

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

const (
	// stageVariable tells the copies of this program where installDarter has put its files.
	stageVariable = "DARTER_TEST_STAGE"
	// stranger is a user with no account.
	stranger = 64792
)

// installDarter puts the command in a folder and the libraries in its lib, where every user can run them.
func installDarter(t *testing.T, folder string) {
	t.Helper()
	rig.Check(t, rig.BuildPlainCommand(filepath.Join(folder, "darter"), ""))
	for _, cmd := range []*exec.Cmd{
		exec.Command("cp", "-R", filepath.Join(builtCAPI(t), "lib"), folder), exec.Command("chmod", "-R", "a+rX", folder),
	} {
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
		}
	}
}

// stageFolder is this process's own installation, if it has made one.
var stageFolder string

// installedDarter returns a folder that installDarter has filled, once for all tests.
// A test calls it before it enters a stage.
func installedDarter(t *testing.T) string {
	t.Helper()
	if os.Getenv(stageVariable) == "" {
		var err error
		rig.Check(t, os.RemoveAll(stageFolder))              // of a test that failed here
		stageFolder, err = os.MkdirTemp("", "darter-stage-") // another user can't enter t.TempDir's parent
		rig.Check(t, err)
		installDarter(t, stageFolder)
		rig.Check(t, os.Setenv(stageVariable, stageFolder))
	}
	return os.Getenv(stageVariable)
}

// A stage is the namespaces of one test, in which others' programs run as a user who isn't root.
type stage struct {
	t      *testing.T
	folder string // of installedDarter
}

// enterStage runs play in a copy of this program, which has only loopback, and mounts of its own.
func enterStage(t *testing.T, play func()) {
	const namespaces = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS
	role := rig.Declare(t, "stage", func(*rig.Pipe) {
		rig.IP(t, "link set lo up")
		play()
	})
	if os.Geteuid() == 0 {
		role.Start(func(cmd *exec.Cmd) { cmd.SysProcAttr.Cloneflags = namespaces }).Wait()
	} else {
		role.Start(rig.Unshared(namespaces)).Wait()
	}
}

// asStranger returns a command that drops root, be it the real one or that of a user namespace, which has no other ID to change to.
func asStranger(ctx context.Context, t *testing.T, args []string) *exec.Cmd {
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if ids := strings.Fields(rig.ProcFile(t, os.Getpid(), "uid_map")); ids[2] != "1" {
		attributes.Credential = &syscall.Credential{Uid: stranger, Gid: stranger}
	} else {
		namespace, err := strangersNamespace()
		rig.Check(t, err)
		enter := fmt.Sprintf("--user=/proc/%d/fd/%d", os.Getpid(), namespace.Fd())
		args = append([]string{"nsenter", enter, "--preserve-credentials", "--"}, args...)
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.SysProcAttr = attributes
	return cmd
}

// strangersNamespace is one for all of a stage's programs, since a LID of shm leads into no other.
var strangersNamespace = sync.OnceValues(func() (*os.File, error) {
	ids := []syscall.SysProcIDMap{{ContainerID: stranger, Size: 1}}
	founder := exec.Command("sleep", "60")
	founder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids}
	if err := founder.Start(); err != nil {
		return nil, err
	}
	defer func() { _, _ = founder.Process.Kill(), founder.Wait() }() // the open file keeps the namespace
	return os.Open(fmt.Sprintf("/proc/%d/ns/user", founder.Process.Pid))
})

// underDarter returns a command with darter run before it. An empty transport narrows nothing.
func (s stage) underDarter(transport string, command ...string) []string {
	args := []string{filepath.Join(s.folder, "darter"), "run"}
	if transport != "" {
		args = append(args, "--transport", transport)
	}
	return append(append(args, "--"), command...)
}

// A playbill runs subtests, each on a stage of its own, as many at a time as their room allows.
type playbill struct {
	t      *testing.T
	folder string
	all    sync.WaitGroup
}

// A room has a seat for each subtest that may run in it at once.
type room chan struct{}

func (b *playbill) perform(in room, name string, play func(stage)) {
	b.all.Go(func() {
		in <- struct{}{}
		defer func() { <-in }()
		b.t.Run(name, func(t *testing.T) { enterStage(t, func() { play(stage{t, b.folder}) }) })
	})
}
