//go:build interop

package interop

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/internal/datconf"
	"github.com/darter-rdma/darter/internal/rig"
)

const (
	// stageVariable tells the copies of this program where installDarter has put its files.
	stageVariable = "DARTER_TEST_DAT_STAGE"
	// stranger is a user with no account.
	stranger = 64792
)

// installDarter puts the command in a folder and the libraries in its lib, where every user can run them.
func installDarter(t *testing.T, folder string) {
	t.Helper()
	compiler := exec.Command("go", "build", "-buildvcs=false", "-o", folder, "../../cmd/darter")
	compiler.Env = append(os.Environ(), "CGO_ENABLED=0")
	for _, cmd := range []*exec.Cmd{
		compiler, exec.Command("cp", "-R", filepath.Join(builtCAPI(t), "lib"), folder), exec.Command("chmod", "-R", "a+rX", folder),
	} {
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
		}
	}
}

// systemLibdat returns the path of Debian's libdat2.
func systemLibdat(t *testing.T) string {
	t.Helper()
	paths, _ := filepath.Glob("/usr/lib/*/libdat2.so.2")
	if _, err := exec.LookPath("dapltest"); err != nil || len(paths) == 0 {
		lacks(t, "the Debian packages dapl2-utils and libdapl2")
	}
	return paths[0]
}

// A front is a way for a program to reach Darter.
type front string

const (
	theirs    front = "system"    // Debian's libdat2, and a line in dat.conf
	ours      front = "run"       // darter run
	preloaded front = "preloaded" // darter run, of a program that gets Debian's libdat2 anyway
)

// A stage is a network namespace for the programs of one test.
type stage struct {
	t                 *testing.T
	folder            string // of installDarter
	front             front
	transport, method string
}

// enterStage runs play in a copy of this program, which has only loopback.
func enterStage(t *testing.T, play func()) {
	actor := rig.Declare(t, "stage", func(*rig.Pipe) {
		rig.IP(t, "link set lo up")
		play()
	})
	if os.Geteuid() == 0 {
		actor.Start(rig.OwnNetwork).Wait()
	} else {
		actor.Start(rig.Unshared(syscall.CLONE_NEWNET)).Wait()
	}
}

// asStranger drops root, be it the real one or that of a user namespace, which has no other ID to change to.
func asStranger(t *testing.T) *syscall.SysProcAttr {
	if ids := strings.Fields(rig.ProcFile(t, os.Getpid(), "uid_map")); ids[2] != "1" {
		return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: stranger, Gid: stranger}, Pdeathsig: syscall.SIGKILL}
	}
	ids := []syscall.SysProcIDMap{{ContainerID: stranger, Size: 1}}
	return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids, Pdeathsig: syscall.SIGKILL}
}

// An actor is one of Debian's programs on a stage.
type actor struct {
	*stage
	cmd     *exec.Cmd
	line    string
	scratch string
	ended   chan struct{}
}

// start runs a command line, with the flag that names a provider unless the program's own default will do.
func (s *stage) start(line string) *actor {
	t := s.t
	scratch, err := os.MkdirTemp(s.folder, "actor")
	rig.Check(t, err, os.Chmod(scratch, 0o777))
	args := strings.Fields(line)
	env := []string{"PATH=/usr/bin:/bin", "LD_DEBUG=libs", "LD_DEBUG_OUTPUT=" + filepath.Join(scratch, "loader")}
	if s.front == theirs || s.method != "cma" {
		entry, path := datconf.Darter("staged", datconf.V20, s.transport+" "+s.method), filepath.Join(scratch, "dat.conf")
		entry.Library = filepath.Join(s.folder, "lib", datconf.Library)
		rig.Check(t, os.WriteFile(path, datconf.Format([]datconf.Entry{entry}), 0o644), os.Chmod(path, 0o644))
		env = append(env, datconf.OverrideVariable+"="+path)
		if args[0] == "dapltest" {
			args = slices.Insert(args, 3, "-D", entry.Name) // after -T and its letter
		} else {
			args = append(args, "-P", entry.Name)
		}
	} else if line == "dapltest -T S" { // which forgets its default
		args = append(args, "-D", "darter-"+s.transport)
	}
	args = append([]string{"stdbuf", "-oL"}, args...)
	if s.front != theirs {
		args = append([]string{filepath.Join(s.folder, "darter"), "run", "--transport", s.transport, "--"}, args...)
	}
	if s.front == preloaded {
		env = append(env, "LD_PRELOAD="+systemLibdat(t))
	}

	ctx, cancel := context.WithTimeout(context.Background(), patience)
	a := &actor{s, exec.CommandContext(ctx, args[0], args[1:]...), line, scratch, make(chan struct{})}
	output, err := os.Create(filepath.Join(scratch, "output"))
	rig.Check(t, err)
	a.cmd.Dir, a.cmd.Env, a.cmd.Stdout, a.cmd.Stderr, a.cmd.SysProcAttr = scratch, env, output, output, asStranger(t)
	rig.Check(t, a.cmd.Start(), output.Close())
	go func() {
		_ = a.cmd.Wait() // the verdict is in ProcessState
		close(a.ended)
	}()
	t.Cleanup(func() {
		cancel()
		if <-a.ended; t.Failed() {
			t.Logf("%s: %v\n%s", line, a.cmd.ProcessState, a.read("output"))
		}
	})
	return a
}

func (a *actor) read(name string) string {
	content, err := os.ReadFile(filepath.Join(a.scratch, name))
	rig.Check(a.t, err)
	return string(content)
}

// await returns once a server is ready.
func (a *actor) await(ready func() bool) *actor {
	a.t.Helper()
	rig.Eventually(a.t, a.line+" is ready", func() bool {
		select {
		case <-a.ended:
			a.t.Fatalf("%s has ended too soon", a.line)
		default:
		}
		return ready()
	})
	return a
}

func (a *actor) awaitLine(part string) *actor {
	return a.await(func() bool { return strings.Contains(a.read("output"), part) })
}

// exchangePort is where dtest, dtestx and dtestcm tell their clients the address.
const exchangePort = 15828

func exchangeIsOpen(t *testing.T) bool {
	return strings.Contains(rig.ProcFile(t, os.Getpid(), "net/tcp"), fmt.Sprintf(":%04X 00000000:0000 0A ", exchangePort))
}

func (a *actor) awaitExchange() *actor { return a.await(func() bool { return exchangeIsOpen(a.t) }) }

// expect waits for the program to pass, and checks whose libraries it had.
func (a *actor) expect(patterns ...string) {
	a.t.Helper()
	if <-a.ended; !a.cmd.ProcessState.Success() {
		a.t.Fatalf("%s failed", a.line)
	}
	judge(a.t, a.line, a.read("output"), patterns...)
	lib := filepath.Join(a.folder, "lib")
	var loaded []string
	for _, match := range initialised.FindAllStringSubmatch(a.read(fmt.Sprint("loader.", a.cmd.Process.Pid)), -1) {
		if filepath.Dir(match[1]) != lib {
			loaded = append(loaded, "their "+match[2])
		} else {
			loaded = append(loaded, "our "+match[2])
		}
	}
	want := []string{"our libdarter-core", "our libdarter-dat", "their libdat2"}
	if a.front == ours {
		want[2] = "our libdat2"
	}
	if slices.Sort(loaded); !slices.Equal(slices.Compact(loaded), want) {
		a.t.Fatalf("%s loaded %q, want %q", a.line, loaded, want)
	}
}

var (
	initialised = regexp.MustCompile(`calling init: (\S*/(libda(?:t|pl|rter)[\w-]*)\.so\S*)`)
	// complaint matches what the programs say when they fail or leave something out, whatever their exit status.
	complaint = regexp.MustCompile(`(?im)^.*(\berr(or)?\b|fail|skipping|disable |unexpected [^=]|unimplemented|cannot|could(n't| not)|mismatch|\bbad\b|retrying).*$`)
)

// judge checks that a program has said all that it should, and has no complaint.
func judge(t *testing.T, who, output string, patterns ...string) {
	t.Helper()
	if line := complaint.FindString(output); line != "" {
		t.Fatalf("%s said %q", who, line)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(output) {
			t.Fatalf("%s didn't say %q", who, pattern)
		}
	}
}
