package darter

import "github.com/darter-rdma/darter/internal/channel"

// HoldAcknowledgements has the peer's requests seem outstanding until release, as when the transport's
// acknowledgements are late or lost.
func (p *Peer) HoldAcknowledgements() (release func()) {
	p.lock()
	defer p.unlock()
	actual := p.channel
	p.channel = unacknowledged{actual, p.succeeded}
	return func() {
		p.lock()
		defer p.unlock()
		p.channel, p.link.Unsettled = actual, true
	}
}

type unacknowledged struct {
	channel.Channel
	succeeded uint64
}

func (u unacknowledged) Status() (succeeded uint64, idle bool, err error) {
	_, _, err = u.Channel.Status()
	return u.succeeded, false, err
}

// HasEarlyAnswer reports whether the answer to a loan waits for the acknowledgement of a chunk.
func (p *Peer) HasEarlyAnswer() bool {
	p.lock()
	defer p.unlock()
	for _, o := range p.offers {
		if o.copied != nil && o.copied.early != nil {
			return true
		}
	}
	return false
}
