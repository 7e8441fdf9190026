/* What librdmacm's half of the library asks of the core. Both sides compile this file. */
#ifndef DARTER_CM_BINDING_H
#define DARTER_CM_BINDING_H

#include <errno.h>
#include <rdma/rdma_cma.h>
#include <stddef.h>

#include "binding.h"

/* What a device's identifiers share. The context is null if the device isn't listed. */
struct darter_cm_device {
	struct ibv_context *context;
	struct ibv_pd *pd;
	enum ibv_mtu mtu;
};

/* The core knows an identifier and a channel by their addresses. */
struct darter_cm_id {
	struct rdma_cm_id rdma;
	struct ibv_sa_path_rec path;

	/* The rest is the front's. */
	bool synchronous, listens, is_request;
	struct ibv_qp *stand_in;
	bool has_template; /* of the queue pairs that rdma_get_request makes */
	struct ibv_qp_init_attr template;
};

struct darter_cm_event {
	struct rdma_cm_event rdma;
	uintptr_t join_context;
	/* Programs read past the length, where InfiniBand has zeros. */
	_Alignas(max_align_t) uint8_t private_data[UINT8_MAX + 1];
};

/*
 * Asked for no address, libfabric binds to the name localhost with no port, and takes a failure to mean that there is
 * no RDMA. Linux lets that succeed, and sets no device. rdma_getaddrinfo puts this mark in such an address, in the
 * first bytes of sin_zero or in sin6_flowinfo, so that the rule on loopback can tell it from one that was spelled out.
 */
#define DARTER_CM_NOWHERE 0xda0000dau

/* From connect and accept, it means that the number names no queue pair that can be connected. */
#define DARTER_CM_NO_QP ENOENT

/*
 * Each returns zero or an errno. The core writes an identifier's addresses and device only in bind, listen and
 * next_event, as the real library does. That call takes the spare for a request, and leaves the event's id null
 * if there is none.
 */
#define CM_CALLS(X) \
	X(start, (struct darter_cm_device *devices, bool bind_loopback)) \
	X(create_channel, (struct rdma_event_channel *channel)) \
	X(destroy_channel, (struct rdma_event_channel *channel)) \
	X(next_event, (struct rdma_event_channel *channel, struct darter_cm_event *event, struct darter_cm_id *spare)) \
	X(acknowledge, (struct rdma_cm_id *owner)) \
	X(create_id, (struct rdma_cm_id *id)) \
	X(destroy_id, (struct rdma_cm_id *id)) \
	X(migrate, (struct rdma_cm_id *id, struct rdma_event_channel *channel)) \
	X(set_option, (struct rdma_cm_id *id, int name, int value)) \
	X(bind, (struct rdma_cm_id *id, struct sockaddr *addr)) \
	X(resolve_addr, (struct rdma_cm_id *id, struct sockaddr *source, struct sockaddr *dest)) \
	X(resolve_route, (struct rdma_cm_id *id)) \
	X(listen, (struct rdma_cm_id *id, int backlog)) \
	X(init_qp_attr, (struct rdma_cm_id *id, struct ibv_qp_attr *attr, int *mask)) \
	X(connect, (struct rdma_cm_id *id, struct rdma_conn_param *param)) \
	X(accept, (struct rdma_cm_id *id, struct rdma_conn_param *param)) \
	X(reject, (struct rdma_cm_id *id, struct rdma_conn_param *param)) \
	X(establish, (struct rdma_cm_id *id)) \
	X(notify, (struct rdma_cm_id *id)) \
	X(disconnect, (struct rdma_cm_id *id, bool *event_pending)) \
	X(join, (struct rdma_cm_id *id, struct sockaddr *group, bool send_only, uintptr_t context)) \
	X(leave, (struct rdma_cm_id *id, struct sockaddr *group))

/* The core exports one, as darter_cm_calls. */
struct darter_cm_calls {
#define MEMBER(name, parameters) int(*name) parameters;
	CM_CALLS(MEMBER)
#undef MEMBER
};

#endif
