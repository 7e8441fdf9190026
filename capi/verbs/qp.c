/* Making, changing and ending queue pairs. */
#include "qp.h"

static struct darter_qp *own(struct ibv_qp *qp)
{
	return CONTAINER(qp, struct darter_qp, ibv);
}

/* Only a queue pair with send_ops, even none, takes the ibv_wr_ calls. */
static struct ibv_qp *create(struct ibv_pd *pd, struct ibv_qp_init_attr *init, const uint64_t *send_ops)
{
	struct darter_qp *qp;
	int error;

	if (!pd || !init)
		return as_pointer(EINVAL, NULL);
	if (!(qp = calloc(1, sizeof(*qp))))
		return NULL;
	qp->ibv = (struct ibv_qp){.context = pd->context, .qp_context = init->qp_context, .pd = pd, .send_cq = init->send_cq,
		.recv_cq = init->recv_cq, .srq = init->srq, .state = IBV_QPS_RESET, .qp_type = init->qp_type,
		.mutex = PTHREAD_MUTEX_INITIALIZER, .cond = PTHREAD_COND_INITIALIZER};
	qp->cap = init->cap;
	qp->signal_all = init->sq_sig_all;
	if ((error = CALL(CONTROL, create_qp(&qp->cap, qp->signal_all, send_ops ? *send_ops : 0, &qp->ibv))))
		return as_pointer(error, qp);
	if (send_ops && (error = builder_prepare(qp, *send_ops))) {
		ibv_destroy_qp(&qp->ibv);
		return as_pointer(error, NULL);
	}
	init->cap = qp->cap;
	return &qp->ibv;
}

PUBLIC struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	return create(pd, init, NULL);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	enum { HEEDED = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS };
	struct ibv_qp_init_attr init = {.qp_context = attr->qp_context, .send_cq = attr->send_cq, .recv_cq = attr->recv_cq,
		.srq = attr->srq, .cap = attr->cap, .qp_type = attr->qp_type, .sq_sig_all = attr->sq_sig_all};
	struct ibv_qp *qp;

	if (attr->comp_mask & ~HEEDED || (attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && attr->create_flags))
		return as_pointer(EOPNOTSUPP, NULL);
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd || attr->pd->context != context)
		return as_pointer(EINVAL, NULL);
	if ((qp = create(attr->pd, &init, attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ? &attr->send_ops_flags : NULL)))
		attr->cap = init.cap;
	return qp;
}

PUBLIC struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return qp && own(qp)->builder.requests ? &own(qp)->ex : NULL;
}

PUBLIC int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	return as_number(attr ? CALL(CONTROL, modify_qp(HANDLE(qp), attr, mask)) : EINVAL);
}

/* The mask is only a hint, and everything is filled in. */
PUBLIC int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init)
{
	int error = attr && init ? CALL(DATA, query_qp(HANDLE(qp), attr)) : EINVAL;

	(void)mask;
	if (error)
		return as_number(error);
	attr->cap = own(qp)->cap;
	*init = (struct ibv_qp_init_attr){.qp_context = qp->qp_context, .send_cq = qp->send_cq, .recv_cq = qp->recv_cq,
		.srq = qp->srq, .cap = attr->cap, .qp_type = qp->qp_type, .sq_sig_all = own(qp)->signal_all};
	return 0;
}

/* A write's last byte lands last, but those before it in any order, and that is less than a yes would promise. */
PUBLIC int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
	(void)qp, (void)op, (void)flags;
	return 0;
}

PUBLIC int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct darter_events_due due;
	int error = CALL(CONTROL, destroy(HANDLE(qp), (uintptr_t)qp, &due));

	if (error)
		return as_number(error);
	events_settle(&qp->mutex, &qp->cond, &qp->events_completed, due.async);
	builder_release(own(qp));
	free(qp);
	return 0;
}

/* A group is known by its GID alone. */
static int change_group(struct ibv_qp *qp, const union ibv_gid *gid, bool attach)
{
	return as_number(gid ? CALL(CONTROL, change_group(HANDLE(qp), (union ibv_gid *)gid, attach)) : EINVAL);
}

PUBLIC int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	(void)lid;
	return change_group(qp, gid, true);
}

PUBLIC int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	(void)lid;
	return change_group(qp, gid, false);
}

void qp_install(struct verbs_context *verbs)
{
	verbs->create_qp_ex = create_qp_ex;
}
