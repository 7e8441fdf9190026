package dashboard

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/agenttest"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestPage(t *testing.T) {
	chromium := startBrowser(t)
	chromium.run("agents", testPageOfAgents)
	chromium.run("hostile text", testHostileText)
	chromium.run("1000 hosts", testThousandHosts)
}

// This goes all the way from sysfs, by agents with a secret, to the page.
func testPageOfAgents(t *testing.T, b *browser) {
	var trees []*sysfstest.Tree
	var agents []*agenttest.Agent
	for i := range 3 {
		trees = append(trees, sysfstest.New(t, i))
		agents = append(agents, agenttest.Start(t, &agenttest.Host{Sysfs: trees[i].Sysfs}, testSecret))
	}
	cluster, err := diag.NewCluster(diag.ClusterOptions{Hosts: agenttest.Names(agents), Secret: testSecret, Timeout: rig.Patience})
	rig.Check(t, err)
	rig.CloseAtEnd(t, cluster)
	server := serve(t, Options{Cluster: cluster, Counters: cluster, Secret: testSecret})

	b.open(server.url)
	b.await("#alert", "#token")
	b.open(server.url + "/#token=" + Token(testSecret))
	b.await("#finding-list", "3 hosts found nothing wrong")
	b.takeLog() // of the refusals
	if url := evaluate[string](b, "location.href"); strings.Contains(url, "token") {
		t.Errorf("the token stays in the address: %s", url)
	}
	b.await("#maps", "Ethernet")

	trees[1].Plant("firmware-mismatch")
	b.click("#check:enabled")
	b.await(`.finding[data-id="firmware-mismatch"]`, agents[1].Address)
	if marked := b.texts("#host-table mark"); !slices.Equal(marked, []string{"20.31.1014"}) {
		t.Errorf("marked %q", marked)
	}

	rig.Eventually(t, "the traffic shows", func() bool {
		trees[2].Transfer(sysfstest.InfiniBand, 1<<30, 0)
		return slices.Equal(b.texts("#busiest .link"), []string{agents[2].Address})
	})
	_, port, _ := strings.Cut(agents[2].Address, ":")
	b.await(".tiles i", port) // which alone tells these names apart
	b.await("#matrix", "only when you ask")
	b.click("#probe")
	b.await("#matrix", "3 pairs tried, none failed")

	server.stop()
	b.await("#alert", "doesn't answer")
	b.open("about:blank")
	b.takeLog()
}

const (
	hostile      = `"><img id=planted src=x onerror=alert(1)></svg><script>alert(2)</script>` + "\u202e\x1b[2J"
	hostileShown = `"><img id=planted src=x onerror=alert(1)></svg><script>alert(2)</script>\u202e\x1b[2J`
)

// poison appends hostile text to every string within a value, but for those that choose how the rest is read.
func poison(value reflect.Value) {
	switch value.Kind() {
	case reflect.String:
		if !slices.Contains([]string{"switch", "infiniband", "ethernet", "active"}, value.String()) {
			value.SetString(value.String() + hostile)
		}
	case reflect.Pointer:
		poison(value.Elem())
	case reflect.Slice:
		for _, element := range value.Seq2() {
			poison(element)
		}
	case reflect.Struct:
		for field, member := range value.Fields() {
			if field.IsExported() {
				poison(member)
			}
		}
	default:
	}
}

func testHostileText(t *testing.T, b *browser) {
	cluster := simulate(t, 16).spoil()
	cluster.silence(15)
	cluster.adapter(0).Ports[0].Counters[hostile] = new(uint64(7))
	cluster.adapter(1).Board = strings.Repeat("W", 100_000)
	poison(reflect.ValueOf(&cluster.snapshot))
	b.open(serve(t, Options{Cluster: cluster, Counters: cluster}).url)

	b.await("#busiest .link") // until then the button may move
	b.click("#probe")
	b.await(`.finding[data-id="probe-host"]`)
	for _, part := range []string{".finding strong", ".finding .where", ".evidence td", "#host-table mark"} {
		b.await(part, hostileShown)
	}
	for _, part := range []string{"#matrix .failed", ".hub", ".endpoint", ".tiles i"} {
		b.mouse(part)
		b.await("#tip:popover-open", hostileShown)
	}
	b.click(".tiles i")
	for _, part := range []string{"#host-name", "#host-facts caption", "#host-facts th", "#host-facts td"} {
		b.await(part, hostileShown)
	}

	if planted := b.count("#planted, body script"); planted != 0 {
		t.Errorf("text became %d elements", planted)
	}
	if text := b.texts("body")[0]; strings.ContainsAny(text, "\u202e\x1b") {
		t.Error("a control character reached the page")
	}
	wantNoOverflow(t, b)

	const tryMarkup = `(() => { try { document.body.innerHTML = "<b>"; return "" } catch (error) { return error.name } })()`
	if refusal := evaluate[string](b, tryMarkup); refusal != "TypeError" {
		t.Errorf("the policy lets a script make markup of a string: %q", refusal)
	}
	if logged := b.takeLog(); len(logged) != 1 {
		t.Errorf("the browser logged %q, want that one refusal", logged)
	}
}

func wantNoOverflow(t *testing.T, b *browser) {
	t.Helper()
	if extra := evaluate[int](b, "document.documentElement.scrollWidth - innerWidth"); extra > 0 {
		t.Errorf("the page is %d pixels wider than its window", extra)
	}
}

func testThousandHosts(t *testing.T, b *browser) {
	cluster := simulate(t, 1000).spoil()
	cluster.silence(999)
	b.open(serve(t, Options{Cluster: cluster, Counters: cluster}).url)
	b.await("#figures", "999 of 1000")
	if cluster.probes.Load() != 0 {
		t.Error("probed unasked")
	}
	b.click("#probe")
	b.await(`.finding[data-id="probe-host"]`, "node0683")
	b.await(`.finding[data-id="firmware-mismatch"]`, "node[0373-0435]", "63 places")
	b.await("#busiest .link")
	for selector, want := range map[string]int{
		"#host-table tbody": 5, ".tiles i": 1000, ".tiles .unknown": 1,
		".endpoint": 1000, ".endpoint.critical": 2, ".hub": 48, ".trunk.warning": 1,
	} {
		if got := b.count(selector); got != want {
			t.Errorf("there are %d of %s, want %d", got, selector, want)
		}
	}
	if height := evaluate[int](b, "document.documentElement.scrollHeight"); height > 2400 {
		t.Errorf("the page is %d pixels high", height)
	}
	wantNoOverflow(t, b)

	b.click("#matrix .failed")
	b.mouse("#matrix .failed:not(.opens)")
	b.await("#tip", "node0683", `failed at "large"`)
	b.click("#matrix .link")
	b.await("#matrix .caption", "25 × 25")

	b.typeInto("#host-filter", "NODE0777")
	b.click("#host-table .link")
	b.await("#host-facts", "node0777", fmt.Sprint(cluster.adapter(776).GUID))
	b.await("#host-chart .line")
}
