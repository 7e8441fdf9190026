package limits

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/filecopy"
	"github.com/darter-rdma/darter/internal/diag/agenttest"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/object"
	"github.com/darter-rdma/darter/pattern"
)

func patternBlocks(m *meter, n int) {
	const block = 16
	d := newDuo(m, darter.Options{Transport: "iwarp"})
	peer, _ := d.connect()
	key := must(must(d.server.Alloc(n*block))(m).Grant(0, n*block, darter.Read|darter.Write))(m).Key()
	description, buf := pattern.Indexed{Block: block, Indexes: shuffled(n)}, make([]byte, n*block)
	var p *pattern.Pattern
	m.step("compile", func() { p = must(pattern.Compile(description))(m) })
	m.step("put", func() { rig.Check(m, peer.PutPattern(m.Context(), key.At(0), p, buf, p)) })
	m.step("get", func() { rig.Check(m, peer.GetPattern(m.Context(), buf, p, key.At(0), p)) })
}

func largeMembers(m *meter, n int) { objectMembers(m, n, object.LargeMember) }
func smallMembers(m *meter, n int) { objectMembers(m, n, 8) }

func objectMembers(m *meter, n, size int) {
	sender, receiver := newDuo(m, darter.Options{}).connect()
	value, got := make(map[string][]byte), map[string][]byte(nil)
	for i := range n {
		value[strconv.Itoa(i)] = make([]byte, size)
	}
	m.step("send", func() {
		sent := make(chan error)
		go func() { sent <- object.Send(m.Context(), sender, 0, &value) }()
		rig.Check(m, object.Recv(m.Context(), receiver, 0, &got, object.Options{}), <-sent)
	})
	m.want("members", len(got), n)
}

func copiedFiles(m *meter, n int) {
	d, from, ctx := newDuo(m, darter.Options{}), m.TempDir(), m.Context()
	for i := range n {
		rig.Check(m, os.WriteFile(filepath.Join(from, strconv.Itoa(i)), []byte("content"), 0o600))
	}
	to := must(filecopy.OpenDestination(m.TempDir(), false))(m)
	defer to.Close()
	m.step("copy", func() {
		source, sent := must(filecopy.Scan(ctx, []string{from}, nil))(m), make(chan error)
		go func() { sent <- errorOf(filecopy.Send(ctx, d.client, d.listener.Addr().String(), source, nil)) }()
		sender := must(filecopy.Accept(ctx, d.listener, func(err error) { m.Error(err) }))(m)
		m.want("files", must(filecopy.Receive(ctx, d.server, sender, to, nil))(m).Files, n)
		rig.Check(m, <-sent)
	})
}

// checkedHosts judges a cluster in which every third host has other firmware.
func checkedHosts(m *meter, n int) {
	model := must(diag.Inspect(m.Context(), diag.InspectOptions{Sysfs: sysfstest.New(m, 0).Sysfs, Transports: []diag.Transport{}}))(m)
	var names []string
	m.step("list", func() { names = must(diag.ParseHosts(fmt.Sprintf("node[1-%d]", n)))(m) })
	var before, after diag.Snapshot
	for i, name := range names {
		before.Hosts = append(before.Hosts, diag.Host{Name: name, Inventory: agenttest.Sibling(model, i)})
		after.Hosts = append(after.Hosts, diag.Host{Name: name, Inventory: agenttest.Sibling(model, i)})
		if i%3 == 2 {
			after.Hosts[i].Inventory.Adapters[0].Firmware = "1.0"
		}
	}
	m.step("check", func() {
		findings := diag.Check(&after)
		m.want("findings", len(findings), 1)
		m.want("hosts with the finding", len(findings[0].Places), n/3)
	})
	m.step("compare", func() { m.want("changes", len(diag.Compare(&before, &after)), n/3) })
}
