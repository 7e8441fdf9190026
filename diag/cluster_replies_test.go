package diag_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
	"github.com/darter-rdma/darter/internal/rig"
)

// A script has a line for each of these routes, which is what an agent replies.
var scriptedRoutes = []string{
	agentapi.HelloPath, agentapi.InventoryPath, agentapi.CountersPath, agentapi.SubnetsPath, agentapi.ReachPath, agentapi.ProbePath,
}

const soundScript = `{"instance":"#","listen":"0.0.0.0:7473","probe":"127.0.0.#:7472","adapter":true}
{"schema_version":1,"addresses":["127.0.0.#"],"adapters":[{"name":"a","ports":[{"number":1,"state":"active","link_layer":"infiniband","physical_state":"link-up"}]}]}
{"schema_version":1,"time":"2026-01-01T00:00:0#Z","ports":[{"adapter":"a","port":1,"counters":{"port_xmit_data":#,"symbol_error":#}}]}
[{"schema_version":1,"nodes":[{"ports":[{}]}],"links":[{}]}]
{"results":[{"error":"no route"}]}
{"transport":"iwarp","no_adapter":"no route","latency_us":#,"bytes_per_s":#e9}`

// A scriptedAgent says what it is told to, and dials nothing. A line that starts with "!" is a failure, whose next byte gives the status.
type scriptedAgent struct{ lines atomic.Pointer[[]string] }

func (a *scriptedAgent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	lines := *a.lines.Load()
	line := lines[slices.Index(scriptedRoutes, r.URL.Path)%len(lines)]
	if len(line) > 1 && line[0] == '!' {
		w.WriteHeader(http.StatusBadRequest + int(line[1])%200)
		line = line[2:]
	}
	_, _ = io.WriteString(w, line)
}

// FuzzReplies has one agent of three say anything. The other two must still be reported, and all must be fit to store.
func FuzzReplies(f *testing.F) {
	script := func(host string) *[]string {
		return new(strings.Split(strings.ReplaceAll(soundScript, "#", host), "\n"))
	}
	f.Add(strings.Join(*script("3"), "\n"))
	f.Add(`!g{"error":"too many requests"}`)
	f.Add("null")
	var agents [3]scriptedAgent
	agents[0].lines.Store(script("1"))
	agents[1].lines.Store(script("2"))
	var hosts []string
	for i := range agents {
		server := httptest.NewServer(agentapi.Guard(nil, &agents[i]))
		f.Cleanup(server.Close)
		hosts = append(hosts, server.Listener.Addr().String())
	}
	cluster := openCluster(f, hosts, time.Minute)

	f.Fuzz(func(t *testing.T, text string) {
		agents[2].lines.Store(new(strings.Split(text, "\n")))
		snapshot, surveyErr := cluster.Survey(t.Context())
		samples, sampleErr := cluster.Sample(t.Context())
		matrix, probeErr := cluster.Probe(t.Context(), diag.ProbeOptions{})
		rig.Check(t, surveyErr, sampleErr, probeErr)
		for i := range 2 {
			if snapshot.Hosts[i].Inventory == nil || samples[i].Sample == nil {
				t.Fatalf("a sound agent has failed: %+v, %+v", snapshot.Hosts[i].Failure, samples[i].Failure)
			}
		}
		if (samples[2].Sample == nil) == (samples[2].Failure == nil) || len(matrix.Probes) == 0 {
			t.Fatalf("the sample is %+v, and the probes are %+v", samples[2], matrix.Probes)
		}
		var stored bytes.Buffer
		out := json.NewEncoder(io.Discard)
		rig.Check(t, json.NewEncoder(&stored).Encode(snapshot), out.Encode(diag.Check(snapshot)), out.Encode(samples), out.Encode(matrix),
			out.Encode(diag.Rates(samples[0].Sample, samples[2].Sample)), out.Encode(diag.Rates(samples[2].Sample, samples[0].Sample)))
		_, err := diag.ReadSnapshot(&stored)
		rig.Check(t, err)
	})
}
