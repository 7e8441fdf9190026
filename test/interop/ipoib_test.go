//go:build interop

package interop

import (
	"fmt"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// withInterface runs the second half of a script while ib0 is up with the flags of the first, and then ends the command.
const withInterface = `set -e; exec 3< <(exec ./darter ipoib --name ib0 --queues 2 %s); ipoib=$!
	trap 'kill $ipoib; cat <&3; wait $ipoib' EXIT; read -r <&3; echo "$REPLY"; %s`

// TestIPoIBOnRxe links an adapter in a guest with roce outside it.
func TestIPoIBOnRxe(t *testing.T) {
	if !rig.Thorough() {
		t.Skip("this lacks DARTER_TEST_THOROUGH=1")
	}
	bootLab(t, "rxe", 1)
	build(t, "darter", "build", "../../cmd/darter")
	firstGuest.install(t, "darter")
	host, listening := machine{ipv4.host, []string{labScript, "host"}, shared("")}, shared("iperf3.log")

	server := host.start(t, fmt.Sprintf(withInterface, "--transport roce --addr 10.7.0.1/24",
		fmt.Sprintf("iperf3 --server --one-off --bind 10.7.0.1 --forceflush --logfile %q", listening)))
	firstGuest.start(t, fmt.Sprintf(withInterface, "--device rxe0 --addr 10.7.0.2/24",
		fmt.Sprintf(`until grep -qs listening %q; do sleep 0.2; done
			ping -n -c 1 -w 30 -s 5000 10.7.0.1; iperf3 --client 10.7.0.1 --bidir --parallel 4 --bytes 4M`, listening))).
		expect(0, "ib0 is up: mtu 1020", "5008 bytes from 10.7.0.1", "iperf Done")
	t.Log(server.expect(0, "ib0 is up: mtu 1020"))
}
