//go:build interop

package interop

import (
	"fmt"
	"os"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// A dtest client opens the name that its server has, so both ends have this one. Outside the guest it leads to Darter.
const guestRegistry = `ofa-v2-ib0 u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "eth0 0" ""` + "\n"

// prepareRun leaves what testRun needs in the shared folder.
func prepareRun(t *testing.T) {
	installDarter(t, shared(""))
	rig.Check(t, os.WriteFile(shared("dat.conf"), []byte(guestRegistry), 0o644))
}

// testRun has Debian's programs under darter run, on roce, talk to the same on rxe.
func testRun(t *testing.T) {
	const dtest = "dtest -P ofa-v2-ib0 " + dtestFlags
	dialogue{
		here: dtest, there: "env DAT_OVERRIDE=dat.conf " + dtest, serve: "-s", call: "-h", ready: listensAt(exchangePort),
		says: append([]string{dtestPassed, `REMOTE addr 192\.0\.2\.`}, dtestSays...),
	}.bothWays(t, "dtest")

	const writes = "ib_write_bw -F -u 20 -s 65536 -n 50"
	says := []string{`GID: (00:){10}255:255:192:00:02:01`, `GID: (00:){10}255:255:192:00:02:02`, `\n 65536 +50 +\d`}
	dialogue{
		here: writes, there: writes + " -x " + gidIndex(t, ipv4), ready: listensAt(exchangeOfVerbs), says: says,
	}.bothWays(t, "ib_write_bw")
}

// A dialogue is a program's two ends, of which either may be the server.
type dialogue struct {
	here, there string   // the lines outside the guest, and in it
	serve, call string   // the flag of a server, and that before its address
	ready       string   // a line of bash that succeeds once the server listens
	says        []string // at both ends
}

func listensAt(port int) string {
	return fmt.Sprintf("grep -q ':%04X 0*:0000 0A' /proc/net/tcp{,6}", port)
}

func (c dialogue) bothWays(t *testing.T, name string) {
	guest := machine{ipv4.guest, firstGuest.enter, shared("")}
	here, there := "exec ./darter run --transport roce -- stdbuf -oL "+c.here, "exec stdbuf -oL "+c.there
	t.Run(name+"-client", func(t *testing.T) { c.hold(t, guest, labHost(), there, here) })
	t.Run(name+"-server", func(t *testing.T) { c.hold(t, labHost(), guest, here, there) })
}

func (c dialogue) hold(t *testing.T, server, client machine, serverLine, clientLine string) {
	// The client tries only once, so the server's shell says when the port is open.
	serving := server.start(t, `(`+serverLine+` `+c.serve+` 2>&1) & until `+c.ready+` || [[ ! -e /proc/$! ]]; do sleep 0.05; done
		echo listening on `+server.address+` >&2; wait $!`)
	calling := client.start(t, clientLine+" "+c.call+" "+serving.listening())
	for _, p := range []*program{calling, serving} {
		output := p.expect(0)
		t.Cleanup(func() {
			if t.Failed() {
				t.Log(output)
			}
		})
		judge(t, p.line, output, c.says...)
	}
}
