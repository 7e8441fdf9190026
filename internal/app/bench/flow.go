package bench

// A flow says which way an operation moves its payload.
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
func (f flow) prepare(l *link, r round) {
	if f.reaches(l.role.peer(), l.Mode) {
		r.pattern(l.role).fill(l.src.Bytes())
	}
	if f.reaches(l.role, l.Mode) {
		r.pattern(l.role.peer()).poison(l.dst.Bytes())
	}
}

func (f flow) verify(l *link, r round, _ uint64) error {
	if !f.reaches(l.role, l.Mode) {
		return nil
	}
	return r.pattern(l.role.peer()).check(l.dst.Bytes())
}
