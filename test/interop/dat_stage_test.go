//go:build interop

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/datconf"
	"github.com/darter-rdma/darter/internal/rig"
)

// systemLibdat returns the path of Debian's libdat2.
func systemLibdat(t *testing.T) string {
	t.Helper()
	paths, _ := filepath.Glob("/usr/lib/*/libdat2.so.2")
	if _, err := exec.LookPath("dapltest"); err != nil || len(paths) == 0 {
		lacks(t, "the Debian packages dapl2-utils and libdapl2")
	}
	return paths[0]
}

// A front is a way for a program to reach Darter.
type front string

const (
	theirs    front = "system"    // Debian's libdat2, and a line in dat.conf
	ours      front = "run"       // darter run
	preloaded front = "preloaded" // darter run, of a program that gets Debian's libdat2 anyway
)

// A datStage is a stage for DAT programs.
type datStage struct {
	stage
	front             front
	transport, method string
}

// start runs a command line, with the flag that names a provider unless the program's own default will do.
func (s *datStage) start(line string) *actor {
	t := s.t
	a, args := s.cast(line), strings.Fields(line)
	if s.front == theirs || s.method != "cma" {
		entry, path := datconf.Darter("staged", datconf.V20, s.transport+" "+s.method), filepath.Join(a.scratch, "dat.conf")
		entry.Library = filepath.Join(s.folder, "lib", datconf.Library)
		rig.Check(t, os.WriteFile(path, datconf.Format([]datconf.Entry{entry}), 0o644), os.Chmod(path, 0o644))
		a.env = append(a.env, datconf.OverrideVariable+"="+path)
		if args[0] == "dapltest" {
			args = slices.Insert(args, 3, "-D", entry.Name) // after -T and its letter
		} else {
			args = append(args, "-P", entry.Name)
		}
	} else if line == "dapltest -T S" { // which forgets its default
		args = append(args, "-D", "darter-"+s.transport)
	}
	args = append([]string{"stdbuf", "-oL"}, args...)
	a.libraries = []string{"our libdarter-core", "our libdarter-dat", "their libdat2"}
	if s.front == ours {
		a.libraries[2] = "our libdat2"
	}
	if s.front != theirs {
		args = s.underDarter(s.transport, args...)
		a.libraries = append(a.libraries, "our libdarter-verbs")
	}
	if s.front == preloaded {
		a.env = append(a.env, "LD_PRELOAD="+systemLibdat(t))
	}
	return a.launch(args)
}

// exchangePort is where dtest, dtestx and dtestcm tell their clients the address.
const exchangePort = 15828

func (a *actor) awaitExchange() *actor { return a.awaitPort(exchangePort) }
