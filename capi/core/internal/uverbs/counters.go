//go:build cgo && linux && rdmacore

package uverbs

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/darter-rdma/darter/internal/logging"
	"github.com/darter-rdma/darter/verbs"
)

// countersVariable names a file, to which each process appends a line for each device, as that closes or the process exits.
const countersVariable = "DARTER_COUNTERS"

// traffic counts the requests that have been posted to send queues, by their Op.
type traffic [verbs.OpInvalidate + 1]tally

type tally struct{ requests, bytes uint64 }

func (t *traffic) count(op verbs.Op, length int) {
	t[op].requests++
	t[op].bytes += uint64(length)
}

func (t *traffic) add(more traffic) {
	for op := range t {
		t[op].requests += more[op].requests
		t[op].bytes += more[op].bytes
	}
}

var counterNames = map[verbs.Op]string{
	verbs.OpSend: "send", verbs.OpSendImmediate: "send", verbs.OpSendInvalidate: "send", verbs.OpWrite: "write",
	verbs.OpWriteImmediate: "write", verbs.OpRead: "read", verbs.OpFetchAdd: "atomic", verbs.OpCompareSwap: "atomic",
}

// A report is a line of the file.
type report struct {
	PID      int               `json:"pid"`
	Device   string            `json:"device"`
	Counters map[string]uint64 `json:"counters"`
}

func (d *device) reportCounters() {
	if path := os.Getenv(countersVariable); path != "" {
		if err := d.appendReport(path); err != nil {
			_, _ = fmt.Fprintf(logging.Stderr{}, "darter: %s must name a file that can be written: %v\n", countersVariable, err)
		}
	}
}

func (d *device) appendReport(path string) error {
	counters, err := d.Counters()
	if err != nil {
		return err
	}
	var total traffic
	d.guarded(func() {
		total = d.carried
		for _, q := range d.qps {
			total.add(q.sender.carried())
		}
	})
	for op, name := range counterNames {
		counters[name+"_requests"] += total[op].requests
		counters[name+"_bytes"] += total[op].bytes
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	// The line is one write, so those of several processes don't mix.
	return errors.Join(json.NewEncoder(file).Encode(report{os.Getpid(), "darter_" + d.Transport(), counters}), file.Close())
}
