//go:build interop

package interop

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/app/topology"
	"github.com/darter-rdma/darter/internal/rig"
)

// A cabling is a network for ibsim, whose file names each cable at both ends.
type cabling struct {
	names []string
	lines map[string]string
}

func (c *cabling) add(kind, name string, ports int) {
	c.names, c.lines[name] = append(c.names, name), fmt.Sprintf("%s %d %q\n", kind, ports, name)
}

func (c *cabling) join(a string, aPort int, b string, bPort int, attributes string) {
	c.lines[a] += fmt.Sprintf("[%d] %q[%d] %s\n", aPort, b, bPort, attributes)
	c.lines[b] += fmt.Sprintf("[%d] %q[%d] %s\n", bPort, a, aPort, attributes)
}

// fatTree has three tiers of switches that use k ports each, and k*k*k/4 hosts. Two more ports of each are spare.
func fatTree(k int) *cabling {
	c, half := &cabling{lines: map[string]string{}}, k/2
	for i := range half * half {
		c.add("Switch", fmt.Sprint("core", i), k+2)
	}
	for pod := range k {
		for i := range half {
			c.add("Switch", fmt.Sprint("spine", pod*half+i), k+2)
			c.add("Switch", fmt.Sprint("leaf", pod*half+i), k+2)
		}
		for i := range half {
			leaf, spine := fmt.Sprint("leaf", pod*half+i), fmt.Sprint("spine", pod*half+i)
			for j := range half {
				host := fmt.Sprint("host", (pod*half+i)*half+j)
				c.add("Hca", host, 2)
				c.join(host, 1, leaf, 1+j, "")
				c.join(leaf, 1+half+j, fmt.Sprint("spine", pod*half+j), 1+i, "")
				c.join(spine, 1+half+j, fmt.Sprint("core", i*half+j), 1+pod, "")
			}
		}
	}
	return c
}

// A simulator is an ibsim, which is alone in its network namespace.
type simulator struct {
	t       *testing.T
	darter  string
	folder  string // its library makes files in the working directory
	library string
	console io.Writer
	replies *bufio.Reader
}

func simulatorLibrary(t *testing.T) string {
	found, _ := filepath.Glob("/usr/lib/*/umad2sim/libumad2sim.so")
	if len(found) == 0 {
		rig.Lacking(t, "libumad2sim.so, of ibsim-utils", os.ErrNotExist)
	}
	return found[0]
}

func startSimulator(t *testing.T, darter string, network *cabling) *simulator {
	s := &simulator{t: t, darter: darter, folder: t.TempDir(), library: simulatorLibrary(t)}
	var text strings.Builder
	for _, name := range network.names {
		fmt.Fprintln(&text, network.lines[name])
	}
	file := filepath.Join(s.folder, "network")
	rig.Check(t, os.WriteFile(file, []byte(text.String()), 0o644))

	cmd := exec.CommandContext(t.Context(), "ibsim", "-s", file)
	console, err1 := cmd.StdinPipe()
	replies, err2 := cmd.StdoutPipe()
	rig.Check(t, err1, err2)
	s.console, s.replies = console, bufio.NewReader(replies)
	keepRunning(t, cmd)
	s.awaitPrompt()
	return s
}

// keepRunning starts a command that the test's context ends.
func keepRunning(t *testing.T, cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	rig.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it was killed
}

// firstAddress starts a program that first prints "listening at ADDRESS", and returns that.
func firstAddress(t *testing.T, cmd *exec.Cmd) string {
	output, err := cmd.StdoutPipe()
	rig.Check(t, err)
	keepRunning(t, cmd)
	var address string
	_, err = fmt.Fscanf(output, "listening at %s", &address)
	rig.Check(t, err)
	return address
}

func (s *simulator) awaitPrompt() {
	for text := ""; !strings.HasSuffix(text, "sim>"); {
		var err error
		text, err = s.replies.ReadString('>')
		rig.Check(s.t, err)
	}
}

// order has the console carry out a command.
func (s *simulator) order(format string, args ...any) {
	_, err := fmt.Fprintf(s.console, format+"\n", args...)
	rig.Check(s.t, err)
	s.awaitPrompt()
}

// on returns a command that runs on one of the simulated hosts.
func (s *simulator) on(host, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Dir = s.folder
	cmd.Env = append(os.Environ(), "LD_PRELOAD="+s.library, "SIM_HOST="+host, "OSM_TMP_DIR="+s.folder, "OSM_CACHE_DIR="+s.folder)
	return cmd
}

func (s *simulator) output(cmd *exec.Cmd) []byte {
	s.t.Helper()
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%v: %v\n%s", cmd.Args, err, &complaints)
	}
	return output
}

// A manager is an opensm that sweeps only when a link changes, or when await reminds it.
type manager struct {
	*simulator
	host string
	cmd  *exec.Cmd
	log  string
}

func (s *simulator) startManager(host, priority string) manager {
	const flushEachLine = "-d2"
	log := filepath.Join(s.folder, host+".log")
	cmd := s.on(host, "opensm", "--priority", priority, "--sweep", "0", "--timeout", "5000", flushEachLine, "-f", log)
	keepRunning(s.t, cmd)
	return manager{s, host, cmd, log}
}

// stop lets it sign off from its port first.
func (m manager) stop() {
	m.t.Helper()
	defer time.AfterFunc(3*rig.Patience, func() { _ = m.cmd.Process.Kill() }).Stop()
	rig.Check(m.t, m.cmd.Process.Signal(syscall.SIGTERM), m.cmd.Wait())
}

// await runs a tool on a host until its output is as wanted. It is patient, as a sweep takes many seconds on a busy
// machine. The simulator sends a trap only once, so a manager that seems to have missed one is told to sweep.
func (m manager) await(what string, wanted func(output []byte) bool, host, tool string, args ...string) {
	m.t.Helper()
	deadline, remind := time.Now().Add(3*rig.Patience), time.Tick(rig.Patience/2)
	for {
		output, err := m.on(host, tool, args...).CombinedOutput()
		if wanted(output) {
			return
		}
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(m.log)
			m.t.Fatalf("waited in vain until %s\n%s (%v):\n%s\nopensm:\n%s", what, tool, err, output, log)
		}
		select {
		case <-remind:
			rig.Check(m.t, m.cmd.Process.Signal(syscall.SIGHUP))
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// awaitActive asks from a host that has no manager, so that the tool's datagrams stay apart from a sweep's.
func (m manager) awaitActive() {
	m.t.Helper()
	pending := regexp.MustCompile(`Init\w*/|Armed/`)
	m.await("opensm activates every link", func(links []byte) bool {
		return bytes.Contains(links, []byte("Active/")) && !pending.Match(links)
	}, "host2", "iblinkinfo")
}

func (m manager) awaitStandby() {
	m.t.Helper()
	m.await("the second manager stands by", func(info []byte) bool {
		return bytes.Contains(info, []byte("SMINFO_STANDBY"))
	}, m.host, "sminfo", "-D", "0")
}

// topology walks from a host.
func (s *simulator) topology(host string) topology.Report {
	return s.decode(s.on(host, s.darter, "fabric", "topology", "--json"))
}

func (s *simulator) decode(cmd *exec.Cmd) (report topology.Report) {
	s.t.Helper()
	rig.Check(s.t, json.Unmarshal(s.output(cmd), &report))
	if len(report.Subnets) != 1 {
		s.t.Fatalf("%d subnets; notes: %q", len(report.Subnets), report.Notes)
	}
	return report
}
