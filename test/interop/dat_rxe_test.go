//go:build interop

package interop

import (
	"os"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// A dtest client opens the name that its server has, so both ends have this one. Outside the guest it leads to Darter.
const guestRegistry = `ofa-v2-ib0 u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "eth0 0" ""` + "\n"

// prepareDAT leaves what testDAT needs in the shared folder.
func prepareDAT(t *testing.T) {
	installDarter(t, shared(""))
	rig.Check(t, os.WriteFile(shared("dat.conf"), []byte(guestRegistry), 0o644))
}

// testDAT has dtest on Debian's provider, over rxe, talk to dtest on Darter's roce.
func testDAT(t *testing.T) {
	const flags = "dtest -P ofa-v2-ib0 " + dtestFlags
	guest := machine{ipv4.guest, firstGuest.enter, shared("")}
	here, there := "exec ./darter run --transport roce -- stdbuf -oL "+flags, "DAT_OVERRIDE=dat.conf exec stdbuf -oL "+flags
	converse := func(t *testing.T, server, client machine, serverLine, clientLine string) {
		// The client tries only once, so the server's shell says when the port is open.
		serving := server.start(t, `(`+serverLine+`-s) & until grep -q ':3DD4 0*:0000 0A' /proc/net/tcp || [[ ! -e /proc/$! ]]; do sleep 0.05; done
			echo listening on `+server.address+` >&2; wait $!`)
		calling := client.start(t, clientLine+"-h "+serving.listening())
		for _, p := range []*program{calling, serving} {
			output := p.expect(0)
			t.Cleanup(func() {
				if t.Failed() {
					t.Log(output)
				}
			})
			judge(t, p.line, output, append([]string{dtestPassed, `REMOTE addr 192\.0\.2\.`}, dtestSays...)...)
		}
	}
	t.Run("dtest-client", func(t *testing.T) { converse(t, guest, labHost(), there, here) })
	t.Run("dtest-server", func(t *testing.T) { converse(t, labHost(), guest, here, there) })
}
