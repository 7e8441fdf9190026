package sys

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/windows"
)

// A Poller watches sockets, each for one event at a time, so that a socket that
// nobody has armed wakes nobody. It is safe for concurrent use, but no call other
// than Run may overlap Close.
type Poller struct {
	afd, port windows.Handle
	alarm     *time.Timer
	running   sync.Mutex  // held by Run
	closed    atomic.Bool // set under mu

	mu       sync.Mutex
	watches  map[*Socket]*watch
	requests map[*windows.Overlapped]*watch // also of removed sockets, until AFD has let go
	ready    []int32                        // at most one for each arming
}

// A watch is a socket in a poller, whose lock guards it. It has one request at a time, since AFD
// confuses several for one socket.
type watch struct {
	request pollRequest
	socket  windows.Handle
	token   int32
	wanted  Interest // zero unless it is armed
	asked   Interest // zero unless the request is under way
	removed bool
}

// NewPoller returns a poller, which the caller must close.
func NewPoller() (*Poller, error) {
	afd, port, err := openAFD()
	if err != nil {
		return nil, err
	}
	p := &Poller{afd: afd, port: port, watches: make(map[*Socket]*watch), requests: make(map[*windows.Overlapped]*watch)}
	p.alarm = time.AfterFunc(math.MaxInt64, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !p.closed.Load() {
			p.post(nil)
		}
	})
	return p, nil
}

// post makes up the completion of a request, or for nil that of the alarm.
func (p *Poller) post(overlapped *windows.Overlapped) {
	_ = windows.PostQueuedCompletionStatus(p.port, 0, 0, overlapped) // the port is open
}

// SetAlarm asks for one event after a delay, in place of any earlier request.
func (p *Poller) SetAlarm(delay time.Duration) { p.alarm.Reset(delay) }

// Add enters a socket, armed for input. Its events carry token.
func (p *Poller) Add(s *Socket, token int32) error {
	base, err := baseSocket(s.fd.handle)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	w := &watch{socket: base, token: token, wanted: Readable, asked: Readable}
	if err := w.request.submit(p.afd, base, Readable); err != nil {
		return err
	}
	p.watches[s], p.requests[&w.request.overlapped] = w, w
	return nil
}

// Arm asks for one event when the socket meets the interest.
func (p *Poller) Arm(s *Socket, _ int32, interest Interest) (ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.watches[s]
	if w.wanted = interest; w.asked == 0 {
		p.ask(w)
	} else if interest&^w.asked != 0 {
		w.request.cancel(p.afd) // complete asks anew
	}
	return true
}

// Withdraw does nothing: here a socket that isn't armed costs nothing.
func (*Poller) Withdraw(*Socket) {}

func (p *Poller) ask(w *watch) {
	if w.asked = w.wanted; w.request.submit(p.afd, w.socket, w.asked) != nil {
		p.post(&w.request.overlapped) // a needless event is better than none
	}
}

// Remove takes a socket out. An event that it has had may still be returned.
func (p *Poller) Remove(s *Socket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.watches[s]
	delete(p.watches, s)
	if w.removed = true; w.asked != 0 {
		w.request.cancel(p.afd)
	} else {
		delete(p.requests, &w.request.overlapped)
	}
}

// collect turns a batch of completions into events, and waits so long for the first.
func (p *Poller) collect(milliseconds uint32) {
	var buf [PollBatch]completion
	completions := takeCompletions(p.port, buf[:], milliseconds)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range completions {
		if c.overlapped == nil {
			p.ready = append(p.ready, AlarmToken)
		} else {
			p.complete(p.requests[c.overlapped])
		}
	}
}

func (p *Poller) complete(w *watch) {
	switch w.asked = 0; {
	case w.removed:
		delete(p.requests, &w.request.overlapped)
	case w.request.cancelled():
		p.ask(w)
	default:
		w.wanted, p.ready = 0, append(p.ready, w.token)
	}
}

// Ready returns the tokens of sockets that have an event, in buf, without waiting.
func (p *Poller) Ready(buf *[PollBatch]int32) []int32 {
	n := p.take(buf)
	if n == 0 {
		p.collect(0)
		n = p.take(buf)
	}
	return buf[:n]
}

func (p *Poller) take(buf *[PollBatch]int32) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := copy(buf[:], p.ready)
	p.ready = p.ready[:copy(p.ready, p.ready[n:])]
	return n
}

// Run calls drain whenever there are new events, until the poller is closed. It keeps a thread.
func (p *Poller) Run(drain func()) {
	p.running.Lock()
	defer p.running.Unlock()
	for !p.closed.Load() {
		p.collect(windows.INFINITE)
		drain()
	}
}

// Close waits for a drain under way, ends Run and releases the poller.
func (p *Poller) Close() error {
	p.mu.Lock()
	p.closed.Store(true)
	p.post(nil)
	p.mu.Unlock()
	p.running.Lock()
	defer p.running.Unlock()
	p.alarm.Stop()
	for s := range p.watches {
		p.Remove(s)
	}
	for len(p.requests) > 0 { // the kernel writes to each as it completes
		p.collect(windows.INFINITE)
	}
	return errors.Join(windows.CloseHandle(p.afd), windows.CloseHandle(p.port))
}
