package ipoib

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/app/ipoib/tun"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// After a burst of so many datagrams more are likely, and a worker takes some naps before it asks the device to wake
// it. That is an adapter's moderation of interrupts: a wake-up takes several threads, and costs the sender too.
const (
	burst = 8
	naps  = 8
	nap   = 50 * time.Microsecond
)

// A worker moves the packets of one queue, both ways. Other goroutines use only the first group of fields.
type worker struct {
	core     int
	lane     *lane
	counters [Counters]atomic.Uint64
	notices  chan notice
	alerted  atomic.Bool
	wake     chan struct{}

	resolver  *resolver
	tun       *tun.Queue
	waker     *sys.Waker
	stride    int // the most requests in a post, and completions in a poll
	habit     progress.Habit
	datagrams uint64 // at the last endBurst
	transmitter
	receiver
	lobby
}

func newWorker(r *resolver, l *lane, queue *tun.Queue, core int, singly bool) *worker {
	w := &worker{core: core, lane: l, notices: make(chan notice, mailbox), wake: make(chan struct{}, 1), resolver: r, tun: queue, stride: maxCompletions}
	if singly {
		w.stride = 1
	}
	w.initTransmitter()
	w.initReceiver(singly)
	return w
}

// alert has the worker review the packets that wait. It is safe for concurrent use.
func (w *worker) alert() {
	w.alerted.Store(true)
	offer(w.wake, struct{}{})
}

func (w *worker) run(ctx context.Context) (err error) {
	if w.waker, err = sys.NewWaker(); err != nil {
		return err
	}
	defer w.waker.Close()
	ctx, stop := context.WithCancel(ctx)
	var relay sync.WaitGroup
	defer relay.Wait()
	defer stop()
	relay.Go(func() { w.relay(ctx) })

	unpin, err := sys.PinThread(w.core)
	if err != nil {
		return err
	}
	for err == nil && ctx.Err() == nil {
		var moved bool
		if moved, err = w.pass(); err == nil && !moved {
			err = w.await(ctx)
		}
	}
	return errors.Join(err, unpin())
}

// relay passes the signals of channels on to the waker.
func (w *worker) relay(ctx context.Context) {
	for ended := false; !ended; w.waker.Wake() {
		select {
		case <-w.lane.cq.Notified():
		case <-w.wake:
		case <-ctx.Done():
			ended = true
		}
	}
}

// pass does a bounded amount of work each way, and reports whether it found any.
func (w *worker) pass() (moved bool, err error) {
	if w.alerted.Load() {
		w.alerted.Store(false)
		w.review()
	}
	if moved, err = w.receive(); err != nil {
		return false, err
	}
	sent, err := w.transmit()
	return moved || sent, err
}

// await returns when there has been work, or may be. It spins first, while that pays.
func (w *worker) await(ctx context.Context) error {
	if w.habit.ShouldSpin() {
		for spin := (progress.Spin{}); !spin.Expired(&w.habit); {
			if moved, err := w.pass(); moved || err != nil {
				w.habit.Won()
				return err
			}
		}
		w.habit.Lost()
	}
	if w.endBurst() >= burst {
		for range naps {
			w.waker.Nap(w.source(), nap)
			if moved, err := w.pass(); moved || err != nil {
				return err
			}
		}
	}
	if err := w.lane.cq.Arm(verbs.ArmNext); err != nil {
		return err
	}
	if moved, err := w.pass(); moved || err != nil {
		return err
	}
	if ctx.Err() == nil { // a nap may have taken the relay's last word
		w.waker.Wait(w.source())
	}
	return nil
}

// endBurst returns the number of datagrams since the last call.
func (w *worker) endBurst() uint64 {
	before := w.datagrams
	w.datagrams = w.counters[RxDatagrams].Load() + w.counters[TxDatagrams].Load()
	return w.datagrams - before
}

// source returns the queue's file, or nil while no batch could take a packet from it.
func (w *worker) source() *sys.PacketFile {
	if len(w.free) == 0 {
		return nil
	}
	return w.tun.Source()
}

func (w *worker) count(c Counter, n int) { w.counters[c].Add(uint64(n)) }

// report is safe for concurrent use.
func (w *worker) report() QueueReport {
	r := QueueReport{Core: w.core, QPN: w.lane.qp.Number(), Counters: make(map[string]uint64, Counters)}
	for c := range Counters {
		r.Counters[c.String()] = w.counters[c].Load()
	}
	return r
}
