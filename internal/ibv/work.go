package ibv

import "math/bits"

// An SGE is struct ibv_sge.
type SGE struct {
	Addr uint64 `c:"addr"`
	Len  uint32 `c:"length"`
	Key  uint32 `c:"lkey"`
}

// A SendWR is struct ibv_send_wr, with the view of its unions that atomics and binds have.
type SendWR struct {
	ID           uint64  `c:"wr_id"`
	next         *SendWR `c:"next"`
	list         *SGE    `c:"sg_list"`
	Pieces       int32   `c:"num_sge"`
	Op           uint32  `c:"opcode"`
	Flags        uint32  `c:"send_flags"`
	Invalidate   uint32  `c:"invalidate_rkey"`
	AtomicAddr   uint64  `c:"wr.atomic.remote_addr"`
	CompareOrAdd uint64  `c:"wr.atomic.compare_add"`
	Swap         uint64  `c:"wr.atomic.swap"`
	AtomicKey    uint32  `c:"wr.atomic.rkey"`
	_            [3]uint32
	Window       *MW    `c:"bind_mw.mw"`
	WindowKey    uint32 `c:"bind_mw.rkey"`
	Region       *MR    `c:"bind_mw.bind_info.mr"`
	WindowAddr   uint64 `c:"bind_mw.bind_info.addr"`
	WindowLen    uint64 `c:"bind_mw.bind_info.length"`
	WindowAccess uint32 `c:"bind_mw.bind_info.mw_access_flags"`
}

// An accessWR is the start of struct ibv_send_wr, as reads and writes have it.
type accessWR struct {
	_         [9]uint32
	immediate uint32 `c:"imm_data"`
	addr      uint64 `c:"wr.rdma.remote_addr"`
	key       uint32 `c:"wr.rdma.rkey"`
}

// A datagramWR is the start of struct ibv_send_wr, as datagrams have it.
type datagramWR struct {
	_    [5]uint64
	ah   Ref    `c:"wr.ud.ah"`
	qpn  uint32 `c:"wr.ud.remote_qpn"`
	qkey uint32 `c:"wr.ud.remote_qkey"`
}

// First returns the first of the request's pieces.
func (w *SendWR) First() *SGE { return w.list }

// SetImmediate sets the immediate data, in place of Invalidate.
func (w *SendWR) SetImmediate(value uint32) { view[accessWR](w).immediate = bits.ReverseBytes32(value) }

// SetRemote sets the target of a read or write.
func (w *SendWR) SetRemote(addr uint64, key uint32) {
	v := view[accessWR](w)
	v.addr, v.key = addr, key
}

// SetDestination sets the target of a datagram.
func (w *SendWR) SetDestination(ah *AH, qpn, qkey uint32) {
	v := view[datagramWR](w)
	v.ah, v.qpn, v.qkey = RefOf(ah), qpn, qkey
}

// A RecvWR is struct ibv_recv_wr.
type RecvWR struct {
	ID     uint64  `c:"wr_id"`
	next   *RecvWR `c:"next"`
	list   *SGE    `c:"sg_list"`
	Pieces int32   `c:"num_sge"`
}

// First returns the first of the request's pieces.
func (w *RecvWR) First() *SGE { return w.list }

// A WC is struct ibv_wc.
type WC struct {
	ID          uint64 `c:"wr_id"`
	Status      uint32 `c:"status"`
	Op          uint32 `c:"opcode"`
	VendorError uint32 `c:"vendor_err"`
	Len         uint32 `c:"byte_len"`
	Invalidated uint32 `c:"invalidated_rkey"`
	QP          uint32 `c:"qp_num"`
	SourceQP    uint32 `c:"src_qp"`
	Flags       uint32 `c:"wc_flags"`
	_           uint16
	SourceLID   uint16 `c:"slid"`
	_           uint16
}

// Immediate returns the immediate data, which is in place of Invalidated.
func (c *WC) Immediate() uint32 { return bits.ReverseBytes32(c.Invalidated) }
