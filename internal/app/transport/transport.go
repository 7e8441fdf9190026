// Package transport maps the names that users type to providers.
package transport

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

type provider struct {
	name    string
	reserve bool                          // it is used only when it is named
	open    func() (*verbs.Device, error) // nil if this build lacks it
}

var providers = []provider{
	{"shm", false, func() (*verbs.Device, error) { return shm.Open(shm.Options{}) }},
	{"iwarp", false, func() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{}) }},
	{"roce", true, func() (*verbs.Device, error) { return roce.Open(roce.Options{}) }},
	{"ibverbs", false, nil},
}

// ErrNotBuilt means that this build has no provider for a transport.
var ErrNotBuilt = errors.New("not in this build of Darter")

// Names returns the name of every transport, in a new slice.
func Names() []string {
	var names []string
	for _, p := range providers {
		names = append(names, p.name)
	}
	return names
}

// Built returns the names of the transports in this build, in a new slice.
func Built() []string {
	return slices.DeleteFunc(Names(), func(name string) bool { return Check(name) != nil })
}

// Usual returns those of them that a node takes unasked, in a new slice.
func Usual() []string {
	var names []string
	for _, p := range providers {
		if p.open != nil && !p.reserve {
			names = append(names, p.name)
		}
	}
	return names
}

// Check returns an error unless this build has the named transport.
func Check(name string) error {
	_, err := find(name)
	return err
}

// Open opens the named transport with its default options. The caller must close
// the device.
func Open(name string) (*verbs.Device, error) {
	p, err := find(name)
	if err != nil {
		return nil, err
	}
	return p.open()
}

// CheckEnvironment returns an error that wraps [verbs.ErrInvalid] if a provider
// refuses the value of an environment variable. Other reasons why a transport is
// unusable are left for Open to report.
func CheckEnvironment() error {
	for _, name := range Built() {
		device, err := Open(name)
		if errors.Is(err, verbs.ErrInvalid) { // the default options are valid
			return err
		}
		if err == nil {
			_ = device.Close() // nothing was made on it
		}
	}
	return nil
}

func find(name string) (provider, error) {
	i := slices.IndexFunc(providers, func(p provider) bool { return p.name == name })
	switch {
	case i < 0:
		return provider{}, fmt.Errorf("not one of %s", strings.Join(Names(), ", "))
	case providers[i].open == nil:
		return provider{}, ErrNotBuilt
	}
	return providers[i], nil
}
