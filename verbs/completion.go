package verbs

// A Completion reports the end of one request. It is a plain value. If Status
// isn't [StatusSuccess], only ID, QPN and Status are sure to be set.
type Completion struct {
	// ID is the request's ID.
	ID uint64
	// Len is the number of bytes sent, received, written or read. That of a received
	// datagram includes its header, of [GRHSize].
	Len int
	// QPN is the [QP.Number] of the queue pair that carried the request.
	QPN uint32
	// Immediate is the peer's value, for OpRecvImmediate and OpRecvWrite.
	Immediate uint32
	// Invalidated is the revoked key, for OpRecvInvalidate.
	Invalidated uint32
	// SourceQPN is the number of the queue pair that sent a received datagram.
	SourceQPN uint32
	// SourceLID and SourceUDPPort are what [ReturnPath] needs beside its header.
	SourceLID, SourceUDPPort uint16
	// Op says what completed.
	Op Op
	// Status says how.
	Status Status
	// Solicited reports whether the sender set the [Solicited] flag. It needs [Capabilities.ExactSolicited].
	Solicited bool
	// Headerless reports that a datagram came without a global route header, as it may on
	// InfiniBand. The first [GRHSize] bytes of its receive then mean nothing.
	Headerless bool
}

// A Status is the outcome of a request. Any but StatusSuccess means that the
// queue pair is in [StateError], and [QP.Err] gives the reason.
type Status uint8

// The statuses, which correspond to those of the InfiniBand specification.
const (
	// StatusSuccess means that the request was carried out.
	StatusSuccess Status = iota
	// StatusFlushed means that the queue pair failed or was disconnected
	// first. The request may have been carried out in part or in whole.
	StatusFlushed
	// StatusLocalLength means that a message was longer than this receive.
	StatusLocalLength
	// StatusLocalOperation means that the queue pair can't do the request, such
	// as a read on a connection that allows none.
	StatusLocalOperation
	// StatusLocalProtection means that a piece has a wrong key, leaves its
	// region, or lacks [LocalWrite].
	StatusLocalProtection
	// StatusLocalAccess means that the peer tried an access that this end
	// doesn't allow.
	StatusLocalAccess
	// StatusBind means that a window couldn't be bound or invalidated.
	StatusBind
	// StatusBadResponse means that the peer broke the protocol.
	StatusBadResponse
	// StatusRemoteInvalidRequest means that the peer found the request invalid:
	// a message longer than its receive, say, or a misaligned atomic.
	StatusRemoteInvalidRequest
	// StatusRemoteAccess means that the peer refused the key, the bounds or the
	// rights.
	StatusRemoteAccess
	// StatusRemoteOperation means that the peer failed at a valid request.
	StatusRemoteOperation
	// StatusRetryExceeded means that the peer is dead or unreachable, or was
	// silent for [QPAttrs.Timeout].
	StatusRetryExceeded
	// StatusReceiverNotReady means that the peer posted no receive in time.
	StatusReceiverNotReady
)

var statusNames = []string{
	"success", "flushed", "local length error", "local operation error",
	"local protection error", "local access error", "window bind error", "bad response",
	"remote invalid request", "remote access error", "remote operation error",
	"retry exceeded", "receiver not ready",
}

// String returns the status's name.
func (s Status) String() string { return nameOf(statusNames, "Status", uint8(s)) }
