package bench

// A flow is a payload of bytes, and says which way they move.
type flow uint8

const (
	pushed flow = iota // to the responder, and in a ping-pong also back
	pulled             // to the initiator
)

func (r role) peer() role { return initiator + responder - r }

func (f flow) reaches(r role, mode Mode) bool {
	if f == pulled {
		return r == initiator
	}
	return r == responder || mode == Latency
}

// prepare touches only the buffers in use, so that the others take no memory.
func (f flow) prepare(s *side, r round) {
	if f.reaches(s.role.peer(), s.Mode) {
		r.filling(s.role).fill(s.source)
	}
	if f.reaches(s.role, s.Mode) {
		r.filling(s.role.peer()).poison(s.destination)
	}
}

func (f flow) verify(s *side, r round, _ uint64) error {
	if !f.reaches(s.role, s.Mode) {
		return nil
	}
	return r.filling(s.role.peer()).check(s.destination)
}
