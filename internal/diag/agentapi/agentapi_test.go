package agentapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

var secret = []byte("the secret of the cluster")

// A counter is an API that counts the requests that get through to it.
type counter struct{ served atomic.Int32 }

func (c *counter) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	c.served.Add(1)
	fmt.Fprint(w, `{"transport":"shm"}`)
}

func connect(t *testing.T, handler http.Handler, clientSecret []byte) *Agent {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client := NewClient(clientSecret, nil)
	t.Cleanup(client.Close)
	return client.Agent(server.Listener.Addr().String())
}

func probe(t *testing.T, a *Agent) error {
	result, err := Post[ProbeResult](t.Context(), a, ProbePath, ProbeRequest{TimeoutMillis: 1})
	if err == nil && result.Transport != "shm" {
		t.Errorf("got %+v", result)
	}
	return err
}

func TestBothEndsNeedTheSameSecret(t *testing.T) {
	for _, c := range []struct {
		agent, client []byte
		refusal       string
	}{
		{nil, nil, ""},
		{secret, secret, ""},
		{secret, nil, "needs its secret"},
		{nil, secret, "has no secret"},
		{secret, []byte("that of another cluster"), "another secret"},
	} {
		api := new(counter)
		err := probe(t, connect(t, Guard(c.agent, api), c.client))
		if c.refusal == "" && err != nil {
			t.Error(err)
		}
		if c.refusal != "" && (!errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), c.refusal) || api.served.Load() != 0) {
			t.Errorf("got %v after serving %d, want %q", err, api.served.Load(), c.refusal)
		}
	}
}

func TestProofIsForOneRequestOnce(t *testing.T) {
	api := new(counter)
	guarded := Guard(secret, api)
	var mu sync.Mutex
	var wire []byte
	var authorization string
	if err := probe(t, connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		dump, _ := httputil.DumpRequest(r, true)
		guarded.ServeHTTP(w, r)
		wire, authorization = fmt.Append(append(wire, dump...), w.Header()), r.Header.Get("Authorization")
	}), secret)); err != nil {
		t.Fatal(err)
	}
	mu.Lock()
	defer mu.Unlock()
	for _, hidden := range []string{string(secret), Token(secret, proofToken), Token(secret, ReadToken)} {
		if bytes.Contains(wire, []byte(hidden)) {
			t.Errorf("%q crossed the wire:\n%s", hidden, wire)
		}
	}

	status := func(agent http.Handler, method, target, body, authorization string) int {
		request, reply := httptest.NewRequest(method, target, strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Authorization", authorization)
		agent.ServeHTTP(reply, request)
		return reply.Code
	}
	const body = `{"target":"","timeout_ms":1}`
	used, _ := parseCredentials(authorization)
	fresh := credentials{used.challenge, "fresh", newProofKey(secret).request(used.challenge, "fresh", http.MethodPost, ProbePath, []byte(body))}.String()
	for name, got := range map[string]int{
		"again":         status(guarded, http.MethodPost, ProbePath, body, authorization),
		"another agent": status(Guard(secret, api), http.MethodPost, ProbePath, body, fresh),
		"another path":  status(guarded, http.MethodPost, ReachPath, body, fresh),
		"another query": status(guarded, http.MethodPost, ProbePath+"?a", body, fresh),
		"another body":  status(guarded, http.MethodPost, ProbePath, body+" ", fresh),
	} {
		if got != http.StatusUnauthorized {
			t.Errorf("%s: status %d", name, got)
		}
	}
	if got := status(guarded, http.MethodPost, ProbePath, body, fresh); got != http.StatusOK || api.served.Load() != 2 {
		t.Errorf("the request as it was signed: status %d, with %d served", got, api.served.Load())
	}
}

func TestChangedReplyIsRefused(t *testing.T) {
	guarded := Guard(secret, new(counter))
	err := probe(t, connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		guarded.ServeHTTP(w, r)
		fmt.Fprint(w, " ")
	}), secret))
	if !errors.Is(err, ErrRefused) {
		t.Errorf("got %v", err)
	}
}

func TestClientFollowsARestart(t *testing.T) {
	var current atomic.Value
	agent := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		current.Load().(http.Handler).ServeHTTP(w, r)
	}), secret)
	for range 3 {
		current.Store(Guard(secret, new(counter)))
		if err := probe(t, agent); err != nil {
			t.Fatal(err)
		}
	}
}

func TestChallengesAreBounded(t *testing.T) {
	c := newChallenges()
	first := c.latest()
	for i := range 2 * noncesPerChallenge {
		if !c.spend(c.latest(), fmt.Sprint(i)) {
			t.Fatalf("request %d was refused", i)
		}
		if i == noncesPerChallenge && (!c.spend(first, "late") || c.spend(first, "0")) {
			t.Error("the last challenge should take a late request, and no repeat")
		}
	}
	if c.spend(first, "later") || len(c.current.used)+len(c.previous.used) > noncesPerChallenge {
		t.Error("an old challenge is still kept")
	}
}

func TestWhoIsServed(t *testing.T) {
	token := "Bearer " + Token(secret, ReadToken)
	for _, c := range []struct {
		secret                     []byte
		method, url, header, value string
		want                       int
	}{
		{secret, "GET", "http://node/metrics", "Authorization", token, 200},
		{secret, "POST", "http://node/v1/probe", "Authorization", token, 403},
		{secret, "GET", "http://node/metrics", "Authorization", "Bearer " + string(secret), 401},
		{secret, "GET", "http://node/metrics", "Authorization", "Bearer " + Token(secret, ProbeToken), 401},
		{secret, "GET", "http://localhost/metrics", "Accept", "*/*", 401},
		{secret, "GET", "http://node/healthz", "Accept", "*/*", 200},
		{nil, "GET", "http://localhost:7473/v1/inventory", "Sec-Fetch-Site", "none", 200},
		{nil, "GET", "http://[::1]:7473/v1/inventory", "Origin", "http://[::1]:7473", 200},
		{nil, "GET", "http://site.example:7473/v1/inventory", "Accept", "*/*", 403},
		{nil, "GET", "http://127.0.0.1/v1/inventory", "Sec-Fetch-Site", "cross-site", 403},
		{nil, "POST", "http://127.0.0.1/v1/probe", "Origin", "http://site.example", 403},
	} {
		request, reply := httptest.NewRequest(c.method, c.url, nil), httptest.NewRecorder()
		request.Header.Set(c.header, c.value)
		if Guard(c.secret, new(counter)).ServeHTTP(reply, request); reply.Code != c.want {
			t.Errorf("%s %s with %s: %s: status %d, want %d", c.method, c.url, c.header, c.value, reply.Code, c.want)
		}
	}
}

func TestRepliesOfOtherPrograms(t *testing.T) {
	for _, c := range []struct {
		version string
		status  int
		body    string
		want    string
	}{
		{"", 200, "{}", "another program"},
		{"", 302, "", "another program"},
		{"2", 200, "{}", `version "2"`},
		{Version, 404, "", "Not Found"},
		{Version, 200, "<html>", "doesn't parse"},
		{Version, 200, strings.Repeat(" ", MaxReply+1), "over 8 MiB"},
	} {
		err := probe(t, connect(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(VersionHeader, c.version)
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}), nil))
		if !errors.Is(err, ErrVersion) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

// Agents and clients of different releases must agree on these.
func TestDerivationsArePinned(t *testing.T) {
	key := newProofKey(secret)
	request := key.request("CHALLENGE", "NONCE", http.MethodGet, "/v1/node", nil)
	for got, want := range map[string]string{
		Token(secret, ReadToken):              "576978f6f1dd6c0b0fa5113228c714c8d784aaa0f4df2a73daba3334d6b65cc3",
		request:                               "a8c1a437aad6ac0b5cee693db32b47e63f3f49d956a2d3560edb7c3d64dbb111",
		key.reply(request, 200, []byte("{}")): "1933e939865391c5e082667813434b0dd662f75b32ca308c0991103c4ad1c69a",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzAuthorization(f *testing.F) {
	f.Add("Darter a.b.c", "{}")
	f.Add("Bearer a", "")
	f.Fuzz(func(t *testing.T, authorization, body string) {
		api, request := new(counter), httptest.NewRequest(http.MethodPost, ProbePath, strings.NewReader(body))
		request.Header.Set("Authorization", authorization)
		if Guard(secret, api).ServeHTTP(httptest.NewRecorder(), request); api.served.Load() != 0 {
			t.Error("it was served")
		}
	})
}
