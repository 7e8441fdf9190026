/* The short way: rdma_getaddrinfo, and the synchronous identifiers that are made from its results. */
#include <netdb.h>
#include <rdma/rdma_verbs.h>
#include <string.h>

#include "cm.h"

/* One allocation holds a result and its addresses. */
struct result {
	struct rdma_addrinfo rdma;
	struct sockaddr_storage source, dest;
};

static void keep(struct sockaddr_storage *place, struct sockaddr **addr, socklen_t *length, const struct sockaddr *from, socklen_t from_length)
{
	if (from && from_length) {
		*length = from_length;
		*addr = memcpy(place, from, from_length);
	}
}

/* Returns a copy of the hints, with an address that has been found in place of theirs; or null. */
static struct rdma_addrinfo *new_result(const struct rdma_addrinfo *hints, const struct addrinfo *found)
{
	struct result *result = calloc(1, sizeof(*result));
	struct rdma_addrinfo *info;

	if (!result)
		return NULL;
	info = &result->rdma;
	*info = (struct rdma_addrinfo){.ai_flags = hints->ai_flags, .ai_family = found ? found->ai_family : hints->ai_family,
		.ai_qp_type = hints->ai_qp_type, .ai_port_space = hints->ai_port_space};
	keep(&result->source, &info->ai_src_addr, &info->ai_src_len, hints->ai_src_addr, hints->ai_src_len);
	keep(&result->dest, &info->ai_dst_addr, &info->ai_dst_len, hints->ai_dst_addr, hints->ai_dst_len);
	if (found && hints->ai_flags & RAI_PASSIVE)
		keep(&result->source, &info->ai_src_addr, &info->ai_src_len, found->ai_addr, found->ai_addrlen);
	else if (found)
		keep(&result->dest, &info->ai_dst_addr, &info->ai_dst_len, found->ai_addr, found->ai_addrlen);
	return info;
}

static void mark_as_nowhere(struct sockaddr *addr)
{
	uint32_t mark = DARTER_CM_NOWHERE;

	if (addr->sa_family == AF_INET)
		memcpy(((struct sockaddr_in *)addr)->sin_zero, &mark, sizeof(mark));
	else
		((struct sockaddr_in6 *)addr)->sin6_flowinfo = mark;
}

/* Fills in the type of queue pair and the port space from each other. Returns zero or a code of getaddrinfo's. */
static int settle(struct rdma_addrinfo *hints)
{
	bool datagram = hints->ai_qp_type == IBV_QPT_UD || hints->ai_port_space == RDMA_PS_UDP;
	int qp_type = datagram ? IBV_QPT_UD : IBV_QPT_RC, port_space = datagram ? RDMA_PS_UDP : RDMA_PS_TCP;

	if (hints->ai_flags & ~(RAI_PASSIVE | RAI_NUMERICHOST | RAI_NOROUTE | RAI_FAMILY))
		return EAI_BADFLAGS;
	if (hints->ai_family != AF_UNSPEC && hints->ai_family != AF_INET && hints->ai_family != AF_INET6)
		return EAI_FAMILY;
	if (hints->ai_src_len > sizeof(struct sockaddr_storage) || hints->ai_dst_len > sizeof(struct sockaddr_storage))
		return EAI_FAMILY;
	/* The manual page calls this EAI_QPTYPE, which no header has. */
	if ((hints->ai_qp_type && hints->ai_qp_type != qp_type) || (hints->ai_port_space && hints->ai_port_space != port_space))
		return EAI_SOCKTYPE;
	hints->ai_qp_type = qp_type;
	hints->ai_port_space = port_space;
	return 0;
}

PUBLIC int rdma_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *given, struct rdma_addrinfo **results)
{
	struct rdma_addrinfo hints = given ? *given : (struct rdma_addrinfo){0}, *first = NULL, **next = &first;
	struct addrinfo wanted = {.ai_family = hints.ai_family}, *all;
	int code;

	if (!results || (!node && !service && !given))
		return as_minus_one(EINVAL);
	if ((code = settle(&hints)))
		return code;
	if (!node && !service)
		return (*results = new_result(&hints, NULL)) ? 0 : EAI_MEMORY;

	if (hints.ai_flags & RAI_PASSIVE)
		hints.ai_dst_len = 0;
	wanted.ai_flags = (hints.ai_flags & RAI_PASSIVE ? AI_PASSIVE : 0) | (hints.ai_flags & RAI_NUMERICHOST ? AI_NUMERICHOST : 0);
	wanted.ai_socktype = hints.ai_qp_type == IBV_QPT_UD ? SOCK_DGRAM : SOCK_STREAM;
	if ((code = getaddrinfo(node, service, &wanted, &all)))
		return code;
	for (const struct addrinfo *found = all; found; found = found->ai_next, next = &(*next)->ai_next) {
		if (!(*next = new_result(&hints, found))) {
			code = EAI_MEMORY;
			break;
		}
		if (hints.ai_flags & RAI_PASSIVE && !service && strcmp(node, "localhost") == 0)
			mark_as_nowhere((*next)->ai_src_addr);
	}
	freeaddrinfo(all);
	if (code)
		rdma_freeaddrinfo(first);
	else
		*results = first;
	return code;
}

PUBLIC void rdma_freeaddrinfo(struct rdma_addrinfo *info)
{
	for (struct rdma_addrinfo *next; info; info = next) {
		next = info->ai_next;
		free(CONTAINER(info, struct result, rdma));
	}
}

/* It returns as the public functions do. */
static int prepare(struct rdma_cm_id *id, struct rdma_addrinfo *info, struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	if (attr)
		attr->qp_type = id->qp_type;
	if (info->ai_flags & RAI_PASSIVE) {
		if ((cm_own(id)->has_template = attr))
			cm_own(id)->template = *attr;
		if (rdma_bind_addr(id, info->ai_src_addr) != 0)
			return -1;
		if (pd)
			id->pd = pd;
		return 0;
	}
	if (rdma_resolve_addr(id, info->ai_src_addr, info->ai_dst_addr, 0) != 0 || rdma_resolve_route(id, 0) != 0)
		return -1;
	return attr ? rdma_create_qp(id, pd, attr) : 0;
}

/* Destroys an identifier after a failure, and keeps errno. */
static int abandon(struct rdma_cm_id *id)
{
	int error = errno;

	rdma_destroy_ep(id);
	return as_minus_one(error);
}

PUBLIC int rdma_create_ep(struct rdma_cm_id **created, struct rdma_addrinfo *info, struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct rdma_cm_id *id;

	if (!created || !info)
		return as_minus_one(EINVAL);
	if (rdma_create_id(NULL, &id, NULL, info->ai_port_space) != 0)
		return -1;
	if (prepare(id, info, pd, attr) != 0)
		return abandon(id);
	*created = id;
	return 0;
}

PUBLIC void rdma_destroy_ep(struct rdma_cm_id *id)
{
	rdma_destroy_qp(id);
	rdma_destroy_srq(id);
	rdma_destroy_id(id);
}

PUBLIC int rdma_get_request(struct rdma_cm_id *listener, struct rdma_cm_id **request)
{
	struct ibv_qp_init_attr attr;
	struct rdma_cm_event *event;

	if (!listener || !request || !cm_own(listener)->synchronous || !cm_own(listener)->listens)
		return as_minus_one(EINVAL);
	cm_drop_event(listener);
	if (rdma_get_cm_event(listener->channel, &event) != 0)
		return -1;
	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST) {
		listener->event = event;
		return as_minus_one(EINVAL);
	}
	event->id->event = event;
	attr = cm_own(listener)->template;
	if (cm_own(listener)->has_template && rdma_create_qp(event->id, listener->pd, &attr) != 0)
		return abandon(event->id);
	*request = event->id;
	return 0;
}
