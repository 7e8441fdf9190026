package ibv

// NewCompChannel is ibv_create_comp_channel.
func (c *Context) NewCompChannel() (*CompChannel, error) {
	return create[CompChannel](lib.createCompChannel, ptr(c))
}

// Close is ibv_destroy_comp_channel.
func (ch *CompChannel) Close() error { return do(lib.destroyCompChannel, ptr(ch)) }

// NewCQ is ibv_create_cq.
func (c *Context) NewCQ(depth int, ch *CompChannel) (*CQ, error) {
	return create[CQ](lib.createCQ, ptr(c), num(depth), num(0), ptr(ch), num(0))
}

// Resize is ibv_resize_cq.
func (cq *CQ) Resize(depth int) error { return do(lib.resizeCQ, ptr(cq), num(depth)) }

// Close is ibv_destroy_cq.
func (cq *CQ) Close() error { return do(lib.destroyCQ, ptr(cq)) }

// NewSRQ is ibv_create_srq.
func (pd *PD) NewSRQ(attr SRQAttr) (*SRQ, error) {
	return create[SRQ](lib.createSRQ, ptr(pd), ptr(&srqInit{attr: attr}))
}

// Modify is ibv_modify_srq.
func (s *SRQ) Modify(attr SRQAttr, mask uint32) error {
	return do(lib.modifySRQ, ptr(s), ptr(&attr), num(mask))
}

// Close is ibv_destroy_srq.
func (s *SRQ) Close() error { return do(lib.destroySRQ, ptr(s)) }

// NewQP is ibv_create_qp, which leaves in init what it has granted.
func (pd *PD) NewQP(init *QPInit) (*QP, error) { return create[QP](lib.createQP, ptr(pd), ptr(init)) }

// Modify is ibv_modify_qp.
func (q *QP) Modify(attr QPAttr, mask uint32) error {
	return do(lib.modifyQP, ptr(q), ptr(&attr), num(mask))
}

// State asks ibv_query_qp for the state.
func (q *QP) State() (uint32, error) {
	var attr QPAttr
	err := do(lib.queryQP, ptr(q), ptr(&attr), num(AttrState), ptr(new(QPInit)))
	return attr.State, err
}

// Attach is ibv_attach_mcast.
func (q *QP) Attach(group [16]byte, lid uint16) error {
	return do(lib.attach, ptr(q), ptr(&group), num(lid))
}

// Detach is ibv_detach_mcast.
func (q *QP) Detach(group [16]byte, lid uint16) error {
	return do(lib.detach, ptr(q), ptr(&group), num(lid))
}

// Close is ibv_destroy_qp.
func (q *QP) Close() error { return do(lib.destroyQP, ptr(q)) }
