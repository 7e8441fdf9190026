package agentserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

// The options have no Host, so a request that got as far as that would panic.
func TestBadRequests(t *testing.T) {
	handler := agentapi.Guard(nil, newRoutes(Options{}, netip.AddrPort{}))
	for _, c := range []struct {
		path, body string
		status     int
		want       string
	}{
		{"/v1/inventory?interval_ms=-1", "", 400, "interval_ms"},
		{"/v1/inventory?interval_ms=10001", "", 400, "interval_ms"},
		{"/v1/inventory?interval_ms=1s", "", 400, "interval_ms"},
		{"/v2/inventory", "", 404, ""},
		{"/v1/probe", "", 405, ""},
		{"/v1/probe", "{", 400, "JSON"},
		{"/v1/probe", strings.Repeat(" ", agentapi.MaxRequest+1), 400, "too large"},
		{"/v1/probe", `{"target":"127.0.0.1:1"}`, 400, "timeout_ms"},
		{"/v1/probe", `{"target":"127.0.0.1:1","timeout_ms":60001}`, 400, "timeout_ms"},
		{"/v1/probe", `{"target":"node:1","timeout_ms":1}`, 400, "ParseAddr"},
		{"/v1/probe", `{"timeout_ms":1}`, 400, "one host's"},
		{"/v1/probe", `{"target":"192.0.2.1:1","timeout_ms":1}`, 403, "only to loopback"},
		{"/v1/probe", `{"target":"127.0.0.1:1","timeout_ms":1,"transport":"iwarp://a"}`, 400, "name of a transport"},
		{"/v1/reach", `{"timeout_ms":1,"targets":[""` + strings.Repeat(`,""`, agentapi.MaxTargets) + `]}`, 400, "over 256"},
	} {
		method := http.MethodPost
		if c.body == "" {
			method = http.MethodGet
		}
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(method, "http://localhost"+c.path, strings.NewReader(c.body)))
		if reply.Code != c.status || !strings.Contains(reply.Body.String(), c.want) {
			t.Errorf("%s %.80s: got %d %s, want %d and %q", c.path, c.body, reply.Code, reply.Body, c.status, c.want)
		}
	}
}

func TestTargets(t *testing.T) {
	open, guarded := &routes{}, &routes{Options: Options{Secret: []byte("a secret")}}
	for target, want := range map[string][2]error{
		"127.0.0.1:1":          {nil, nil},
		"[::1]:1":              {nil, nil},
		"192.0.2.1:1":          {errTarget, nil},
		"[::ffff:192.0.2.1]:1": {errTarget, nil},
		"0.0.0.0:1":            {errRequest, errRequest},
		"224.0.0.1:1":          {errRequest, errRequest},
		"127.0.0.1:0":          {errRequest, errRequest},
	} {
		for i, r := range []*routes{open, guarded} {
			if err := r.checkTarget(netip.MustParseAddrPort(target)); !errors.Is(err, want[i]) {
				t.Errorf("%s with the secret %q: got %v, want %v", target, r.Secret, err, want[i])
			}
		}
	}
}

func TestKnockSendsNothing(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = ln.Close() }()
	if result := new(routes).knock(t.Context(), netip.MustParseAddrPort(ln.Addr().String())); result != (agentapi.ReachResult{}) {
		t.Fatalf("got %+v", result)
	}
	conn, err := ln.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	if sent, err := io.ReadAll(conn); len(sent) > 0 || err != nil {
		t.Errorf("it sent %q, and then came %v", sent, err)
	}
}

// An exposedListener is on loopback, and says otherwise.
type exposedListener struct{ net.Listener }

func (exposedListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: agentapi.Port} }

func TestNoSecretBeyondLoopback(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Serve(ctx, exposedListener{ln}, Options{}); !errors.Is(err, ErrExposed) {
		t.Errorf("got %v", err)
	}
}

func TestStuckRequestsDontPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release, statuses := make(chan struct{}), make(chan int)
		handler := limited(2, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
		for range 3 {
			go func() {
				reply := httptest.NewRecorder()
				handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
				statuses <- reply.Code
			}()
		}
		first := <-statuses
		close(release)
		if got := fmt.Sprint(first, <-statuses, <-statuses); got != "503 200 200" {
			t.Errorf("got %s", got)
		}
	})
}

// A prober notes what it is asked to probe, and sends nothing.
type prober struct {
	Host
	orders []agentapi.ProbeRequest
}

func (p *prober) Probe(_ context.Context, order agentapi.ProbeRequest) agentapi.ProbeResult {
	p.orders = append(p.orders, order)
	return agentapi.ProbeResult{}
}

func FuzzProbeRequest(f *testing.F) {
	f.Add(`{"target":"127.0.0.1:1","timeout_ms":1,"transport":"iwarp"}`)
	f.Add(`{"target":"[::ffff:192.0.2.1%lo]:1","timeout_ms":60000}`)
	f.Fuzz(func(t *testing.T, body string) {
		host, reply := new(prober), httptest.NewRecorder()
		request := httptest.NewRequest(http.MethodPost, "http://localhost"+agentapi.ProbePath, strings.NewReader(body))
		agentapi.Guard(nil, newRoutes(Options{Host: host}, netip.AddrPort{})).ServeHTTP(reply, request)
		if (reply.Code == http.StatusOK) != (len(host.orders) == 1) || reply.Code >= http.StatusInternalServerError {
			t.Fatalf("got %d after the orders %+v", reply.Code, host.orders)
		}
		for _, order := range host.orders {
			if !order.Target.Addr().IsLoopback() || order.TimeoutMillis < 1 || strings.Contains(order.Transport, ":") {
				t.Errorf("an agent without a secret took %+v", order)
			}
		}
	})
}
