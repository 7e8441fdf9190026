package ibv

// A Device is the start of struct ibv_device.
type Device struct {
	_         [20]byte
	Transport int32    `c:"transport_type"`
	name      [64]byte `c:"name"`
	node      [64]byte `c:"dev_name"`
}

// A Context is the start of struct ibv_context. Its function pointers lead to the vendor's library.
type Context struct {
	Device    *Device `c:"device"`
	_         [7]function
	allocMW   function `c:"ops.alloc_mw"`
	_         function
	deallocMW function `c:"ops.dealloc_mw"`
	_         function
	pollCQ    function `c:"ops.poll_cq"`
	notifyCQ  function `c:"ops.req_notify_cq"`
	_         [7]function
	postSRQ   function `c:"ops.post_srq_recv"`
	_         [4]function
	postSend  function `c:"ops.post_send"`
	postRecv  function `c:"ops.post_recv"`
	_         [5]function
	_         int32
	EventFD   int32 `c:"async_fd"`
}

// A PD is the start of struct ibv_pd.
type PD struct {
	context *Context `c:"context"`
}

// An MR is struct ibv_mr.
type MR struct {
	_         [36]byte
	LocalKey  uint32 `c:"lkey"`
	RemoteKey uint32 `c:"rkey"`
	_         uint32
}

// An MW is the start of struct ibv_mw. Whoever binds it keeps Key current.
type MW struct {
	context *Context `c:"context"`
	_       Ref
	Key     uint32 `c:"rkey"`
}

// An AH is the start of struct ibv_ah.
type AH struct {
	_ Ref
}

// A CompChannel is the start of struct ibv_comp_channel.
type CompChannel struct {
	_  Ref
	FD int32 `c:"fd"`
}

// A CQ is the start of struct ibv_cq.
type CQ struct {
	context *Context `c:"context"`
	_       [20]byte
	Depth   int32 `c:"cqe"`
}

// An SRQ is the start of struct ibv_srq.
type SRQ struct {
	context *Context `c:"context"`
}

// A QP is the start of struct ibv_qp.
type QP struct {
	context *Context `c:"context"`
	_       [44]byte
	Number  uint32 `c:"qp_num"`
}

// An AsyncEvent is struct ibv_async_event. Subject is an object, or holds the number of a port.
type AsyncEvent struct {
	Subject Ref    `c:"element"`
	Type    uint32 `c:"event_type"`
}
