package main

import (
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
	transport string
	verbose   bool
}

func (f *copyFlags) define(cmd *cobra.Command) {
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&f.transport, "transport", "",
		"insist on `NAME`, one of "+strings.Join(transport.Names(), ", ")+" (default the best that reaches the peer)")
	set.BoolVarP(&f.verbose, "verbose", "v", false, "say why no better transport was taken")
	f.defineSecret(cmd)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("transport",
		cobra.FixedCompletions(transport.Names(), cobra.ShellCompDirectiveNoFileComp)))
}

// open returns a node that is to dial, or to listen at, an address.
func (f *copyFlags) open(address string) (*darter.Node, error) {
	scheme, _ := cutScheme(address)
	scheme = strings.TrimSuffix(scheme, "://")
	for _, name := range []string{f.transport, scheme} {
		if err := transport.Check(name); name != "" && err != nil {
			return nil, fmt.Errorf("the transport %q is %w", name, err)
		}
	}
	if name := os.Getenv(transportVariable); name != "" && f.transport == "" {
		if err := transport.Check(name); err != nil {
			return nil, fmt.Errorf("%w: %s is %q, which is %w", darter.ErrInvalid, transportVariable, name, err)
		}
	}
	if f.transport != "" && scheme != "" && f.transport != scheme {
		return nil, fmt.Errorf("--transport %s contradicts the address %q; drop one of them", f.transport, address)
	}
	secret, err := f.secret()
	if err != nil {
		return nil, err
	}
	node, err := darter.Open(darter.Options{Secret: secret, Transport: f.transport})
	if errors.Is(err, darter.ErrInvalid) { // an environment variable
		return nil, err
	}
	return node, failed(err)
}

// isAddress reports whether text is a "[scheme://]host:port".
func isAddress(text string) bool {
	_, hostPort := cutScheme(text)
	return isHostPort(hostPort)
}
