/* Making and ending completion queues. poll.c takes from them. */
#include <limits.h>

#include "library.h"

/* The rest are timestamps, and what only raw Ethernet and tag matching have. */
enum { READABLE_FIELDS = IBV_WC_STANDARD_FLAGS };

/* One thread may do what several may, and a queue that is past its depth grows. */
enum { HEEDED_FLAGS = IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN };

PUBLIC struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *cq_context, struct ibv_comp_channel *channel, int vector)
{
	struct darter_cq *cq;
	int error;

	if (!context || vector < 0 || vector >= context->num_comp_vectors)
		return as_pointer(EINVAL, NULL);
	if (!(cq = calloc(1, sizeof(*cq))))
		return NULL;
	cq->ibv = (struct ibv_cq){.context = context, .channel = channel, .cq_context = cq_context, .cqe = depth,
		.mutex = PTHREAD_MUTEX_INITIALIZER, .cond = PTHREAD_COND_INITIALIZER};
	if (!(error = poll_prepare(cq)) && (error = CALL(CONTROL, create_cq(context_handle(context), channel_handle(channel), cq))))
		poll_release(cq);
	return as_pointer(error, cq);
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	uint32_t flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;

	if (attr->comp_mask & ~(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD) || attr->cqe > INT_MAX || attr->comp_vector > INT_MAX)
		return as_pointer(EINVAL, NULL);
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD || flags & ~HEEDED_FLAGS || attr->wc_flags & ~(uint64_t)READABLE_FIELDS)
		return as_pointer(EOPNOTSUPP, NULL);
	return (struct ibv_cq_ex *)ibv_create_cq(context, attr->cqe, attr->cq_context, attr->channel, attr->comp_vector);
}

PUBLIC int ibv_resize_cq(struct ibv_cq *cq, int depth)
{
	int error = CALL(CONTROL, resize_cq(HANDLE(cq), depth));

	if (!error)
		cq->cqe = depth;
	return as_number(error);
}

PUBLIC int ibv_destroy_cq(struct ibv_cq *cq)
{
	struct darter_events_due due;
	int error = CALL(CONTROL, destroy(HANDLE(cq), (uintptr_t)cq, &due));

	if (error)
		return as_number(error);
	events_settle(&cq->mutex, &cq->cond, &cq->comp_events_completed, due.completion);
	events_settle(&cq->mutex, &cq->cond, &cq->async_events_completed, due.async);
	poll_release(CONTAINER(cq, struct darter_cq, ibv));
	free(cq);
	return 0;
}

void cq_install(struct verbs_context *verbs)
{
	verbs->create_cq_ex = create_cq_ex;
}
