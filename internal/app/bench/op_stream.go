package bench

import (
	"fmt"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/sys"
)

// closingByte ends a round of a stream: no payload of the round starts with it.
// The responder answers it with a byte.
func (r round) closingByte() byte { return ^r.filling(initiator).byteAt(0) }

func (c *conduit) ping(r round) (tally, error) {
	stream, source, destination := c.stream, c.source, c.destination

	var count uint64
	clock := c.startWatch(r)
	for more := true; more; count++ {
		if _, err := stream.Write(source); err != nil {
			return tally{}, err
		}
		if err := readFull(stream, destination); err != nil {
			return tally{}, err
		}
		more = clock.lap()
	}
	return clock.stop(count), c.exchange(r.closingByte())
}

func (c *conduit) pour(r round) (tally, error) {
	stream, source, stride := c.stream, c.source, c.clockStride()
	if r.Duration == 0 {
		stride = 1
	}

	var count uint64
	start := sys.Elapsed()
	for ; count == 0 || sys.Elapsed()-start < r.Duration; count += stride {
		for range stride {
			if _, err := stream.Write(source); err != nil {
				return tally{}, err
			}
		}
	}
	err := c.exchange(r.closingByte())
	return tally{count: count, elapsed: sys.Elapsed() - start}, err
}

// respond reads one payload at a time, and in a ping-pong answers each.
func (c *conduit) respond(r round) (tally, error) {
	stream, source, destination, answer := c.stream, c.source, c.destination, c.Mode == Latency
	first := r.filling(initiator).byteAt(0)

	for count := uint64(0); ; count++ {
		n, err := stream.Read(destination)
		if err != nil {
			return tally{}, err
		}
		if got := destination[0]; got != first {
			if got != r.closingByte() || n != 1 {
				return tally{}, fmt.Errorf("%w: payload %d starts with %#02x, not %#02x", errMismatch, count, got, first)
			}
			destination[0] = first // as the last payload had it
			_, err := stream.Write([]byte{0})
			return tally{count: count}, err
		}
		if err := readFull(stream, destination[n:]); err != nil {
			return tally{}, err
		}
		if answer {
			if _, err := stream.Write(source); err != nil {
				return tally{}, err
			}
		}
	}
}

// readFull is io.ReadFull without the interface.
func readFull(stream *darter.Stream, buf []byte) error {
	for len(buf) > 0 {
		n, err := stream.Read(buf)
		if err != nil {
			return err
		}
		buf = buf[n:]
	}
	return nil
}
