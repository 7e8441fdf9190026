package cm

import (
	"math"
	"time"

	"github.com/darter-rdma/darter/internal/agenda"
	wire "github.com/darter-rdma/darter/internal/wire/cm"
)

// A message is repeated after about firstRetry, and then half as often each time, down to once in lastRetry.
const (
	firstRetry = 20 * time.Millisecond
	lastRetry  = time.Second
)

// A timer runs while a connection waits for an answer.
type timer[O any] struct {
	alarm                      agenda.Timer[Conn[O]]
	giveUp, interval, patience time.Duration
}

// Deadline returns when Tick is next due, if ever. Any other call may change it.
func (m *Manager[O]) Deadline() (time.Duration, bool) { return m.timers.Next() }

// Tick repeats the messages whose answers are overdue, or gives up on them.
func (m *Manager[O]) Tick(now time.Duration) {
	m.setTime(now)
	for c := m.timers.Overdue(now); c != nil; c = m.timers.Overdue(now) {
		if c.giveUp <= now {
			m.abandon(c, Ending{Cause: Silent})
			continue
		}
		c.interval = min(2*c.interval, lastRetry)
		if m.schedule(c, c.interval); c.state == dialling {
			m.askAgain(c)
		} else {
			m.tell(c, c.last)
		}
	}
}

// await starts the timer.
func (m *Manager[O]) await(c *Conn[O], patience time.Duration) {
	c.interval, c.patience, c.giveUp = firstRetry, patience, later(m.now, patience)
	m.schedule(c, firstRetry)
}

// schedule sets the timer to about d, with jitter so that a crowd doesn't return in step.
func (m *Manager[O]) schedule(c *Conn[O], d time.Duration) {
	m.timers.Set(&c.alarm, c, min(m.now+d*3/4+time.Duration(m.random.Int64N(int64(d/2))), c.giveUp))
}

func (m *Manager[O]) stopTimer(c *Conn[O]) { m.timers.Stop(&c.alarm) }

// onMRA gives the peer the time that it asks for. The message is still repeated now and then, since a
// REJ can be lost, and a peer can die.
func (m *Manager[O]) onMRA(a *arrival) {
	c := m.connOf(a)
	if a.Subject == wire.AboutREQ {
		if c = m.dialOf(a, a.RemoteID); c != nil {
			c.pending = true
			c.choose(doorOf(a.Transaction))
		}
	} else if c != nil && c.state != replied {
		c = nil
	}
	if c != nil {
		delay := a.Delay.Duration()
		c.giveUp = max(c.giveUp, later(m.now+delay, c.patience))
		m.schedule(c, max(c.interval, min(delay, lastRetry)))
	}
}

// later returns t+d, or the end of time if that is sooner.
func later(t, d time.Duration) time.Duration { return t + min(d, math.MaxInt64-max(t, 0)) }
