/* What the files of librdmacm's half share. */
#ifndef DARTER_CM_H
#define DARTER_CM_H

#include "cm_binding.h"
#include "library.h"

/* It is null until cm_start has succeeded, and again in a forked child. */
extern const struct darter_cm_calls *cm_core;

/* It is CALL for this half. The core refuses an identifier or a channel that it doesn't know, such as null. */
#define CM_CALL(call) \
	({ \
		int error_ = cm_core ? EPERM : refuse_without_core(); \
\
		if (cm_core && core_enter(CORE_CONTROL)) { \
			error_ = cm_core->call; \
			core_leave(); \
		} \
		error_; \
	})

static inline struct darter_cm_id *cm_own(struct rdma_cm_id *id)
{
	return CONTAINER(id, struct darter_cm_id, rdma);
}

/* Returns the default protection domain of an identifier's device. */
struct ibv_pd *cm_shared_pd(struct ibv_context *context);

/* Those of the following that return an int give zero or an errno. */

/* Opens the devices, once. They stay open until the process ends. */
int cm_start(void);

/* Waits for a synchronous identifier's event, which it leaves in id->event, and returns the outcome. */
int cm_await(struct rdma_cm_id *id);
/* Acknowledges id->event, if there is one. */
void cm_drop_event(struct rdma_cm_id *id);

/* Takes id->qp from its present state up to another. The limits on reads are param's, if that is given. */
int cm_advance_qp(struct rdma_cm_id *id, enum ibv_qp_state goal, const struct rdma_conn_param *param);
/* Puts id->qp in the error state, if there is one. */
void cm_stop_qp(struct rdma_cm_id *id);
/* Makes the queue pair that carries a connection for which the program has named none that can. */
int cm_create_stand_in(struct rdma_cm_id *id);
void cm_destroy_stand_in(struct ibv_qp *stand_in);

/* It is for a call that starts something, and gives its result. Another thread may since have destroyed an asynchronous identifier. */
#define CM_OPERATION(id, call) \
	({ \
		bool waits_ = (id) && cm_own(id)->synchronous; \
		int result_ = (call); \
\
		as_minus_one(!result_ && waits_ ? cm_await(id) : result_); \
	})

#endif
