package main

import (
	"fmt"
	"io"
	"net"
	"time"
)

// streamOver returns the workload stream: the same loops on any net.Conn. A zero
// in place of a payload closes a round, and the responder answers it.
func streamOver(dial func(spec, string) (net.Conn, error), listen func(spec) (net.Listener, error), open func(spec, net.Conn) (side, error)) contender {
	return contender{
		initiate: func(s spec, address string) (side, error) {
			conn, err := dial(s, address)
			if err != nil {
				return nil, err
			}
			return open(s, conn)
		},
		respond: func(s spec, announce func(string)) (side, error) {
			listener, err := listen(s)
			if err != nil {
				return nil, err
			}
			announce(listener.Addr().String())
			conn, err := listener.Accept()
			if err != nil {
				return nil, err
			}
			return open(s, conn)
		},
	}
}

type stream struct {
	spec
	conn                io.ReadWriter
	source, destination []byte
}

func newStream(s spec, conn net.Conn) (side, error) { return streamOn(s, conn), nil }

func streamOn(s spec, conn io.ReadWriter) stream {
	return stream{s, conn, make([]byte, s.size), make([]byte, s.size)}
}

func (s stream) prepare(r round) {
	r.filling.fill(s.source)
	clear(s.destination)
}

func (s stream) verify(r round) error {
	if !s.respond && s.mode == rate {
		return nil // nothing comes back
	}
	return r.filling.check(s.destination)
}

func (s stream) play(r round) (tally, error) {
	switch {
	case s.respond:
		return s.answer(r)
	case s.mode == latency:
		return s.ping(r)
	}
	return s.pour(r)
}

// maxTrips is how many round trips are timed at most.
const maxTrips = 1 << 21

func (s stream) ping(r round) (tally, error) {
	trips := make([]time.Duration, 0, maxTrips)
	start := time.Now()
	for last := time.Duration(0); last < r.duration && len(trips) < maxTrips; {
		if _, err := s.conn.Write(s.source); err != nil {
			return tally{}, err
		}
		if _, err := io.ReadFull(s.conn, s.destination); err != nil {
			return tally{}, err
		}
		now := time.Since(start)
		trips, last = append(trips, now-last), now
	}
	return tally{count: len(trips), trips: trips}, s.closeRound()
}

func (s stream) pour(r round) (tally, error) {
	count, stride := 0, clockStride(s.size)
	start := time.Now()
	for ; count == 0 || time.Since(start) < r.duration; count += stride {
		for range stride {
			if _, err := s.conn.Write(s.source); err != nil {
				return tally{}, err
			}
		}
	}
	err := s.closeRound()
	return tally{count: count, elapsed: time.Since(start)}, err
}

// clockStride returns how many writes go between two looks at the clock.
func clockStride(size int) int { return min(256, maxSize/size) }

func (s stream) closeRound() error {
	zero := []byte{0}
	if _, err := s.conn.Write(zero); err != nil {
		return err
	}
	_, err := io.ReadFull(s.conn, zero)
	return err
}

// answer reads one payload at a time, and in a ping-pong sends one back.
func (s stream) answer(r round) (tally, error) {
	first, pong := r.filling.byteAt(0), s.mode == latency
	for count := 0; ; count++ {
		n, err := s.conn.Read(s.destination)
		if err != nil {
			return tally{}, err
		}
		if got := s.destination[0]; got != first {
			if got != 0 || n != 1 {
				return tally{}, fmt.Errorf("%w: payload %d starts with %#02x, not %#02x", errMismatch, count, got, first)
			}
			s.destination[0] = first // as the last payload had it
			_, err := s.conn.Write([]byte{0})
			return tally{count: count}, err
		}
		if _, err := io.ReadFull(s.conn, s.destination[n:]); err != nil {
			return tally{}, err
		}
		if pong {
			if _, err := s.conn.Write(s.source); err != nil {
				return tally{}, err
			}
		}
	}
}
