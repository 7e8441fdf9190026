// Package registry joins DAT's registry to every transport, adapters included. It serves darter dat, darter run and
// the core of the C libraries. Its functions are safe for concurrent use.
package registry

import (
	"github.com/darter-rdma/darter/internal/datconf"
	"github.com/darter-rdma/darter/provider/ibverbs"
)

// Load is [datconf.Load] with this host's adapters.
func Load(getenv func(string) string) datconf.Config {
	adapters, _ := ibverbs.Adapters() // most hosts have none
	return datconf.Load(getenv, adapters)
}
