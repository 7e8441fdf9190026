package soak

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A pace keeps a member to its share of the processor, and notices when it is starved of that.
type pace struct {
	mu     sync.Mutex
	credit time.Duration // of processor time
	lap    instant       // when the present one began
	stalls []span
}

// A lap is several short sleeps. One that takes twice its time is a stall.
const (
	tick        = 50 * time.Millisecond
	ticksPerLap = int(harmless / tick)
)

func processorTime() time.Duration {
	var clock unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &clock) // which Linux always has
	return time.Duration(clock.Nano())
}

func (p *pace) run(ctx context.Context, cores float64) {
	allowance := time.Duration(cores * float64(tick))
	for ticks, used := 0, processorTime(); ctx.Err() == nil; ticks++ {
		before := used
		used = processorTime()
		p.mu.Lock()
		p.credit = min(p.credit+allowance-(used-before), 4*allowance)
		if ticks%ticksPerLap == 0 {
			p.noteStall()
			p.lap = now()
		}
		p.mu.Unlock()
		time.Sleep(tick)
	}
}

func (p *pace) noteStall() {
	if p.lap != 0 && now()-p.lap > 2*harmless {
		p.stalls = append(p.stalls, span{p.lap, now()})
	}
}

func (p *pace) takeStalls() (stalls []span) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.noteStall()
	stalls, p.stalls = p.stalls, nil
	return stalls
}

func (p *pace) balance() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.credit
}
