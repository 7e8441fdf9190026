package datconf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

const (
	// SystemPath is the file that is read unless [OverrideVariable] names another.
	SystemPath = "/etc/dat.conf"
	// OverrideVariable is DAT's own.
	OverrideVariable = "DAT_OVERRIDE"
)

// A Config is the registry as a program sees it. It belongs to the caller.
type Config struct {
	// Path is the file that was read, or empty if there is none.
	Path string
	// Entries has the file's active entries, the built-in ones and any aliases, in that order.
	Entries []Entry
	// Problems is the file's. If it couldn't be read, the only one has no line.
	Problems []Problem

	narrowed string // the only transport
}

// Load reads the file that the environment chooses, and adds the built-in entries, with one for each adapter.
// getenv is a parameter because Go doesn't see what a C program has set.
func Load(getenv func(string) string, adapters []string) Config {
	path, cure := Override(getenv), "correct or unset "+OverrideVariable
	optional := path == ""
	if optional {
		path, cure = SystemPath, "make it readable, or name another file in "+OverrideVariable
	}
	file, err := Read(path)
	if err != nil && (!optional || !errors.Is(err, fs.ErrNotExist)) {
		file = File{Path: path, Problems: []Problem{unreadable(path, err, cure)}}
	}
	c := file.Config(adapters)
	if transport := getenv(RunVariable); transport != "" {
		c.takeOver(transport)
	}
	return c
}

// Config returns the file's active entries, and the built-in ones that it doesn't hide. A line hides the one of its
// name and version, even if it is switched off. A faulty line hides both versions, so that it can't seem to work.
func (f File) Config(adapters []string) Config {
	c := Config{Path: f.Path, Problems: slices.Clone(f.Problems)}
	c.Entries = slices.DeleteFunc(slices.Clone(f.Entries), func(e Entry) bool { return !e.Active() })
	add := func(name, params string) {
		for _, api := range []Version{V20, V12} {
			if !slices.ContainsFunc(f.Entries, func(e Entry) bool { return e.Name == name && e.API == api && !e.Kernel }) && !c.faulty(name) {
				c.Entries = append(c.Entries, Darter(name, api, params))
			}
		}
	}
	for _, transport := range transports {
		if transport != Hardware {
			add("darter-"+transport, transport)
		}
	}
	for _, adapter := range adapters {
		add("darter-"+adapter, Hardware+" "+adapter)
	}
	return c
}

// Darter returns an entry for Darter's provider.
func Darter(name string, api Version, params string) Entry {
	return Entry{Name: name, API: api, Default: true, Library: Library, Provider: providerVersion, IAParams: params}
}

func (c Config) faulty(name string) bool {
	return slices.ContainsFunc(c.Problems, func(p Problem) bool { return p.Line > 0 && p.Name == name })
}

// Lookup returns the entries of a name and version, in the order in which to try their libraries. It leaves
// thread safety to the caller. If there are none, the error says why.
func (c Config) Lookup(name string, api Version) ([]Entry, error) {
	found := slices.DeleteFunc(slices.Clone(c.Entries), func(e Entry) bool { return e.Name != name || e.API != api })
	if len(found) > 0 {
		return found, nil
	}
	if i := slices.IndexFunc(c.Problems, func(p Problem) bool { return p.Line == 0 || p.Name == name }); i >= 0 {
		return nil, c.Problems[i]
	}
	if i := slices.IndexFunc(c.Entries, func(e Entry) bool { return e.Name == name }); i >= 0 {
		return nil, fmt.Errorf("%s is for DAT %v, not %v; add a line with u%[3]v", show(name), c.Entries[i].API, api)
	}
	if c.narrowed != "" {
		return nil, fmt.Errorf("no entry on %s is named %s; darter run has left out those of other transports", c.narrowed, show(name))
	}
	return nil, fmt.Errorf("no entry is named %s; see darter dat list, or add a line to %s", show(name), cmp.Or(c.Path, SystemPath))
}
