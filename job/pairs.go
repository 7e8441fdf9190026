package job

import (
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/darter-rdma/darter"
)

// maxCalling is how many pairs a rank connects, or closes, at once.
const maxCalling = 64

// pairs has the connections to other ranks. A rank that hasn't been used has no entry.
type pairs struct {
	job     *Job
	calling chan struct{} // a place for each call of this rank's

	mu       sync.RWMutex
	peers    map[int]*darter.Peer
	ranks    map[*darter.Peer]int // from before the first message can come
	attempts map[int]*attempt     // that are under way, or have timed out
	expected []*expectation
	closed   bool
	closing  chan struct{} // if Finish has begun to close the peers; closed when it has

	undelivered error // set before closing is closed
}

// An attempt is a try at connecting a pair.
type attempt struct {
	rank     int
	answered bool // it goes by the other rank's call
	done     chan struct{}
	peer     *darter.Peer
	err      error
}

func newPairs(j *Job) *pairs {
	return &pairs{
		job: j, calling: make(chan struct{}, maxCalling),
		peers: make(map[int]*darter.Peer), ranks: make(map[*darter.Peer]int), attempts: make(map[int]*attempt),
	}
}

func (p *pairs) get(ctx context.Context, rank int) (*darter.Peer, error) {
	p.mu.RLock()
	peer, a := p.peers[rank], p.attempts[rank]
	p.mu.RUnlock()
	if peer != nil {
		return peer, nil
	}
	bound, cancel := p.job.within(ctx)
	defer cancel()
	if a == nil {
		select {
		case p.calling <- struct{}{}:
			if peer, a = p.begin(rank); peer != nil {
				return peer, nil
			} else if a == nil {
				return nil, errClosed
			}
		case <-bound.Done():
			return nil, context.Cause(bound)
		}
	}
	select {
	case <-a.done:
		return a.peer, a.err
	case <-bound.Done():
		return nil, context.Cause(bound)
	}
}

// begin takes a place in calling over, and calls a rank unless that has been done meanwhile.
// It returns nothing if the job is closed.
func (p *pairs) begin(rank int) (*darter.Peer, *attempt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if peer, a := p.peers[rank], p.attempts[rank]; peer != nil || a != nil || p.closed {
		<-p.calling
		return peer, a
	}
	a := p.newAttempt(rank)
	p.job.tasks.Go(func() { p.call(a) })
	return nil, a
}

func (p *pairs) newAttempt(rank int) *attempt {
	p.attempts[rank] = &attempt{rank: rank, done: make(chan struct{})}
	return p.attempts[rank]
}

// name makes a peer known to rankOf.
func (p *pairs) name(peer *darter.Peer, rank int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ranks[peer] = rank
}

func (p *pairs) rankOf(peer *darter.Peer) (rank int, ok bool) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	rank, ok = p.ranks[peer]
	return rank, ok
}

// settle ends an attempt. It closes the peer, if there is one, unless that becomes the pair's.
func (p *pairs) settle(a *attempt, peer *darter.Peer, err error) {
	p.mu.Lock()
	if a.err != nil && err == nil && p.peers[a.rank] == nil {
		// A call that crossed this one has failed first. The other end has kept this peer all the same.
		if rank := a.rank; p.attempts[rank] != nil {
			a = p.attempts[rank]
		} else {
			a = p.newAttempt(rank)
		}
	}
	switch {
	case a.peer != nil || a.err != nil:
	case p.closed:
		a.err = errClosed
		close(a.done)
	case err != nil:
		a.err = err
		// Only a time-out is remembered, since it is slow to find again.
		if !errors.Is(err, darter.ErrTimeout) && !errors.Is(err, context.DeadlineExceeded) {
			delete(p.attempts, a.rank)
		}
		close(a.done)
	default:
		a.peer, p.peers[a.rank] = peer, peer
		delete(p.attempts, a.rank)
		close(a.done)
	}
	spare := peer != nil && peer != a.peer
	p.mu.Unlock()
	if spare {
		_ = peer.Close() // the attempt's error says more
	}
}

// disconnected returns the errors of the peers that have ended other than by this rank's wish, by rank.
func (p *pairs) disconnected() map[int]error {
	p.mu.RLock()
	peers := maps.Clone(p.peers)
	p.mu.RUnlock()
	errs := make(map[int]error)
	for rank, peer := range peers {
		if err := peer.Err(); errors.Is(err, darter.ErrDisconnected) {
			errs[rank] = err
		}
	}
	return errs
}

// seal refuses new peers, and leaves the present ones to the node. It returns close's channel, if there is one.
func (p *pairs) seal() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.peers, p.closed = nil, true
	return p.closing
}

// close refuses new peers, and closes the present ones in the background. The channel says when that is done.
func (p *pairs) close() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closing == nil {
		peers := p.peers
		p.peers, p.closed, p.closing = nil, true, make(chan struct{})
		go func() {
			p.undelivered = closeAll(peers)
			close(p.closing)
		}()
	}
	return p.closing
}

func closeAll(peers map[int]*darter.Peer) (undelivered error) {
	places := make(chan error, maxCalling)
	for range maxCalling {
		places <- nil
	}
	for _, peer := range peers {
		undelivered = errors.Join(undelivered, <-places)
		go func() { places <- peer.Close() }()
	}
	for range maxCalling {
		undelivered = errors.Join(undelivered, <-places)
	}
	return undelivered
}
