//go:build unix && (!linux || portableio)

package sys

import (
	"math"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Poller watches sockets, each for one event at a time. It is safe for concurrent use, but no call
// other than Run may overlap Close.
//
// This one needs only Go's poller and poll(2). Each socket costs it a descriptor and two goroutines.
type Poller struct {
	alarm    *time.Timer
	news     chan struct{} // has a token after every addition to ready
	closed   chan struct{}
	draining sync.Mutex // held by Run

	mu      sync.Mutex
	watches map[*Socket]*watch
	ready   []int32 // at most one for each arming
}

// A watch is a socket in a poller.
type watch struct {
	file    *os.File // a duplicate, in Go's poller
	token   int32
	wanted  Interest // guarded by the poller's lock
	lookout map[Interest]chan struct{}
	tasks   sync.WaitGroup
}

// NewPoller returns a poller, which the caller must close.
func NewPoller() (*Poller, error) {
	p := &Poller{news: make(chan struct{}, 1), closed: make(chan struct{}), watches: make(map[*Socket]*watch)}
	p.alarm = time.AfterFunc(math.MaxInt64, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.report(AlarmToken)
	})
	return p, nil
}

// SetAlarm asks for one event after a delay, in place of any earlier request.
func (p *Poller) SetAlarm(delay time.Duration) { p.alarm.Reset(delay) }

// Add enters a socket, armed for input. Its events carry token.
func (p *Poller) Add(s *Socket, token int32) error {
	fd, err := duplicate(s.fd)
	if err != nil {
		return err
	}
	w := &watch{file: os.NewFile(uintptr(fd), "socket"), token: token, lookout: make(map[Interest]chan struct{})}
	for _, condition := range []Interest{Readable, Writable} {
		armed := make(chan struct{}, 1)
		w.lookout[condition] = armed
		w.tasks.Go(func() { p.keepWatch(w, condition, armed) })
	}
	p.mu.Lock()
	p.watches[s] = w
	p.mu.Unlock()
	p.Arm(s, token, Readable)
	return nil
}

// keepWatch waits for a condition, once for each arming.
func (p *Poller) keepWatch(w *watch, condition Interest, armed <-chan struct{}) {
	raw, _ := w.file.SyscallConn() // it fails only for a nil file
	await := raw.Read
	if condition == Writable {
		await = raw.Write
	}
	// Go's poller tells only of changes, so the state is asked for.
	query := make([]unix.PollFd, 1)
	holds := func(fd uintptr) bool {
		query[0] = unix.PollFd{Fd: int32(fd), Events: int16(condition)}
		n, _ := unix.Poll(query, 0)
		return n != 0 // after an error, a needless event is better than none
	}
	for range armed {
		_ = await(holds) // likewise
		p.mu.Lock()
		if w.wanted&condition != 0 {
			w.wanted = 0
			p.report(w.token)
		}
		p.mu.Unlock()
	}
}

// report queues an event. The caller holds p.mu.
func (p *Poller) report(token int32) {
	p.ready = append(p.ready, token)
	nudge(p.news)
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Arm asks for one event when the socket meets the interest.
func (p *Poller) Arm(s *Socket, _ int32, interest Interest) (ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.watches[s]
	w.wanted = interest
	for condition, armed := range w.lookout {
		if interest&condition != 0 {
			nudge(armed)
		}
	}
	return true
}

// Withdraw does nothing: here a socket that isn't armed costs nothing.
func (*Poller) Withdraw(*Socket) {}

// Remove takes a socket out. An event that it has had may still be returned.
func (p *Poller) Remove(s *Socket) {
	p.mu.Lock()
	w := p.watches[s]
	w.wanted = 0
	delete(p.watches, s)
	p.mu.Unlock()
	for _, armed := range w.lookout {
		close(armed)
	}
	_ = w.file.Close() // it is only a duplicate
	w.tasks.Wait()
}

// Ready returns the tokens of sockets that have an event, in buf, without waiting.
func (p *Poller) Ready(buf *[PollBatch]int32) []int32 {
	p.mu.Lock()
	n := copy(buf[:], p.ready)
	p.ready = p.ready[:copy(p.ready, p.ready[n:])]
	p.mu.Unlock()
	if n == 0 {
		runtime.Gosched() // the caller may have the only processor
	}
	return buf[:n]
}

// Run calls drain whenever there are new events, until the poller is closed.
func (p *Poller) Run(drain func()) {
	p.draining.Lock()
	defer p.draining.Unlock()
	for {
		select {
		case <-p.news:
			drain()
		case <-p.closed:
			return
		}
	}
}

// Close waits for a drain under way, ends Run and releases the poller.
func (p *Poller) Close() error {
	close(p.closed)
	p.draining.Lock()
	defer p.draining.Unlock()
	p.alarm.Stop()
	for s := range p.watches {
		p.Remove(s)
	}
	return nil
}
