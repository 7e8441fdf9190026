// Package verbstest is the conformance suite for providers of package verbs.
//
// Every case has two sides, each with a device of its own, which share nothing
// but a channel for small values. [Run] plays each case twice: as two goroutines,
// and as two processes. The second process is this program started again, so the
// program must begin by calling [Serve]:
//
//	var config = verbstest.Config{Name: "default", Open: open}
//
//	func TestMain(m *testing.M) {
//		verbstest.Serve(config)
//		m.Run()
//	}
//
//	func TestConformance(t *testing.T) { verbstest.Run(t, config) }
//
// A case that needs a capability which the device lacks is skipped. The package
// doesn't import package testing, so ordinary programs can run it too.
package verbstest

import (
	"fmt"
	"os"
	"slices"

	"github.com/darter-rdma/darter/verbs"
)

// A Config describes one way to open a provider. It is a plain value.
type Config struct {
	// Name tells the configuration from the others given to [Serve].
	Name string
	// Open returns a new device, which the suite closes. It is called
	// concurrently.
	Open func() (*verbs.Device, error)
	// Host is the local address to listen on; by default 127.0.0.1.
	Host string
	// Huge adds a message of more than 2 GiB, which takes seconds.
	Huge bool
	// Multicast adds datagrams to IPv4 groups in 239.0.0.0/8, which reach whatever link the
	// device is on.
	Multicast bool
	// SilentReadLimits says that the handshake has no room for the limits on
	// reads, as in revision 1 of MPA. Their exchange is then not tested.
	SilentReadLimits bool
	// ForeignPeer says that each end takes the other for another implementation. A
	// remote pattern then costs a request for each run, and may be refused in part.
	ForeignPeer bool
}

// A Reporter takes the results; a *testing.T is one. Its methods are called only
// from the goroutine that it was handed to, and needn't end that goroutine.
type Reporter[R any] interface {
	// Run calls f with the reporter for a named part, and waits for it.
	Run(name string, f func(R)) bool
	// Errorf reports a failure.
	Errorf(format string, args ...any)
	// Skipf reports why the part wasn't run.
	Skipf(format string, args ...any)
}

// Run plays every case, one at a time, within this process and across two. One
// case counts the allocations of the whole process, which should therefore be
// doing nothing else.
func Run[R Reporter[R]](r R, config Config) {
	met, err := needsMet(config)
	if err != nil {
		r.Errorf("%v", err)
		return
	}
	r.Run("goroutines", func(r R) { runCases(r, met, &partner{config: config, start: startGoroutine}) })
	r.Run("processes", func(r R) { runCases(r, met, &partner{config: config, start: startProcess}) })
}

func runCases[R Reporter[R]](r R, met map[need]bool, p *partner) {
	for _, c := range allCases() {
		r.Run(c.name, func(r R) {
			if lack := c.lacks(met); lack != "" {
				r.Skipf("%s", lack)
			} else if err := p.play(c); err != nil {
				r.Errorf("%v", err)
			}
		})
	}
	if err := p.dismiss(); err != nil {
		r.Errorf("%v", err)
	}
}

// Serve returns at once, unless [Run] started this process. Then it plays the
// second side of the cases, over standard input and output, and exits. It must
// be given every configuration that the program gives to Run.
func Serve(configs ...Config) {
	name, started := os.LookupEnv(partnerVariable)
	if !started {
		return
	}
	err := fmt.Errorf("no configuration is named %q; pass it to Serve", name)
	if i := slices.IndexFunc(configs, func(c Config) bool { return c.Name == name }); i >= 0 {
		err = serve(configs[i], newLink(os.Stdin, os.Stdout))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "verbstest:", err)
		os.Exit(1)
	}
	os.Exit(0)
}
