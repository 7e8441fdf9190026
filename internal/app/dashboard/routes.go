package dashboard

import (
	"crypto/subtle"
	"embed"
	"encoding/json"
	"net/http"
	"path"
	"strconv"

	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

//go:embed page/*.html page/*.css page/*.js page/*.svg
var page embed.FS

// contentTypes doesn't leave them to the host, whose tables can be wrong enough to stop scripts.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// policy allows the page's own files and nothing else, and has the browser refuse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// routes serves the page's files, which say nothing of the cluster, to all. What is under /api/ is
// for those files alone, and so has no version.
func (d *dashboard) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, "index.html") })
	mux.HandleFunc("GET /{file}", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, r.PathValue("file")) })
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /api/status":       d.serveStatus,
		"GET /api/hosts/{host}": d.serveDetail,
		"GET /api/check":        d.check.serveResult,
		"GET /api/probe":        d.probe.serveResult,
		"POST /api/check":       d.starter(d.check.startNow),
		"POST /api/probe":       d.starter(d.probe.startNow),
	} {
		mux.Handle(pattern, d.guard(handler))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// guard takes the token from a header that the page sets, not from a cookie, which the browser would
// also send for other sites' pages, and to the host's other ports.
func (d *dashboard) guard(next http.HandlerFunc) http.HandlerFunc {
	secret := d.options.Secret
	authorization := []byte("Bearer " + Token(secret))
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case secret == nil && !agentapi.IsLocalRequest(r):
			http.Error(w, "Without a secret, this page must be opened at a loopback address, such as localhost.", http.StatusForbidden)
		case secret != nil && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), authorization) != 1:
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "Open the whole address that darter fabric serve printed, with its #token.", http.StatusUnauthorized)
		default:
			next(w, r)
		}
	}
}

func serveFile(w http.ResponseWriter, r *http.Request, name string) {
	content, err := page.ReadFile("page/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	_, _ = w.Write(content) // if the browser has gone, nobody is left to tell
}

// A status is what the page asks for at each interval.
type status struct {
	// Interval is in seconds.
	Interval     float64   `json:"interval"`
	Check        jobStatus `json:"check"`
	Probe        jobStatus `json:"probe"`
	Traffic      traffic   `json:"traffic"`
	TrafficError line      `json:"trafficError,omitzero"`
}

func (d *dashboard) serveStatus(w http.ResponseWriter, r *http.Request) {
	d.wake()
	chosen, err := strconv.Atoi(r.URL.Query().Get("host"))
	if err != nil {
		chosen = noHost
	}
	s := status{Interval: d.options.Interval.Seconds(), Check: d.check.status(), Probe: d.probe.status()}
	if s.Traffic, err = d.rates.traffic(chosen); err != nil {
		s.TrafficError = line(err.Error())
	}
	reply(w, &s)
}

func (d *dashboard) serveDetail(w http.ResponseWriter, r *http.Request) {
	o := d.check.latest()
	host, err := strconv.Atoi(r.PathValue("host"))
	if o == nil || err != nil || host < 0 || host >= len(o.Hosts) {
		http.Error(w, "The last check has no such host.", http.StatusNotFound)
		return
	}
	reply(w, new(o.detail(host)))
}

func (d *dashboard) starter(start func()) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		d.unlessEnded(start)
		w.WriteHeader(http.StatusAccepted)
	}
}

func (j *job[T]) serveResult(w http.ResponseWriter, _ *http.Request) {
	if result := j.latest(); result != nil {
		reply(w, result)
	} else {
		http.Error(w, "There is no result yet.", http.StatusNotFound)
	}
}

func reply[T any](w http.ResponseWriter, value *T) {
	body, err := json.Marshal(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // as in serveFile
}
