/* Posting. A chain of any length enters the core once. */
#include "library.h"

/* Returns the error, and points *bad at the first request that wasn't taken. */
#define REPORT(error, chain, posted, bad) \
	({ \
		if ((error) && (bad)) \
			for (*(bad) = (chain); (posted) > 0; (posted)--) \
				*(bad) = (*(bad))->next; \
		as_number(error); \
	})

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **bad)
{
	uint32_t posted = 0;
	int error = CALL(DATA, post_send(qp->handle, chain, DARTER_POST_SEND, &posted));

	return REPORT(error, chain, posted, bad);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *chain, struct ibv_recv_wr **bad)
{
	uint32_t posted = 0;
	int error = CALL(DATA, post_recv(qp->handle, chain, &posted));

	return REPORT(error, chain, posted, bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *chain, struct ibv_recv_wr **bad)
{
	uint32_t posted = 0;
	int error = CALL(DATA, post_srq_recv(srq->handle, chain, &posted));

	return REPORT(error, chain, posted, bad);
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct ibv_send_wr request = {.wr_id = bind->wr_id, .opcode = IBV_WR_BIND_MW, .send_flags = bind->send_flags,
		.bind_mw = {.mw = mw, .rkey = ibv_inc_rkey(mw->rkey), .bind_info = bind->bind_info}};
	uint32_t posted;
	int error = CALL(DATA, post_send(HANDLE(qp), &request, DARTER_POST_BINDING, &posted));

	if (!error)
		mw->rkey = request.bind_mw.rkey;
	return as_number(error);
}

void post_install(struct verbs_context *verbs)
{
	verbs->context.ops.post_send = post_send;
	verbs->context.ops.post_recv = post_recv;
	verbs->context.ops.post_srq_recv = post_srq_recv;
	verbs->context.ops.bind_mw = bind_mw;
}
