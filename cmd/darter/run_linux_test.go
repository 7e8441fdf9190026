package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

func writeFile(t *testing.T, path, content string, mode os.FileMode) string {
	rig.Check(t, os.WriteFile(path, []byte(content), mode))
	return path
}

// fakeLibraries returns a folder of empty ones, which darter run will find. test/interop runs the real ones.
func fakeLibraries(t *testing.T) string {
	folder := t.TempDir()
	for _, name := range []string{"libdarter-core.so", "libdarter-dat.so", "libdat2.so.2"} {
		writeFile(t, filepath.Join(folder, name), "", 0o600)
	}
	// The loader complains of a preloaded library that is empty, but not of one that the program has anyway.
	maps, err := exec.Command("cat", "/proc/self/maps").Output()
	rig.Check(t, err)
	libc := regexp.MustCompile(`/\S+/(libc[.-]|ld-musl)\S+`).Find(maps)
	rig.Check(t, os.Symlink(string(libc), filepath.Join(folder, "libdarter-verbs.so")))
	t.Setenv("DARTER_LIBDIR", folder)
	t.Setenv("DAT_OVERRIDE", os.DevNull)
	return folder
}

func startWith(t *testing.T, args ...string) *process {
	p := command(t, args...)
	rig.Check(t, p.Start())
	return p
}

func TestRunBecomesTheProgram(t *testing.T) {
	fakeLibraries(t)
	p := command(t, "run", "sh", "-c", `read -r line; printf '[%s]' $$ "$line" "$@"; exit 42`, "sh", "--help", "", "a  $b", "--")
	p.Stdin = strings.NewReader("input\n")
	rig.Check(t, p.Start())
	p.wantStatus(t, 42)
	if want := fmt.Sprintf("[%d][input][--help][][a  $b][--]", p.Process.Pid); p.stdout.String() != want || p.stderr.Len() > 0 {
		t.Errorf("said %q and %q, want %q", &p.stdout, &p.stderr, want)
	}
}

func TestRunPassesOnSignals(t *testing.T) {
	fakeLibraries(t)
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGKILL} {
		p := start(t, "run -- sleep 100")
		eventually(t, "the program runs", func() bool { return procFiles("/proc/%d/comm", p.Process.Pid)[0] == "sleep\n" })
		kill(t, p.Process.Pid, signal)
		if err := p.Wait(); p.ProcessState.Sys().(syscall.WaitStatus).Signal() != signal {
			t.Errorf("after %v: %v", signal, err)
		}
	}
	if left, err := os.ReadDir(scratch); len(left) > 0 || err != nil {
		t.Errorf("left %v, %v", left, err)
	}
	const asUnderNohup = `trap '' HUP INT; ulimit -n 64; exec "$0" run -- sh -c 'kill -HUP $$; kill -INT $$; echo alive'`
	if said, err := exec.Command("sh", "-c", asUnderNohup, program).CombinedOutput(); string(said) != "alive\n" {
		t.Errorf("with ignored signals: %v, %q", err, said)
	}
}

func TestRunKeepsTheUsersSettings(t *testing.T) {
	folder, libraryPath := fakeLibraries(t), os.Getenv("LD_LIBRARY_PATH")
	t.Chdir(t.TempDir())
	t.Setenv("LD_PRELOAD", "libc.so.6")
	t.Setenv("DAT_OVERRIDE", writeFile(t, "my.conf", `mine u2.0 nonthreadsafe default libdarter-dat.so darter.1.0 "roce ucm" ""
theirs u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "ib0 0" ""
faulty
`, 0o600))
	// The child has changed directory, and lacks the descriptor.
	p := startWith(t, "run", "--transport", "roce", "--", "bash", "-c",
		`echo "<$LD_LIBRARY_PATH><$LD_PRELOAD>"; cd /; "$0" run cat /dev/null; cat "$DAT_OVERRIDE" 200<&-; :`, program)
	p.wantStatus(t, 0)
	provider := " u2.0 nonthreadsafe default " + folder + "/libdarter-dat.so darter.1.0 "
	rig.WantText(t, p.stdout.String(), "<"+folder+":"+libraryPath+"><libc.so.6:"+folder+"/libdarter-verbs.so>", "\ntheirs u2.0 threadsafe ",
		"mine"+provider+`"roce ucm"`, "theirs"+provider+`"roce"`, "ofa-v2-ib0"+provider+`"roce"`, "darter-roce"+provider+`"roce"`)
	if strings.Contains(p.stdout.String(), "darter-shm") || strings.Count(p.stderr.String(), "my.conf:3: ") != 2 {
		t.Errorf("want only roce, and a warning from each run:\n%s%s", &p.stdout, &p.stderr)
	}

	t.Setenv("LD_LIBRARY_PATH", "")
	if got := output(t, "run printenv LD_LIBRARY_PATH"); got != folder+"\n" {
		t.Errorf("LD_LIBRARY_PATH is %q", got)
	}
}

func TestNestedRuns(t *testing.T) {
	folder := fakeLibraries(t)
	t.Setenv("LD_PRELOAD", "")
	const show = `echo "$DARTER_RUN,$DARTER_RUN_LOOPBACK,$LD_PRELOAD"`
	rest := "," + folder + "/libdarter-verbs.so\n"
	for _, c := range []struct{ outer, inner, want string }{
		{"", "", "any,"},
		{"--transport roce --loopback", "", "roce,1"},
		{"--transport roce", "--transport shm --loopback", "shm,1"},
	} {
		p := startWith(t, slices.Concat(strings.Fields("run "+c.outer), []string{program}, strings.Fields("run "+c.inner), []string{"sh", "-c", show})...)
		if p.wantStatus(t, 0); p.stdout.String() != c.want+rest {
			t.Errorf("%q around %q gave %q, want %q", c.outer, c.inner, &p.stdout, c.want+rest)
		}
	}
}

func TestRunWarnsOfAStaticProgramAndRunsIt(t *testing.T) {
	fakeLibraries(t)
	t.Chdir(t.TempDir())
	compiler := exec.Command("go", "build", "-o", "static", writeFile(t, "static.go", `package main; func main() { println("ran") }`, 0o600))
	compiler.Env = append(os.Environ(), "CGO_ENABLED=0")
	rig.Check(t, compiler.Run())
	p := start(t, "run ./static")
	p.wantStatus(t, 0)
	rig.WantText(t, p.stderr.String(), `darter: warning: "./static" is statically linked`, "\nran\n")
}

func TestRunFailures(t *testing.T) {
	fakeLibraries(t)
	t.Chdir(t.TempDir())
	writeFile(t, "plain", "", 0o600)
	writeFile(t, "bare", "echo\n", 0o700)
	writeFile(t, "crlf", "#!/bin/sh\r\n", 0o700)
	for _, c := range []struct {
		args   string
		status int
		says   string
	}{
		{"run --", exitUsage, "name a program"},
		{"run --transport emulated true", exitUsage, "one of shm, iwarp, roce, ibverbs"},
		{"run --transport= true", exitUsage, "one of shm"},
		{"run --transport ibverbs true", exitFailure, "ibverbs is unusable"},
		{"run no\x1bsuch", exitNotFound, `"no\x1bsuch"`},
		{"run ./absent", exitNotFound, "no such program"},
		{"run ./plain", exitCannotRun, "chmod"},
		{"run ./bare", exitCannotRun, "#!"},
		{"run ./crlf", exitCannotRun, "interpreter"},
		{"run /", exitCannotRun, "folder"},
	} {
		start(t, c.args).wantError(t, c.status, c.says)
	}
	t.Setenv("DAT_OVERRIDE", "absent")
	start(t, "run true").wantError(t, exitFailure, "unset DAT_OVERRIDE")
	t.Setenv("DARTER_LIBDIR", ".")
	start(t, "run true").wantError(t, exitUsage, "make capi")
}
