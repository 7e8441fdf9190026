//go:build interop

package interop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

const (
	wineLoader = "/usr/lib/wine/wine64"
	wineServer = "/usr/lib/wine/wineserver64"
	mingwCC    = "x86_64-w64-mingw32-gcc"
	mingwCXX   = "x86_64-w64-mingw32-g++"
	// prefixVariable names a folder in which to keep wine's prefix between runs, one at a time.
	prefixVariable = "DARTER_TEST_WINEPREFIX"
	// wineLimit bounds a program under wine, which may be a whole suite on a loaded machine.
	wineLimit = 15 * time.Minute
	// wineStartLimit bounds the server's start and the making of a prefix.
	wineStartLimit = 5 * time.Minute
)

// wine is the one installation that this process's tests share.
var wine struct {
	folder, prefix string
	server         *exec.Cmd
}

func wineEnviron() []string {
	// Without these two libraries, wine doesn't offer to download Mono and Gecko.
	return append(os.Environ(), "WINEPREFIX="+wine.prefix, "WINEDLLOVERRIDES=mscoree,mshtml=;winemenubuilder.exe=",
		"WINEDEBUG="+cmp.Or(os.Getenv("WINEDEBUG"), "-all"), "DISPLAY=", "LC_ALL=C.UTF-8")
}

var startWine = sync.OnceValue(func() (err error) {
	if wine.folder, err = os.MkdirTemp("", "darter-wine-"); err != nil {
		return err
	}
	wine.prefix = cmp.Or(os.Getenv(prefixVariable), filepath.Join(wine.folder, "prefix"))
	if err := os.MkdirAll(wine.prefix, 0o700); err != nil {
		return err
	}
	// The first program starts wine's services, which would keep a pipe of ours open.
	log, err := os.Create(filepath.Join(wine.folder, "start.log"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	ctx, cancel := context.WithTimeout(context.Background(), wineStartLimit)
	defer cancel()
	server := exec.Command(wineServer, "--foreground", "--persistent")
	server.Stderr = log
	server.Env, server.SysProcAttr = wineEnviron(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGINT}
	if err := server.Start(); err != nil {
		return err
	}
	wine.server = server
	if err := awaitWineServer(ctx, server.Process.Pid); err != nil {
		return withWineLog(wineServer, err, log)
	}
	boot := exec.CommandContext(ctx, wineLoader, "wineboot", "--init")
	boot.Env, boot.Stderr = append(wineEnviron(), "WINESERVER=/bin/true"), log // it must not start a server too
	if err := boot.Run(); err != nil {
		return withWineLog("wineboot", errors.Join(err, ctx.Err()), log)
	}
	if output, err := exec.Command(mingwCC, "-shared", "-o", filepath.Join(wine.prefix, "drive_c/windows/system32/bcryptprimitives.dll"),
		"testdata/wine/bcryptprimitives.c", "-ladvapi32").CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", mingwCC, err, output)
	}
	return nil
})

// awaitWineServer waits for the server's socket, without which a program dies at once. Where that is
// differs between builds of wine, but it is beside the lock that the server keeps open.
func awaitWineServer(ctx context.Context, pid int) error {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)); strings.Contains(string(status), "(zombie)") {
			return errors.New("it has ended")
		}
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is valid
		for _, descriptor := range descriptors {
			if path, err := os.Readlink(descriptor); err == nil && filepath.Base(path) == "lock" {
				if _, err := os.Stat(filepath.Join(filepath.Dir(path), "socket")); err == nil {
					return nil
				}
			}
		}
	}
	return ctx.Err()
}

func withWineLog(program string, err error, log *os.File) error {
	said, readErr := os.ReadFile(log.Name())
	return fmt.Errorf("%s: %w\n%s", program, errors.Join(err, readErr), said)
}

// stopWine ends the server, which ends every program that it serves, and removes the folder.
func stopWine() (err error) {
	if wine.server != nil {
		err = errors.Join(wine.server.Process.Signal(syscall.SIGINT), wine.server.Wait())
	}
	return errors.Join(err, os.RemoveAll(wine.folder))
}

// needWine starts wine, once for all tests, and returns a folder for their programs that lasts as long.
func needWine(t *testing.T) (folder string) {
	t.Helper()
	needTools(t, wineLoader, wineServer, mingwCC)
	rig.Check(t, startWine())
	return wine.folder
}

// underWine returns a command for a Windows program, which is killed when the test ends.
func underWine(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	needWine(t)
	ctx, cancel := context.WithTimeout(t.Context(), wineLimit)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, wineLoader, append([]string{program}, args...)...)
	cmd.Env, cmd.WaitDelay = wineEnviron(), time.Second
	return cmd
}

// windowsPath returns the name under wine of an absolute path.
func windowsPath(path string) string { return "Z:" + strings.ReplaceAll(path, "/", `\`) }

// goForWindows runs the go command in the module's root, for Windows and without cgo.
func goForWindows(t *testing.T, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env = "../..", append(os.Environ(), "GOOS=windows", "GOARCH=amd64", "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, output)
	}
}
