package nd

import "github.com/darter-rdma/darter/verbs"

// A RequestType says what a [Result] is of.
type RequestType uint32

// The types of request.
const (
	TypeReceive RequestType = iota
	TypeSend
	TypeBind
	TypeInvalidate
	TypeRead
	TypeWrite
)

// A Result has the layout of ND2_RESULT.
type Result struct {
	Status           Status
	Len              uint32
	QueuePairContext uint64
	Context          uint64
	Type             RequestType
}

// A completed is a result, with what only version 1 and notifications care about.
type completed struct {
	Result
	invalidated uint32 // the remote token of the window that the message unbound
	urgent      bool   // solicited, or failed
}

// translate counts on the software providers, which name the operation of a failed request too. The pair is nil if
// it was released after its completion queue had overrun.
func translate(c *verbs.Completion, pair *QueuePair) completed {
	r := completed{
		Result: Result{Status: requestStatus(c.Status), Context: c.ID, Type: typeOf(c.Op)},
		urgent: c.Solicited || c.Status != verbs.StatusSuccess,
	}
	if pair != nil {
		if r.QueuePairContext = pair.options.Context; r.Status != Success {
			r.Status = pair.explain(r.Type, r.Status)
		}
	}
	if c.Status == verbs.StatusSuccess {
		r.Len = uint32(c.Len)
		if c.Op == verbs.OpRecvInvalidate {
			r.invalidated = swapOrder(c.Invalidated)
		}
	}
	return r
}

func typeOf(op verbs.Op) RequestType {
	switch op {
	case verbs.OpSend, verbs.OpSendInvalidate:
		return TypeSend
	case verbs.OpBind:
		return TypeBind
	case verbs.OpInvalidate:
		return TypeInvalidate
	case verbs.OpRead:
		return TypeRead
	case verbs.OpWrite:
		return TypeWrite
	default:
		return TypeReceive
	}
}

// A backlog holds results that have left the device's queue, oldest first. It allocates only to grow.
type backlog struct {
	results []completed
	first   int
	// announced counts the oldest results that a notification has covered.
	announced int
}

func (b *backlog) all() []completed { return b.results[b.first:] }

func (b *backlog) unannounced() []completed { return b.results[b.first+b.announced:] }

func (b *backlog) push(r completed) {
	if len(b.results) == cap(b.results) && b.first >= len(b.results)/2 {
		b.results, b.first = b.results[:copy(b.results, b.all())], 0
	}
	b.results = append(b.results, r)
}

func (b *backlog) drop(n int) {
	b.first, b.announced = b.first+n, max(b.announced-n, 0)
	if b.first == len(b.results) {
		b.results, b.first = b.results[:0], 0
	}
}
