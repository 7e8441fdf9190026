package agentapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// Guard returns a handler that passes on to next only the requests that may be served.
//
// With a secret, those are the ones that prove it, whose replies then do so too, and those that
// only read and have the [ReadToken]. Without one, they are those of [IsLocalRequest].
func Guard(secret []byte, next http.Handler) http.Handler {
	return &guard{key: newProofKey(secret), token: Token(secret, ReadToken), challenges: newChallenges(), next: next}
}

type guard struct {
	key        proofKey
	token      string
	challenges *challenges
	next       http.Handler
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(VersionHeader, Version)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if g.key != nil {
		w.Header().Set(challengeHeader, g.challenges.latest())
	}
	r.Body = http.MaxBytesReader(w, r.Body, MaxRequest)

	authorization := r.Header.Get("Authorization")
	token, isBearer := strings.CutPrefix(authorization, "Bearer ")
	switch claim, isProof := parseCredentials(authorization); {
	case r.URL.Path == HealthPath:
		fmt.Fprintln(w, "ok")
	case g.key == nil && !IsLocalRequest(r):
		Refuse(w, http.StatusForbidden, "an agent without a secret serves only programs that name it by a loopback address")
	case g.key == nil:
		g.next.ServeHTTP(w, r)
	case isProof:
		g.serveProven(w, r, claim)
	case !isBearer:
		demandProof(w, "the agent needs its secret; give --secret-file, or the bearer token that darter agent token prints")
	case !equal(token, g.token):
		demandProof(w, "the bearer token isn't this agent's; darter agent token prints the right one")
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		Refuse(w, http.StatusForbidden, "the bearer token only reads; this needs the secret")
	default:
		g.next.ServeHTTP(w, r)
	}
}

func (g *guard) serveProven(w http.ResponseWriter, r *http.Request, claim credentials) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		Refuse(w, http.StatusBadRequest, fmt.Sprintf("read a request of at most %d bytes: %v", MaxRequest, err))
		return
	}
	if !equal(claim.proof, g.key.request(claim.challenge, claim.nonce, r.Method, r.URL.RequestURI(), body)) {
		demandProof(w, "the agent has another secret")
		return
	}
	if !g.challenges.spend(claim.challenge, claim.nonce) {
		demandProof(w, "the challenge is out of date, or the request is a repeat")
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	held := heldReply{header: w.Header(), status: http.StatusOK}
	g.next.ServeHTTP(&held, r)
	w.Header().Set(proofHeader, g.key.reply(claim.proof, held.status, held.body.Bytes()))
	w.WriteHeader(held.status)
	_, _ = held.body.WriteTo(w) // if the client has gone, nobody is left to tell
}

// A heldReply keeps a reply back until it can be signed.
type heldReply struct {
	header http.Header
	status int
	body   bytes.Buffer
}

func (h *heldReply) Header() http.Header         { return h.header }
func (h *heldReply) WriteHeader(status int)      { h.status = status }
func (h *heldReply) Write(b []byte) (int, error) { return h.body.Write(b) }

func demandProof(w http.ResponseWriter, reason string) {
	w.Header().Set("WWW-Authenticate", scheme+", Bearer")
	Refuse(w, http.StatusUnauthorized, reason)
}

// Refuse replies with a [Problem].
func Refuse(w http.ResponseWriter, status int, reason string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(Problem{reason}) // only the connection can fail
}

// IsLocalRequest reports whether a request names a loopback address, and isn't made by another
// site's page. A page can have its own name resolve to loopback, but can't forge these headers.
func IsLocalRequest(r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	if address, _ := netip.ParseAddr(host); !address.IsLoopback() && !strings.EqualFold(host, "localhost") {
		return false
	}
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "none" && site != "same-origin" {
		return false
	}
	origin := r.Header.Get("Origin")
	return origin == "" || origin == "http://"+r.Host || origin == "https://"+r.Host
}
