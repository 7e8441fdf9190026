/* Event channels. They are waited on as those of events.c are. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "cm.h"

struct channel {
	struct rdma_event_channel rdma;
	unsigned generation;
	struct fate fate;
};

static struct channel *own(struct rdma_event_channel *channel)
{
	return CONTAINER(channel, struct channel, rdma);
}

PUBLIC struct rdma_event_channel *rdma_create_event_channel(void)
{
	struct channel *channel;
	int error = cm_start();

	if (error)
		return as_pointer(error, NULL);
	if (!(channel = calloc(1, sizeof(*channel))) || (channel->rdma.fd = events_open()) < 0)
		return as_pointer(errno, channel);
	channel->generation = verbs_generation;
	if ((error = CM_CALL(create_channel(&channel->rdma))))
		close(channel->rdma.fd);
	return as_pointer(error, channel);
}

PUBLIC void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	if (as_number(CM_CALL(destroy_channel(channel))) == 0)
		events_bury(own(channel), &own(channel)->fate, channel->fd);
}

static void fail_connection(struct rdma_cm_event *event, int error)
{
	event->event = RDMA_CM_EVENT_CONNECT_ERROR;
	event->status = -error;
}

/* Does the library's own part in an event. */
static int follow(struct darter_cm_event *whole)
{
	struct rdma_cm_event *event = &whole->rdma;
	struct rdma_cm_id *id = event->id;
	int error;

	if (event->param.conn.private_data_len)
		event->param.conn.private_data = whole->private_data;
	switch (event->event) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		cm_own(id)->is_request = true;
		id->channel = event->listen_id->channel;
		id->context = event->listen_id->context;
		id->ps = event->listen_id->ps;
		id->qp_type = event->listen_id->qp_type;
		return cm_own(event->listen_id)->synchronous && rdma_migrate_id(id, NULL) != 0 ? errno : 0;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		if (!id->qp)
			break;
		event->event = RDMA_CM_EVENT_ESTABLISHED;
		if ((error = cm_advance_qp(id, IBV_QPS_RTS, NULL)) || (error = CM_CALL(establish(id))))
			fail_connection(event, error);
		break;
	case RDMA_CM_EVENT_REJECTED:
		cm_stop_qp(id);
		break;
	case RDMA_CM_EVENT_MULTICAST_JOIN:
	case RDMA_CM_EVENT_MULTICAST_ERROR:
		event->param.ud.private_data = (void *)whole->join_context;
		break;
	default:
		break;
	}
	return 0;
}

/* It leaves *taken null if the event has gone with its identifier. */
static int take(struct rdma_event_channel *channel, struct rdma_cm_event **taken)
{
	struct darter_cm_event *event = calloc(1, sizeof(*event));
	struct darter_cm_id *spare = calloc(1, sizeof(*spare));
	int error = event && spare ? CM_CALL(next_event(channel, event, spare)) : ENOMEM;

	if (error == ENOMEM || error == EPERM) /* the event is still there */
		eventfd_write(channel->fd, 1);
	if (error || event->rdma.id != &spare->rdma)
		free(spare);
	if (error || !event->rdma.id) {
		free(event);
	} else if ((error = follow(event))) {
		rdma_destroy_id(event->rdma.id);
		rdma_ack_cm_event(&event->rdma);
	} else {
		*taken = &event->rdma;
	}
	return error;
}

PUBLIC int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	struct rdma_cm_event *taken = NULL;
	int error = 0;

	/* A forked child would take its parent's tokens. */
	if (!channel || !event || own(channel)->generation != verbs_generation)
		return as_minus_one(EINVAL);
	while (!error && !taken && !(error = events_await(&own(channel)->fate, channel->fd)))
		error = take(channel, &taken);
	if (!error)
		*event = taken;
	return events_outcome(&own(channel)->fate, error);
}

PUBLIC int rdma_ack_cm_event(struct rdma_cm_event *event)
{
	int error = event ? CM_CALL(acknowledge(event->listen_id ? event->listen_id : event->id)) : EINVAL;

	if (!error)
		free(CONTAINER(event, struct darter_cm_event, rdma));
	return as_minus_one(error);
}

void cm_drop_event(struct rdma_cm_id *id)
{
	if (id->event)
		rdma_ack_cm_event(id->event);
	id->event = NULL;
}

int cm_await(struct rdma_cm_id *id)
{
	cm_drop_event(id);
	if (rdma_get_cm_event(id->channel, &id->event) != 0)
		return errno;
	/* A status that is positive is InfiniBand's reason for a refusal. */
	return id->event->status > 0 ? ECONNREFUSED : -id->event->status;
}

PUBLIC const char *rdma_event_str(enum rdma_cm_event_type event)
{
#define NAMED(name) [RDMA_CM_EVENT_##name] = "RDMA_CM_EVENT_" #name
	static const char *const names[] = {
		NAMED(ADDR_RESOLVED), NAMED(ADDR_ERROR), NAMED(ROUTE_RESOLVED), NAMED(ROUTE_ERROR),
		NAMED(CONNECT_REQUEST), NAMED(CONNECT_RESPONSE), NAMED(CONNECT_ERROR), NAMED(UNREACHABLE),
		NAMED(REJECTED), NAMED(ESTABLISHED), NAMED(DISCONNECTED), NAMED(DEVICE_REMOVAL),
		NAMED(MULTICAST_JOIN), NAMED(MULTICAST_ERROR), NAMED(ADDR_CHANGE), NAMED(TIMEWAIT_EXIT),
	};
#undef NAMED

	return (size_t)event < COUNT(names) ? names[event] : "UNKNOWN EVENT";
}
