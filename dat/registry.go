package dat

import (
	"errors"
	"slices"
	"sync"

	"github.com/darter-rdma/darter/internal/datconf"
	"github.com/darter-rdma/darter/verbs"
)

// A Provider is what a name in a registry stands for.
type Provider struct {
	// Open returns a new device, which the adapter will own. It may be called concurrently.
	Open func() (*verbs.Device, error)
	// Options is for each adapter. Its Name is replaced with the entry's.
	Options IAOptions
}

// An Entry describes a name in a registry. It is a plain value.
type Entry struct {
	// Name is what [Registry.Open] takes.
	Name string
	// Line is its place in the file, or 0 if it is built in or was added.
	Line int
	// Params is its ia_params, as in "roce ucm". One that was added has none.
	Params string
	// Foreign is the library of an entry that isn't Darter's. Only C programs can open that.
	Foreign string
}

type registration struct {
	Entry
	provider Provider
	adapters int // open, or being opened
}

// A Registry opens interface adapters by name. The zero value is an empty one. It holds nothing that
// needs closing, and is safe for concurrent use.
type Registry struct {
	config datconf.Config

	mu      sync.Mutex
	entries []*registration
}

// Open opens an adapter of [DefaultRegistry], such as "darter-shm", "darter-iwarp" or "darter-roce".
// The caller must close it. It is safe for concurrent use.
func Open(name string) (*IA, error) { return DefaultRegistry().Open(name) }

// Entries returns them in a new slice: the file's, the built-in ones, and those that were added.
func (r *Registry) Entries() []Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	entries := make([]Entry, len(r.entries))
	for i, e := range r.entries {
		entries[i] = e.Entry
	}
	return entries
}

// Problems returns, in a new slice, an error for each line that was left out, with its number, cause and cure.
func (r *Registry) Problems() []error {
	var problems []error
	for _, p := range r.config.Problems {
		problems = append(problems, p)
	}
	return problems
}

// Open returns a new adapter, which the caller must close. The error is [ErrProviderNotFound] if there is no such
// name, or if its device is missing.
func (r *Registry) Open(name string) (*IA, error) {
	e, err := r.hold(name)
	if err != nil {
		return nil, err
	}
	options := e.provider.Options
	options.Name, options.closed = name, func() { r.release(e) }
	device, err := e.provider.Open()
	if err != nil {
		r.release(e)
		if exhausted(err) {
			return nil, translate(err, SubResourceDevice, SubArg1)
		}
		return nil, &Error{Code: ErrProviderNotFound, Reason: name + ": " + err.Error(), Err: err}
	}
	ia, err := NewIA(device, options)
	if err != nil && device != nil {
		err = errors.Join(err, device.Close())
	}
	if err != nil {
		r.release(e)
	}
	return ia, err
}

// hold keeps the first of Darter's entries of a name from being removed.
func (r *Registry) hold(name string) (*registration, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var foreign string
	for _, e := range r.entries {
		if e.Name != name {
			continue
		}
		if foreign = e.Foreign; foreign == "" {
			e.adapters++
			return e, nil
		}
	}
	if foreign != "" {
		return nil, failure(ErrProviderNotFound, NoSubtype,
			"%q is an entry of the C library %q, which Go can't load; open one of Darter's, or start the program with darter run", name, foreign)
	}
	return nil, r.absent(name)
}

func (r *Registry) release(e *registration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e.adapters--
}

// absent explains why there is no entry of a name.
func (r *Registry) absent(name string) error {
	_, err := r.config.Lookup(name, datconf.V20)
	if err == nil {
		return failure(ErrProviderNotFound, SubNameNotRegistered, "%q has been removed; add it again", name)
	}
	subtype := SubNameNotRegistered
	for _, other := range r.config.Entries {
		if other.Name == name && other.API.Major == datconf.V20.Major {
			subtype = SubMinorNotFound
		} else if other.Name == name && subtype == SubNameNotRegistered {
			subtype = SubMajorNotFound
		}
	}
	return &Error{Code: ErrProviderNotFound, Subtype: subtype, Reason: err.Error(), Err: err}
}

// Add gives a provider a name, of up to 255 bytes. If that is taken, the error is [ErrProviderAlreadyRegistered].
func (r *Registry) Add(name string, provider Provider) error {
	switch {
	case name == "" || len(name) > datconf.MaxName:
		return failure(ErrInvalidParameter, SubArg1, "the name is %d bytes long; give it from 1 to %d", len(name), datconf.MaxName)
	case provider.Open == nil:
		return failure(ErrInvalidParameter, SubArg2, "the provider's Open is nil; have it open a device")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(r.entries, func(e *registration) bool { return e.Name == name }) {
		return failure(ErrProviderAlreadyRegistered, NoSubtype, "%q is taken; remove it first, or choose another name", name)
	}
	r.entries = append(r.entries, &registration{Entry: Entry{Name: name}, provider: provider})
	return nil
}

// Remove drops every entry of a name, but changes no file. While an adapter of it is open, the error is [ErrProviderInUse].
func (r *Registry) Remove(name string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	named := func(e *registration) bool { return e.Name == name }
	if !slices.ContainsFunc(r.entries, named) {
		return r.absent(name)
	}
	if slices.ContainsFunc(r.entries, func(e *registration) bool { return named(e) && e.adapters > 0 }) {
		return failure(ErrProviderInUse, NoSubtype, "an adapter of %q is open; close it first", name)
	}
	r.entries = slices.DeleteFunc(r.entries, named)
	return nil
}
