package dat

import (
	"cmp"

	"github.com/darter-rdma/darter/verbs"
)

const (
	defaultDepth    = 128
	defaultSegments = 4
	defaultReads    = 32
)

// NoReads is the value of [EPOptions.ReadsIn] or ReadsOut that allows none.
const NoReads = -1

// EPOptions configures an endpoint. It is a plain value. To connect, an endpoint needs PZ and ConnectEVD.
// A default that is above the adapter's limit is lowered to it.
type EPOptions struct {
	// PZ is its protection zone.
	PZ *PZ
	// RecvEVD and RequestEVD get the events of its receives, and of all else that is posted. They need [StreamTransfer], though [StreamBind]
	// does for RequestEVD. Without one, those events are dropped.
	RecvEVD, RequestEVD *EVD
	// ConnectEVD gets the events of its connection, and needs [StreamConnection].
	ConnectEVD *EVD
	// SRQ, if set, supplies the receives. It must be of the same zone, and can't be changed.
	SRQ *SRQ
	// Datagram makes it an endpoint for unreliable datagrams, with any number of peers. It needs [verbs.Capabilities.Datagrams].
	Datagram bool
	// RecvDepth and RequestDepth are how many of each can be outstanding; by default 128.
	RecvDepth, RequestDepth int
	// RecvSegments and RequestSegments are the most local segments of each; by default 4.
	RecvSegments, RequestSegments int
	// ReadsIn is how many of the peer's reads and atomics it serves at once, and ReadsOut how many of its own it
	// has under way; by default 32. More wait their turn. [NoReads] allows none.
	ReadsIn, ReadsOut int
	// RecvFlags says which receives notify: by default all; with [Unsignalled], those that aren't posted with it; with
	// [Solicited], those whose message has it. A device without [verbs.Capabilities.ExactSolicited] treats all messages as solicited.
	RecvFlags Flags
	// RequestFlags with [Unsignalled] lets requests have that flag.
	RequestFlags Flags
}

// settle checks the options, and fills in the defaults. The caller has ia.mu.
func (o *EPOptions) settle(ia *IA) error {
	if err := o.checkHandles(ia); err != nil {
		return err
	}
	limits := &ia.attrs.Limits
	for _, size := range []struct {
		name            string
		value           *int
		fallback, limit int
	}{
		{"RecvDepth", &o.RecvDepth, defaultDepth, limits.QueueDepth},
		{"RequestDepth", &o.RequestDepth, defaultDepth, limits.QueueDepth},
		{"RecvSegments", &o.RecvSegments, defaultSegments, limits.Pieces},
		{"RequestSegments", &o.RequestSegments, defaultSegments, limits.Pieces},
		{"ReadsIn", &o.ReadsIn, defaultReads, limits.Reads},
		{"ReadsOut", &o.ReadsOut, defaultReads, limits.Reads},
	} {
		if *size.value == NoReads && (size.value == &o.ReadsIn || size.value == &o.ReadsOut) {
			continue
		}
		if err := checkCount(size.name, *size.value, size.limit, SubArg6); err != nil {
			return err
		}
		*size.value = cmp.Or(*size.value, min(size.fallback, size.limit))
	}
	switch recv := o.RecvFlags; {
	case recv != 0 && recv != Unsignalled && recv != Solicited && recv != Threshold:
		return failure(ErrInvalidParameter, SubArg6, "RecvFlags is %#x, but takes one of Unsignalled, Solicited and Threshold", uint8(recv))
	case o.RequestFlags&^allFlags != 0:
		return failure(ErrInvalidParameter, SubArg6, "RequestFlags has the unknown flags %#x", uint8(o.RequestFlags&^allFlags))
	case o.Datagram && !ia.attrs.Capabilities.Datagrams:
		return failure(ErrModelNotSupported, NoSubtype, "the transport %s has no datagrams; use a connection", ia.attrs.Transport)
	}
	return nil
}

func (o *EPOptions) checkHandles(ia *IA) error {
	if o.PZ != nil {
		if err := memberOf(ia, o.PZ, SubHandlePZ); err != nil {
			return err
		}
	}
	if o.SRQ != nil {
		if err := memberOf(ia, o.SRQ, SubHandleSRQ); err != nil {
			return err
		}
		if o.SRQ.pz != o.PZ {
			return failure(ErrModelNotSupported, NoSubtype, "an endpoint must be in the zone of its shared receive queue")
		}
	}
	return cmp.Or(
		ia.checkEVD(o.RecvEVD, StreamTransfer, SubHandleEVDRecv),
		ia.checkEVD(o.RequestEVD, StreamTransfer|StreamBind, SubHandleEVDRequest),
		ia.checkEVD(o.ConnectEVD, StreamConnection, SubHandleEVDConnect),
	)
}

// checkEVD returns an error unless a dispatcher is nil, or takes one of some streams.
func (ia *IA) checkEVD(evd *EVD, streams Streams, subtype Subtype) error {
	if evd == nil {
		return nil
	}
	if err := memberOf(ia, evd, subtype); err != nil {
		return err
	}
	if evd.streams&streams == 0 {
		return failure(ErrInvalidHandle, subtype, "the dispatcher takes the streams %#x, but this role needs %#x", uint16(evd.streams), uint16(streams))
	}
	return nil
}

// hold counts the endpoint as a user of what the options name, or with -1 undoes that. The caller has ia.mu.
func (o *EPOptions) hold(n int) {
	if o.PZ != nil {
		o.PZ.users += n
	}
	if o.SRQ != nil {
		o.SRQ.users += n
	}
	o.ConnectEVD.hold(n, 0)
	o.RecvEVD.hold(n, o.RecvFlags)
	o.RequestEVD.hold(n, o.RequestFlags&Unsignalled)
}

func (evd *EVD) hold(n int, notification Flags) {
	if evd == nil {
		return
	}
	evd.users += n
	evd.lock()
	defer evd.mu.Unlock()
	switch notification {
	case Unsignalled:
		evd.unsignalled += n
	case Solicited:
		evd.solicited += n
	}
}

// newQP makes the queue pair for a connection, in the state in which a connection manager takes it.
func (o *EPOptions) newQP(sink *EVD) (*verbs.QP, error) {
	options := verbs.QPOptions{
		SendCQ: cmp.Or(o.RequestEVD, sink).cq, RecvCQ: cmp.Or(o.RecvEVD, sink).cq,
		SendDepth: o.RequestDepth, RecvDepth: o.RecvDepth, SendPieces: o.RequestSegments, RecvPieces: o.RecvSegments,
	}
	if o.SRQ != nil {
		options.SRQ = o.SRQ.srq
	}
	if o.Datagram {
		options.Type = verbs.Datagram
	}
	qp, err := o.PZ.pd.NewQP(options)
	if err != nil {
		return nil, err
	}
	if o.Datagram {
		for _, state := range []verbs.State{verbs.StateReadyToReceive, verbs.StateReadyToSend} {
			err = cmp.Or(err, qp.Modify(verbs.QPAttrs{State: state}, verbs.AttrState))
		}
	} else {
		err = qp.Modify(verbs.QPAttrs{MaxReads: max(o.ReadsOut, 0), MaxPeerReads: max(o.ReadsIn, 0)}, verbs.AttrMaxReads|verbs.AttrMaxPeerReads)
	}
	if err != nil {
		return nil, cmp.Or(err, qp.Close())
	}
	return qp, nil
}
