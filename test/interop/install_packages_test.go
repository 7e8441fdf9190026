//go:build interop

package interop

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

func needThorough(t *testing.T) {
	if !rig.Thorough() {
		t.Skip("this test takes minutes; set DARTER_TEST_THOROUGH=1")
	}
}

// A packageTool has a script for each thing that is asked of dpkg or rpm.
type packageTool struct {
	name, prepare                            string
	install, reinstall, verify, version      string
	removeAllButRuntime, removeRuntimeAsWell string
}

var packageTools = []packageTool{{
	name:                "dpkg",
	install:             "dpkg --install dist/*.deb",
	reinstall:           "dpkg --install dist/*.deb",
	verify:              "dpkg --verify darter darter-{libs,dat1,dev,dbg}",
	version:             "dpkg-query --show --showformat '${Version}' darter",
	removeAllButRuntime: "dpkg --purge darter-{dat1,dev,dbg}",
	removeRuntimeAsWell: "dpkg --purge darter darter-libs",
}, {
	name: "rpm",
	// Where rpm is at home, these folders are the system's.
	prepare: "mkdir -p /usr/{lib/debug,share/{licenses,zsh/site-functions,fish/vendor_completions.d}}",
	// On Debian, rpm knows of no C library and no shell. All else that the packages need must be among them.
	install: `rpm --install --test dist/*.rpm 2>&1 | grep 'is needed by' | grep -vE '^\s(glibc|/bin/sh) ' && exit 1
		rpm --install --nodeps dist/*.rpm`,
	reinstall:           "rpm --reinstall --nodeps dist/*.rpm",
	verify:              "rpm --verify --nodeps darter darter-{libs,dat1,devel,debuginfo}",
	version:             "rpm --query --queryformat '%{VERSION}-%{RELEASE}' darter",
	removeAllButRuntime: "rpm --erase darter-{dat1,devel,debuginfo}",
	removeRuntimeAsWell: "rpm --erase darter darter-libs",
}}

func TestInstallPackages(t *testing.T) {
	needThorough(t)
	needTools(t, "make", "cc", "pkg-config", "man", "gdb", "rping", "systemctl", "systemd-analyze")
	systemLibdat(t)
	build := t.TempDir()
	outputOf(t, exec.Command("make", "-C", "../..", "dist", "BUILD="+build))
	for _, tool := range packageTools {
		t.Run(tool.name, func(t *testing.T) {
			needTools(t, tool.name)
			s := newSpareSystem(t)
			s.bring(filepath.Join(build, "dist"), "dist")
			s.bring("testdata/dat", "suite")
			s.asRoot(tool.prepare)
			before, _ := s.changes()
			s.asRoot(tool.install)
			if added, touched := s.changes(); !slices.Contains(added, "/usr/bin/darter") || len(touched) > 0 {
				t.Fatalf("the packages added %q, and changed %q", added, touched)
			}
			if said := s.asRoot(tool.verify); said != "" {
				t.Errorf("%s finds fault with the files:\n%s", tool.name, said)
			}
			checkVersion(s, s.asRoot(tool.version))
			checkCommand(s)
			checkDevelopment(s)
			checkNeighbours(s)

			s.asRoot("systemd-analyze verify darter-agent.service; systemctl enable darter-agent")
			s.asRoot(tool.reinstall + "; systemctl is-enabled darter-agent")
			s.asRoot(tool.removeAllButRuntime)
			checkRun(s)
			s.asRoot(tool.removeRuntimeAsWell)
			if added, touched := s.changes(); !slices.Equal(added, before) || len(touched) > 0 {
				t.Errorf("the packages have left %q, and changed %q", added, touched)
			}
		})
	}
}

func checkVersion(s *spareSystem, packaged string) {
	said := strings.Fields(s.asStranger("darter --version"))[1]
	if !strings.HasPrefix(said, "v") || strings.NewReplacer("-", ".", "~", ".").Replace("v"+packaged) != strings.ReplaceAll(said, "-", ".")+".1" {
		s.t.Errorf("the command of the package %s says that it is %s", packaged, said)
	}
}

func checkCommand(s *spareSystem) {
	t := s.t
	rig.WantText(t, s.asStranger("darter bench --op tag,put --duration 5ms"), "shm", "iwarp")
	rig.WantText(t, s.asStranger("man darter darter-bench darter-fabric-check"), "darter-run(1)", "--transport NAMES", "--hosts 'node[01-64]'")
	if said := s.asStranger("for page in /usr/share/man/man1/darter*; do man --warnings $page >/dev/null; done"); said != "" {
		t.Errorf("man warns:\n%s", said)
	}
	rig.WantText(t, s.asStranger(". /usr/share/bash-completion/completions/darter; complete -p darter"), "darter")
	rig.WantText(t, s.asStranger("gdb -batch -ex 'info line main.main' /usr/bin/darter"), "cmd/darter/main.go")
	rig.WantText(t, s.asStranger("gdb -batch -ex 'info line ibv_open_device' /usr/lib/darter/libdarter-verbs.so"), "capi/verbs/device.c")
}

func checkDevelopment(s *spareSystem) {
	for _, script := range []string{
		"cc -D_GNU_SOURCE -pthread -o program suite/*.c $(pkg-config --cflags --libs darter-dat2)",
		"cc -D_GNU_SOURCE -pthread -o program -DOLD suite/{calls,exchange,misuse,registry,suite}.c $(pkg-config --cflags --libs darter-dat)",
	} {
		rig.WantText(s.t, s.asStranger(script+"; ldd program; ./program calls darter-shm"), "=> /usr/lib/darter/libdat", "passed")
	}
}

// checkNeighbours checks that other programs keep the distribution's libraries, and can reach Darter through them.
func checkNeighbours(s *spareSystem) {
	if said := s.asStranger("ldd /usr/bin/{rping,dapltest}; ldconfig --print-cache"); strings.Contains(said, "darter") {
		s.t.Errorf("the loader finds Darter unasked:\n%s", said)
	}
	rig.WantText(s.t, s.asStranger(`echo 'darter-shm u2.0 nonthreadsafe default /usr/lib/darter/libdarter-dat.so darter.1.0 "shm" ""' >dat.conf
		DAT_OVERRIDE=dat.conf dapltest -T L -D darter-shm -m 2 limit_ep`), "EPs created: 2")
}

func checkRun(s *spareSystem) {
	rig.WantText(s.t, s.asStranger(`DARTER_LOG=debug darter run --transport shm -- rping -s -a 127.0.0.1 -C 3 -V >server 2>&1 &
		until grep -qs msg=listening server; do kill -0 $! || { cat server; exit 1; }; sleep 0.1; done
		darter run --transport shm -- rping -c -a 127.0.0.1 -C 3 -V -v
		wait $!`), "ping data: rdma-ping-2: ")
}
