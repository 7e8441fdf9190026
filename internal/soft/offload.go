package soft

import (
	"cmp"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/verbs"
)

// SpareLoan is a place in Memory.Loans that an Offload leaves to its provider.
const SpareLoan = channel.MaxPosted

// An Offload is the part of a channel.Channel that doesn't depend on the wire. Its
// requests go through the send queue like any others, but their buffers are on loan
// instead of registered, and they are counted instead of completed.
type Offload struct {
	qp                *QP
	posted, succeeded uint64
	request           verbs.SendRequest
	piece             [1]verbs.Piece
}

// Offload starts o, as channel.Offloader does, and returns the connection.
func (qp *QP) Offload(o *Offload, inlet *channel.Inlet) (Conn, error) {
	qp.Link.Lock()
	if qp.conn == nil {
		defer qp.Link.Unlock()
		return nil, cmp.Or(qp.err, verbs.ErrState)
	}
	o.qp, qp.offload, qp.Inlet, qp.Memory.Loans = qp, o, inlet, make([][]byte, SpareLoan+1)
	return qp.conn, nil
}

// Link implements channel.Channel.
func (o *Offload) Link() *progress.Link { return &o.qp.Link }

// Post implements channel.Channel.
func (o *Offload) Post(r *channel.Request) bool {
	qp, to := o.qp, &o.request
	if qp.conn == nil {
		return false
	}
	r.Fill(to)
	if to.Flags |= verbs.Unsignalled; r.Op == verbs.OpSend {
		to.Flags, to.Immediate, to.Remote = to.Flags|workq.Headed, uint32(r.Kind), verbs.Remote{Addr: r.Word}
	}
	loan := int(o.posted % channel.MaxPosted)
	if o.piece[0], to.Local = r.Piece, o.piece[:]; r.Piece.Len == 0 {
		o.piece[0], qp.Memory.Loans[loan] = region.Loan(loan, len(r.Local.Bytes)), r.Local.Bytes
	}
	if !qp.Send.Post(to) {
		qp.Memory.Loans[loan] = nil
		return false
	}
	o.Posted()
	return true
}

// Posted counts a request that has entered the send queue. A provider calls it for one that bypasses Post.
func (o *Offload) Posted() {
	o.posted++
	o.qp.Watch()
}

// Status implements channel.Channel.
func (o *Offload) Status() (succeeded uint64, idle bool, _ error) {
	if o.qp.conn != nil {
		o.count()
	}
	return o.succeeded, o.succeeded == o.posted, o.qp.err
}

// count relies on the handshake's requests, if any are left, being the oldest.
func (o *Offload) count() {
	for ; o.posted-o.succeeded > uint64(o.qp.Send.Len()); o.succeeded++ {
		o.qp.Memory.Loans[o.succeeded%channel.MaxPosted] = nil
	}
}

// end comes after the Conn's End, and before the send queue is flushed.
func (o *Offload) end() {
	o.count()
	clear(o.qp.Memory.Loans)
	o.qp.Link.Unsettled = true
}

// SetAside implements channel.Channel.
func (o *Offload) SetAside() { o.qp.Inlet = channel.Discard() }

// End implements channel.Channel.
func (o *Offload) End(cause error) {
	if cause != nil {
		cause = &verbs.QPError{Status: verbs.StatusRetryExceeded, Reason: cause.Error()} // no farewell is waited for
	}
	o.qp.stop(cause)
}
