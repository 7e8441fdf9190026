//go:build interop

package interop

import (
	"bufio"
	"fmt"
	"io"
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

var softTransports = []string{"shm", "iwarp", "roce"}

// A cSuite runs the programs of testdata/dat, in a network that has only loopback.
type cSuite struct {
	t      *testing.T
	build  string
	api    datconf.Version
	system bool     // whether a program for 2.0 gets Debian's libdat2
	env    []string // which overrides the usual
}

// withCSuite runs a test with each registry: ours of both versions, and Debian's.
func withCSuite(t *testing.T, test func(old, ours, system cSuite)) {
	build := builtCAPI(t)
	systemLibdat(t)
	sources, err := filepath.Glob("testdata/dat/*.c")
	rig.Check(t, err)
	compileOnce(t, "suite2.0", "dat2", sources...)
	compileOnce(t, "suite1.2", "dat", append(slices.DeleteFunc(sources, regexp.MustCompile(`extensions|leaks|process`).MatchString), "-DOLD")...)
	enterStage(t, func() {
		test(cSuite{t: t, build: build, api: datconf.V12}, cSuite{t: t, build: build, api: datconf.V20}, cSuite{t: t, build: build, api: datconf.V20, system: true})
	})
}

// compileOnce builds a program as a user would, with the flags of a pkg-config file. It binds its calls at their first use.
func compileOnce(t *testing.T, name, library string, args ...string) string {
	t.Helper()
	needTools(t, "pkg-config")
	path := filepath.Join(builtCAPI(t), name)
	if _, err := os.Stat(path); err != nil {
		flags := outputOf(t, exec.Command("pkg-config", "--cflags", "--libs", filepath.Join(builtCAPI(t), "lib/pkgconfig", library+".pc")))
		args = slices.Concat(strings.Fields("-D_GNU_SOURCE -Wall -Wextra -Werror -pthread -Wl,-z,lazy -o"), []string{path}, args, strings.Fields(flags))
		outputOf(t, exec.Command("cc", args...))
	}
	return path
}

func outputOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
	}
	return string(output)
}

func (s cSuite) String() string {
	if s.system {
		return "Debian's libdat2"
	}
	return "our library for " + s.api.String()
}

// entries returns the lines of a registry whose names are the transports.
func (s cSuite) entries() (entries []datconf.Entry) {
	for _, transport := range softTransports {
		for _, api := range []datconf.Version{datconf.V12, datconf.V20} {
			entry := datconf.Darter(transport, api, transport)
			entry.Library = filepath.Join(s.build, "lib", datconf.Library)
			entries = append(entries, entry)
		}
	}
	return entries
}

func (s cSuite) writeRegistry(content []byte) string {
	path := filepath.Join(s.t.TempDir(), "dat.conf")
	rig.Check(s.t, os.WriteFile(path, content, 0o644))
	return path
}

func (s cSuite) with(env ...string) cSuite {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s cSuite) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command("timeout", slices.Concat([]string{"-s", "KILL", fmt.Sprint(patience.Seconds()), filepath.Join(s.build, program)}, args)...)
	cmd.Env = []string{"PATH=/usr/bin:/bin", datconf.OverrideVariable + "=" + s.writeRegistry(datconf.Format(s.entries()))}
	if !s.system {
		cmd.Env = append(cmd.Env, "LD_LIBRARY_PATH="+filepath.Join(s.build, "lib"))
	}
	cmd.Env, cmd.SysProcAttr = append(cmd.Env, s.env...), &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	return cmd
}

// run runs a test of the suite on an entry, and returns all that it has said.
func (s cSuite) run(args ...string) string {
	s.t.Helper()
	output, err := s.command("suite"+s.api.String(), args...).CombinedOutput()
	if err != nil || !strings.Contains(string(output), "passed\n") {
		s.t.Errorf("%v through %v: %v\n%s", args, s, err, output)
	}
	return string(output)
}

func TestCCalls(t *testing.T) {
	withCSuite(t, func(old, ours, system cSuite) {
		for _, transport := range softTransports {
			for _, s := range []cSuite{old, ours, system} {
				if output := s.run("calls", transport); output != "passed\n" && !t.Failed() {
					t.Errorf("%v said:\n%s", s, output)
				}
			}
		}
	})
}

func TestCMisuse(t *testing.T) {
	withCSuite(t, func(old, ours, system cSuite) {
		old.run("misuse", "roce")
		ours.run("misuse", "shm")
		system.run("misuse", "iwarp")
	})
}

func TestCExtensions(t *testing.T) {
	withCSuite(t, func(_, ours, system cSuite) {
		for transport, part := range map[string]string{"shm": "tried datagrams", "iwarp": "tried sockets", "roce": "tried datagrams"} {
			for _, s := range []cSuite{ours, system} {
				rig.WantText(t, s.run("extensions", transport), "DCNT_EP_POST_SEND = 1\nDCNT_EP_POST_SEND_DATA = 8\n"+part)
			}
		}
	})
}

func TestCVersionsExchangeData(t *testing.T) {
	withCSuite(t, func(old, ours, system cSuite) {
		for i, pair := range [][2]cSuite{{old, ours}, {ours, old}, {old, system}} {
			server, client := pair[0], pair[1]
			cmd := server.command("suite"+server.api.String(), "serve", softTransports[i])
			pipe, err := cmd.StdoutPipe()
			cmd.Stderr = cmd.Stdout
			rig.Check(t, err, cmd.Start())
			said := bufio.NewReader(pipe)
			qualifier, _ := said.ReadString('\n')
			visitor := client.run("visit", softTransports[i], qualifier)
			rest, _ := io.ReadAll(said)
			if err := cmd.Wait(); err != nil {
				t.Fatalf("the server: %v\n%s%s", err, qualifier, rest)
			}
			const report = `peer of version %d: received "sent by %v", was written "sent by %[2]v", read "shown by %[2]v"`
			rig.WantText(t, visitor, fmt.Sprintf(report, server.api.Major, server.api))
			rig.WantText(t, string(rest), fmt.Sprintf(report, client.api.Major, client.api))
		}
	})
}

const troubledRegistry = `missing V nonthreadsafe default /nowhere/libgone.so gone.1.0 "" ""
faulty V sometimes default libdarter-dat.so darter.1.0 "shm" ""
no-provider V nonthreadsafe default libm.so.6 m.1.0 "" ""
second-try V nonthreadsafe default /nowhere/libfirst.so first.1.0 "" ""
second-try V nonthreadsafe default libdarter-dat.so darter.1.0 "shm" ""
bad-params V nonthreadsafe default libdarter-dat.so darter.1.0 "pigeon" ""
only-old u1.2 nonthreadsafe default libdarter-dat.so darter.1.0 "shm" ""
only-new u2.0 nonthreadsafe default libdarter-dat.so darter.1.0 "shm" ""
debian u2.0 nonthreadsafe default libdaploscm.so.2 dapl.2.0 "no-such-adapter 1" ""
`

func (s cSuite) inTrouble() cSuite {
	content := append([]byte(strings.ReplaceAll(troubledRegistry, " V ", " u"+s.api.String()+" ")), datconf.Format(s.entries())...)
	return s.with(datconf.OverrideVariable + "=" + s.writeRegistry(content))
}

func TestCRegistry(t *testing.T) {
	withCSuite(t, func(old, ours, _ cSuite) {
		for _, s := range []cSuite{old, ours} {
			rig.WantText(t, s.inTrouble().run("registry", "shm"),
				`dat.conf:1: can't load the provider of "missing": /nowhere/libgone.so: `, `dat.conf:2: `, `"sometimes"`,
				`dat.conf:3: libm.so.6 has no dat_provider_init`, `dat.conf:4: can't load`, `"pigeon"`, `\x1bunknown`, `is for DAT `)
			// The provider is found beside the library, which no search path leads to.
			library := map[datconf.Version]string{datconf.V12: "libdat.so.1", datconf.V20: "libdat2.so.2"}[s.api]
			s.with(datconf.OverrideVariable+"=", "LD_LIBRARY_PATH=", "LD_PRELOAD="+filepath.Join(s.build, "lib", library)).run("calls", "darter-shm")
		}
	})
}

// functionsOf returns the functions of DAT that a library defines, and checks their version.
func functionsOf(t *testing.T, path, version string) (names []string) {
	for _, symbol := range exportedFunctions(t, path) {
		if names = append(names, symbol.Name); symbol.Version != version {
			t.Errorf("%s has %s with the version %q", path, symbol.Name, symbol.Version)
		}
	}
	return names
}

// The loader reports each function as the suite first calls it, and the suite checks what it does.
func TestCLibraryHasDebiansFunctions(t *testing.T) {
	withCSuite(t, func(_, ours, _ cSuite) {
		ours = ours.inTrouble().with("LD_DEBUG=bindings")
		trace := ours.run("calls", "shm") + ours.run("extensions", "shm") + ours.run("registry", "shm")
		library := filepath.Join(ours.build, "lib", "libdat2.so.2")
		debians, own := functionsOf(t, systemLibdat(t), "DAT_2.0"), functionsOf(t, library, "DAT_2.0")
		if len(debians) < 70 || len(own) <= len(debians) {
			t.Fatalf("Debian's library has %d functions, and ours %d", len(debians), len(own))
		}
		for _, name := range slices.Concat(debians, own) {
			if !strings.Contains(trace, fmt.Sprintf("suite2.0 [0] to %s [0]: normal symbol `%s'", library, name)) {
				t.Errorf("%s wasn't called in our library", name)
			}
		}
	})
}

func TestCProgramKeepsItsProcess(t *testing.T) {
	withCSuite(t, func(_, ours, system cSuite) {
		rig.WantText(t, system.with("GOGC=1").run("signals", "shm"), "a signal handler called the library")
		for _, s := range []cSuite{ours, system} {
			s.run("faults", "iwarp")
			rig.WantText(t, s.run("fork", "shm"), "this process was forked")
		}
		path := ours.writeRegistry(datconf.Format(ours.entries()))
		rig.WantText(t, ours.with(datconf.OverrideVariable+"=").run("environment", "shm", path), `"loudly"`, "a DAT call failed", "still in use")
	})
}

func TestCLeaksNothing(t *testing.T) {
	const rounds = "300"
	withCSuite(t, func(_, ours, system cSuite) {
		ours.run("leaks", "shm", "1500") // enough to show the smallest block of C's heap
		system.run("leaks", "iwarp", rounds)
		ours.run("leaks", "roce", rounds)
	})
}

// The provider says what is missing, and doesn't crash.
func TestCProviderWithoutItsCore(t *testing.T) {
	withCSuite(t, func(_, _, system cSuite) {
		entry := datconf.Darter("lonely", datconf.V20, "shm")
		entry.Library = filepath.Join(t.TempDir(), datconf.Library)
		outputOf(t, exec.Command("cp", filepath.Join(system.build, "lib", datconf.Library), entry.Library))
		system = system.with(datconf.OverrideVariable + "=" + system.writeRegistry(datconf.Format([]datconf.Entry{entry})))
		output, _ := system.command("suite2.0", "calls", entry.Name).CombinedOutput()
		rig.WantText(t, string(output), "darter: libdarter-core.so: ", "it belongs in "+filepath.Dir(entry.Library), "DAT_PROVIDER_NOT_FOUND")
	})
}

func TestCPingPong(t *testing.T) {
	compileOnce(t, "dat_pingpong", "dat2", "../../bench/testdata/dat_pingpong.c")
	withCSuite(t, func(_, ours, _ cSuite) {
		rig.WantText(t, outputOf(t, ours.command("dat_pingpong", "shm", "100")), "ns one way")
	})
}

// With the collector at its most eager, one small allocation in each round would start it dozens of times.
func TestCDataPathMakesNoGarbage(t *testing.T) {
	withCSuite(t, func(_, ours, _ cSuite) {
		before, rest, _ := strings.Cut(ours.with("GOGC=1", "GODEBUG=gctrace=1").run("garbage", "shm"), "from here")
		during, _, _ := strings.Cut(rest, "to here")
		if !strings.Contains(before, "gc 1 @") || strings.Count(during, " ms clock") > 3 {
			t.Errorf("the collector's trace has before the stretch:\n%s\nand during it:%s", before, during)
		}
	})
}
