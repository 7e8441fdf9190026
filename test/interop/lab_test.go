//go:build interop

package interop

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
)

const (
	labScript = "./rdma-guest"
	// insideLab is set for the copy of this program that runs on the lab's network.
	insideLab = "DARTER_TEST_INSIDE_LAB"
	// bridgeMAC is the address that the script gives to the lab's bridge.
	bridgeMAC = "02:00:00:00:00:01"
	// labLifetime stops a guest whose test was killed.
	labLifetime = 15 * time.Minute
)

// A family is the addresses of the two ends in the lab.
type family struct{ name, host, guest string }

var (
	ipv4 = family{"ipv4", "192.0.2.1", "192.0.2.2"}
	ipv6 = family{"ipv6", "2001:db8::1", "2001:db8::2"}
)

// bootLab boots guests with the given driver, for the rest of the test. It does nothing in
// the copy of this program that inLab starts.
func bootLab(t *testing.T, driver string, guests int) {
	if inside() {
		return
	}
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		lacks(t, "Linux on amd64, whose programs the guest runs")
	}
	if missing := strings.Fields(lab(t, "missing")); len(missing) > 0 {
		lacks(t, "the Debian packages "+strings.Join(missing, " "))
	}
	unshare := exec.Command("unshare", "--net", "--map-root-user", "true")
	if os.Geteuid() == 0 {
		unshare = exec.Command("unshare", "--net", "true")
	}
	if output, err := unshare.CombinedOutput(); err != nil {
		lacks(t, "the right to make a network namespace: "+string(output))
	}
	if err := unix.Access("/dev/net/tun", unix.R_OK|unix.W_OK); err != nil {
		lacks(t, "access to /dev/net/tun: "+err.Error())
	}
	dir, err := os.MkdirTemp("", "darter-lab") // another user can't enter t.TempDir's parent
	rig.Check(t, err, os.Chmod(dir, 0o755))
	t.Cleanup(func() { rig.Check(t, os.RemoveAll(dir)) })
	t.Setenv("RDMA_GUEST_LAB", dir)
	t.Setenv("RDMA_GUEST_LIFETIME", strconv.Itoa(int(labLifetime.Seconds())))
	t.Cleanup(func() { lab(t, "down") })
	lab(t, "up", driver, strconv.Itoa(guests))
}

func inside() bool { return os.Getenv(insideLab) != "" }

// inLab runs body in a second copy of this program, inside the lab's network namespace and
// without privilege.
func inLab(t *testing.T, body func()) {
	if inside() {
		// Outside the lab, its addresses may be someone else's.
		if bridge, err := net.InterfaceByName("br0"); err != nil || bridge.HardwareAddr.String() != bridgeMAC {
			t.Fatalf("%s is set, but this isn't the lab's network", insideLab)
		}
		expectNoPrivilege(t)
		body()
		return
	}
	self, err := os.Executable()
	rig.Check(t, err)
	levels := strings.Split(t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	if asked := strings.Split(flag.Lookup("test.run").Value.String(), "/"); len(asked) > len(levels) {
		levels = append(levels, asked[len(levels):]...)
	}
	t.Setenv(insideLab, "1")
	output := lab(t, "user", self, "-test.v", "-test.run="+strings.Join(levels, "/"), "-test.timeout="+labLifetime.String())
	if t.Log(output); !strings.Contains(output, "--- PASS: "+t.Name()+" ") {
		t.Error("the test didn't run inside the lab")
	}
}

func expectNoPrivilege(t *testing.T) {
	status := rig.ProcFile(t, os.Getpid(), "status")
	for _, line := range []string{`Uid:(\s+[1-9]\d*){4}`, `Gid:(\s+[1-9]\d*){4}`, `CapPrm:\s+0+`, `CapEff:\s+0+`} {
		if !regexp.MustCompile("(?m)^" + line + "$").MatchString(status) {
			t.Fatalf("this process is privileged; its status lacks %s:\n%s", line, status)
		}
	}
}

// shared returns the path of a file that both the host and the guest can write.
func shared(name string) string { return filepath.Join(os.Getenv("RDMA_GUEST_LAB"), "share", name) }

// lab runs one of the script's commands, which must succeed.
func lab(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.Command(labScript, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("rdma-guest %s: %v\n%s", args[0], err, output)
	}
	return string(output)
}

// startInGuest starts a program that can't outlive patience. wait returns how it ended.
func startInGuest(t *testing.T, args ...string) (wait func() error) {
	t.Helper()
	wait, _ = watchInGuest(t, args...)
	return wait
}

// watchInGuest is startInGuest, and also returns what the program prints, to be read after wait.
func watchInGuest(t *testing.T, args ...string) (wait func() error, _ fmt.Stringer) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	cmd := exec.CommandContext(ctx, labScript, append([]string{"exec", "timeout", strconv.Itoa(int(patience.Seconds()))}, args...)...)
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, patience
	wait = sync.OnceValue(cmd.Wait)
	t.Cleanup(cancel)
	rig.Check(t, cmd.Start())
	t.Cleanup(func() {
		if err := wait(); t.Failed() {
			t.Logf("%s: %v\n%s", strings.Join(args, " "), err, &output)
		}
	})
	return wait, &output
}

// announceListener runs a server, and creates a file once that listens and sleeps,
// or has ended. The arguments are the file, the port in hexadecimal, and the command.
const announceListener = `"${@:3}" &
while [[ -e /proc/$! ]]; do
	grep -Eq ":$2 0+:0000 0A " /proc/net/tcp{,6} && grep -q "^State:.S" /proc/$!/status && break
	sleep 0.05
done
: >"$1"; wait $!`

// serveInGuest is startInGuest for a server, and returns when it is safe to connect.
//
// Knocking until the port opens isn't safe. siw opens its socket before it marks the
// listener as ready, and never accepts a connection that was made in between. The
// gap is widest after a boot, when QEMU has yet to translate that code. A server
// that sleeps with its port open is past it.
func serveInGuest(t *testing.T, port int, args ...string) (wait func() error) {
	t.Helper()
	announcement := shared(fmt.Sprint("listening-", port))
	wait = startInGuest(t, append([]string{"bash", "-c", announceListener, "bash", announcement, fmt.Sprintf("%04X", port)}, args...)...)
	for deadline := time.Now().Add(patience); os.Remove(announcement) != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s didn't start to listen within %v", args[0], patience)
		}
	}
	return wait
}
