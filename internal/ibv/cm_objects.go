package ibv

// A CMChannel is struct rdma_event_channel.
type CMChannel struct {
	FD int32 `c:"fd"`
}

// A CMID is the start of struct rdma_cm_id. Its fields change with its events.
type CMID struct {
	Context   *Context `c:"verbs"`
	_         [3]Ref
	local     sockaddr `c:"route.addr.src_sin6"`
	_         [100]byte
	remote    sockaddr `c:"route.addr.dst_sin6"`
	_         [132]byte
	partition [2]byte `c:"route.addr.addr.ibaddr.pkey"`
	_         [22]byte
	space     uint32 `c:"ps"`
	Port      uint8  `c:"port_num"`
}

// A connParam is struct rdma_conn_param.
type connParam struct {
	data         *byte  `c:"private_data"`
	dataLen      uint8  `c:"private_data_len"`
	maxPeerReads uint8  `c:"responder_resources"`
	maxReads     uint8  `c:"initiator_depth"`
	flowControl  uint8  `c:"flow_control"`
	retries      uint8  `c:"retry_count"`
	rnrRetries   uint8  `c:"rnr_retry_count"`
	shared       uint8  `c:"srq"`
	qpn          uint32 `c:"qp_num"`
}

// A cmEvent is the start of struct rdma_cm_event, as connections have it.
type cmEvent struct {
	id       *CMID     `c:"id"`
	listener *CMID     `c:"listen_id"`
	kind     uint32    `c:"event"`
	status   int32     `c:"status"`
	conn     connParam `c:"param.conn"`
}

// A datagramEvent is struct rdma_cm_event, as datagrams have it.
type datagramEvent struct {
	_       [3]uint64
	data    *byte  `c:"param.ud.private_data"`
	dataLen uint8  `c:"param.ud.private_data_len"`
	path    AHAttr `c:"param.ud.ah_attr"`
	qpn     uint32 `c:"param.ud.qp_num"`
	qkey    uint32 `c:"param.ud.qkey"`
}

// An addrInfo is struct rdma_addrinfo.
type addrInfo struct {
	_         int32
	family    int32     `c:"ai_family"`
	qpType    int32     `c:"ai_qp_type"`
	space     int32     `c:"ai_port_space"`
	sourceLen uint32    `c:"ai_src_len"`
	destLen   uint32    `c:"ai_dst_len"`
	source    *sockaddr `c:"ai_src_addr"`
	dest      *sockaddr `c:"ai_dst_addr"`
	_         [2]Ref
	routeLen  uint64 `c:"ai_route_len"`
	route     *byte  `c:"ai_route"`
	_         [2]Ref
	next      *addrInfo `c:"ai_next"`
}

// A sockaddr is struct sockaddr_in6. An IPv4 address lies where that has its flow label.
type sockaddr struct {
	family uint16   `c:"sin6_family"`
	port   [2]byte  `c:"sin6_port"`
	ipv4   [4]byte  `c:"sin6_flowinfo"`
	ipv6   [16]byte `c:"sin6_addr"`
	zone   uint32   `c:"sin6_scope_id"`
}
