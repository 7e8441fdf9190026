/* What libibverbs' half of the library asks of the core. Both sides compile this file. */
#ifndef DARTER_VERBS_BINDING_H
#define DARTER_VERBS_BINDING_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "poll.h"

/* The core knows an object by the number in its handle field, which is never zero. */
typedef uint32_t darter_handle;

/* A handle's upper bits count the forks, so that what a child has inherited names none of its own objects. */
enum { DARTER_HANDLE_BITS = 22 };

enum darter_transport { DARTER_SHM, DARTER_IWARP, DARTER_ROCE, DARTER_TRANSPORTS };

/* Which call a chain of requests has come through. */
enum darter_post {
	DARTER_POST_SEND,   /* ibv_post_send, which takes the requests before a faulty one */
	DARTER_POST_BUILT,  /* ibv_wr_complete, which takes all or none */
	DARTER_POST_BINDING /* ibv_bind_mw, the only way to bind a window of type 1 */
};

/* An event that has been handed out must be acknowledged before its object can go. */
struct darter_events_due {
	uint32_t completion, async;
};

/*
 * Each returns zero or an errno. A call that makes an object gets its public structure with the pointers
 * set, and fills in the rest. No call keeps a pointer, but to such a structure until its object ends.
 */
#define VERBS_CALLS(X) \
	X(open_device, (enum darter_transport transport, unsigned generation, struct ibv_context *context, darter_handle *handle)) \
	X(close_device, (darter_handle context)) \
	X(query_device, (darter_handle context, struct ibv_device_attr *attr)) \
	X(query_port, (darter_handle context, struct ibv_port_attr *attr)) \
	X(query_gid, (darter_handle context, uint32_t index, struct ibv_gid_entry *entry)) \
	X(next_async_event, (darter_handle context, enum ibv_event_type *type, uintptr_t *element)) \
	X(alloc_pd, (darter_handle context, struct ibv_pd *pd)) \
	X(reg_mr, (darter_handle pd, uintptr_t addr, size_t length, uint64_t iova, unsigned access, struct ibv_mr *mr)) \
	X(rereg_mr, (struct ibv_mr *mr, int flags, darter_handle pd, uintptr_t addr, size_t length, unsigned access)) \
	X(alloc_mw, (darter_handle pd, struct ibv_mw *mw)) \
	X(create_ah, (darter_handle pd, struct ibv_ah_attr *attr, struct ibv_ah *ah)) \
	X(init_ah_from_wc, (darter_handle context, struct ibv_wc *wc, struct ibv_grh *grh, struct ibv_ah_attr *attr)) \
	X(create_channel, (darter_handle context, struct ibv_comp_channel *channel, darter_handle *handle)) \
	X(next_cq_event, (darter_handle channel, uintptr_t *cq)) \
	X(create_cq, (darter_handle context, darter_handle channel, struct darter_cq *cq)) \
	X(resize_cq, (darter_handle cq, int depth)) \
	X(create_srq, (darter_handle pd, struct ibv_srq_attr *attr, struct ibv_srq *srq)) \
	X(modify_srq, (darter_handle srq, struct ibv_srq_attr *attr, int mask)) \
	X(query_srq, (darter_handle srq, struct ibv_srq_attr *attr)) \
	X(create_qp, (struct ibv_qp_cap *cap, bool signal_all, uint64_t send_ops, struct ibv_qp *qp)) \
	X(modify_qp, (darter_handle qp, struct ibv_qp_attr *attr, int mask)) \
	X(query_qp, (darter_handle qp, struct ibv_qp_attr *attr)) \
	X(change_group, (darter_handle qp, union ibv_gid *group, bool attach)) \
	X(post_send, (darter_handle qp, struct ibv_send_wr *chain, enum darter_post through, uint32_t *posted)) \
	X(post_recv, (darter_handle qp, struct ibv_recv_wr *chain, uint32_t *posted)) \
	X(post_srq_recv, (darter_handle srq, struct ibv_recv_wr *chain, uint32_t *posted)) \
	X(destroy, (darter_handle object, uintptr_t address, struct darter_events_due *due)) \
	X(finish, (void)) \
	POLL_CALLS(X)

/* The core exports one, as darter_verbs_calls. */
struct darter_verbs_calls {
#define MEMBER(name, parameters) int(*name) parameters;
	VERBS_CALLS(MEMBER)
#undef MEMBER
};

#endif
