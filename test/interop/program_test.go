//go:build interop

package interop

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

// build compiles with cgo off, as a user would, into the folder that the guests share.
func build(t *testing.T, name string, args ...string) {
	t.Helper()
	compiler := exec.Command("go", append([]string{args[0], "-buildvcs=false", "-o", shared(name)}, args[1:]...)...)
	compiler.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Fatalf("go %s: %v\n%s", args[0], err, output)
	}
}

// A machine is a place in the lab that can run Darter's programs.
type machine struct {
	address string
	enter   []string // the command that leads there
	folder  string   // which has the programs, and room for files
}

// The guests have copies of the programs, since mapping a shared file is slow.
var (
	firstGuest  = machine{ipv4.guest, []string{labScript, "exec", "-1"}, "/run/darter"}
	secondGuest = machine{"192.0.2.3", []string{labScript, "exec", "-2"}, "/run/darter"}
)

// labHost is the lab's side of the bridge, for a test that is inLab.
func labHost() machine { return machine{address: ipv4.host, folder: shared("")} }

// install copies shared files to a guest, where every user can read them.
func (m machine) install(t *testing.T, names ...string) {
	t.Helper()
	args := []string{"install", "-D", "-t", m.folder}
	for _, name := range names {
		args = append(args, shared(name))
	}
	lab(t, slices.Concat(m.enter[1:], args)...)
}

// A program is a command that has been started on a machine.
type program struct {
	t      *testing.T
	cmd    *exec.Cmd
	line   string
	stdout bytes.Buffer
	stderr *bufio.Reader
}

// start runs a line of bash in the machine's folder, for no longer than patience.
func (m machine) start(t *testing.T, line string) *program {
	t.Helper()
	return m.startFor(t, patience, line)
}

func (m machine) startFor(t *testing.T, limit time.Duration, line string) *program {
	t.Helper()
	args := slices.Concat(m.enter, []string{"env", "-C", m.folder, "timeout", "-k", "5", strconv.Itoa(int(limit.Seconds())), "bash", "-c", line})
	ctx, cancel := context.WithTimeout(context.Background(), limit+patience)
	t.Cleanup(cancel)
	p := &program{t: t, cmd: exec.CommandContext(ctx, args[0], args[1:]...), line: line}
	p.cmd.Stdout, p.cmd.WaitDelay = &p.stdout, patience
	pipe, err := p.cmd.StderrPipe()
	rig.Check(t, err, p.cmd.Start())
	p.stderr = bufio.NewReader(pipe)
	t.Cleanup(func() {
		if p.cmd.ProcessState == nil {
			t.Logf("%s said:\n%s", line, p.wait())
		}
	})
	return p
}

// listening returns the address that a server announces.
func (p *program) listening() string {
	p.t.Helper()
	line, _ := p.stderr.ReadString('\n')
	address, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	if !ok {
		p.t.Fatalf("%s said:\n%s%s", p.line, line, p.wait())
	}
	return address
}

func (p *program) wait() (output string) {
	complaints, _ := io.ReadAll(p.stderr)
	_ = p.cmd.Wait() // the verdict is in ProcessState
	return p.stdout.String() + string(complaints)
}

// uneventful matches the lines of a test's output that would hide its failures.
var uneventful = regexp.MustCompile(`(?m)^\s*(--- (PASS|SKIP): .*|\S+: lacks .*)\n`)

// expect waits until the program has ended with a status, having said each part, and returns all that it said.
func (p *program) expect(status int, parts ...string) string {
	p.t.Helper()
	output := p.wait()
	if p.cmd.ProcessState.ExitCode() != status {
		p.t.Fatalf("%s: %v, want status %d\n%s", p.line, p.cmd.ProcessState, status, uneventful.ReplaceAllString(output, ""))
	}
	for _, part := range parts {
		if !strings.Contains(output, part) {
			p.t.Errorf("%s didn't say %q:\n%s", p.line, part, output)
		}
	}
	return output
}
