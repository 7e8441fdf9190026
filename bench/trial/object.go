package main

import (
	"fmt"
	"time"
)

// The workload object sends a value with many slices, one value after another. With
// --memory alloc the receiver has its memory beforehand, and with heap each value is new.
const (
	objectSlices = 64
	largeMember  = 32 << 10 // a smaller slice travels with the shape, and takes no supplied memory
)

// A value that is Last has no payload, and ends a round. The receiver answers it with another.
type value struct {
	Slices [][]byte
	Last   bool
}

// A courier carries values.
type courier interface {
	send(*value) error
	receive(*value) error
}

// A shipper is either side of the workload.
type shipper struct {
	spec
	courier
	own      [][]byte // the source, or else the memory to receive in, if any
	received value
}

// newShipper takes the slices from memory, or if that is nil from the heap.
func newShipper(s spec, c courier, memory []byte) *shipper {
	own, size := &shipper{spec: s, courier: c}, s.size/objectSlices
	for i := 0; i < objectSlices && (!s.respond || s.memory == alloc); i++ {
		if memory == nil {
			own.own = append(own.own, make([]byte, size))
		} else {
			own.own = append(own.own, memory[i*size:][:size:size])
		}
	}
	return own
}

func (r round) ofSlice(i int) filling { return r.filling*objectSlices + filling(i) }

func (s *shipper) prepare(r round) {
	s.received = value{}
	for i, slice := range s.own {
		if s.respond {
			clear(slice)
		} else {
			r.ofSlice(i).fill(slice)
		}
	}
}

func (s *shipper) verify(r round) error {
	if !s.respond {
		return nil
	}
	if n := len(s.received.Slices); n != objectSlices {
		return fmt.Errorf("%w: the value has %d slices, not %d", errMismatch, n, objectSlices)
	}
	for i, slice := range s.received.Slices {
		if len(slice) != s.size/objectSlices {
			return fmt.Errorf("%w: slice %d has %d bytes", errMismatch, i, len(slice))
		}
		if s.memory == alloc && len(slice) >= largeMember && &slice[0] != &s.own[i][0] {
			return fmt.Errorf("%w: slice %d isn't in the memory that was there for it", errMismatch, i)
		}
		if err := r.ofSlice(i).check(slice); err != nil {
			return fmt.Errorf("%w, in slice %d", err, i)
		}
	}
	return nil
}

func (s *shipper) play(r round) (tally, error) {
	if s.respond {
		return s.collect()
	}
	count, start := 0, time.Now()
	for ; count == 0 || time.Since(start) < r.duration; count++ {
		if err := s.send(&value{Slices: s.own}); err != nil {
			return tally{}, err
		}
	}
	if err := s.send(&value{Last: true}); err != nil {
		return tally{}, err
	}
	err := s.receive(new(value))
	return tally{count: count, elapsed: time.Since(start)}, err
}

func (s *shipper) collect() (tally, error) {
	for count := 0; ; count++ {
		next := value{Slices: s.own} // gob decodes into the slices that it finds
		if err := s.receive(&next); err != nil {
			return tally{}, err
		}
		if next.Last {
			return tally{count: count}, s.send(&value{Last: true})
		}
		s.received = next
	}
}
