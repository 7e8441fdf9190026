package dashboard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
	"github.com/darter-rdma/darter/internal/rig"
)

var testSecret = []byte("a secret of the dashboard's tests")

type testServer struct {
	url  string
	stop func()
}

func serve(t *testing.T, options Options) testServer {
	options.Interval, options.CheckInterval = 200*time.Millisecond, time.Hour
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- Serve(ctx, listener, options) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return testServer{"http://" + listener.Addr().String(), stop}
}

func TestWhoIsServed(t *testing.T) {
	cluster := simulate(t, 2)
	open := serve(t, Options{Cluster: cluster, Counters: cluster})
	locked := serve(t, Options{Cluster: cluster, Counters: cluster, Secret: testSecret})
	bearer := func(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }
	for name, c := range map[string]struct {
		server  testServer
		request string
		header  http.Header
		want    int
	}{
		"loopback":          {open, "GET /api/status", nil, http.StatusOK},
		"another name":      {open, "GET /api/status", http.Header{"Host": {"site.example"}}, http.StatusForbidden},
		"another origin":    {open, "POST /api/probe", http.Header{"Origin": {"http://site.example"}}, http.StatusForbidden},
		"another port":      {open, "POST /api/probe", http.Header{"Sec-Fetch-Site": {"same-site"}}, http.StatusForbidden},
		"a probe by GET":    {open, "GET /api/probe", nil, http.StatusMethodNotAllowed},
		"no matrix yet":     {open, "GET /api/matrix", nil, http.StatusNotFound},
		"no such host":      {open, "GET /api/hosts/2", nil, http.StatusNotFound},
		"a negative host":   {open, "GET /api/hosts/-1", nil, http.StatusNotFound},
		"no host's history": {open, "GET /api/status?host=99", nil, http.StatusOK},
		"a source file":     {open, "GET /..%2froutes.go", nil, http.StatusNotFound},
		"the bare page":     {locked, "GET /", nil, http.StatusOK},
		"no token":          {locked, "GET /api/overview", nil, http.StatusUnauthorized},
		"no token to probe": {locked, "POST /api/probe", nil, http.StatusUnauthorized},
		"Prometheus's":      {locked, "POST /api/probe", bearer(agentapi.Token(testSecret, agentapi.ReadToken)), http.StatusUnauthorized},
		"no secret's":       {locked, "GET /api/status", bearer(Token(nil)), http.StatusUnauthorized},
		"the token":         {locked, "GET /api/status", bearer(Token(testSecret)), http.StatusOK},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		request, err := http.NewRequest(method, c.server.url+path, nil)
		rig.Check(t, err)
		request.Header, request.Host = c.header, cmp.Or(c.header.Get("Host"), request.Host)
		if c.header == nil {
			request.Header = http.Header{}
		}
		response, err := http.DefaultClient.Do(request)
		rig.Check(t, err)
		body, err := io.ReadAll(response.Body)
		rig.Check(t, err, response.Body.Close())
		if response.StatusCode != c.want || response.Header.Get("Content-Security-Policy") != policy {
			t.Errorf("%s: got %s, %v, %.100s; want %d", name, response.Status, response.Header, body, c.want)
		}
	}
	if cluster.probes.Load() != 0 {
		t.Error("a refused request started probes")
	}
}

// A wideListener is on loopback, but says that it is everywhere.
type wideListener struct{ net.Listener }

func (wideListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero} }

func TestBeyondLoopbackNeedsTheSecret(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	if err := Serve(t.Context(), wideListener{listener}, Options{}); err == nil || !strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
	rig.Is(t, listener.Close(), net.ErrClosed)
}

// A reader asks a dashboard with no network between, and so can be in virtual time.
type reader struct {
	t       *testing.T
	handler http.Handler
}

func newReader(t *testing.T, cluster Cluster, counters *simulation) reader {
	d := newDashboard(t.Context(), Options{Cluster: cluster, Counters: counters, Interval: 2 * time.Second, CheckInterval: 30 * time.Second})
	t.Cleanup(d.close)
	return reader{t, d.routes()}
}

func (r reader) ask(method, path string) []byte {
	response := httptest.NewRecorder()
	r.handler.ServeHTTP(response, httptest.NewRequest(method, "http://localhost/api/"+path, nil))
	synctest.Wait()
	return response.Body.Bytes()
}

func (r reader) status() (s status) {
	rig.Check(r.t, json.Unmarshal(r.ask(http.MethodGet, "status"), &s))
	return s
}

func TestAgentsAreAskedOnceForAllReadersAndNotForNone(t *testing.T) {
	cluster := simulate(t, 2)
	synctest.Test(t, func(t *testing.T) {
		r := newReader(t, cluster, cluster)
		versions := make(map[string]bool)
		for range 60 {
			r.status()
			versions[r.status().Overview] = true
			time.Sleep(10 * time.Second)
		}
		synctest.Wait()
		if surveys, samples := cluster.surveys.Load(), cluster.samples.Load(); surveys != 20 || samples != 301 {
			t.Errorf("ten minutes took %d checks and %d readings, want 20 and 301", surveys, samples)
		}
		if len(versions) != 1 {
			t.Errorf("a cluster that didn't change had the versions %v", versions)
		}
		if traffic := r.status().Traffic; len(traffic.Ages) != keptReadings || traffic.Span != 298 {
			t.Errorf("kept %d readings, over %g s", len(traffic.Ages), traffic.Span)
		}

		time.Sleep(6 * time.Minute)
		before := cluster.surveys.Load() + cluster.samples.Load()
		time.Sleep(time.Hour)
		if calls := cluster.surveys.Load() + cluster.samples.Load() - before; calls != 0 {
			t.Errorf("made %d calls with no reader", calls)
		}
		r.status()
		time.Sleep(3 * time.Second)
		if ages := r.status().Traffic.Ages; len(ages) != 1 {
			t.Errorf("after a rest, the readings have the ages %v, want one new one", ages)
		}
	})
}

// A faltering cluster takes a minute over probes, and fails them when told to.
type faltering struct {
	*simulation
	err error
}

func (f *faltering) Probe(ctx context.Context, options diag.ProbeOptions) (*diag.Matrix, error) {
	time.Sleep(time.Minute)
	result, _ := f.simulation.Probe(ctx, options)
	return result, f.err
}

func TestProbesRunOneAtATimeAndAFailureKeepsTheLastResult(t *testing.T) {
	cluster := &faltering{simulation: simulate(t, 16)}
	synctest.Test(t, func(t *testing.T) {
		r := newReader(t, cluster, cluster.simulation)
		r.ask(http.MethodPost, "probe")
		r.ask(http.MethodPost, "probe")
		if s := r.status(); !s.Probe.Running || s.Matrix != "" {
			t.Errorf("during the probes: %+v", s)
		}
		time.Sleep(70 * time.Second)
		good := r.status()
		if good.Matrix == "" || cluster.probes.Load() != 1 {
			t.Errorf("after %d probes: %+v", cluster.probes.Load(), good.Probe)
		}

		cluster.err = errors.New("out of sockets")
		r.ask(http.MethodPost, "probe")
		time.Sleep(70 * time.Second)
		if s := r.status(); s.Matrix != good.Matrix || s.Probe.Error != "out of sockets" || *s.Probe.Age != 80 {
			t.Errorf("after a failure: %+v", s.Probe)
		}
	})
}
