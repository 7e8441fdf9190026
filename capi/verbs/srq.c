/* Shared receive queues. */
#include "library.h"

PUBLIC struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	struct ibv_srq *srq;

	if (!pd || !init)
		return as_pointer(EINVAL, NULL);
	if (!(srq = malloc(sizeof(*srq))))
		return NULL;
	*srq = (struct ibv_srq){.context = pd->context, .srq_context = init->srq_context, .pd = pd,
		.mutex = PTHREAD_MUTEX_INITIALIZER, .cond = PTHREAD_COND_INITIALIZER};
	return as_pointer(CALL(CONTROL, create_srq(pd->handle, &init->attr, srq)), srq);
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	struct ibv_srq_init_attr init = {.srq_context = attr->srq_context, .attr = attr->attr};
	struct ibv_srq *srq;

	if (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE && attr->srq_type != IBV_SRQT_BASIC)
		return as_pointer(EOPNOTSUPP, NULL);
	if (attr->comp_mask >= IBV_SRQ_INIT_ATTR_RESERVED || !(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !attr->pd || attr->pd->context != context)
		return as_pointer(EINVAL, NULL);
	if ((srq = ibv_create_srq(attr->pd, &init)))
		attr->attr = init.attr;
	return srq;
}

PUBLIC int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	return as_number(attr ? CALL(DATA, modify_srq(HANDLE(srq), attr, mask)) : EINVAL);
}

PUBLIC int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	return as_number(attr ? CALL(DATA, query_srq(HANDLE(srq), attr)) : EINVAL);
}

PUBLIC int ibv_destroy_srq(struct ibv_srq *srq)
{
	struct darter_events_due due;
	int error = CALL(CONTROL, destroy(HANDLE(srq), (uintptr_t)srq, &due));

	if (error)
		return as_number(error);
	events_settle(&srq->mutex, &srq->cond, &srq->events_completed, due.async);
	free(srq);
	return 0;
}

void srq_install(struct verbs_context *verbs)
{
	verbs->create_srq_ex = create_srq_ex;
}
