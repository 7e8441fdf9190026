package soft

import (
	"fmt"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

// Health is a Conn's account of the time since it was last asked.
type Health struct {
	// Waiting means that a transfer, in either direction, needs the peer.
	Waiting bool
	// Moved means that this end's requests have made progress.
	Moved bool
	// Heard means that the peer has shown that it is at work.
	Heard bool
	// Starved means that the peer has no receive for this end's next message.
	Starved bool
	// Unready means that a message of the peer's has waited all the time for a receive at this end.
	Unready bool
	// Hint, if set, is a likely cause of silence.
	Hint string
}

// checksPerTimeout bounds how late a timeout is noticed.
const checksPerTimeout = 8

// A watchdog fails a connection that stalls. It runs only while something waits
// for the peer, and counts its own ticks instead of reading the clock, so that a
// process that was frozen itself doesn't blame the peer.
type watchdog struct {
	running                  bool
	timer                    *time.Timer
	period                   time.Duration
	silent, starved, unready time.Duration
}

// Watch starts the watchdog, unless it is running. A Conn calls it when it begins
// to wait for the peer other than by a post.
func (qp *QP) Watch() {
	if !qp.watchdog.running {
		qp.startWatchdog()
	}
}

func (qp *QP) startWatchdog() {
	w := &qp.watchdog
	w.stop()
	w.running, w.silent, w.starved, w.unready = true, 0, 0, 0
	shortest := qp.Attrs.Timeout
	if other := qp.Attrs.ReceiverTimeout; shortest == 0 || other > 0 && other < shortest {
		shortest = other
	}
	if shortest > 0 {
		w.period = max(shortest/checksPerTimeout, time.Millisecond)
		w.timer.Reset(w.period)
	}
}

func (w *watchdog) stop() {
	w.running = false
	w.timer.Stop()
}

func (qp *QP) checkHealth() {
	qp.Link.Lock()
	defer qp.Link.Release()
	w := &qp.watchdog
	if qp.conn != nil {
		qp.conn.Advance()
	}
	if !w.running {
		return
	}
	health := Health{Waiting: qp.Send.InFlight() > 0, Hint: "it has left, or never connected to this queue pair"}
	if qp.conn != nil {
		health = qp.conn.Probe()
	}
	if !health.Waiting {
		w.running = false
		return
	}
	w.silent, w.starved = w.silent+w.period, w.starved+w.period
	if health.Moved || health.Heard {
		w.silent = 0
	}
	if health.Moved || !health.Starved {
		w.starved = 0
	}
	if w.unready += w.period; !health.Unready {
		w.unready = 0
	}
	switch timeout, patience := qp.Attrs.Timeout, qp.Attrs.ReceiverTimeout; {
	case timeout > 0 && w.unready >= timeout:
		qp.Fail(verbs.StatusReceiverNotReady, fmt.Sprintf("a message waited %v for this end to post a receive", timeout))
	case timeout > 0 && w.silent >= timeout:
		qp.FailOldest(verbs.StatusRetryExceeded, fmt.Sprintf("the peer was silent for %v; %s", timeout, health.Hint))
	case patience > 0 && w.starved >= patience:
		qp.FailOldest(verbs.StatusReceiverNotReady, fmt.Sprintf("the peer posted no receive for %v", patience))
	default:
		w.timer.Reset(w.period)
	}
}
