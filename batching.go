package darter

import (
	"runtime"

	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/wire/message"
)

// batching lets goroutines that send in a loop share system calls. One of them stages its message
// and yields, and flushes when it comes back. Until then the others only stage theirs. A sender
// that finds no company stops trying, as a spinner does.
type batching struct {
	streak  int  // sends since anybody last waited
	leading bool // a goroutine has yielded, and will flush
	staged  int  // messages that wait for it
	joined  bool // some were not its own
	company progress.Habit
}

const (
	// minStreak keeps a request that awaits an answer from being held back.
	minStreak = 4
	// maxStaged is how many messages are worth a system call in any case.
	maxStaged = 256
)

func (p *Peer) shouldBatch() bool {
	p.streak++
	return p.streak > minStreak && (p.leading || p.company.ShouldSpin())
}

// sendBatched lets go of the link, unless the channel has no room.
func (p *Peer) sendBatched(tag uint64, buf []byte) bool {
	if !p.channel.Send(message.Tagged, tag, buf, true) {
		return false
	}
	p.spend(len(buf), cost(len(buf)))
	p.staged++
	if p.joined = p.leading; !p.leading {
		p.lead()
	} else if p.staged < maxStaged && !p.link.Unsettled {
		p.link.Unlock()
		return true
	}
	p.flushStaged()
	p.link.Release()
	return true
}

func (p *Peer) lead() {
	p.leading = true
	p.link.Unlock()
	runtime.Gosched()
	p.lock()
	if p.leading = false; p.joined {
		p.company.Won()
	} else {
		p.company.Lost()
	}
}

func (p *Peer) flushStaged() {
	p.staged = 0
	p.channel.Flush()
}

func (p *Peer) stopBatching() {
	if p.streak = 0; p.staged > 0 {
		p.flushStaged()
	}
}
