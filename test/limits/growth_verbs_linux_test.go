package limits

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

func queuePairs(m *meter, n int) {
	host := rig.NewHost(m, openIWARP)
	cq, all := host.NewEnd().CQ, make([]*verbs.QP, n)
	m.each("make", n, func(i int) {
		all[i] = must(host.PD.NewQP(verbs.QPOptions{SendCQ: cq, SendDepth: 1, RecvDepth: 1}))(m)
	})
	revokeKeys(m, n, host, func() (*verbs.MR, error) {
		return host.PD.Register(make([]byte, 8), verbs.MROptions{Access: rig.AllAccess})
	})
	m.each("close", n, func(i int) { rig.Check(m, all[i].Close()) })
}

// lendingQueuePairs are connected, and their peers can map the regions.
func lendingQueuePairs(m *meter, n int) {
	host, other := rig.NewHost(m, openSHM), rig.NewHost(m, openSHM)
	listener := host.ListenLocally()
	m.each("connect", n, func(int) { other.NewEnd().Join(host.NewEnd(), listener) })
	revokeKeys(m, n, host, func() (*verbs.MR, error) { return host.PD.Alloc(8, verbs.MROptions{Access: rig.AllAccess}) })
}

// revokeKeys closes n regions, each of which one connection has used.
func revokeKeys(m *meter, n int, host *rig.Host, newRegion func() (*verbs.MR, error)) {
	near, far, source := host.NewEnd(), host.NewEnd(), host.Heap(8)
	near.Join(far, host.ListenLocally())
	all := make([]*verbs.MR, n)
	for i := range all {
		all[i] = must(newRegion())(m)
		near.Do(rig.Request(verbs.OpWrite, source, 8, all[i].Remote(0)), rig.Probe)
	}
	m.each("revoke", n, func(i int) { rig.Check(m, all[i].Close()) })
}

func endpoints(m *meter, n int) {
	ia := must(dat.Open("darter-iwarp"))(m)
	defer func() { rig.Check(m, ia.Abort()) }()
	pz, evd, all := must(ia.NewPZ())(m), must(ia.NewEVD(dat.EVDOptions{}))(m), make([]*dat.EP, n)
	m.each("make", n, func(i int) {
		all[i] = must(ia.NewEP(dat.EPOptions{PZ: pz, RecvEVD: evd, RequestEVD: evd, ConnectEVD: evd}))(m)
	})
	m.each("close", n, func(i int) { rig.Check(m, all[i].Close()) })
}

func registryLines(m *meter, n int) {
	path := filepath.Join(m.TempDir(), "dat.conf")
	rig.Check(m, os.WriteFile(path, []byte(registry(n)), 0o600))
	m.step("read", func() {
		r := must(dat.NewRegistry(dat.RegistryOptions{Path: path}))(m)
		m.want("entries, with the built-in ones", len(r.Entries()), n+3)
	})
}

// registry returns a dat.conf of n entries.
func registry(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "n%d u2.0 nonthreadsafe default libdarter-dat.so darter.1.0 shm \"\"\n", i)
	}
	return text.String()
}
