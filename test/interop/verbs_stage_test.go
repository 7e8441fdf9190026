//go:build interop

package interop

import (
	"strings"

	"github.com/darter-rdma/darter/internal/rig"
)

// The interface of a verbsStage, which leads nowhere. Without one, libfabric offers nothing.
const (
	stageInterface = "eth0"
	stageAddress   = "192.0.2.1"
)

// A verbsStage is a stage for programs on libibverbs and librdmacm.
type verbsStage struct {
	stage
	transport string // for darter run, unless it is empty
}

func newVerbsStage(s stage, transport string) verbsStage {
	rig.IP(s.t, `link add `+stageInterface+` type veth peer name nowhere
		link set `+stageInterface+` addrgenmode none
		link set nowhere addrgenmode none
		address add `+stageAddress+`/24 dev `+stageInterface+`
		link set nowhere up
		link set `+stageInterface+` up`)
	rig.AwaitCarrier(s.t, stageInterface)
	return verbsStage{s, transport}
}

// start runs a command line under darter run.
func (s verbsStage) start(line string, env ...string) *actor {
	a := s.cast(line).counting()
	a.env, a.libraries = append(a.env, env...), []string{"our libdarter-core", "our libdarter-verbs"}
	return a.launch(s.underDarter(s.transport, strings.Fields("stdbuf -oL "+line)...))
}

// serve starts a server of rdma_cm, and returns once it listens. The programs say so too early, so Darter's log must.
func (s verbsStage) serve(line string) *actor {
	return s.start(line, "DARTER_LOG=debug").awaitLine("msg=listening")
}

// expectCarried checks that the stage's transport has carried at least so many bytes for an actor that has ended.
func (s verbsStage) expectCarried(a *actor, bytes int) {
	s.t.Helper()
	if got := a.carried("darter_" + s.transport)[a.cmd.Process.Pid]; got < uint64(bytes) {
		s.t.Errorf("%s: Darter counted %d bytes, want at least %d", a.line, got, bytes)
	}
}
