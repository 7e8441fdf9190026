package shape

// Sharing keeps a value whose shared references multiply from filling the longest head before it is
// refused. Once something heavy has been encoded twice, the rest of the pass only measures, and
// skips what it knows the size of. If the value fits, another pass encodes it.
type sharing struct {
	sizes     map[reference]int
	measuring bool
	measured  bool // it is that other pass
	skipped   int  // bytes
}

const (
	heavy    = 64 << 10
	maxSizes = 1 << 14
)

// skipped is what enter returns for a reference that needn't be visited.
var skipped = new(fault)

// length is that of the head, as if nothing had been skipped.
func (m *Message) length() int { return len(m.head) + m.sharing.skipped }

func (s *sharing) note(r reference, size int) {
	if s.measured {
		return
	}
	if s.sizes == nil {
		s.sizes = map[reference]int{}
	}
	if _, again := s.sizes[r]; again {
		s.measuring = true
	} else if len(s.sizes) < maxSizes {
		s.sizes[r] = size
	}
}

func (m *Message) skip(r reference) *fault {
	size, known := m.sharing.sizes[r]
	if !known {
		return nil
	}
	if m.sharing.skipped += size; m.length() > m.maxHead {
		return m.tooLong()
	}
	return skipped
}
