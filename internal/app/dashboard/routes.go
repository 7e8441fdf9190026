package dashboard

import (
	"crypto/subtle"
	"embed"
	"net/http"
	"path"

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
		"GET /api/overview":     serveLatest(&d.results.overview),
		"GET /api/matrix":       serveLatest(&d.results.matrix),
		"POST /api/check":       d.starter(&d.check),
		"POST /api/probe":       d.starter(&d.probe),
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
	send(w, contentTypes[path.Ext(name)], content)
}
