package main

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// crowdSize is how many goroutines send at once. As many receive.
const crowdSize = 64

// A lane carries one goroutine's messages, in order, on a connection that all share.
// Its calls block.
type lane interface {
	send([]byte) error
	receive([]byte) (length int, _ error)
}

// A crowd is the workload in which every lane sends as fast as it can. An empty
// message closes a lane's round, and the responder answers it.
type crowd struct {
	spec
	lanes   []lane
	buffers [][]byte
}

func newCrowd(s spec, lanes []lane) crowd {
	const apart = 128 // so that no two buffers share a cache line
	c := crowd{spec: s, lanes: lanes}
	for range lanes {
		c.buffers = append(c.buffers, make([]byte, s.size, s.size+apart))
	}
	return c
}

// ofLane gives each lane a filling of its own, so that a message in the wrong one shows.
func (p filling) ofLane(i int) filling { return p*crowdSize + filling(i) }

func (c crowd) prepare(r round) {
	for i, buf := range c.buffers {
		if c.respond {
			clear(buf)
		} else {
			r.filling.ofLane(i).fill(buf)
		}
	}
}

func (c crowd) verify(r round) error {
	var err error
	for i, buf := range c.buffers {
		err = errors.Join(err, r.filling.ofLane(i).check(buf))
	}
	return err
}

func (c crowd) play(r round) (tally, error) {
	type outcome struct {
		count int
		err   error
	}
	outcomes := make(chan outcome, len(c.lanes))
	var over atomic.Bool
	start := time.Now()
	defer time.AfterFunc(r.duration, func() { over.Store(true) }).Stop()
	for i, l := range c.lanes {
		go func() {
			var o outcome
			if c.respond {
				o.count, o.err = receiveAll(l, c.buffers[i])
			} else {
				o.count, o.err = sendUntil(&over, l, c.buffers[i])
			}
			outcomes <- o
		}()
	}
	var count int
	for range c.lanes {
		o := <-outcomes
		if o.err != nil {
			return tally{}, o.err
		}
		count += o.count
	}
	return tally{count: count, elapsed: time.Since(start)}, nil
}

func sendUntil(over *atomic.Bool, l lane, buf []byte) (count int, err error) {
	for ; count == 0 || !over.Load(); count++ {
		if err := l.send(buf); err != nil {
			return 0, err
		}
	}
	if err = l.send(nil); err == nil {
		_, err = l.receive(nil)
	}
	return count, err
}

func receiveAll(l lane, buf []byte) (int, error) {
	for count := 0; ; count++ {
		switch n, err := l.receive(buf); {
		case err != nil:
			return 0, err
		case n == 0:
			return count, l.send(nil)
		case n != len(buf):
			return 0, fmt.Errorf("%w: a message has %d bytes, not %d", errMismatch, n, len(buf))
		}
	}
}
