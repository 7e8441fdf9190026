// Package registry joins DAT's registry to every transport, adapters included. It serves darter dat, darter run and
// the core of the C libraries. Its functions are safe for concurrent use.
package registry

import (
	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/internal/datconf"
	"github.com/darter-rdma/darter/provider/ibverbs"
	"github.com/darter-rdma/darter/verbs"
)

// Load is [datconf.Load] with this host's adapters.
func Load(getenv func(string) string) datconf.Config {
	adapters, _ := ibverbs.Adapters() // most hosts have none
	return datconf.Load(getenv, adapters)
}

var methods = map[string]dat.Method{"cma": dat.CMA, "scm": dat.SCM, "ucm": dat.UCM}

// Open opens the adapter of one of Darter's entries, wherever that came from. asyncLength is as in [dat.IAOptions], and
// errors are as those of [dat.Registry.Open]. The caller must close the adapter.
func Open(name, iaParams string, asyncLength int) (*dat.IA, error) {
	params, err := datconf.ParseParams(iaParams)
	if err != nil {
		return nil, &dat.Error{Code: dat.ErrProviderNotFound, Reason: name + ": " + err.Error(), Err: err}
	}
	var single dat.Registry
	if err := single.Add(name, dat.Provider{
		Open: func() (*verbs.Device, error) {
			return transport.Device{Transport: params.Transport, Adapter: params.Adapter}.OpenAt(params.Addr)
		},
		Options: dat.IAOptions{Method: methods[params.Method], Addr: params.Addr, AsyncLength: asyncLength},
	}); err != nil {
		return nil, err
	}
	return single.Open(name)
}
