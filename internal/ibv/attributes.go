package ibv

// A DeviceAttr is struct ibv_device_attr.
type DeviceAttr struct {
	_             [10]uint64
	MaxRegionSize uint64 `c:"max_mr_size"`
	_             uint64
	Vendor        uint32 `c:"vendor_id"`
	_             [2]uint32
	MaxQP         int32  `c:"max_qp"`
	MaxQPDepth    int32  `c:"max_qp_wr"`
	Flags         uint32 `c:"device_cap_flags"`
	MaxPieces     int32  `c:"max_sge"`
	MaxReadPieces int32  `c:"max_sge_rd"`
	MaxCQ         int32  `c:"max_cq"`
	MaxCQDepth    int32  `c:"max_cqe"`
	MaxMR         int32  `c:"max_mr"`
	MaxPD         int32  `c:"max_pd"`
	MaxPeerReads  int32  `c:"max_qp_rd_atom"`
	_             [2]int32
	MaxReads      int32 `c:"max_qp_init_rd_atom"`
	_             int32
	Atomics       uint32 `c:"atomic_cap"`
	_             [2]int32
	MaxMW         int32 `c:"max_mw"`
	_             [2]int32
	MaxGroups     int32 `c:"max_mcast_grp"`
	_             [2]int32
	MaxAH         int32 `c:"max_ah"`
	_             [2]int32
	MaxSRQ        int32 `c:"max_srq"`
	MaxSRQDepth   int32 `c:"max_srq_wr"`
	MaxSRQPieces  int32 `c:"max_srq_sge"`
	_             [3]byte
	Ports         uint8 `c:"phys_port_cnt"`
}

// A PortAttr is struct ibv_port_attr, of which ibv_query_port fills no more than is here.
type PortAttr struct {
	State      uint32 `c:"state"`
	_          uint32
	MTU        uint32 `c:"active_mtu"`
	GIDs       int32  `c:"gid_tbl_len"`
	_          uint32
	MaxMessage uint32 `c:"max_msg_sz"`
	_          [10]byte
	LID        uint16 `c:"lid"`
	_          [10]byte
	Link       uint8 `c:"link_layer"`
	Flags      uint8 `c:"flags"`
	_          uint32
}

// A GIDEntry is struct ibv_gid_entry.
type GIDEntry struct {
	_         [0]uint64
	GID       [16]byte `c:"gid"`
	Index     uint32   `c:"gid_index"`
	Port      uint32   `c:"port_num"`
	Type      uint32   `c:"gid_type"`
	Interface uint32   `c:"ndev_ifindex"`
}

// An AHAttr is struct ibv_ah_attr.
type AHAttr struct {
	_            [0]uint64
	GID          [16]byte `c:"grh.dgid"`
	FlowLabel    uint32   `c:"grh.flow_label"`
	SourceIndex  uint8    `c:"grh.sgid_index"`
	HopLimit     uint8    `c:"grh.hop_limit"`
	TrafficClass uint8    `c:"grh.traffic_class"`
	_            uint8
	LID          uint16 `c:"dlid"`
	ServiceLevel uint8  `c:"sl"`
	_            [2]uint8
	Global       uint8 `c:"is_global"`
	Port         uint8 `c:"port_num"`
}

// An SRQAttr is struct ibv_srq_attr.
type SRQAttr struct {
	Depth  uint32 `c:"max_wr"`
	Pieces uint32 `c:"max_sge"`
	Limit  uint32 `c:"srq_limit"`
}

// An srqInit is struct ibv_srq_init_attr.
type srqInit struct {
	_    Ref
	attr SRQAttr `c:"attr"`
}

// A QPInit is struct ibv_qp_init_attr.
type QPInit struct {
	_          Ref
	SendCQ     *CQ    `c:"send_cq"`
	RecvCQ     *CQ    `c:"recv_cq"`
	SRQ        *SRQ   `c:"srq"`
	SendDepth  uint32 `c:"cap.max_send_wr"`
	RecvDepth  uint32 `c:"cap.max_recv_wr"`
	SendPieces uint32 `c:"cap.max_send_sge"`
	RecvPieces uint32 `c:"cap.max_recv_sge"`
	Inline     uint32 `c:"cap.max_inline_data"`
	Type       uint32 `c:"qp_type"`
	_          int32
}

// A QPAttr is struct ibv_qp_attr.
type QPAttr struct {
	State        uint32 `c:"qp_state"`
	_            uint32
	MTU          uint32 `c:"path_mtu"`
	_            uint32
	QKey         uint32 `c:"qkey"`
	RecvPSN      uint32 `c:"rq_psn"`
	SendPSN      uint32 `c:"sq_psn"`
	PeerQPN      uint32 `c:"dest_qp_num"`
	Access       uint32 `c:"qp_access_flags"`
	_            [5]uint32
	Path         AHAttr `c:"ah_attr"`
	_            AHAttr
	PKeyIndex    uint16 `c:"pkey_index"`
	_            [4]byte
	MaxReads     uint8 `c:"max_rd_atomic"`
	MaxPeerReads uint8 `c:"max_dest_rd_atomic"`
	RNRTimer     uint8 `c:"min_rnr_timer"`
	Port         uint8 `c:"port_num"`
	Timeout      uint8 `c:"timeout"`
	Retries      uint8 `c:"retry_cnt"`
	RNRRetries   uint8 `c:"rnr_retry"`
	_            [7]byte
}
