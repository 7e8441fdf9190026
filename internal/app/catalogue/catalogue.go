// Package catalogue manages the entries of Winsock's catalogue by which programs on Windows find darter-nd.dll.
// It believes no report of success: after each change, it reads the catalogue again. See docs/catalogue.md.
package catalogue

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode/utf16"
)

// DLLName is the provider's file name.
const DLLName = "darter-nd.dll"

// maxPath is the longest path that programs make room for, in UTF-16 units.
const maxPath = 259

// winsock is what a Catalogue needs of the system.
type winsock interface {
	protocols() ([]protocol, error)
	path(provider GUID) (string, error)
	install(p protocol, dll string) error
	remove(provider GUID) error
	// checkDLL reports why programs couldn't use the file as a provider.
	checkDLL(path string) error
}

// A Catalogue is this host's. It holds nothing open. Changes from two goroutines or processes at once may fail.
type Catalogue struct{ system winsock }

// An Entry is a NetworkDirect provider, of any vendor. It is a plain value.
type Entry struct {
	Name     string `json:"name"`
	Version  int    `json:"version"` // 0 for an entry of Darter's that is damaged
	Provider GUID   `json:"provider"`
	DLL      string `json:"dll"`
	Darter   bool   `json:"darter"`
	// Problem says why programs can't use the entry. Only Darter's own are examined.
	Problem string `json:"problem,omitempty"`
}

// List returns the providers in the order in which programs try them.
func (c Catalogue) List() ([]Entry, error) {
	protocols, err := c.protocols()
	if err != nil {
		return nil, err
	}
	entries := []Entry{}
	for _, p := range protocols {
		entry := Entry{Name: p.name, Version: p.networkDirectVersion(), Provider: p.provider, Darter: isDarters(p)}
		if entry.Version == 0 && !entry.Darter {
			continue
		}
		switch entry.DLL, err = c.system.path(p.provider); {
		case err != nil:
			entry.Problem = fmt.Sprintf("its path can't be read: %v", err)
		case entry.Version == 0:
			entry.Problem = "it isn't marked as a NetworkDirect provider"
		case entry.Darter:
			if err := c.system.checkDLL(entry.DLL); err != nil {
				entry.Problem = err.Error()
			}
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// Install makes Darter's two entries name dll, an absolute path, and reports whether that took a change.
// If it fails, it puts back the entries that were there.
func (c Catalogue) Install(dll string) (changed bool, err error) {
	if len(utf16.Encode([]rune(dll))) > maxPath {
		return false, fmt.Errorf("programs take no path of over %d characters; move the DLL from %s", maxPath, dll)
	}
	if strings.Contains(dll, "%") {
		return false, fmt.Errorf("programs take a %% in a path for the start of a variable; move the DLL from %s", dll)
	}
	if err := c.system.checkDLL(dll); err != nil {
		return false, err
	}
	before, err := c.installed()
	if err != nil {
		return false, err
	}
	var wanted []installation
	for _, p := range darterProtocols {
		wanted = append(wanted, installation{p, dll})
	}
	if same(before, wanted) {
		return false, nil
	}
	if err := c.change(wanted); err != nil {
		if undoErr := c.change(before); undoErr != nil {
			return true, fmt.Errorf("%w; nor could the catalogue be put back as it was, so see darter nd list: %w", err, undoErr)
		}
		return false, err
	}
	return true, nil
}

// Remove takes Darter's entries away, and reports whether there were any. The DLL need not exist any more.
func (c Catalogue) Remove() (changed bool, err error) {
	before, err := c.installed()
	if err != nil || len(before) == 0 {
		return false, err
	}
	return true, c.change(nil)
}

// An installation is one of Darter's entries, with its DLL.
type installation struct {
	protocol
	dll string
}

func (a installation) equals(b installation) bool {
	return a.protocol == b.protocol && strings.EqualFold(a.dll, b.dll)
}

// same ignores the order.
func same(a, b []installation) bool { return len(without(a, b))+len(without(b, a)) == 0 }

func without(all, some []installation) []installation {
	return slices.DeleteFunc(slices.Clone(all), func(i installation) bool { return slices.ContainsFunc(some, i.equals) })
}

// change makes wanted the only entries of Darter's.
func (c Catalogue) change(wanted []installation) error {
	present, err := c.installed()
	if err != nil {
		return err
	}
	for _, old := range without(present, wanted) {
		if err := c.system.remove(old.provider); err != nil {
			return refusal("remove", old.name, err)
		}
	}
	for _, missing := range without(wanted, present) {
		if err := c.system.install(missing.protocol, missing.dll); err != nil {
			return refusal("install", missing.name, err)
		}
	}

	if present, err = c.installed(); err != nil {
		return err
	}
	if missing := without(wanted, present); len(missing) > 0 {
		return fmt.Errorf("the system reported success, but its catalogue lacks %q; Wine does that, and there a program must load %s itself",
			missing[0].name, DLLName)
	}
	if left := without(present, wanted); len(left) > 0 {
		return fmt.Errorf("the system reported success, but its catalogue still has %q; see netsh winsock show catalog", left[0].name)
	}
	return nil
}

func refusal(verb, name string, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("can't %s %q: %w; run darter as an administrator", verb, name, err)
	}
	return fmt.Errorf("can't %s %q: %w", verb, name, err)
}

func (c Catalogue) installed() (found []installation, _ error) {
	protocols, err := c.protocols()
	for _, p := range protocols {
		if isDarters(p) {
			dll, _ := c.system.path(p.provider) // without a path, it can still be replaced or removed
			found = append(found, installation{p, dll})
		}
	}
	return found, err
}

func (c Catalogue) protocols() ([]protocol, error) {
	protocols, err := c.system.protocols()
	if err != nil {
		return nil, fmt.Errorf("can't read Winsock's catalogue: %w", err)
	}
	return protocols, nil
}

func isDarters(p protocol) bool {
	return slices.ContainsFunc(darterProtocols, func(own protocol) bool { return own.provider == p.provider })
}
