package agentapi

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/diag/jsonlimit"
)

// The kinds of error, besides those of the network and the context.
var (
	ErrRefused     = errors.New("refused")
	ErrVersion     = errors.New("not an agent of version " + Version)
	ErrBusy        = errors.New("busy")
	ErrUnsupported = errors.New("the agent can't do that")
)

// IdleTimeout is how long a client keeps a connection. An agent waits longer, so that it doesn't
// hang up on a request.
const IdleTimeout = time.Minute

// A Client calls agents, and keeps its connections to them. It is safe for concurrent use.
type Client struct {
	key       proofKey
	scheme    string
	transport *http.Transport
}

// NewClient returns a client, which the caller must close. Both arguments may be nil.
// It takes no proxy from the environment, and follows no redirect.
func NewClient(secret []byte, config *tls.Config) *Client {
	c := &Client{key: newProofKey(secret), scheme: "http", transport: &http.Transport{
		TLSClientConfig:        config.Clone(),
		TLSHandshakeTimeout:    MaxTimeout,
		MaxIdleConns:           4096,
		IdleConnTimeout:        IdleTimeout,
		MaxResponseHeaderBytes: 16 << 10,
		DisableCompression:     true,
	}}
	if config != nil {
		c.scheme = "https"
	}
	return c
}

// Close closes the connections that aren't in use.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// An Agent is a client's handle on one. It is safe for concurrent use.
type Agent struct {
	client    *Client
	base      string
	challenge atomic.Pointer[string] // the latest that it gave
}

// Agent returns a handle on the agent at a "host:port". It doesn't connect yet.
func (c *Client) Agent(address string) *Agent {
	return &Agent{client: c, base: (&url.URL{Scheme: c.scheme, Host: address}).String()}
}

// Get asks an agent for a value, which then belongs to the caller.
func Get[Reply any](ctx context.Context, a *Agent, target string) (*Reply, error) {
	return call[Reply](ctx, a, http.MethodGet, target, nil)
}

// Post asks an agent to do something. The reply belongs to the caller.
func Post[Reply any, Request ReachRequest | ProbeRequest](ctx context.Context, a *Agent, target string, request Request) (*Reply, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	return call[Reply](ctx, a, http.MethodPost, target, body)
}

func call[Reply any](ctx context.Context, a *Agent, method, target string, body []byte) (*Reply, error) {
	got, err := a.authenticated(ctx, method, target, body)
	if err != nil {
		return nil, err
	}
	if got.status != http.StatusOK {
		return nil, got.problem()
	}
	_, contents := replyLimits(target)
	if err := contents.Check(got.body); err != nil {
		return nil, fmt.Errorf("%w: its reply is too large: %w", ErrVersion, err)
	}
	value := new(Reply)
	if err := json.Unmarshal(got.body, value); err != nil {
		return nil, fmt.Errorf("%w: its reply doesn't parse: %w", ErrVersion, err)
	}
	return value, nil
}

// replyLimits leaves room for a host with 500 virtual functions, and for subnets with 150,000 ports.
func replyLimits(target string) (size int64, contents jsonlimit.Limits) {
	if target == SubnetsPath {
		return MaxSubnetsReply, jsonlimit.Limits{Elements: 1 << 19, Members: 1 << 22}
	}
	return MaxReply, jsonlimit.Limits{Elements: 1 << 15, Members: 1 << 17}
}

// authenticated returns a refusal, or a reply that has proved the secret, if there is one.
func (a *Agent) authenticated(ctx context.Context, method, target string, body []byte) (reply, error) {
	key := a.client.key
	if key == nil {
		return a.exchange(ctx, method, target, body, "")
	}
	if a.challenge.Load() == nil {
		if _, err := a.exchange(ctx, http.MethodGet, HealthPath, nil, ""); err != nil {
			return reply{}, err
		}
		if a.challenge.Load() == nil {
			return reply{}, fmt.Errorf("%w: the agent has no secret, and so can't prove this one", ErrRefused)
		}
	}
	for mayRetry := true; ; mayRetry = false {
		claim := credentials{challenge: *a.challenge.Load(), nonce: rand.Text()}
		claim.proof = key.request(claim.challenge, claim.nonce, method, target, body)
		got, err := a.exchange(ctx, method, target, body, claim.String())
		switch {
		case err != nil:
			return reply{}, err
		case got.status == http.StatusUnauthorized && got.challenge != claim.challenge && mayRetry:
			continue // it has restarted, or moved on
		case got.status != http.StatusUnauthorized && !equal(got.proof, key.reply(claim.proof, got.status, got.body)):
			return reply{}, fmt.Errorf("%w: the agent didn't prove that it has the secret", ErrRefused)
		}
		return got, nil
	}
}

type reply struct {
	status           int
	challenge, proof string
	body             []byte
}

func (a *Agent) exchange(ctx context.Context, method, target string, body []byte, authorization string) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.base+target, bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	if authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	response, err := a.client.transport.RoundTrip(request)
	if err != nil {
		return reply{}, explainTLS(err)
	}
	defer func() { _ = response.Body.Close() }()

	limit, _ := replyLimits(target)
	got := reply{status: response.StatusCode, challenge: response.Header.Get(challengeHeader), proof: response.Header.Get(proofHeader)}
	switch version := response.Header.Get(VersionHeader); {
	case version == "" && got.status == http.StatusBadRequest && a.client.scheme == "http":
		return reply{}, fmt.Errorf("%w: it seems to expect TLS; give --tls or --tls-ca", ErrRefused)
	case version == "":
		return reply{}, fmt.Errorf("%w: another program answers, with status %d", ErrVersion, got.status)
	case version != Version:
		return reply{}, fmt.Errorf("%w: it has version %.20q", ErrVersion, version)
	}
	if got.body, err = io.ReadAll(io.LimitReader(response.Body, limit+1)); err != nil {
		return reply{}, err
	}
	if int64(len(got.body)) > limit {
		return reply{}, fmt.Errorf("%w: its reply has over %d MiB", ErrVersion, limit>>20)
	}
	if got.challenge != "" {
		a.challenge.Store(&got.challenge)
	}
	return got, nil
}

func explainTLS(err error) error {
	switch {
	case errors.As(err, new(tls.RecordHeaderError)):
		return fmt.Errorf("%w: it doesn't speak TLS; give it --tls-cert and --tls-key", ErrRefused)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return err
}

func (r reply) problem() error {
	problem := Problem{Error: http.StatusText(r.status)}
	_ = json.Unmarshal(r.body, &problem) // or the status must do
	var kind error
	switch r.status {
	case http.StatusUnauthorized, http.StatusForbidden:
		kind = ErrRefused
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		kind = ErrVersion
	case http.StatusServiceUnavailable:
		kind = ErrBusy
	case http.StatusNotImplemented:
		kind = ErrUnsupported
	default:
		return fmt.Errorf("the agent failed: %.300s", problem.Error)
	}
	return fmt.Errorf("%w: %.300s", kind, problem.Error)
}
