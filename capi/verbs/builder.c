/* The ibv_wr_ calls. They build an ordinary chain of requests, and only the last of them enters the core. */
#include <string.h>

#include "qp.h"

static struct darter_qp *own(struct ibv_qp_ex *ex)
{
	return CONTAINER(ex, struct darter_qp, ex);
}

static struct ibv_send_wr *fail(struct ibv_qp_ex *ex, int error)
{
	if (!own(ex)->builder.error)
		own(ex)->builder.error = error;
	return NULL;
}

/* Returns a new request at the end of the chain, or null after an error. */
static struct ibv_send_wr *append(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode)
{
	struct darter_qp *qp = own(ex);
	struct builder *b = &qp->builder;
	struct ibv_send_wr *request = &b->requests[b->count];

	/* The bits of send_ops are numbered as the opcodes are. */
	if (b->error || !(b->send_ops >> opcode & 1))
		return fail(ex, EOPNOTSUPP);
	if (b->count == qp->cap.max_send_wr)
		return fail(ex, ENOMEM);
	*request = (struct ibv_send_wr){.wr_id = ex->wr_id, .opcode = opcode, .send_flags = ex->wr_flags & ~IBV_SEND_INLINE,
		.sg_list = &b->pieces[(size_t)b->count * qp->cap.max_send_sge]};
	if (b->count++ > 0)
		request[-1].next = request;
	return request;
}

/* Returns the request that a setter is for, or null after an error. */
static struct ibv_send_wr *latest(struct ibv_qp_ex *ex)
{
	struct builder *b = &own(ex)->builder;

	return b->error || b->count == 0 ? fail(ex, EINVAL) : &b->requests[b->count - 1];
}

/* The value is immediate data or a key, which share their place. */
static void append_valued(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode, uint32_t value)
{
	struct ibv_send_wr *request = append(ex, opcode);

	if (request)
		request->invalidate_rkey = value;
}

static void append_remote(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode, uint32_t rkey, uint64_t addr, __be32 immediate)
{
	struct ibv_send_wr *request = append(ex, opcode);

	if (request) {
		request->wr.rdma.rkey = rkey;
		request->wr.rdma.remote_addr = addr;
		request->imm_data = immediate;
	}
}

static void append_atomic(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode, uint32_t rkey, uint64_t addr, uint64_t first, uint64_t swap)
{
	struct ibv_send_wr *request = append(ex, opcode);

	if (request)
		request->wr.atomic = (__typeof__(request->wr.atomic)){.remote_addr = addr, .compare_add = first, .swap = swap, .rkey = rkey};
}

static void wr_send(struct ibv_qp_ex *ex)
{
	append(ex, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *ex, __be32 immediate)
{
	append_valued(ex, IBV_WR_SEND_WITH_IMM, immediate);
}

static void wr_send_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	append_valued(ex, IBV_WR_SEND_WITH_INV, rkey);
}

static void wr_local_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	append_valued(ex, IBV_WR_LOCAL_INV, rkey);
}

static void wr_rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr)
{
	append_remote(ex, IBV_WR_RDMA_READ, rkey, addr, 0);
}

static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr)
{
	append_remote(ex, IBV_WR_RDMA_WRITE, rkey, addr, 0);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, __be32 immediate)
{
	append_remote(ex, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, addr, immediate);
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, uint64_t compare, uint64_t swap)
{
	append_atomic(ex, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, addr, compare, swap);
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, uint64_t add)
{
	append_atomic(ex, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, addr, add, 0);
}

static void wr_bind_mw(struct ibv_qp_ex *ex, struct ibv_mw *mw, uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	struct ibv_send_wr *request = append(ex, IBV_WR_BIND_MW);

	if (request)
		request->bind_mw = (__typeof__(request->bind_mw)){.mw = mw, .rkey = rkey, .bind_info = *info};
}

static void wr_set_ud_addr(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct ibv_send_wr *request = ex->qp_base.qp_type == IBV_QPT_UD ? latest(ex) : fail(ex, EINVAL);

	if (request)
		request->wr.ud = (__typeof__(request->wr.ud)){.ah = ah, .remote_qpn = qpn, .remote_qkey = qkey};
}

static void wr_set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *pieces)
{
	struct ibv_send_wr *request = count <= own(ex)->cap.max_send_sge ? latest(ex) : fail(ex, EINVAL);

	if (!request)
		return;
	for (size_t i = 0; i < count; i++)
		request->sg_list[i] = pieces[i];
	request->num_sge = count;
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t addr, uint32_t length)
{
	wr_set_sge_list(ex, 1, &(struct ibv_sge){.addr = addr, .length = length, .lkey = lkey});
}

/* The program may change its buffers as soon as this returns. */
static void wr_set_inline_data_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_data_buf *buffers)
{
	struct darter_qp *qp = own(ex);
	struct ibv_send_wr *request = latest(ex);
	size_t length = 0;
	char *bytes;

	if (!request)
		return;
	bytes = &qp->builder.bytes[(size_t)(request - qp->builder.requests) * qp->cap.max_inline_data];
	for (size_t i = 0; i < count; length += buffers[i++].length) {
		if (buffers[i].length > qp->cap.max_inline_data - length) {
			fail(ex, EINVAL);
			return;
		}
		memcpy(bytes + length, buffers[i].addr, buffers[i].length);
	}
	request->send_flags |= IBV_SEND_INLINE;
	wr_set_sge(ex, 0, (uintptr_t)bytes, length);
}

static void wr_set_inline_data(struct ibv_qp_ex *ex, void *addr, size_t length)
{
	wr_set_inline_data_list(ex, 1, &(struct ibv_data_buf){.addr = addr, .length = length});
}

static void wr_send_tso(struct ibv_qp_ex *ex, void *header, uint16_t size, uint16_t mss)
{
	(void)header, (void)size, (void)mss;
	fail(ex, EOPNOTSUPP);
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *ex, uint32_t srqn)
{
	(void)srqn;
	fail(ex, EOPNOTSUPP);
}

static void wr_atomic_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, const void *value)
{
	(void)rkey, (void)addr, (void)value;
	fail(ex, EOPNOTSUPP);
}

static void wr_start(struct ibv_qp_ex *ex)
{
	struct builder *b = &own(ex)->builder;

	pthread_mutex_lock(&b->lock);
	b->count = 0;
	b->error = 0;
}

static void wr_abort(struct ibv_qp_ex *ex)
{
	pthread_mutex_unlock(&own(ex)->builder.lock);
}

static int wr_complete(struct ibv_qp_ex *ex)
{
	struct builder *b = &own(ex)->builder;
	uint32_t posted;
	int error = b->error;

	if (!error && b->count > 0)
		error = CALL(DATA, post_send(ex->qp_base.handle, b->requests, DARTER_POST_BUILT, &posted));
	pthread_mutex_unlock(&b->lock);
	return as_number(error);
}

#define CALLS(X) \
	X(send) X(send_imm) X(send_inv) X(local_inv) X(rdma_read) X(rdma_write) X(rdma_write_imm) X(atomic_cmp_swp) \
	X(atomic_fetch_add) X(bind_mw) X(set_ud_addr) X(set_sge) X(set_sge_list) X(set_inline_data) X(set_inline_data_list) \
	X(send_tso) X(set_xrc_srqn) X(atomic_write) X(start) X(abort) X(complete)

/* Every chain starts at the front, so short ones touch few of these pages. */
int builder_prepare(struct darter_qp *qp, uint64_t send_ops)
{
	size_t depth = qp->cap.max_send_wr;
	struct builder *b = &qp->builder;

	*b = (struct builder){.lock = PTHREAD_MUTEX_INITIALIZER, .send_ops = send_ops, .requests = malloc(depth * sizeof(*b->requests)),
		.pieces = malloc(depth * qp->cap.max_send_sge * sizeof(*b->pieces)), .bytes = malloc(depth * qp->cap.max_inline_data)};
#define SET(name) qp->ex.wr_##name = wr_##name;
	CALLS(SET)
	return b->requests && b->pieces && b->bytes ? 0 : ENOMEM;
}

void builder_release(struct darter_qp *qp)
{
	free(qp->builder.requests);
	free(qp->builder.pieces);
	free(qp->builder.bytes);
}
