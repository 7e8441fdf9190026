package run

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	preloadVariable = "LD_PRELOAD"
	// verbsLibrary stands in for libibverbs and librdmacm.
	verbsLibrary = "libdarter-verbs.so"
	// adapterTransport needs the system's libibverbs, so nothing may stand in for that.
	adapterTransport = "ibverbs"
)

// preload has the loader put the folder's verbs library into every program, in place of an outer run's.
// It goes after the user's libraries, so that one which wraps a verb still sees the calls.
func preload(folder, transport string, warn func(string)) error {
	list := slices.DeleteFunc(strings.FieldsFunc(os.Getenv(preloadVariable), separatesPreloads),
		func(path string) bool { return filepath.Base(path) == verbsLibrary })
	switch {
	case transport == adapterTransport:
	case !isRegular(filepath.Join(folder, verbsLibrary)):
		warn(folder + " lacks " + verbsLibrary + ", so only DAT leads to Darter; install libibverbs-dev and librdmacm-dev, and run make capi again")
	default:
		list = append(list, preloadName(folder))
	}
	if len(list) == 0 {
		return os.Unsetenv(preloadVariable)
	}
	return os.Setenv(preloadVariable, strings.Join(list, ":"))
}

func separatesPreloads(r rune) bool { return r == ':' || r == ' ' }

// preloadName prefers the path, which outlasts a wrapper that sets its own LD_LIBRARY_PATH. But LD_PRELOAD
// has no way to quote a space, and then the loader must search.
func preloadName(folder string) string {
	if strings.ContainsFunc(folder, separatesPreloads) {
		return verbsLibrary
	}
	return filepath.Join(folder, verbsLibrary)
}
