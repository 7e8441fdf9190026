// Package datconf reads and writes dat.conf, DAT's static registry, and adds the entries that need no file.
// It opens no device and loads no library. Its types are plain values, and its functions are safe for
// concurrent use.
package datconf

import (
	"fmt"
	"path"
	"strings"
)

// Library is the name of the file that has Darter's provider.
const Library = "libdarter-dat.so"

// providerVersion is the sixth field of Darter's entries.
const providerVersion = "darter.1.0"

// A Version is one of DAT's API.
type Version struct{ Major, Minor uint32 }

// The versions that Darter serves. They must not be changed.
var (
	V12 = Version{1, 2}
	V20 = Version{2, 0}
)

// String returns the version as in "2.0".
func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// An Entry is the eight fields of a line.
type Entry struct {
	// Line counts from 1, and is 0 for an entry that is in no file.
	Line int
	// Name is what a program opens.
	Name string
	// API is the version that it serves, and Kernel whether that is kDAT's.
	API    Version
	Kernel bool
	// ThreadSafe must be what a program asks for, if it uses the system's libdat2. Darter's provider is so in any case.
	ThreadSafe bool
	// Default is false for a line that is switched off.
	Default bool
	// Library is the provider, as dlopen takes it. A built-in entry has just [Library].
	Library string
	// Provider is its name and version, as in "dapl.2.0".
	Provider string
	// IAParams is for the provider. [ParseParams] reads Darter's.
	IAParams string
	// PlatformParams is for the registry, which has no use for it.
	PlatformParams string
	// Alias marks another provider's name that [RunVariable] has given to Darter.
	Alias bool
}

// Active reports whether a program can find the entry.
func (e Entry) Active() bool { return e.Default && !e.Kernel }

// IsDarter reports whether the entry's library is Darter's provider.
func (e Entry) IsDarter() bool { return strings.HasPrefix(path.Base(e.Library), Library) }

// String returns the entry as a line, without its end.
func (e Entry) String() string {
	api, threads, use := "u", "nonthreadsafe", "nondefault"
	if e.Kernel {
		api = "k"
	}
	if e.ThreadSafe {
		threads = "threadsafe"
	}
	if e.Default {
		use = "default"
	}
	return strings.Join([]string{
		word(e.Name), api + e.API.String(), threads, use, word(e.Library), word(e.Provider), quote(e.IAParams), quote(e.PlatformParams),
	}, " ")
}

// Format returns a file that has the entries. The grammar has no way to write a control character.
func Format(entries []Entry) []byte {
	var file []byte
	for _, e := range entries {
		file = fmt.Appendln(file, e)
	}
	return file
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func quote(field string) string { return `"` + escaper.Replace(field) + `"` }

func word(field string) string {
	if field == "" || strings.ContainsFunc(field, func(r rune) bool { return r > '~' || strings.ContainsRune(" \t\"#\\", r) }) {
		return quote(field)
	}
	return field
}
