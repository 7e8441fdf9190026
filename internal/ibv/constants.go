package ibv

// The transports of a device.
const (
	TransportIB    = 0 // IBV_TRANSPORT_IB
	TransportIWARP = 1 // IBV_TRANSPORT_IWARP
)

// The bits of [DeviceAttr.Flags].
const (
	DeviceSRQResize = 1 << 13 // IBV_DEVICE_SRQ_RESIZE
	DeviceWindows   = 1 << 17 // IBV_DEVICE_MEM_WINDOW
	DeviceWindows2A = 1 << 23 // IBV_DEVICE_MEM_WINDOW_TYPE_2A
	DeviceWindows2B = 1 << 24 // IBV_DEVICE_MEM_WINDOW_TYPE_2B
)

// The values of [DeviceAttr.Atomics].
const (
	AtomicNone   = 0 // IBV_ATOMIC_NONE
	AtomicGlobal = 2 // IBV_ATOMIC_GLOB
)

// The states, link layers and flags of a port.
const (
	PortInit     = 2 // IBV_PORT_INIT
	PortArmed    = 3 // IBV_PORT_ARMED
	PortActive   = 4 // IBV_PORT_ACTIVE
	LinkEthernet = 2 // IBV_LINK_LAYER_ETHERNET
	PortNeedsGRH = 1 // IBV_QPF_GRH_REQUIRED
)

// The codes of the least and the greatest MTU. Each step doubles it.
const (
	MTU256  = 1 // IBV_MTU_256
	MTU4096 = 5 // IBV_MTU_4096
)

// The types of GID.
const (
	GIDRoCEv2 = 2 // IBV_GID_TYPE_ROCE_V2
)

// The types of asynchronous event.
const (
	EventCQError        = 0  // IBV_EVENT_CQ_ERR
	EventQPFatal        = 1  // IBV_EVENT_QP_FATAL
	EventQPRequestError = 2  // IBV_EVENT_QP_REQ_ERR
	EventQPAccessError  = 3  // IBV_EVENT_QP_ACCESS_ERR
	EventDeviceFatal    = 8  // IBV_EVENT_DEVICE_FATAL
	EventPortActive     = 9  // IBV_EVENT_PORT_ACTIVE
	EventPortError      = 10 // IBV_EVENT_PORT_ERR
	EventLIDChange      = 11 // IBV_EVENT_LID_CHANGE
	EventPKeyChange     = 12 // IBV_EVENT_PKEY_CHANGE
	EventSRQError       = 14 // IBV_EVENT_SRQ_ERR
	EventSRQLimit       = 15 // IBV_EVENT_SRQ_LIMIT_REACHED
	EventLastReceive    = 16 // IBV_EVENT_QP_LAST_WQE_REACHED
	EventGIDChange      = 18 // IBV_EVENT_GID_CHANGE
)

// The statuses of a work completion.
const (
	WCSuccess          = 0  // IBV_WC_SUCCESS
	WCLocalLength      = 1  // IBV_WC_LOC_LEN_ERR
	WCLocalProtection  = 4  // IBV_WC_LOC_PROT_ERR
	WCFlushed          = 5  // IBV_WC_WR_FLUSH_ERR
	WCBind             = 6  // IBV_WC_MW_BIND_ERR
	WCBadResponse      = 7  // IBV_WC_BAD_RESP_ERR
	WCLocalAccess      = 8  // IBV_WC_LOC_ACCESS_ERR
	WCRemoteInvalid    = 9  // IBV_WC_REM_INV_REQ_ERR
	WCRemoteAccess     = 10 // IBV_WC_REM_ACCESS_ERR
	WCRemoteOperation  = 11 // IBV_WC_REM_OP_ERR
	WCRetryExceeded    = 12 // IBV_WC_RETRY_EXC_ERR
	WCReceiverNotReady = 13 // IBV_WC_RNR_RETRY_EXC_ERR
	WCRemoteAbort      = 16 // IBV_WC_REM_ABORT_ERR
	WCResponseTimeout  = 20 // IBV_WC_RESP_TIMEOUT_ERR
)

// What else a work completion says.
const (
	WCRecvWrite      = 1<<7 + 1 // IBV_WC_RECV_RDMA_WITH_IMM
	WCWithGRH        = 1 << 0   // IBV_WC_GRH
	WCWithImmediate  = 1 << 1   // IBV_WC_WITH_IMM
	WCWithInvalidate = 1 << 3   // IBV_WC_WITH_INV
)

// The rights over memory.
const (
	AccessLocalWrite   = 1 << 0 // IBV_ACCESS_LOCAL_WRITE
	AccessRemoteWrite  = 1 << 1 // IBV_ACCESS_REMOTE_WRITE
	AccessRemoteRead   = 1 << 2 // IBV_ACCESS_REMOTE_READ
	AccessRemoteAtomic = 1 << 3 // IBV_ACCESS_REMOTE_ATOMIC
	AccessBind         = 1 << 4 // IBV_ACCESS_MW_BIND
)

// The types of window.
const (
	WindowType1 = 1 // IBV_MW_TYPE_1
	WindowType2 = 2 // IBV_MW_TYPE_2
)

// The bits that select from an [SRQAttr].
const (
	SRQDepth = 1 << 0 // IBV_SRQ_MAX_WR
	SRQLimit = 1 << 1 // IBV_SRQ_LIMIT
)

// The types of queue pair.
const (
	Reliable = 2 // IBV_QPT_RC
	Datagram = 4 // IBV_QPT_UD
)

// The states of a queue pair.
const (
	StateReset = 0 // IBV_QPS_RESET
	StateInit  = 1 // IBV_QPS_INIT
	StateRTR   = 2 // IBV_QPS_RTR
	StateRTS   = 3 // IBV_QPS_RTS
	StateError = 6 // IBV_QPS_ERR
)

// The bits that select from a [QPAttr].
const (
	AttrState        = 1 << 0  // IBV_QP_STATE
	AttrAccess       = 1 << 3  // IBV_QP_ACCESS_FLAGS
	AttrPKeyIndex    = 1 << 4  // IBV_QP_PKEY_INDEX
	AttrPort         = 1 << 5  // IBV_QP_PORT
	AttrQKey         = 1 << 6  // IBV_QP_QKEY
	AttrPath         = 1 << 7  // IBV_QP_AV
	AttrMTU          = 1 << 8  // IBV_QP_PATH_MTU
	AttrTimeout      = 1 << 9  // IBV_QP_TIMEOUT
	AttrRetries      = 1 << 10 // IBV_QP_RETRY_CNT
	AttrRNRRetries   = 1 << 11 // IBV_QP_RNR_RETRY
	AttrRecvPSN      = 1 << 12 // IBV_QP_RQ_PSN
	AttrMaxReads     = 1 << 13 // IBV_QP_MAX_QP_RD_ATOMIC
	AttrRNRTimer     = 1 << 15 // IBV_QP_MIN_RNR_TIMER
	AttrSendPSN      = 1 << 16 // IBV_QP_SQ_PSN
	AttrMaxPeerReads = 1 << 17 // IBV_QP_MAX_DEST_RD_ATOMIC
	AttrPeerQPN      = 1 << 20 // IBV_QP_DEST_QPN
)

// The operations of a [SendWR].
const (
	OpWrite          = 0 // IBV_WR_RDMA_WRITE
	OpWriteImmediate = 1 // IBV_WR_RDMA_WRITE_WITH_IMM
	OpSend           = 2 // IBV_WR_SEND
	OpSendImmediate  = 3 // IBV_WR_SEND_WITH_IMM
	OpRead           = 4 // IBV_WR_RDMA_READ
	OpCompareSwap    = 5 // IBV_WR_ATOMIC_CMP_AND_SWP
	OpFetchAdd       = 6 // IBV_WR_ATOMIC_FETCH_AND_ADD
	OpInvalidate     = 7 // IBV_WR_LOCAL_INV
	OpBind           = 8 // IBV_WR_BIND_MW
	OpSendInvalidate = 9 // IBV_WR_SEND_WITH_INV
)

// The flags of a [SendWR].
const (
	SendFence     = 1 << 0 // IBV_SEND_FENCE
	SendSignalled = 1 << 1 // IBV_SEND_SIGNALED
	SendSolicited = 1 << 2 // IBV_SEND_SOLICITED
	SendInline    = 1 << 3 // IBV_SEND_INLINE
)

// The types of a connection manager's event.
const (
	CMAddrResolved  = 0  // RDMA_CM_EVENT_ADDR_RESOLVED
	CMRouteResolved = 2  // RDMA_CM_EVENT_ROUTE_RESOLVED
	CMRequest       = 4  // RDMA_CM_EVENT_CONNECT_REQUEST
	CMResponse      = 5  // RDMA_CM_EVENT_CONNECT_RESPONSE
	CMConnectError  = 6  // RDMA_CM_EVENT_CONNECT_ERROR
	CMUnreachable   = 7  // RDMA_CM_EVENT_UNREACHABLE
	CMRejected      = 8  // RDMA_CM_EVENT_REJECTED
	CMEstablished   = 9  // RDMA_CM_EVENT_ESTABLISHED
	CMDisconnected  = 10 // RDMA_CM_EVENT_DISCONNECTED
	CMDeviceRemoval = 11 // RDMA_CM_EVENT_DEVICE_REMOVAL
	CMJoined        = 12 // RDMA_CM_EVENT_MULTICAST_JOIN
	CMJoinError     = 13 // RDMA_CM_EVENT_MULTICAST_ERROR
)

// The port spaces, and the queue key of the second.
const (
	SpaceTCP    = 0x0106     // RDMA_PS_TCP
	SpaceUDP    = 0x0111     // RDMA_PS_UDP
	DefaultQKey = 0x01234567 // RDMA_UDP_QKEY
)

const (
	levelID         = 0  // RDMA_OPTION_ID
	levelIB         = 1  // RDMA_OPTION_IB
	optionTOS       = 0  // RDMA_OPTION_ID_TOS
	optionOneFamily = 2  // RDMA_OPTION_ID_AFONLY
	optionPath      = 1  // RDMA_OPTION_IB_PATH
	familyIPv4      = 2  // AF_INET
	familyIPv6      = 10 // AF_INET6
)
