package selftest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/signal"
	"path"
	"regexp"
	"strings"

	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/internal/verbstest"
	"github.com/darter-rdma/darter/verbs"
)

// jobVariable holds a worker's job, and passes it on to the suite's second process.
const jobVariable = "DARTER_SELFTEST_JOB"

// A job is what a worker is to do.
type job struct {
	Device transport.Device
	Match  *regexp.Regexp
	After  string // the check at which the last worker crashed
}

// An event is a line on a worker's standard output. One of its fields is set.
type event struct {
	Unusable string       `json:",omitzero"`
	Opened   *Description `json:",omitzero"`
	Starting string       `json:",omitzero"`
	Checked  *Check       `json:",omitzero"`
}

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Serve returns at once, unless this process is one that [Run] needs. Then it does its part,
// and exits.
func Serve() {
	encoded, started := os.LookupEnv(jobVariable)
	if !started {
		return
	}
	var j job
	if err := json.Unmarshal([]byte(encoded), &j); err != nil {
		fmt.Fprintf(os.Stderr, "%s is for darter's own use; unset it\n", jobVariable)
		os.Exit(2)
	}
	signal.Ignore(os.Interrupt) // Ctrl-C reaches every process, and is the first one's to act on
	w := &worker{job: j, events: json.NewEncoder(os.Stdout)}
	description, err := w.describe()
	config := verbstest.Config{Name: "selftest", Open: w.open, Host: description.Address}
	verbstest.Serve(config)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1) // the supervisor is gone
	}()
	if err != nil {
		w.tell(event{Unusable: err.Error()})
	} else {
		w.tell(event{Opened: &description})
		(&part{worker: w}).run(func(p *part) { verbstest.Run(p, config) })
	}
	os.Exit(0)
}

type worker struct {
	job
	events *json.Encoder
}

// tell ignores errors, since a supervisor that is gone has also closed standard input.
func (w *worker) tell(e event) { _ = w.events.Encode(e) }

func (w *worker) open() (*verbs.Device, error) { return w.Device.OpenAt(loopback) }

func (w *worker) describe() (d Description, err error) {
	device, err := w.open()
	if err != nil {
		return d, err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	address, err := transport.ListenAddress(device, loopback)
	d = Description{Wire: device.Wire(), Address: address.String(), Capabilities: device.Capabilities(), Limits: device.Limits()}
	d.Driver, d.Firmware = makeOf(device.Adapter())
	return d, err
}

// A part is the suite, one way to play its cases, or one case.
type part struct {
	*worker
	Check
	depth int
}

// checkDepth is how far below the suite its cases lie.
const checkDepth = 2

// Run implements [verbstest.Reporter].
func (p *part) Run(name string, f func(*part)) bool {
	inner := &part{worker: p.worker, Check: Check{Name: path.Join(p.Name, name)}, depth: p.depth + 1}
	if inner.depth == checkDepth {
		if !p.wants(inner.Name) {
			return true
		}
		inner.Outcome = Passed
		p.tell(event{Starting: inner.Name})
	}
	inner.run(f)
	return inner.Outcome != Failed
}

// run reports the outcome of a case, and of a larger part only if that itself fails.
func (p *part) run(f func(*part)) {
	if f(p); p.Outcome != "" {
		p.Name = cmp.Or(p.Name, outsideChecks)
		p.tell(event{Checked: &p.Check})
	}
}

func (w *worker) wants(name string) bool {
	if w.After == "" {
		return w.Match == nil || w.Match.MatchString(name)
	}
	if w.After == name {
		w.After = ""
	}
	return false
}

// lockedMemoryCure is in the error of an adapter that has met the limit, which is no fault of the adapter's.
const lockedMemoryCure = "ulimit -l unlimited"

// Errorf implements [verbstest.Reporter].
func (p *part) Errorf(format string, args ...any) {
	failure := fmt.Sprintf(format, args...)
	if p.depth == checkDepth && p.Outcome != Failed && strings.Contains(failure, lockedMemoryCure) {
		p.Outcome, p.Reason = Skipped, "it needs more locked memory; run "+lockedMemoryCure+" first, which root must allow"
		return
	}
	p.Outcome, p.Reason = Failed, strings.TrimSpace(p.Reason+"\n"+failure)
}

// plainReasons replaces those that name the suite's Go API.
var plainReasons = strings.NewReplacer(
	"lacks Config.Multicast", "it would send multicast to the network",
	"lacks Config.Huge", "it would take gigabytes of memory",
	"lacks ", "the device lacks ",
)

// Skipf implements [verbstest.Reporter].
func (p *part) Skipf(format string, args ...any) {
	p.Outcome, p.Reason = Skipped, plainReasons.Replace(fmt.Sprintf(format, args...))
}
