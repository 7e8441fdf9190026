package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
	"github.com/darter-rdma/darter/internal/diag/echo"
)

// A station is a node that makes probes and answers them.
type station struct {
	node     *transport.Node
	prober   *echo.Prober
	listener *darter.Listener
	stop     context.CancelFunc
	ended    chan error
}

// openStation takes over a node, even if it fails. It calls failed if the station stops answering by itself.
func openStation(node *transport.Node, options Options, failed func()) (*station, error) {
	listener, err := listenForProbes(node.Node, options)
	if err != nil {
		return nil, errors.Join(err, node.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &station{node: node, prober: echo.NewProber(node.Node), listener: listener, stop: stop, ended: make(chan error, 1)}
	go func() {
		if err := echo.Serve(ctx, listener); ctx.Err() == nil {
			s.ended <- err
			failed()
		}
		close(s.ended)
	}()
	return s, nil
}

func listenForProbes(node *darter.Node, options Options) (*darter.Listener, error) {
	at := *options.Listen
	if at.IP.IsUnspecified() { // of both families, as for the API
		at.IP = nil
	}
	if at.Port = int(options.ProbePort); at.Port == 0 && !at.IP.IsLoopback() {
		at.Port = agentapi.ProbePort
	}
	ln, err := node.Listen(at.String())
	if errors.Is(err, darter.ErrInUse) && options.ProbePort == 0 {
		at.Port = 0
		ln, err = node.Listen(at.String())
	}
	if err != nil {
		return nil, fmt.Errorf("the port for probes, which --probe-port sets: %w", err)
	}
	return ln, nil
}

// vacate frees the port at once.
func (s *station) vacate() error {
	s.stop()
	return s.listener.Close()
}

// close follows vacate, and may take seconds if a probe has stalled.
func (s *station) close() error { return errors.Join(<-s.ended, s.node.Close()) }
