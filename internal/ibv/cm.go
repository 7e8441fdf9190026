package ibv

import (
	"encoding/binary"
	"net/netip"
	"syscall"
	"time"
)

// NewCMChannel is rdma_create_event_channel.
func NewCMChannel() (*CMChannel, error) { return create[CMChannel](lib.createChannel) }

// Close is rdma_destroy_event_channel.
func (ch *CMChannel) Close() { _, _ = invoke(lib.destroyChannel, ptr(ch)) }

// A CMEvent is a copy of what the connection manager reported.
type CMEvent struct {
	// ID is the subject, which is new if the event is a request to Listener.
	ID, Listener *CMID
	// Type is one of the constants that start with CM.
	Type uint32
	// Status is a negative errno, or a reason of InfiniBand's.
	Status int
	// PrivateData is the peer's.
	PrivateData []byte
	// MaxReads and MaxPeerReads are the most that the peer lets this end have.
	MaxReads, MaxPeerReads int
	// Path, QPN and QKey lead to a datagram service or a group.
	Path      AHAttr
	QPN, QKey uint32
}

// NextEvent is rdma_get_cm_event. It calls use, during which neither identifier can be destroyed, and
// then acknowledges the event.
func (ch *CMChannel) NextEvent(use func(CMEvent)) error {
	var raw *cmEvent
	if err := do(lib.getEvent, ptr(ch), ptr(&raw)); err != nil {
		return err
	}
	event := CMEvent{ID: raw.id, Listener: raw.listener, Type: raw.kind, Status: int(raw.status)}
	if raw.id.space == SpaceUDP {
		d := view[datagramEvent](raw)
		event.PrivateData, event.Path, event.QPN, event.QKey = copyOf(d.data, int(d.dataLen)), d.path, d.qpn, d.qkey
	} else {
		event.PrivateData = copyOf(raw.conn.data, int(raw.conn.dataLen))
		event.MaxReads, event.MaxPeerReads = int(raw.conn.maxReads), int(raw.conn.maxPeerReads)
	}
	use(event)
	return do(lib.ackEvent, ptr(raw))
}

// NewID is rdma_create_id.
func (ch *CMChannel) NewID(space uint32) (id *CMID, err error) {
	err = do(lib.createID, ptr(ch), ptr(&id), num(0), num(space))
	return id, err
}

// Close is rdma_destroy_id.
func (id *CMID) Close() error { return do(lib.destroyID, ptr(id)) }

// LocalAddr returns the address that the identifier is bound to.
func (id *CMID) LocalAddr() netip.AddrPort { return id.local.addrPort() }

// RemoteAddr returns the peer's address.
func (id *CMID) RemoteAddr() netip.AddrPort { return id.remote.addrPort() }

// Partition returns the partition key of the route.
func (id *CMID) Partition() uint16 { return binary.BigEndian.Uint16(id.partition[:]) }

// SetTrafficClass sets RDMA_OPTION_ID_TOS.
func (id *CMID) SetTrafficClass(class uint8) error {
	return do(lib.setOption, ptr(id), num(levelID), num(optionTOS), ptr(&class), num(sizeOf(&class)))
}

// KeepToFamily sets RDMA_OPTION_ID_AFONLY.
func (id *CMID) KeepToFamily() error {
	on := int32(1)
	return do(lib.setOption, ptr(id), num(levelID), num(optionOneFamily), ptr(&on), num(sizeOf(&on)))
}

// Bind is rdma_bind_addr.
func (id *CMID) Bind(address netip.AddrPort) error { return do(lib.bind, ptr(id), addressArg(address)) }

// Listen is rdma_listen.
func (id *CMID) Listen(backlog int) error { return do(lib.listen, ptr(id), num(backlog)) }

// A Route is what rdma_getaddrinfo knows of the way to a peer. Without ibacm that is nothing.
type Route struct {
	// Source is the address to connect from.
	Source netip.Addr
	// Paths are InfiniBand's path records.
	Paths []byte
}

// LookUp is rdma_getaddrinfo. It can block for as long as ibacm takes. The source may be zero.
func LookUp(source netip.Addr, dest netip.AddrPort, space uint32) (Route, error) {
	hints := addrInfo{qpType: Reliable, space: int32(space)}
	if space == SpaceUDP {
		hints.qpType = Datagram
	}
	hints.source, hints.sourceLen = newSockaddr(netip.AddrPortFrom(source, 0))
	if hints.dest, hints.destLen = newSockaddr(dest); hints.dest == nil {
		return Route{}, syscall.EINVAL
	}
	hints.family = int32(hints.dest.family)
	var list *addrInfo
	if err := do(lib.getAddrInfo, num(0), num(0), ptr(&hints), ptr(&list)); err != nil {
		return Route{}, err
	}
	defer func() { _, _ = invoke(lib.freeAddrInfo, ptr(list)) }()
	route := Route{Source: source}
	for info := list; info != nil; info = info.next {
		if info.family != hints.family {
			continue // The same route, with InfiniBand's own addresses.
		}
		if info.sourceLen != 0 {
			route.Source = info.source.addrPort().Addr()
		}
		route.Paths = copyOf(info.route, int(info.routeLen))
	}
	return route, nil
}

// ResolveAddr is rdma_resolve_addr. The source may be zero.
func (id *CMID) ResolveAddr(source netip.Addr, dest netip.AddrPort, timeout time.Duration) error {
	return do(lib.resolveAddr, ptr(id), addressArg(netip.AddrPortFrom(source, 0)), addressArg(dest),
		num(int(timeout.Milliseconds())))
}

// ResolveRoute gives the identifier the route's paths or, failing that, calls rdma_resolve_route, which
// can block as [LookUp] does.
func (id *CMID) ResolveRoute(route Route, timeout time.Duration) error {
	if len(route.Paths) > 0 &&
		do(lib.setOption, ptr(id), num(levelIB), num(optionPath), ptr(&route.Paths[0]), num(len(route.Paths))) == nil {
		return nil
	}
	return do(lib.resolveRoute, ptr(id), num(int(timeout.Milliseconds())))
}

// QPAttr is rdma_init_qp_attr.
func (id *CMID) QPAttr(state uint32) (attr QPAttr, mask uint32, err error) {
	attr.State = state
	err = do(lib.initQPAttr, ptr(id), ptr(&attr), ptr(&mask))
	attr.State = state
	// Old kernels set bits of their own above the public ones.
	return attr, mask & (AttrPeerQPN<<1 - 1), err
}

// An Offer is one end's part of a handshake.
type Offer struct {
	// PrivateData holds at most 255 bytes.
	PrivateData []byte
	// QPN is the number of the queue pair, and Shared whether it has a shared receive queue.
	QPN    uint32
	Shared bool
	// MaxReads and MaxPeerReads are as in [QPAttr].
	MaxReads, MaxPeerReads uint8
	// Retries and RNRRetries are what the peer is asked to use.
	Retries, RNRRetries uint8
}

func (o Offer) param() *connParam {
	p := &connParam{
		data: firstOf(o.PrivateData), dataLen: uint8(len(o.PrivateData)), qpn: o.QPN, flowControl: 1,
		maxReads: o.MaxReads, maxPeerReads: o.MaxPeerReads, retries: o.Retries, rnrRetries: o.RNRRetries,
	}
	if o.Shared {
		p.shared = 1
	}
	return p
}

func firstOf(b []byte) *byte {
	if len(b) == 0 {
		return nil
	}
	return &b[0]
}

// Connect is rdma_connect. On siw it blocks until TCP has connected.
func (id *CMID) Connect(o Offer) error { return do(lib.connect, ptr(id), ptr(o.param())) }

// Establish is rdma_establish.
func (id *CMID) Establish() error { return do(lib.establish, ptr(id)) }

// Accept is rdma_accept.
func (id *CMID) Accept(o Offer) error { return do(lib.accept, ptr(id), ptr(o.param())) }

// Reject is rdma_reject.
func (id *CMID) Reject(privateData []byte) error {
	return do(lib.reject, ptr(id), ptr(firstOf(privateData)), num(len(privateData)))
}

// Disconnect is rdma_disconnect.
func (id *CMID) Disconnect() error { return do(lib.disconnect, ptr(id)) }

// Join is rdma_join_multicast.
func (id *CMID) Join(group netip.Addr) error {
	return do(lib.join, ptr(id), addressArg(netip.AddrPortFrom(group, 0)), num(0))
}

// Leave is rdma_leave_multicast.
func (id *CMID) Leave(group netip.Addr) error {
	return do(lib.leave, ptr(id), addressArg(netip.AddrPortFrom(group, 0)))
}
