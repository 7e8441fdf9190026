// Package selftest runs the conformance suite on this host's devices.
//
// Each device gets a worker, which is this program started again, so the program must
// begin by calling [Serve]. A crash in a vendor's library then fails one check and loses
// no report, and an interruption needn't wait for a check to end.
//
// The checks connect only to this host: to loopback, or to an adapter's own address. Those
// that would send multicast to the network are left out.
package selftest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/darter-rdma/darter/internal/app/transport"
)

// Options says what to check. The zero value means everything.
type Options struct {
	// Only is the one transport to check, which must then work, and perhaps one of its adapters.
	Only transport.Device
	// Match chooses checks by name.
	Match *regexp.Regexp
}

// An Observer hears of a run's progress, on the goroutine that called [Run]. It must not
// keep or change a result.
type Observer interface {
	// Opened announces a device that works, before its first check.
	Opened(*Result)
	// Starting announces a check.
	Starting(name string)
	// Checked delivers one that has ended.
	Checked(Check)
	// Finished delivers every device, usable or not.
	Finished(*Result)
}

// Run checks one device after another. The report is valid whatever the error, which is
// ctx's, or says what failed.
func Run(ctx context.Context, host Host, options Options, observer Observer) (Report, error) {
	report := Report{SchemaVersion: schemaVersion, Host: host}
	for _, r := range options.candidates() {
		if r.Reason == "" {
			start := time.Now()
			supervise(ctx, &r, options.Match, observer)
			r.Seconds = math.Round(time.Since(start).Seconds()*100) / 100
		}
		r.Outcome = r.judge(options.Only.Transport != "", ctx.Err() != nil)
		observer.Finished(&r)
		if report.Devices = append(report.Devices, r); ctx.Err() != nil {
			return report, ctx.Err()
		}
	}
	return report, report.verdict()
}

// candidates returns a result for each device, and one with a reason for a transport that has none.
func (o Options) candidates() (results []Result) {
	if o.Only.Adapter != "" {
		return []Result{{Device: o.Only, Checks: []Check{}}}
	}
	for _, name := range transport.Names() {
		if o.Only.Transport != "" && o.Only.Transport != name {
			continue
		}
		devices, err := transport.Devices(name)
		if err != nil {
			results = append(results, Result{Device: transport.Device{Transport: name}, Reason: err.Error(), Checks: []Check{}})
		}
		for _, device := range devices {
			results = append(results, Result{Device: device, Checks: []Check{}})
		}
	}
	return results
}

func (r *Result) judge(asked, interrupted bool) Outcome {
	switch {
	case r.Count(Failed) > 0, r.Reason != "" && (asked || r.Adapter != ""):
		return Failed
	case interrupted:
		return Interrupted
	case r.Count(Passed) == 0:
		return Skipped
	}
	return Passed
}

func (r *Report) verdict() error {
	var failures error
	for _, d := range r.Devices {
		switch n := d.Count(Failed); {
		case n > 0:
			failures = errors.Join(failures, fmt.Errorf("%d of %d checks failed on %v", n, len(d.Checks), d.Device))
		case d.Outcome == Failed:
			failures = errors.Join(failures, fmt.Errorf("%v is unusable: %s", d.Device, d.Reason))
		}
	}
	if failures == nil && !slices.ContainsFunc(r.Devices, func(d Result) bool { return len(d.Checks) > 0 }) {
		return ErrNoChecks
	}
	if failures == nil && !slices.ContainsFunc(r.Devices, func(d Result) bool { return d.Outcome == Passed }) {
		return errors.New("every check was skipped, so nothing is known")
	}
	return failures
}

// ErrNoChecks means that no check has a name that matches.
var ErrNoChecks = errors.New("no check has such a name")
