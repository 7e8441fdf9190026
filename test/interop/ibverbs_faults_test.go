//go:build interop

package interop

import (
	"fmt"
	"testing"
)

// asUser runs the command that follows without root's right to lock any memory, and to open any file.
const asUser = "setpriv --reuid=64791 --regid=64791 --clear-groups"

// expectRefusal checks that an end which insists on the adapter fails with an explanation.
func expectRefusal(t *testing.T, prefix string, words ...string) {
	t.Helper()
	firstGuest.start(t, fmt.Sprintf("%s ./darter recv --transport ibverbs --listen 127.0.0.1:0 --dir $(%[1]s mktemp -d -p /dev/shm)", prefix)).expect(1, words...)
}

// expectFallback checks that one which doesn't insist takes TCP, and can say why.
func expectFallback(t *testing.T, prefix, flags string, words ...string) {
	t.Helper()
	copySamples(t, party{firstGuest, prefix, flags, append(words, " over iwarp in ", "; not ibverbs: ")}, party{machine: secondGuest})
}

func (a adapter) limitLockedMemory(t *testing.T) {
	const limited = "prlimit --memlock=65536 " + asUser
	words := []string{"lock only 64 KiB", "ulimit -l unlimited"}
	receiver := secondGuest.start(t, fmt.Sprintf(`./darter recv --secret-file secret --listen %s:0 --dir $(mktemp -d)`, secondGuest.address))
	send := fmt.Sprintf("./darter send --secret-file secret --transport ibverbs secret %s", receiver.listening())
	firstGuest.start(t, limited+" "+send).expect(1, words...)
	// The cure works, and the receiver is still there.
	firstGuest.start(t, "ulimit -l unlimited; "+asUser+" "+send).expect(0, " over ibverbs ")
	receiver.expect(0)
	expectFallback(t, limited, "--verbose", words...)
	a.expectFinding(t, limited, "locked-memory-low", "64 KiB")
}

func (a adapter) denyPermission(t *testing.T) {
	for _, node := range []string{"/dev/infiniband/uverbs0", "/dev/infiniband/rdma_cm"} {
		cure := "chmod a+rw " + node
		firstGuest.start(t, "chmod 600 "+node).expect(0)
		firstGuest.start(t, asUser+" ./darter info").expect(0, "permission denied", cure)
		expectRefusal(t, asUser, "permission denied", cure)
		expectFallback(t, asUser, "--verbose", cure)
		a.expectFinding(t, asUser, "adapter-unusable", cure)
		firstGuest.start(t, cure).expect(0)
	}
}

func (a adapter) removeAddresses(t *testing.T) {
	firstGuest.start(t, "ip address flush dev eth0 scope global").expect(0)
	cure := map[string]string{"roce": "no usable RoCEv2 GID; give it an address with ip addr add ADDRESS/BITS dev eth0", "iwarp": "ip address add"}[a.wire]
	// The kernel updates its GIDs a little later.
	firstGuest.start(t, fmt.Sprintf("while ibv_devinfo -v | grep -q -e %s -e 2001:db8; do sleep 0.1; done", firstGuest.address)).expect(0)
	firstGuest.start(t, "./darter selftest --device "+a.name).expect(1, cure)
	a.expectFinding(t, "", "port-unconfigured", "eth0")
}

func (a adapter) takePortDown(t *testing.T) {
	firstGuest.start(t, "ip link set eth0 down && until rdma link | grep -q 'state DOWN'; do sleep 0.1; done").expect(0)
	words := []string{"port 1 of " + a.name + " is down", "ip link set "}
	firstGuest.start(t, "./darter info").expect(0, words...)
	expectRefusal(t, "", words...)
	a.expectFinding(t, "", "port-down", a.name+" port 1")
}
