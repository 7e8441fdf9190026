package ipoib

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
)

// wantRefusal checks that the command fails with one line, and leaves no interface.
func (h *host) wantRefusal(text string, flags ...string) {
	h.t.Helper()
	cmd, start := h.command(flags...)
	wantError(h.t, cmd, start, 1, text)
	h.wantNoInterface()
}

func wantError(t *testing.T, cmd *exec.Cmd, start func(*exec.Cmd) error, status int, text string) {
	t.Helper()
	var said strings.Builder
	cmd.Stdout, cmd.Stderr = &said, &said
	rig.Check(t, start(cmd))
	err := rig.Bounded(t, cmd.Wait)
	if got := said.String(); cmd.ProcessState.ExitCode() != status || strings.Count(got, "\n") != 1 || !strings.Contains(got, text) {
		t.Errorf("%q: %v, and said %q; want status %d, and one line with %q", cmd.Args[1:], err, got, status, text)
	}
}

const usual = "ipoib --transport shm --name ib0 --addr 10.7.0.1/24 "

func TestRefusals(t *testing.T) {
	inLab(t, func() {
		for args, text := range map[string]string{
			"ipoib --name ib0 --addr 10.7.0.1/24":      "say what to send over",
			"ipoib --transport shm --addr 10.7.0.1/24": "--name ib0",
			"ipoib --transport shm --name ib0":         "--addr 10.7.0.1/24",
			usual + "--name ib%d":                      "up to 15 letters",
			usual + "--name sixteen-letters-x":         "up to 15 letters",
			usual + "--addr 10.7.0.2":                  "the length of its prefix",
			usual + "--addr 224.0.0.1/24":              "a host's own address",
			usual + "--addr 10.7.0.1/16":               "twice",
			usual + "--group 10.7.0.255":               "a multicast address",
			usual + "--queues 0":                       "from 1 to 32",
			usual + "--queues 33":                      "from 1 to 32",
			usual + "--cpus 3-1":                       "such as 2,4-6",
			usual + "--cpus 0-65535":                   "name at most",
			usual + "--queues 1 --cpus 0,1":            "more than there are queues",
			usual + "--netns=":                         "--netns",
		} {
			wantError(t, darter(strings.Fields(args)...), (*exec.Cmd).Start, 2, text)
		}
		for flags, text := range map[string]string{
			"--transport iwarp": "has no datagrams",
			"--name lo":         "already an interface lo",
			"--cpus 9999":       "choose from",
			"--netns /nowhere":  "give a name from ip netns",
			"--netns /dev/null": "is no network namespace",
		} {
			wantError(t, darter(strings.Fields(usual+flags)...), (*exec.Cmd).Start, 1, text)
		}
		// In a user namespace of its own, the command has no right over the test's network.
		for flags, text := range map[string]string{"": "CAP_NET_ADMIN", "--netns /proc/self/ns/net": "CAP_SYS_ADMIN"} {
			cmd := darter(strings.Fields(usual + flags)...)
			rig.Unshared(0)(cmd)
			wantError(t, cmd, (*exec.Cmd).Start, 1, text)
		}
	})
}

func TestText(t *testing.T) {
	inLab(t, func() {
		cmd := darter(strings.Fields(usual + "--queues 2")...)
		first, output, err := newNamespace(t).Serve(cmd, "link address 00:")
		rig.Check(t, err)
		rig.Check(t, cmd.Process.Signal(os.Interrupt))
		rest, _ := output.ReadString(0)
		rig.Check(t, cmd.Wait())
		text := strings.Join(strings.Fields(first+rest), " ")
		for _, part := range []string{"ib0 is up: mtu 4092, queues 2", "queue 0 1 cpu", "dropped_foreign 0 0", "neighbours 0"} {
			if !strings.Contains(text, part) {
				t.Errorf("no %q in:\n%s%s", part, first, rest)
			}
		}
	})
}

func TestWorkersArePinnedAndRest(t *testing.T) {
	inLab(t, func() {
		var allowed unix.CPUSet
		rig.Check(t, unix.SchedGetaffinity(0, &allowed))
		core := 0
		for !allowed.IsSet(core) {
			core++
		}
		l := newLab(t, "shm")
		a, b := l.join("--queues=3", fmt.Sprint("--cpus=", core)), l.join()
		b.ping(a.v4)
		threadsWith := func(line string) (n int) {
			paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", a.cmd.Process.Pid))
			for _, path := range paths {
				if text, _ := os.ReadFile(path); strings.Contains(string(text), line) {
					n++
				}
			}
			return n
		}
		rig.Eventually(t, "three threads are pinned", func() bool {
			return allowed.Count() == 1 || threadsWith(fmt.Sprintf("Cpus_allowed_list:\t%d\n", core)) == 3
		})
		rig.Eventually(t, "no thread runs", func() bool { return threadsWith("State:\tR") == 0 })
	})
}
