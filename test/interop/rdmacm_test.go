//go:build interop

package interop

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/datconf"
	"github.com/darter-rdma/darter/internal/rig"
)

// rdmacmSuite returns the program of testdata/rdmacm, which is linked with Debian's libraries.
func rdmacmSuite(t *testing.T, folder string) string {
	t.Helper()
	path := filepath.Join(folder, "rdmacm-suite")
	if _, err := os.Stat(path); err != nil {
		sources, err := filepath.Glob("testdata/rdmacm/*.c")
		rig.Check(t, err)
		flags := strings.Fields("-D_GNU_SOURCE -Wall -Wextra -Wno-missing-field-initializers -Werror -pthread -lrdmacm -libverbs -o")
		outputOf(t, exec.Command("cc", slices.Concat(sources, flags, []string{path})...))
		rig.Check(t, os.Chmod(path, 0o755))
	}
	return path
}

// startSuite runs a test of the suite under darter run, with that command's flags.
func startSuite(s stage, flags, test string) *actor {
	line := fmt.Sprint(filepath.Join(s.folder, "darter"), " run ", flags, " -- ", rdmacmSuite(s.t, s.folder), " ", test)
	return s.cast(test).launch(strings.Fields(line))
}

// verdict waits for a test of the suite to pass, and returns all that it has said.
func verdict(a *actor) string {
	a.t.Helper()
	if <-a.ended; !a.cmd.ProcessState.Success() || !strings.HasSuffix(a.read("output"), "passed\n") {
		a.t.Fatalf("%s failed", a.line)
	}
	return a.read("output")
}

func TestRDMACMCalls(t *testing.T) {
	bill := playbill{t: t, folder: installedDarter(t)}
	rdmacmSuite(t, bill.folder)
	all := make(room, len(softTransports))
	for _, transport := range softTransports {
		bill.perform(all, transport, func(s stage) {
			newVerbsStage(s, transport)
			rig.IP(s.t, `address add 192.0.2.2/24 dev `+stageInterface+`
				address add 2001:db8::1/64 dev `+stageInterface+` nodad
				address add 2001:db8::2/64 dev `+stageInterface+` nodad`)
			flags := "--transport " + transport
			if transport == "roce" {
				flags = "" // which must choose it, and listen on shm besides
			}
			for _, test := range []string{
				"connections 192.0.2.1", "own_queue_pairs 192.0.2.1", "endpoints 192.0.2.1", "channels 192.0.2.1", "datagrams 192.0.2.1",
				"ports 192.0.2.1 192.0.2.2", "misuse 192.0.2.1", "leaks 192.0.2.1", "datagrams 2001:db8::1", "ports 2001:db8::1 2001:db8::2",
			} {
				verdict(startSuite(s, flags, test))
			}
		})
	}
	bill.all.Wait()
}

// TestRDMACMBinding has a program advertise each address that it can bind, and another host connect to the one that it should.
func TestRDMACMBinding(t *testing.T) {
	const near, far, unplugged = "192.0.2.1", "192.0.2.9", "198.51.100.1"
	folder := installedDarter(t)
	rdmacmSuite(t, folder)
	visitor := rig.Declare(t, "far", func(parent *rig.Pipe) {
		parent.Await()
		rig.IP(t, "link set lo up\nlink set eth0 addrgenmode none\naddress add "+far+"/24 dev eth0\nlink set eth0 up")
		rig.AwaitCarrier(t, "eth0")
		parent.Signal()
		for order := rig.Hear[[]string](parent); order != nil; order = rig.Hear[[]string](parent) {
			verdict(startSuite(stage{t, folder}, order[0], order[1]))
		}
	})
	enterStage(t, func() {
		s := stage{t, folder}
		wantBinds(t, "with loopback alone", verdict(startSuite(s, "", "advertise 0.0.0.0 0")), "127.0.0.1 darter_shm", "::1 darter_shm", "localhost darter_shm")

		peer := visitor.Start(rig.OwnNetwork)
		rig.IP(t, fmt.Sprintf(`link add eth0 type veth peer name eth0 netns %d
			link set eth0 addrgenmode none
			address add %s/24 dev eth0
			link set eth0 up
			link add spare type veth
			address add %s/24 dev spare`, peer.PID(), near, unplugged))
		peer.Signal()
		peer.Await()
		rig.AwaitCarrier(t, "eth0")

		const refused = "EADDRNOTAVAIL"
		for _, c := range []struct {
			flags, network, loopback string
			bindsLoopback            bool
		}{
			{"", "darter_roce", "darter_shm", false},
			{"--transport iwarp", "darter_iwarp", "darter_iwarp", false},
			{"--transport roce", "darter_roce", "darter_roce", false},
			{"--loopback", "darter_roce", "darter_shm", true},
			{"--transport shm", "darter_shm", "darter_shm", true},
		} {
			visits := []string{"127.0.0.1 " + c.loopback, near + " " + c.network}
			if c.network != "darter_shm" {
				visits = append(visits, far+" "+c.network)
			}
			server := startSuite(s, c.flags, fmt.Sprint("advertise 0.0.0.0 ", len(visits))).awaitLine("port ")
			port := regexp.MustCompile(`port (\d+)`).FindStringSubmatch(server.read("output"))[1]
			verdict(startSuite(s, c.flags, "visit 127.0.0.1 "+port))
			verdict(startSuite(s, c.flags, "visit "+near+" "+port))
			if len(visits) > 2 {
				rig.Tell(peer.Pipe, []string{c.flags, "visit " + near + " " + port})
			}

			said, when := verdict(server), cmp.Or(c.flags, "without flags")
			loopback, localhost, explanations := refused, "none", 1
			if c.bindsLoopback {
				loopback, localhost, explanations = c.loopback, c.loopback, 0
			}
			wantBinds(t, when, said, "127.0.0.1 "+loopback, "::1 "+loopback, near+" "+c.network, unplugged+" ENODEV", "localhost "+localhost)
			if got := linesAfter("visitor ", said); !slices.Equal(got, visits) {
				t.Errorf("%s, the visitors were %q, want %q", when, got, visits)
			}
			if got := linesAfter("darter: ", said); len(got) != explanations || explanations > 0 && !strings.Contains(got[0], "--loopback") {
				t.Errorf("%s, Darter said %q, want %d lines on --loopback", when, got, explanations)
			}
		}
		rig.Tell(peer.Pipe, []string(nil))
		peer.Wait()
	})
}

func linesAfter(prefix, output string) (rests []string) {
	for line := range strings.Lines(output) {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			rests = append(rests, strings.TrimSpace(rest))
		}
	}
	return rests
}

func wantBinds(t *testing.T, when, output string, want ...string) {
	t.Helper()
	got := linesAfter("address ", output)
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("%s, the binds gave %q, want %q", when, got, want)
	}
}

// TestRDMACMUnderDAPL runs DAT's programs on Debian's own provider, which stands on librdmacm.
func TestRDMACMUnderDAPL(t *testing.T) {
	systemLibdat(t)
	bill := playbill{t: t, folder: installedDarter(t)}
	all := make(room, len(softTransports))
	for _, transport := range softTransports {
		bill.perform(all, transport, func(s stage) {
			newVerbsStage(s, transport)
			start := func(line string) *actor {
				a := s.cast(line)
				conf := filepath.Join(a.scratch, "dat.conf")
				entry := `theirs u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "` + stageInterface + ` 0" ""` + "\n"
				rig.Check(s.t, os.WriteFile(conf, []byte(entry), 0o644), os.Chmod(conf, 0o644))
				// By hand, since darter run would put its own provider in that one's place.
				a.env = append(a.env, datconf.OverrideVariable+"="+conf, "DARTER_RUN="+transport,
					"LD_PRELOAD="+filepath.Join(s.folder, "lib", "libdarter-verbs.so"))
				a.libraries = []string{"their libdat2", "their libdaplofa", "our libdarter-verbs", "our libdarter-core"}
				return a.launch(strings.Fields(line + " -P theirs"))
			}
			for line, says := range map[string][]string{
				"dtest " + dtestFlags: append([]string{dtestPassed}, dtestSays...),
				"dtestcm -w -c 50":    {`ALL 50 CONNECTED`, `Connection Test Complete`},
			} {
				server := start(line + " -s").awaitExchange()
				start(line + " -h " + stageAddress).expect(says...)
				server.expect(says...)
			}
		})
	}
	bill.all.Wait()
}
