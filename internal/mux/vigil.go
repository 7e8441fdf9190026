package mux

import (
	"fmt"
	"time"

	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

// A vigil finds silent peers, and wakes no line for that. It goes round them a few at a time, so that the
// pings are spread out. It counts its rounds instead of the time, so that a process that was frozen itself
// blames nobody.
type vigil struct {
	round      []*Line
	cursor     int
	left       time.Duration // of the round, which lines that come and go mustn't stretch
	nextPatrol time.Duration // zero without lines
}

const (
	roundsPerTimeout = 8
	// From roundsToPing on, a silent peer is asked in each round.
	roundsToPing   = 3
	linesPerPatrol = 32
)

func (x *Exchange) watch(l *Line) {
	if l.place, x.round = int32(len(x.round)), append(x.round, l); x.nextPatrol == 0 {
		x.nextPatrol, x.left = x.config.Now()+x.config.Timeout/roundsPerTimeout, 0
	}
}

// unwatch gives no line a second visit in this round.
func (x *Exchange) unwatch(l *Line) {
	move := func(from, to int) {
		x.round[to] = x.round[from]
		x.round[to].place = int32(to)
	}
	gap, last := int(l.place), len(x.round)-1
	if gap < x.cursor {
		x.cursor--
		move(x.cursor, gap)
		gap = x.cursor
	}
	if gap < last {
		move(last, gap)
	}
	if x.round[last], x.round = nil, x.round[:last]; last == 0 {
		x.round, x.nextPatrol = nil, 0
	}
}

func (x *Exchange) patrol(now time.Duration) {
	if x.nextPatrol == 0 || now < x.nextPatrol {
		return
	}
	if x.cursor == len(x.round) && x.left == 0 {
		x.cursor, x.left = 0, x.config.Timeout/roundsPerTimeout
	}
	visited, pause := x.round[x.cursor:], x.left
	if len(visited) > linesPerPatrol {
		visited, pause = visited[:linesPerPatrol], x.left/time.Duration(len(visited))*linesPerPatrol
	}
	x.cursor, x.left = x.cursor+len(visited), x.left-pause
	// A timer is always a little late, which many patrols would add up.
	x.nextPatrol = max(x.nextPatrol+pause, now+pause/2)
	for _, l := range visited {
		if l.err == nil && !l.aside {
			l.inspect()
		}
	}
}

func (l *Line) inspect() {
	const last = roundsPerTimeout - 1 // the silence began up to a round earlier
	a, timeout := l.activity, l.exchange.config.Timeout
	if a != nil {
		if a.stalled++; a.machine.Outstanding() == 0 || a.machine.Progress() != a.progress {
			a.stalled, a.progress = 0, a.machine.Progress()
		}
	}
	switch l.silent++; {
	case l.silent > last:
		l.giveUp(fmt.Sprintf("it was silent for %v; its process may have ended or be stopped, or its host be down", timeout))
	case a != nil && a.stalled > roundsPerTimeout:
		l.giveUp(fmt.Sprintf("it took nothing for %v; the path may drop packets with a payload of %d bytes, so check the MTU of every hop", timeout, l.mtu))
	case l.silent >= roundsToPing:
		l.ends.Tell(wire.Ping, nil)
	}
}

func (l *Line) giveUp(reason string) {
	l.leave(&verbs.QPError{Status: verbs.StatusRetryExceeded, Reason: reason})
}
