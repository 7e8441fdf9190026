package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/app/transport"
)

const transportVariable = "DARTER_TRANSPORT"

// copyFlags are what send and recv have in common.
type copyFlags struct {
	accessFlags
	device  transport.Device
	verbose bool
}

func (f *copyFlags) define(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	defineTransport(cmd, &f.device.Transport, "insist on", "the best that reaches the peer")
	defineAdapter(cmd, &f.device.Adapter, "insist on the adapter `NAME`, as darter info lists it")
	cmd.Flags().BoolVarP(&f.verbose, "verbose", "v", false, "say why no better transport was taken")
	f.defineSecret(cmd)
}

// open returns a node that is to dial, or to listen at, an address.
func (f *copyFlags) open(address string) (*transport.Node, error) {
	insist, err := f.insistence(address)
	if err != nil {
		return nil, err
	}
	secret, err := f.secret()
	if err != nil {
		return nil, err
	}
	node, err := transport.OpenNode(insist, secret)
	if errors.Is(err, darter.ErrInvalid) { // an environment variable
		return nil, err
	}
	return node, failed(err)
}

// insistence returns what the flags and the address insist on, or else the environment.
func (f *copyFlags) insistence(address string) (transport.Device, error) {
	insist := f.device
	if scheme, _ := cutScheme(address); scheme != "" {
		scheme = strings.TrimSuffix(scheme, "://")
		if insist.Transport = cmp.Or(insist.Transport, scheme); scheme != "" && insist.Transport != scheme {
			return insist, fmt.Errorf("--transport %s contradicts the address %q; drop one of them", insist.Transport, address)
		}
	}
	if err := settleDevice(&insist); err != nil || insist.Transport != "" {
		return insist, err
	}
	name := os.Getenv(transportVariable)
	if err := transport.Check(name); name != "" && err != nil {
		return insist, fmt.Errorf("%w: %s is %q, which is %w", darter.ErrInvalid, transportVariable, name, err)
	}
	return transport.Device{Transport: name}, nil
}

// isAddress reports whether text is a "[scheme://]host:port".
func isAddress(text string) bool {
	_, hostPort := cutScheme(text)
	return isHostPort(hostPort)
}
