package ibv

import "syscall"

// NewPD is ibv_alloc_pd.
func (c *Context) NewPD() (*PD, error) { return create[PD](lib.allocPD, ptr(c)) }

// Close is ibv_dealloc_pd.
func (pd *PD) Close() error { return do(lib.deallocPD, ptr(pd)) }

// Register is ibv_reg_mr_iova2. The caller keeps buf, which can't be empty, alive until it closes the region.
func (pd *PD) Register(buf []byte, addr uint64, access uint32) (*MR, error) {
	return create[MR](lib.regMR, ptr(pd), ptr(&buf[0]), num(len(buf)), num(addr), num(access))
}

// Close is ibv_dereg_mr.
func (mr *MR) Close() error { return do(lib.deregMR, ptr(mr)) }

// NewMW is ibv_alloc_mw.
func (pd *PD) NewMW(windowType uint32) (*MW, error) {
	if pd.context.allocMW == 0 {
		return nil, syscall.EOPNOTSUPP
	}
	return create[MW](pd.context.allocMW, ptr(pd), num(windowType))
}

// Close is ibv_dealloc_mw.
func (mw *MW) Close() error { return do(mw.context.deallocMW, ptr(mw)) }

// NewAH is ibv_create_ah.
func (pd *PD) NewAH(attr AHAttr) (*AH, error) { return create[AH](lib.createAH, ptr(pd), ptr(&attr)) }

// Close is ibv_destroy_ah.
func (ah *AH) Close() error { return do(lib.destroyAH, ptr(ah)) }
