//go:build interop

package interop

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
)

// A system runs its build of the command.
type system struct {
	command func(t *testing.T, args ...string) *exec.Cmd
	path    func(string) string // turns one of Linux's into its own
}

func bothSystems(t *testing.T) (windows, linux system) {
	exe, elf := filepath.Join(needWine(t), "darter.exe"), filepath.Join(installedDarter(t), "darter")
	goForWindows(t, "build", "-buildvcs=false", "-ldflags=-w", "-o", exe, "./cmd/darter")
	return system{func(t *testing.T, args ...string) *exec.Cmd { return underWine(t, exe, args...) }, windowsPath},
		system{func(t *testing.T, args ...string) *exec.Cmd { return exec.CommandContext(t.Context(), elf, args...) }, filepath.Clean}
}

// run runs the command, which must end with a status and print every part.
func (s system) run(t *testing.T, status int, args []string, parts ...string) {
	t.Helper()
	cmd := s.command(t, args...)
	output, err := cmd.CombinedOutput()
	for _, part := range append(parts, "") {
		if cmd.ProcessState.ExitCode() != status || !bytes.Contains(output, []byte(part)) {
			t.Fatalf("%q ended with %v, want status %d and %q:\n%s", args, err, status, part, output)
		}
	}
}

var loopbackAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)

// serve starts a command that listens on a free port of loopback, and returns its address and what
// waits for its end.
func (s system) serve(t *testing.T, args ...string) (address string, wait func() error) {
	t.Helper()
	in, out, err := os.Pipe()
	rig.Check(t, err)
	cmd := s.command(t, append(args, "--listen", "127.0.0.1:0")...)
	cmd.Stdout, cmd.Stderr = out, out
	rig.Check(t, cmd.Start(), out.Close())
	output := bufio.NewReader(in)
	t.Cleanup(func() {
		_ = cmd.Wait() // the test's end has killed it, unless it had ended
		if t.Failed() {
			rest, _ := io.ReadAll(output)
			t.Logf("%q said:\n%s", args, rest)
		}
		rig.Check(t, in.Close())
	})
	line, err := output.ReadString('\n')
	if address = loopbackAddress.FindString(line); address == "" {
		t.Fatalf("%q doesn't listen (%v): %s", args, err, line)
	}
	return address, cmd.Wait
}

func TestWindowsCommand(t *testing.T) {
	windows, linux := bothSystems(t)
	words := strings.Fields
	t.Run("unavailable", func(t *testing.T) {
		const lacking = ": unusable: it needs Linux"
		windows.run(t, 0, words("info"), "iwarp: usable", "shm"+lacking, "roce"+lacking, "emulated"+lacking, "ibverbs"+lacking)
		windows.run(t, 1, words("recv --listen 127.0.0.1:0 --transport shm"), "needs Linux")
		windows.run(t, 1, words("bench --transport roce"), "needs Linux")
		windows.run(t, 1, words("run program"), "needs Linux")
	})
	t.Run("selftest", func(t *testing.T) { windows.run(t, 0, words("selftest --run atomic/"), "iwarp", "(wine)") })
	t.Run("bench", func(t *testing.T) {
		const briefly = "bench --duration 1ms --size 4KiB --window 2 "
		windows.run(t, 0, words(briefly+"--op send --cpus 0,0"), "iwarp", "verified")
		for _, ends := range [][2]system{{windows, linux}, {linux, windows}} {
			address, _ := ends[1].serve(t, "bench")
			ends[0].run(t, 0, words(briefly+"--op write,read,tag,get,stream --connect "+address), "iwarp", "verified")
		}
	})
	t.Run("fabric", func(t *testing.T) {
		first, _ := linux.serve(t, "agent", "--sysfs", sysfstest.New(t, 1).Sysfs)
		second, _ := linux.serve(t, "agent", "--sysfs", sysfstest.New(t, 2).Sysfs)
		hosts := " --timeout 20s --hosts " + first + "," + second
		windows.run(t, 0, words("fabric check"+hosts), "2 hosts")
		windows.run(t, 0, words("fabric probe --transport iwarp"+hosts), "iwarp")
	})
	t.Run("copy", func(t *testing.T) { testCopying(t, windows, linux) })
}

func TestWindowsMeetsLinuxInsideTLS(t *testing.T) {
	program := filepath.Join(needWine(t), "tlsecho.exe")
	goForWindows(t, "build", "-buildvcs=false", "-ldflags=-w", "-o", program, "./test/interop/testdata/wine/tlsecho")
	config, err := rig.NewTLSConfig("wine")
	rig.Check(t, err)
	node, err := darter.Open(darter.Options{TLS: config})
	rig.Check(t, err)
	rig.CloseAtEnd(t, node)
	ln, err := node.Listen("127.0.0.1:0")
	rig.Check(t, err)
	echo := underWine(t, program, ln.Addr().String())
	echo.Stderr = t.Output()
	rig.Check(t, echo.Start())

	peer, err := ln.Accept(rig.Context(t))
	rig.Check(t, err)
	want, got := rig.Pattern(1, 3<<20+1), make([]byte, 4<<20)
	rig.Check(t, peer.Send(rig.Context(t), 0, want))
	msg, err := peer.Recv(rig.Context(t), 0, got)
	if rig.Check(t, err, echo.Wait()); !bytes.Equal(got[:msg.Len], want) {
		t.Error("the message came back changed")
	}
}
