package dat

import (
	"errors"
	"log/slog"
	"os"
	"sync"

	"github.com/darter-rdma/darter/internal/datconf"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// RegistryOptions configures a registry. The zero value works.
type RegistryOptions struct {
	// Path is the dat.conf to read, which must then be readable. By default it is DAT_OVERRIDE, or else /etc/dat.conf
	// if there is one; if that can't be read, [Registry.Problems] says so.
	Path string
	// Adapters is the names of the host's, from ibverbs.Adapters. Each gets a built-in entry, "darter-" and its name.
	Adapters []string
	// OpenAdapter opens one, or with an empty name any. Without it the entries of ibverbs don't open: this package
	// doesn't import that provider, which would tie every program to the system's C library.
	OpenAdapter func(name string) (*verbs.Device, error)
	// Logger is for the devices and adapters of the entries that are loaded, as [IAOptions.Logger].
	Logger *slog.Logger
}

var defaultRegistry = sync.OnceValue(func() *Registry { return newRegistry(datconf.Load(os.Getenv, nil), RegistryOptions{}) })

// DefaultRegistry returns the one that [Open] uses, which is loaded once, with the default options.
// It is shared, and safe for concurrent use.
func DefaultRegistry() *Registry { return defaultRegistry() }

// NewRegistry returns a new registry, with a file's entries for DAT 2.0 and the built-in ones whose names the file
// doesn't take. Faulty lines are no error: see [Registry.Problems]. It is safe for concurrent use.
func NewRegistry(options RegistryOptions) (*Registry, error) {
	if options.Path == "" {
		return newRegistry(datconf.Load(os.Getenv, options.Adapters), options), nil
	}
	file, err := datconf.Read(options.Path)
	if err != nil {
		return nil, &Error{Code: ErrInvalidParameter, Subtype: SubArg1, Reason: err.Error(), Err: err}
	}
	return newRegistry(file.Config(options.Adapters), options), nil
}

func newRegistry(config datconf.Config, options RegistryOptions) *Registry {
	r := &Registry{config: config}
	for _, line := range config.Entries {
		if line.API != datconf.V20 {
			continue
		}
		e := &registration{Entry: Entry{Name: line.Name, Line: line.Line, Params: line.IAParams}}
		if line.IsDarter() {
			e.provider = options.provider(line.IAParams)
		} else {
			e.Foreign = line.Library
		}
		r.entries = append(r.entries, e)
	}
	return r
}

func (o RegistryOptions) provider(text string) Provider {
	params, err := datconf.ParseParams(text)
	p := Provider{Options: IAOptions{Addr: params.Addr, Logger: o.Logger}}
	for m := range methods {
		if methods[m].name == params.Method {
			p.Options.Method = Method(m)
		}
	}
	p.Open = func() (*verbs.Device, error) {
		switch {
		case err != nil:
			return nil, err
		case params.Transport == "shm":
			return shm.Open(shm.Options{Logger: o.Logger})
		case params.Transport == "iwarp":
			return iwarp.Open(iwarp.Options{Logger: o.Logger})
		case params.Transport == "roce":
			return roce.Open(roce.Options{Logger: o.Logger, Addr: params.Addr})
		case o.OpenAdapter == nil:
			return nil, errors.New("this registry has no adapters; make one with RegistryOptions.OpenAdapter")
		}
		return o.OpenAdapter(params.Adapter)
	}
	return p
}
