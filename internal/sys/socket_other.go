//go:build !linux

package sys

// Retransmitting reports whether TCP is known to be repeating a segment in vain. Only Linux is asked.
func (*Socket) Retransmitting() (segmentSize int, stuck bool) { return 0, false }

// Await has the next poll come at once, since only Linux has pollers that read signs.
func (s *Signs) Await(*Socket, Interest) { s.Busy = true }
