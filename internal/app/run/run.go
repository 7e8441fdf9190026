// Package run turns this process into another program, with Darter's C libraries in place. Nothing stands
// between that program and its parent, and nothing is written to a file system.
package run

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/darter-rdma/darter/internal/app/registry"
	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/internal/datconf"
)

const (
	loaderVariable   = "LD_LIBRARY_PATH"
	loopbackVariable = "DARTER_RUN_LOOPBACK"
)

// The reasons why [Exec] returns.
var (
	ErrNotFound  = errors.New("no such program")
	ErrCannotRun = errors.New("the program can't run")
)

// Options are a plain value. A field that is zero keeps what an outer run has chosen.
type Options struct {
	// Transport is the only one to offer.
	Transport string
	// Loopback lets a program bind to a loopback address through librdmacm, though the host has others.
	Loopback bool
}

// Prepare changes this process's environment for [Exec]. It calls warn with a line for each fault
// that leaves the rest working. It isn't safe for concurrent use.
func Prepare(options Options, warn func(string)) error {
	if errSystem != nil {
		return errSystem
	}
	folder, err := Libraries()
	if err != nil {
		return err
	}
	if _, err := transport.Devices(options.Transport); err != nil {
		return fmt.Errorf("%s is unusable: %w", options.Transport, err)
	}
	own := datconf.Override(os.Getenv)
	if info, err := os.Stat(own); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		return fmt.Errorf("%s is a pipe, which can be read only once; save it to a file", datconf.OverrideVariable)
	}
	if own != "" {
		if own, err = filepath.Abs(own); err != nil { // a wrapper may change directory
			return err
		}
	}
	only := cmp.Or(options.Transport, os.Getenv(datconf.RunVariable), datconf.AnyTransport)
	if err := errors.Join(prepend(loaderVariable, folder), preload(folder, only, warn), os.Setenv(datconf.RunVariable, only)); err != nil {
		return err
	}
	if options.Loopback {
		if err := os.Setenv(loopbackVariable, "1"); err != nil {
			return err
		}
	}
	config := registry.Load(os.Getenv)
	if own != "" && len(config.Problems) > 0 && config.Problems[0].Line == 0 {
		return config.Problems[0]
	}
	path, err := publish(standIn(config, folder))
	if err != nil {
		return fmt.Errorf("make a dat.conf in memory: %w", err)
	}
	switch n := len(config.Problems); {
	case n == 1:
		warn(config.Problems[0].Error())
	case n > 1:
		warn(fmt.Sprintf("%v (darter dat check lists all %d)", config.Problems[0], n))
	}
	return errors.Join(
		os.Setenv(datconf.OverrideVariable, path), os.Setenv(datconf.StandInVariable, path), os.Setenv(datconf.DisplacedVariable, own))
}

// prepend puts an element at the head of a variable's list, unless an outer run has. It never adds
// an empty one, which to the loader is the working directory.
func prepend(variable, element string) error {
	list := os.Getenv(variable)
	if list == "" {
		return os.Setenv(variable, element)
	}
	if head, _, _ := strings.Cut(list, ":"); head == element {
		return nil
	}
	return os.Setenv(variable, element+":"+list)
}

// standIn returns a file for a program that gets the system's libdat2 after all, by an RPATH or a full path.
// That library finds a line only with the thread safety that the program asks for, and Darter has both.
func standIn(config datconf.Config, folder string) []byte {
	var entries []datconf.Entry
	for _, e := range config.Entries {
		if e.API == datconf.V20 {
			e.Library = filepath.Join(folder, datconf.Library)
			for _, e.ThreadSafe = range []bool{false, true} {
				entries = append(entries, e)
			}
		}
	}
	return datconf.Format(entries)
}
