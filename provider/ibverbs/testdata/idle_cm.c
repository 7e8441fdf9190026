// The idle device's librdmacm. It sends nothing: every address resolves, and accepts a connection.
#define _GNU_SOURCE
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include <rdma/rdma_cma.h>

#include "idle.h"

// What the subnet's administrator says of every path.
enum { PEER_LID = 9, PEER_QPN = 77, PATH_LEVEL = 2 };

struct channel {
	struct rdma_event_channel public;
	int bell;
};

struct id {
	struct rdma_cm_id public;
	uint8_t class;
	_Atomic int destroyed;
};

struct rdma_event_channel *rdma_create_event_channel(void)
{
	int ends[2];
	if ((errno = idle_setting("rdma_create_event_channel", 0)) || pipe2(ends, O_CLOEXEC))
		return NULL;
	struct channel *channel = malloc(sizeof *channel);
	*channel = (struct channel){{ends[0]}, ends[1]};
	return &channel->public;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	close(channel->fd);
	close(((struct channel *)channel)->bell);
	free(channel);
}

static int report(struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event = malloc(sizeof *event);
	*event = (struct rdma_cm_event){.id = id, .event = type, .param.conn = {.responder_resources = 16, .initiator_depth = 16}};
	return write(((struct channel *)id->channel)->bell, &event, sizeof event) < 0 ? -1 : 0;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	while (read(channel->fd, event, sizeof *event) > 0) {
		if (!((struct id *)(*event)->id)->destroyed)
			return 0;
		free(*event);
	}
	return -1;
}

int rdma_ack_cm_event(struct rdma_cm_event *event) { return free(event), 0; }

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *own, enum rdma_port_space space)
{
	*id = calloc(1, sizeof(struct id));
	(*id)->channel = channel, (*id)->ps = space;
	return 0;
}

// An identifier is never freed, since events may still name it.
int rdma_destroy_id(struct rdma_cm_id *id)
{
	((struct id *)id)->destroyed = 1;
	return 0;
}

int rdma_set_option(struct rdma_cm_id *id, int level, int name, void *value, size_t size)
{
	if (level == RDMA_OPTION_ID && name == RDMA_OPTION_ID_TOS) {
		((struct id *)id)->class = *(uint8_t *)value;
		idle_note("class %d\n", *(uint8_t *)value);
	}
	if (level != RDMA_OPTION_IB)
		return 0;
	idle_note("route records=%zu\n", size / sizeof(struct ibv_path_data));
	return report(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

// The real library also keeps one context for each device, for ever.
static struct ibv_context *context;

static void open_context(void) { context = ibv_open_device(ibv_get_device_list(NULL)[0]); }

static void copy_address(void *to, const struct sockaddr *from)
{
	memcpy(to, from, from->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6));
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *address)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, open_context);
	id->verbs = context, id->port_num = 1;
	id->route.addr.addr.ibaddr.pkey = htobe16(idle_setting("route_partition", 0xffff));
	copy_address(&id->route.addr.src_storage, address);
	return 0;
}

// With the setting "ibacm" there is a path record, and while "ibacm_stuck" is on there is no answer.
int rdma_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints, struct rdma_addrinfo **list)
{
	static struct ibv_path_data record;
	idle_note("lookup\n");
	while (idle_setting("ibacm_stuck", 0))
		usleep(1000);
	*list = calloc(1, sizeof **list);
	(*list)->ai_family = hints->ai_family;
	if (idle_setting("ibacm", 0))
		(*list)->ai_route = &record, (*list)->ai_route_len = sizeof record;
	return 0;
}

void rdma_freeaddrinfo(struct rdma_addrinfo *list) { free(list); }

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *source, struct sockaddr *dest, int timeout)
{
	rdma_bind_addr(id, source ? source : dest);
	copy_address(&id->route.addr.dst_storage, dest);
	return report(id, RDMA_CM_EVENT_ADDR_RESOLVED);
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout)
{
	idle_note("route records=0\n");
	return report(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *attr, int *mask)
{
	int ethernet = idle_setting("ethernet", 0);
	*attr = (struct ibv_qp_attr){
		.qp_state = attr->qp_state, .port_num = 1, .path_mtu = IBV_MTU_1024, .dest_qp_num = PEER_QPN,
		.pkey_index = ibv_get_pkey_index(id->verbs, 1, id->route.addr.addr.ibaddr.pkey),
		.max_rd_atomic = 16, .max_dest_rd_atomic = 16, .timeout = 14, .retry_cnt = 7, .rnr_retry = 7,
		.ah_attr = {.port_num = 1, .dlid = ethernet ? 0 : PEER_LID, .sl = PATH_LEVEL, .is_global = ethernet,
			    .grh = {.traffic_class = ((struct id *)id)->class}},
	};
	*mask = IBV_QP_STATE;
	if (attr->qp_state == IBV_QPS_INIT)
		*mask |= IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	if (attr->qp_state == IBV_QPS_RTR)
		*mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	if (attr->qp_state == IBV_QPS_RTS)
		*mask |= IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	return 0;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *offer) { return report(id, RDMA_CM_EVENT_CONNECT_RESPONSE); }
int rdma_establish(struct rdma_cm_id *id) { return 0; }
int rdma_disconnect(struct rdma_cm_id *id) { return report(id, RDMA_CM_EVENT_DISCONNECTED); }

// Nobody ever calls, and there is no multicast.

int rdma_listen(struct rdma_cm_id *id, int backlog) { return 0; }
int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *offer) { return errno = EINVAL, -1; }
int rdma_reject(struct rdma_cm_id *id, const void *data, uint8_t length) { return errno = EINVAL, -1; }
int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *group, void *own) { return errno = EOPNOTSUPP, -1; }
int rdma_leave_multicast(struct rdma_cm_id *id, struct sockaddr *group) { return errno = EOPNOTSUPP, -1; }
