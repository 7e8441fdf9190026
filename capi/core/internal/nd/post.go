package nd

import (
	"sync"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/verbs"
)

// A Piece has the layout of ND2_SGE.
type Piece struct {
	Addr  uintptr
	Len   uint32
	Token uint32
}

// Flags modify a request.
type Flags uint32

// The flags of requests.
const (
	SilentSuccess Flags = 1 << iota
	ReadFence
	Solicit
	AllowRead
	AllowWrite
	Inline

	commonFlags = SilentSuccess | ReadFence
)

func (f Flags) forVerbs() (flags verbs.Flags) {
	if f&SilentSuccess != 0 {
		flags |= verbs.Unsignalled
	}
	if f&ReadFence != 0 {
		flags |= verbs.Fence
	}
	if f&Solicit != 0 {
		flags |= verbs.Solicited
	}
	return flags
}

// convert puts list in room, whose capacity is the queue's limit. It leaves out empty pieces, whose tokens mean nothing.
func convert(room []verbs.Piece, list []Piece, maxTransfer uint64) ([]verbs.Piece, Status) {
	if len(list) > cap(room) {
		return nil, DataOverrun
	}
	var total uint64
	for _, p := range list {
		if total += uint64(p.Len); p.Len > 0 {
			room = append(room, verbs.Piece{Addr: uint64(p.Addr), Len: int(p.Len), Key: p.Token})
		}
	}
	if total > maxTransfer {
		return nil, BufferOverflow
	}
	return room, Success
}

// gather copies the bytes of list to room, whose capacity is the queue's limit.
func gather(room []byte, list []Piece) ([]byte, Status) {
	for _, p := range list {
		switch first := cmem.At[byte](p.Addr); {
		case p.Len == 0:
		case exceeds(p.Len, cap(room)-len(room)):
			return nil, BufferOverflow
		case !cmem.Plausible(first):
			return nil, AccessViolation
		default:
			room = append(room, cmem.Trusted(first, int(p.Len))...)
		}
	}
	return room, Success
}

// A receiver builds receives in memory of its own, so that posting allocates nothing.
type receiver struct {
	queue       func([]verbs.RecvRequest) (int, error)
	maxTransfer uint64

	mu      sync.Mutex
	request [1]verbs.RecvRequest
	pieces  []verbs.Piece
}

func (r *receiver) init(a *Adapter, pieces uint32, queue func([]verbs.RecvRequest) (int, error)) {
	r.queue, r.maxTransfer, r.pieces = queue, a.maxTransfer(), make([]verbs.Piece, 0, pieces)
}

func (r *receiver) post(context uint64, list []Piece) Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	local, status := convert(r.pieces, list, r.maxTransfer)
	if status != Success {
		return status
	}
	r.request[0] = verbs.RecvRequest{ID: context, Local: local}
	_, err := r.queue(r.request[:])
	return statusOf(err)
}

// An initiator does the same for all other requests.
type initiator struct {
	mu      sync.Mutex
	request [1]verbs.SendRequest
	pieces  []verbs.Piece
	inline  []byte
	bound   [1]verbs.Piece
}

func (i *initiator) init(pieces, inline uint32) {
	i.pieces, i.inline = make([]verbs.Piece, 0, pieces), make([]byte, 0, inline)
}

// initiate posts a request, once it has filled in the flags and the local side.
func (q *QueuePair) initiate(request *verbs.SendRequest, list []Piece, flags Flags) (status Status) {
	if !q.open.Load() {
		return ConnectionInvalid
	}
	i := &q.initiator
	i.mu.Lock()
	defer i.mu.Unlock()
	r := &i.request[0]
	*r = *request
	switch r.Flags = flags.forVerbs(); {
	case flags&Inline != 0:
		r.Inline, status = gather(i.inline, list)
	case len(list) > 0:
		r.Local, status = convert(i.pieces, list, q.adapter.maxTransfer())
	}
	if status != Success {
		return status
	}
	_, err := q.qp.PostSend(i.request[:])
	return statusOf(err)
}

// Receive posts a receive, at any time.
func (q *QueuePair) Receive(context uint64, list []Piece) Status {
	if q.options.Shared != nil {
		return InvalidDeviceRequest
	}
	return q.receiver.post(context, list)
}

// Send posts a message.
func (q *QueuePair) Send(context uint64, list []Piece, flags Flags) Status {
	if flags&^(commonFlags|Solicit|Inline) != 0 {
		return InvalidArgument(4)
	}
	return q.initiate(&verbs.SendRequest{ID: context, Op: verbs.OpSend}, list, flags)
}

// SendAndInvalidate posts a message that unbinds a window of the peer's. Only version 1 has it.
func (q *QueuePair) SendAndInvalidate(context uint64, list []Piece, token uint32, flags Flags) Status {
	if flags&^(commonFlags|Solicit|Inline) != 0 {
		return InvalidArgument(5)
	}
	return q.initiate(&verbs.SendRequest{ID: context, Op: verbs.OpSendInvalidate, Key: swapOrder(token)}, list, flags)
}

// Write posts a write to the peer's memory.
func (q *QueuePair) Write(context uint64, list []Piece, address uint64, token uint32, flags Flags) Status {
	if flags&^(commonFlags|Inline) != 0 {
		return InvalidArgument(6)
	}
	remote := verbs.Remote{Addr: address, Key: swapOrder(token)}
	return q.initiate(&verbs.SendRequest{ID: context, Op: verbs.OpWrite, Remote: remote}, list, flags)
}

// Read posts a read of the peer's memory.
func (q *QueuePair) Read(context uint64, list []Piece, address uint64, token uint32, flags Flags) Status {
	if flags&^commonFlags != 0 {
		return InvalidArgument(6)
	}
	remote := verbs.Remote{Addr: address, Key: swapOrder(token)}
	return q.initiate(&verbs.SendRequest{ID: context, Op: verbs.OpRead, Remote: remote}, list, flags)
}

// Bind posts the binding of a window to size bytes at address. The window has its new token on return.
func (q *QueuePair) Bind(context uint64, r *Region, w *Window, address uintptr, size uint64, flags Flags) Status {
	a := q.adapter
	switch {
	case r == nil || r.adapter != a:
		return InvalidArgument(2)
	case w == nil || w.adapter != a:
		return InvalidArgument(3)
	case flags&^(commonFlags|AllowRead|AllowWrite) != 0:
		return InvalidArgument(6)
	}
	a.memory.Lock()
	defer a.memory.Unlock()
	mr := r.mr.Load()
	if mr == nil || !covers(mr, uint64(address), size) || flags&AllowWrite != 0 && !r.writable {
		return AccessViolation
	}
	if w.through != q && w.stranded() {
		w.revoke()
	}
	if status := w.renew(); status != Success {
		return status
	}
	local := &q.initiator.bound // guarded by the memory lock
	local[0] = mr.Slice(int(uint64(address)-mr.Addr()), int(size))
	request := verbs.SendRequest{ID: context, Op: verbs.OpBind, Window: w.mw, Key: w.mw.NextKey(), Local: local[:]}
	if flags&AllowRead != 0 {
		request.Access |= verbs.RemoteRead
	}
	if flags&AllowWrite != 0 {
		request.Access |= verbs.RemoteWrite
	}
	status := q.initiate(&request, nil, flags)
	if status == Success {
		w.key.Store(request.Key)
		w.latest, w.through = r, q
		w.regions[r], r.windows[w] = struct{}{}, struct{}{}
	}
	return status
}

func covers(mr *verbs.MR, address, size uint64) bool {
	offset, length := address-mr.Addr(), uint64(len(mr.Bytes()))
	return offset <= length && size <= length-offset
}

// Invalidate posts the unbinding of a window.
func (q *QueuePair) Invalidate(context uint64, w *Window, flags Flags) Status {
	switch {
	case w == nil || w.adapter != q.adapter:
		return InvalidArgument(2)
	case flags&^commonFlags != 0:
		return InvalidArgument(3)
	}
	return q.initiate(&verbs.SendRequest{ID: context, Op: verbs.OpInvalidate, Key: w.key.Load()}, nil, flags)
}
