/* The queue pair, completion queues and shared receive queue that an identifier can have, by way of libibverbs. */
#include <rdma/rdma_verbs.h>

#include "cm.h"

PUBLIC int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *attr, int *mask)
{
	return as_minus_one(attr && mask ? CM_CALL(init_qp_attr(id, attr, mask)) : EINVAL);
}

int cm_advance_qp(struct rdma_cm_id *id, enum ibv_qp_state goal, const struct rdma_conn_param *param)
{
	int mask, error = 0;

	for (enum ibv_qp_state next = id->qp->state + 1; !error && next <= goal; next++) {
		struct ibv_qp_attr attr = {.qp_state = next};

		if ((error = CM_CALL(init_qp_attr(id, &attr, &mask))))
			break;
		if (param && param->responder_resources != RDMA_MAX_RESP_RES)
			attr.max_dest_rd_atomic = param->responder_resources;
		if (param && param->initiator_depth != RDMA_MAX_INIT_DEPTH)
			attr.max_rd_atomic = param->initiator_depth;
		error = ibv_modify_qp(id->qp, &attr, mask);
	}
	return error;
}

void cm_stop_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};

	if (id->qp)
		ibv_modify_qp(id->qp, &attr, IBV_QP_STATE);
}

int cm_create_stand_in(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = {.qp_type = IBV_QPT_RC, .cap = {.max_send_wr = 1, .max_recv_wr = 1}};
	int error;

	if (cm_own(id)->stand_in)
		return 0;
	if (!(attr.send_cq = attr.recv_cq = ibv_create_cq(id->verbs, 1, NULL, NULL, 0)))
		return errno;
	if ((cm_own(id)->stand_in = ibv_create_qp(cm_shared_pd(id->verbs), &attr)))
		return 0;
	error = errno;
	ibv_destroy_cq(attr.send_cq);
	return error;
}

void cm_destroy_stand_in(struct ibv_qp *stand_in)
{
	struct ibv_cq *cq = stand_in ? stand_in->send_cq : NULL;

	if (stand_in && ibv_destroy_qp(stand_in) == 0)
		ibv_destroy_cq(cq);
}

static int create_cq(struct rdma_cm_id *id, uint32_t depth, struct ibv_comp_channel **channel, struct ibv_cq **cq)
{
	if (!(*channel = ibv_create_comp_channel(id->verbs)) || !(*cq = ibv_create_cq(id->verbs, depth ? depth : 1, id, *channel, 0)))
		return errno;
	return 0;
}

static void destroy_cq(struct ibv_comp_channel **channel, struct ibv_cq **cq)
{
	if (*cq && ibv_destroy_cq(*cq) == 0)
		*cq = NULL;
	if (*channel && ibv_destroy_comp_channel(*channel) == 0)
		*channel = NULL;
}

PUBLIC void rdma_destroy_qp(struct rdma_cm_id *id)
{
	if (!id || (id->qp && ibv_destroy_qp(id->qp) != 0))
		return;
	id->qp = NULL;
	destroy_cq(&id->send_cq_channel, &id->send_cq);
	destroy_cq(&id->recv_cq_channel, &id->recv_cq);
}

/* After an error, rdma_destroy_qp clears up. */
static int create_qp(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *attr)
{
	int error;

	if (!attr->send_cq && (error = create_cq(id, attr->cap.max_send_wr, &id->send_cq_channel, &id->send_cq)))
		return error;
	if (!attr->recv_cq && (error = create_cq(id, attr->cap.max_recv_wr, &id->recv_cq_channel, &id->recv_cq)))
		return error;
	attr->send_cq = attr->send_cq ? attr->send_cq : id->send_cq;
	attr->recv_cq = attr->recv_cq ? attr->recv_cq : id->recv_cq;
	attr->srq = attr->srq ? attr->srq : id->srq;
	if (!(id->qp = ibv_create_qp_ex(id->verbs, attr)))
		return errno;
	if (attr->qp_type != id->qp_type)
		return EINVAL;
	return cm_advance_qp(id, id->qp_type == IBV_QPT_UD ? IBV_QPS_RTS : IBV_QPS_INIT, NULL);
}

/* Tells the program what its queue pair has got, in either kind of attributes. */
#define REPORT(given, got) ((given)->send_cq = (got).send_cq, (given)->recv_cq = (got).recv_cq, (given)->srq = (got).srq, (given)->cap = (got).cap)

PUBLIC int rdma_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *given)
{
	struct ibv_qp_init_attr_ex attr;
	int error;

	if (!id || !given || !id->verbs || id->qp)
		return as_minus_one(EINVAL);
	attr = *given;
	if (!(attr.comp_mask & IBV_QP_INIT_ATTR_PD) || !attr.pd)
		attr.pd = id->pd;
	attr.comp_mask |= IBV_QP_INIT_ATTR_PD;
	if (attr.pd->context != id->verbs)
		return as_minus_one(EINVAL);
	if ((error = create_qp(id, &attr))) {
		rdma_destroy_qp(id);
		return as_minus_one(error);
	}
	id->pd = given->pd = attr.pd;
	given->comp_mask = attr.comp_mask;
	REPORT(given, attr);
	return 0;
}

PUBLIC int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *given)
{
	struct ibv_qp_init_attr_ex attr;

	if (!given)
		return as_minus_one(EINVAL);
	attr = (struct ibv_qp_init_attr_ex){.qp_context = given->qp_context, .send_cq = given->send_cq, .recv_cq = given->recv_cq,
		.srq = given->srq, .cap = given->cap, .qp_type = given->qp_type, .sq_sig_all = given->sq_sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};
	if (rdma_create_qp_ex(id, &attr) != 0)
		return -1;
	REPORT(given, attr);
	return 0;
}

PUBLIC int rdma_create_srq(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	if (!id || !attr || !id->verbs || id->srq || (pd && pd->context != id->verbs))
		return as_minus_one(EINVAL);
	if (!(id->srq = ibv_create_srq(pd ? pd : id->pd, attr)))
		return -1;
	id->pd = id->srq->pd;
	return 0;
}

PUBLIC int rdma_create_srq_ex(struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *given)
{
	struct ibv_srq_init_attr attr;

	if (!given)
		return as_minus_one(EINVAL);
	if (given->comp_mask & ~(IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD) ||
		(given->comp_mask & IBV_SRQ_INIT_ATTR_TYPE && given->srq_type != IBV_SRQT_BASIC))
		return as_minus_one(EOPNOTSUPP);
	attr = (struct ibv_srq_init_attr){.srq_context = given->srq_context, .attr = given->attr};
	if (rdma_create_srq(id, given->comp_mask & IBV_SRQ_INIT_ATTR_PD ? given->pd : NULL, &attr) != 0)
		return -1;
	given->attr = attr.attr;
	return 0;
}

PUBLIC void rdma_destroy_srq(struct rdma_cm_id *id)
{
	if (id && id->srq && ibv_destroy_srq(id->srq) == 0)
		id->srq = NULL;
}
