/*
 * Waiting for events, and acknowledging them. The core keeps each queue, and adds one to a semaphore for each
 * event. The waiting is a plain read, so signals, cancellation and O_NONBLOCK act as they do with an adapter.
 */
#include <sys/eventfd.h>
#include <unistd.h>

#include "library.h"

int events_open(void)
{
	return eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
}

int events_await(const struct fate *fate, int fd)
{
	uint64_t token;

	/* A forked child would take its parent's. */
	if (!verbs_core)
		return refuse_without_core();
	if (__atomic_load_n(&fate->destroyed, __ATOMIC_ACQUIRE))
		return EBADF;
	return read(fd, &token, sizeof(token)) < 0 ? errno : 0;
}

void events_bury(void *object, struct fate *fate, int fd)
{
	static void *buried[64];
	static unsigned count;

	fate->destroyer = pthread_self();
	__atomic_store_n(&fate->destroyed, true, __ATOMIC_RELEASE);
	close(fd);
	free(__atomic_exchange_n(&buried[__atomic_fetch_add(&count, 1, __ATOMIC_RELAXED) % COUNT(buried)], object, __ATOMIC_ACQ_REL));
}

int events_outcome(const struct fate *fate, int error)
{
	/* After a long sleep the object may have been freed. */
	if (!error || error == EINTR || error == EAGAIN)
		return as_minus_one(error);
	/* The core lets go of an object a moment before it is buried. */
	if (__atomic_load_n(&fate->destroyed, __ATOMIC_ACQUIRE) ? !pthread_equal(fate->destroyer, pthread_self()) : error == ESTALE)
		return pause();
	return as_minus_one(error);
}

static void acknowledge(pthread_mutex_t *lock, pthread_cond_t *changed, uint32_t *count, uint32_t events)
{
	pthread_mutex_lock(lock);
	*count += events;
	pthread_cond_broadcast(changed);
	pthread_mutex_unlock(lock);
}

void events_settle(pthread_mutex_t *lock, pthread_cond_t *changed, const uint32_t *count, uint32_t due)
{
	pthread_mutex_lock(lock);
	while ((int32_t)(due - *count) > 0)
		pthread_cond_wait(changed, lock);
	pthread_mutex_unlock(lock);
}

PUBLIC int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	uintptr_t element = 0;
	struct fate *fate;
	int error = 0;

	if (!context || !event || inherited(context_handle(context)))
		return as_minus_one(EINVAL);
	fate = &CONTAINER(context, struct darter_context, verbs.context)->fate;
	/* An event goes with its object, which may leave a token over. */
	while (!error && !element && !(error = events_await(fate, context->async_fd)))
		error = CALL(DATA, next_async_event(context_handle(context), &event->event_type, &element));
	if (!error)
		event->element.qp = (struct ibv_qp *)element;
	return events_outcome(fate, error);
}

PUBLIC void ibv_ack_async_event(struct ibv_async_event *event)
{
	struct ibv_cq *cq = event->element.cq;
	struct ibv_qp *qp = event->element.qp;
	struct ibv_srq *srq = event->element.srq;

	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		acknowledge(&cq->mutex, &cq->cond, &cq->async_events_completed, 1);
		break;
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		acknowledge(&srq->mutex, &srq->cond, &srq->events_completed, 1);
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		acknowledge(&qp->mutex, &qp->cond, &qp->events_completed, 1);
		break;
	default: /* the core reports no other */
		break;
	}
}

struct darter_channel {
	struct ibv_comp_channel ibv;
	darter_handle handle;
	struct fate fate;
};

static struct darter_channel *own(struct ibv_comp_channel *channel)
{
	return CONTAINER(channel, struct darter_channel, ibv);
}

darter_handle channel_handle(struct ibv_comp_channel *channel)
{
	return channel ? own(channel)->handle : 0;
}

PUBLIC struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct darter_channel *channel = calloc(1, sizeof(*channel));
	int error;

	if (!channel || (channel->ibv.fd = events_open()) < 0)
		return as_pointer(errno, channel);
	channel->ibv.context = context;
	if ((error = CALL(CONTROL, create_channel(context_handle(context), &channel->ibv, &channel->handle))))
		close(channel->ibv.fd);
	return as_pointer(error, channel);
}

PUBLIC int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	struct darter_events_due none;
	int error = CALL(CONTROL, destroy(channel_handle(channel), (uintptr_t)channel, &none));

	if (!error)
		events_bury(own(channel), &own(channel)->fate, channel->fd);
	return as_number(error);
}

PUBLIC int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	uintptr_t notified = 0;
	int error = 0;

	if (!channel || !cq || !cq_context || inherited(channel_handle(channel)))
		return as_minus_one(EINVAL);
	while (!error && !notified && !(error = events_await(&own(channel)->fate, channel->fd)))
		error = CALL(DATA, next_cq_event(channel_handle(channel), &notified));
	if (!error) {
		*cq = (struct ibv_cq *)notified;
		*cq_context = (*cq)->cq_context;
	}
	return events_outcome(&own(channel)->fate, error);
}

PUBLIC void ibv_ack_cq_events(struct ibv_cq *cq, unsigned events)
{
	acknowledge(&cq->mutex, &cq->cond, &cq->comp_events_completed, events);
}
