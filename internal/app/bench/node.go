package bench

import (
	"errors"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/app/transport"
)

// A nodeSide is a side on the package darter. Closing its node closes all else.
type nodeSide struct {
	side
	node                            *transport.Node
	sourceRegion, destinationRegion *darter.Region // nil for Heap
}

// open opens the node, and makes the two buffers of size bytes.
func (s *nodeSide) open(size int) (err error) {
	if s.node, err = transport.OpenNode(transport.Device{Transport: s.Transport}, s.token[:]); err != nil {
		return unusableError{err}
	}
	if s.Memory == Heap {
		s.source, s.destination = heapBuffer(size), heapBuffer(size)
		return nil
	}
	if s.sourceRegion, err = s.node.Alloc(size); err == nil {
		s.destinationRegion, err = s.node.Alloc(size)
	}
	if err != nil {
		return errors.Join(unusableAtLimit(err), s.close())
	}
	s.source, s.destination = s.sourceRegion.Bytes(), s.destinationRegion.Bytes()
	return nil
}

func (s *nodeSide) close() error { return s.node.Close() }
