package dat

import (
	"fmt"

	"github.com/darter-rdma/darter/verbs"
)

// An Event is the outcome of a transfer or a connection, or an error. It belongs to the caller.
// The objects that it names may have been closed since.
type Event struct {
	// Kind says what happened, and which of the other fields are set.
	Kind EventKind
	// Op says what completed, for EventTransfer and EventBind.
	Op Op
	// Immediate is the peer's value for the operations that have one, and for OpRecvInvalidate the key that it revoked.
	Immediate uint32
	// Status says how it completed.
	Status Status
	// Len is the number of bytes that a successful transfer moved. That of a received datagram
	// includes its header, of [verbs.GRHSize].
	Len int
	// Cookie is what was posted with the transfer, the binding or the software event.
	Cookie uint64
	// EP is the endpoint concerned, if any.
	EP *EP
	// Detail has the rest. It is nil for EventTransfer and EventSoftware.
	Detail *EventDetail
}

// EventDetail is the part of an [Event] that transfers don't need. It belongs to the caller.
type EventDetail struct {
	// RMR is the region of an EventBind.
	RMR *RMR
	// CR is the request of an EventRequest or EventDatagramRequest, which the program must answer.
	CR *CR
	// AH leads to the peer of an EventDatagramEstablished. It lasts until it or its endpoint is closed.
	AH *AH
	// SRQ is the queue of an EventLowWatermark.
	SRQ *SRQ
	// EVD is the dispatcher of an EventOverflow.
	EVD *EVD
	// PrivateData is the peer's, if it has accepted or rejected this end's request.
	PrivateData []byte
	// Err is the cause, if the event reports a failure.
	Err error
}

// An EventKind says what an [Event] reports. The values are DAT's, where it has one.
type EventKind uint32

const (
	// EventTransfer means that a send, receive, read, write or atomic has completed.
	EventTransfer EventKind = 0x00001
	// EventBind means that [RMR.Bind] has.
	EventBind EventKind = 0x01001
	// EventRequest means that a peer wants to connect.
	EventRequest EventKind = 0x02001

	// EventEstablished means that the endpoint is connected. After each of the next seven it is in [StateDisconnected], and its
	// transfers have been flushed.
	EventEstablished EventKind = 0x04001
	// EventPeerRejected means that the peer's program turned the request down.
	EventPeerRejected EventKind = 0x04002
	// EventNonPeerRejected means that nobody listens at the qualifier, or that the handshake failed.
	EventNonPeerRejected EventKind = 0x04003
	// EventAcceptError means that the peer was gone when its request was accepted.
	EventAcceptError EventKind = 0x04004
	// EventDisconnected means that either end closed the connection, or that the peer's process ended.
	EventDisconnected EventKind = 0x04005
	// EventBroken means that a fault ended it.
	EventBroken EventKind = 0x04006
	// EventTimedOut means that the request wasn't answered in time.
	EventTimedOut EventKind = 0x04007
	// EventUnreachable means that there is no way to the peer's address.
	EventUnreachable EventKind = 0x04008

	// EventOverflow means that a dispatcher holds more events than its length. It keeps them, and still works.
	// Only if the event has an error were some lost.
	EventOverflow EventKind = 0x08001
	// EventCatastrophic means that the device has failed. The program should abort the adapter.
	EventCatastrophic EventKind = 0x08002
	// EventEPBroken means that a fault ended a datagram endpoint, which has no connection to break. It also comes at any end of
	// the connection of an endpoint with a shared receive queue, to say that it takes no more receives.
	EventEPBroken EventKind = 0x08003
	// EventLowWatermark means that a shared receive queue fell below its watermark.
	EventLowWatermark EventKind = 0x08f01
	// EventHighWatermark means that an endpoint passed its soft watermark.
	EventHighWatermark EventKind = 0x08f02

	// EventSoftware is the program's own, from [EVD.Post].
	EventSoftware EventKind = 0x10001

	// EventDatagramRequest means that a datagram endpoint wants to exchange addresses.
	EventDatagramRequest EventKind = 0x40001
	// EventDatagramEstablished means that two have done so. Both get it.
	EventDatagramEstablished EventKind = 0x40002
	// EventDatagramRejected means that the peer's program declined.
	EventDatagramRejected EventKind = 0x40003
	// EventDatagramError means that the exchange failed otherwise.
	EventDatagramError EventKind = 0x40004
)

var eventNames = map[EventKind]string{
	EventTransfer: "transfer", EventBind: "bind", EventRequest: "connection request",
	EventEstablished: "established", EventPeerRejected: "rejected by the peer", EventNonPeerRejected: "refused",
	EventAcceptError: "accept error", EventDisconnected: "disconnected", EventBroken: "broken",
	EventTimedOut: "timed out", EventUnreachable: "unreachable",
	EventOverflow: "overflow", EventCatastrophic: "catastrophic error", EventEPBroken: "endpoint broken",
	EventLowWatermark: "low watermark", EventHighWatermark: "high watermark", EventSoftware: "software",
	EventDatagramRequest: "datagram request", EventDatagramEstablished: "datagram established",
	EventDatagramRejected: "datagram rejected", EventDatagramError: "datagram error",
}

// String returns the kind's name.
func (k EventKind) String() string {
	if name, ok := eventNames[k]; ok {
		return name
	}
	return fmt.Sprintf("EventKind(%#x)", uint32(k))
}

// An Op names what has completed. The values are DAT's.
type Op uint8

// The operations. A failed receive is always OpRecv or OpRecvDatagram.
const (
	OpSend Op = iota
	OpWrite
	OpRead
	OpRecv
	OpRecvInvalidate // a message that unbound a remote region
	OpBind
	_ // two that only programs in the kernel have
	_
	OpWriteImmediate
	OpRecvWrite // announces a write with immediate data; the receive's own memory is untouched
	OpFetchAdd
	OpCompareSwap
	OpRecvImmediate // a message with immediate data, which a peer on verbs can send
	OpSendDatagram
	OpRecvDatagram
	OpRecvDatagramImmediate
	ops
)

var opNames = [ops]string{
	OpSend: "send", OpWrite: "write", OpRead: "read", OpRecv: "recv", OpRecvInvalidate: "recv_invalidate", OpBind: "bind",
	OpWriteImmediate: "write_imm", OpRecvWrite: "recv_rdma_imm", OpFetchAdd: "fetch_add", OpCompareSwap: "cmp_swap",
	OpRecvImmediate: "recv_imm", OpSendDatagram: "send_ud", OpRecvDatagram: "recv_ud", OpRecvDatagramImmediate: "recv_ud_imm",
}

// String returns the operation's name, as the counters spell it.
func (o Op) String() string {
	if o < ops && opNames[o] != "" {
		return opNames[o]
	}
	return fmt.Sprintf("Op(%d)", uint8(o))
}

// A Status is the outcome of a transfer or a binding, with DAT's value. Any but StatusSuccess means that the connection is over.
type Status uint8

const (
	// StatusSuccess means that it was carried out.
	StatusSuccess Status = iota
	// StatusFlushed means that the connection ended first. It may have been carried out in part or in whole.
	StatusFlushed
	// StatusLocalLength means that a message was longer than this receive.
	StatusLocalLength
	// StatusLocalEP means that the endpoint can't do it, such as a read on a connection that allows none.
	StatusLocalEP
	// StatusLocalProtection means that a segment has a wrong key, leaves its region, or lacks a privilege.
	StatusLocalProtection
	// StatusBadResponse means that the peer broke the protocol.
	StatusBadResponse
	// StatusRemoteAccess means that the peer refused the key, the bounds or the privileges.
	StatusRemoteAccess
	// StatusRemoteResponder means that the peer found it invalid, or failed at it.
	StatusRemoteResponder
	// StatusTransport means that the peer is dead or unreachable.
	StatusTransport
	// StatusReceiverNotReady means that the peer posted no receive in time.
	StatusReceiverNotReady
	_ // a partial packet, which no device reports
	// StatusBindFailed means that a remote region couldn't be bound or invalidated.
	StatusBindFailed
)

var statusNames = [...]string{
	StatusSuccess: "success", StatusFlushed: "flushed", StatusLocalLength: "local length error", StatusLocalEP: "local endpoint error",
	StatusLocalProtection: "local protection error", StatusBadResponse: "bad response", StatusRemoteAccess: "remote access error",
	StatusRemoteResponder: "remote responder error", StatusTransport: "transport error", StatusReceiverNotReady: "receiver not ready",
	StatusBindFailed: "bind failed",
}

// String returns the status's name.
func (s Status) String() string {
	if int(s) < len(statusNames) && statusNames[s] != "" {
		return statusNames[s]
	}
	return fmt.Sprintf("Status(%d)", uint8(s))
}

func statusOf(status verbs.Status) Status {
	switch status {
	case verbs.StatusSuccess:
		return StatusSuccess
	case verbs.StatusFlushed:
		return StatusFlushed
	case verbs.StatusLocalLength:
		return StatusLocalLength
	case verbs.StatusLocalProtection, verbs.StatusLocalAccess:
		return StatusLocalProtection
	case verbs.StatusBind:
		return StatusBindFailed
	case verbs.StatusBadResponse:
		return StatusBadResponse
	case verbs.StatusRemoteAccess:
		return StatusRemoteAccess
	case verbs.StatusRemoteInvalidRequest, verbs.StatusRemoteOperation:
		return StatusRemoteResponder
	case verbs.StatusRetryExceeded:
		return StatusTransport
	case verbs.StatusReceiverNotReady:
		return StatusReceiverNotReady
	}
	return StatusLocalEP
}
