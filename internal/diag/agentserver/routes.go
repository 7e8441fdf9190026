package agentserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
	"github.com/darter-rdma/darter/internal/hostaddr"
)

var (
	errRequest = errors.New("bad request")
	errTarget  = errors.New("an agent without a secret connects only to loopback")
)

type routes struct {
	Options
	listen   netip.AddrPort
	instance string
}

func asJSON[Reply any](answer func(*http.Request) (Reply, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply, err := answer(r)
		var body []byte
		if err == nil {
			body, err = json.Marshal(reply)
		}
		if err != nil {
			agentapi.Refuse(w, statusOf(err), err.Error())
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(append(body, '\n')) // only the connection can fail
	})
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, errRequest):
		return http.StatusBadRequest
	case errors.Is(err, errTarget):
		return http.StatusForbidden
	case errors.Is(err, errors.ErrUnsupported):
		return http.StatusNotImplemented
	}
	return http.StatusInternalServerError
}

// hello offers probes at the address that the client has used, so the list of hosts chooses the network.
func (r *routes) hello(request *http.Request) (agentapi.Hello, error) {
	local, _ := request.Context().Value(http.LocalAddrContextKey).(net.Addr)
	address := hostaddr.AddrPort(local).Addr()
	if address.IsLoopback() && r.listen.Addr().IsUnspecified() { // as when the list has "localhost" among other hosts
		if better, _ := hostaddr.Advertisable(netip.Addr{}); len(better) > 0 {
			address = better[0]
		}
	}
	return agentapi.Hello{
		Instance: r.instance, Listen: r.listen, Probe: netip.AddrPortFrom(address, r.ProbePort), Adapter: r.Host.HasAdapter(),
	}, nil
}

func (r *routes) inventory(request *http.Request) (*diag.Inventory, error) {
	millis, err := strconv.ParseInt(cmp.Or(request.URL.Query().Get("interval_ms"), "0"), 10, 64)
	if err != nil || millis < 0 || millis > agentapi.MaxInterval.Milliseconds() {
		return nil, fmt.Errorf("%w: interval_ms must be from 0 to %d", errRequest, agentapi.MaxInterval.Milliseconds())
	}
	return r.Host.Inventory(request.Context(), time.Duration(millis)*time.Millisecond)
}

func (r *routes) counters(*http.Request) (*diag.Sample, error) { return r.Host.Counters() }

func (r *routes) subnets(request *http.Request) ([]diag.Subnet, error) {
	subnets, err := r.Host.Subnets(request.Context())
	if len(subnets) > 0 { // of the ports that worked
		return subnets, nil
	}
	return []diag.Subnet{}, err
}

func (r *routes) probe(request *http.Request) (agentapi.ProbeResult, error) {
	var order agentapi.ProbeRequest
	if err := decode(request, &order); err != nil {
		return agentapi.ProbeResult{}, err
	}
	if err := cmp.Or(checkTimeout(order.TimeoutMillis), r.checkTarget(order.Target)); err != nil {
		return agentapi.ProbeResult{}, err
	}
	if strings.ContainsAny(order.Transport, ":/") { // it goes before the target, as a scheme
		return agentapi.ProbeResult{}, fmt.Errorf("%w: %.40q isn't the name of a transport", errRequest, order.Transport)
	}
	return r.Host.Probe(request.Context(), order), nil
}

func (r *routes) reach(request *http.Request) (agentapi.ReachReply, error) {
	var order agentapi.ReachRequest
	if err := decode(request, &order); err != nil {
		return agentapi.ReachReply{}, err
	}
	if len(order.Targets) > agentapi.MaxTargets {
		return agentapi.ReachReply{}, fmt.Errorf("%w: it has over %d targets", errRequest, agentapi.MaxTargets)
	}
	if err := checkTimeout(order.TimeoutMillis); err != nil {
		return agentapi.ReachReply{}, err
	}
	ctx, cancel := context.WithTimeout(request.Context(), time.Duration(order.TimeoutMillis)*time.Millisecond)
	defer cancel()
	reply := agentapi.ReachReply{Results: make([]agentapi.ReachResult, len(order.Targets))}
	var attempts sync.WaitGroup
	for i, target := range order.Targets {
		attempts.Go(func() { reply.Results[i] = r.knock(ctx, target) })
	}
	attempts.Wait()
	return reply, nil
}

// knock connects, and hangs up without a byte.
func (r *routes) knock(ctx context.Context, target netip.AddrPort) agentapi.ReachResult {
	err := r.checkTarget(target)
	if err == nil {
		var conn net.Conn
		if conn, err = new(net.Dialer).DialContext(ctx, "tcp", target.String()); err == nil {
			_ = conn.Close() // it has shown what it was for
			return agentapi.ReachResult{}
		}
	}
	return agentapi.ReachResult{Refused: errors.Is(err, syscall.ECONNREFUSED), Error: err.Error()}
}

func (r *routes) checkTarget(target netip.AddrPort) error {
	switch {
	case !agentapi.IsTarget(target):
		return fmt.Errorf("%w: a target is one host's IP address, with a port", errRequest)
	case len(r.Secret) == 0 && !target.Addr().IsLoopback():
		return errTarget
	}
	return nil
}

func checkTimeout(millis int64) error {
	if millis < 1 || millis > agentapi.MaxTimeout.Milliseconds() {
		return fmt.Errorf("%w: timeout_ms must be from 1 to %d", errRequest, agentapi.MaxTimeout.Milliseconds())
	}
	return nil
}

func decode[Order agentapi.ReachRequest | agentapi.ProbeRequest](request *http.Request, order *Order) error {
	body, err := io.ReadAll(request.Body) // which the guard has limited
	if err == nil {
		err = json.Unmarshal(body, order)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errRequest, err)
	}
	return nil
}
