/* A completion queue as poll.c and the core's poll.go share it. */
#ifndef DARTER_VERBS_POLL_H
#define DARTER_VERBS_POLL_H

#include <infiniband/verbs.h>

#include "lookout.h"

struct darter_cq {
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex ex;
	};
	/* Held from ibv_start_poll to ibv_end_poll, for current. */
	pthread_mutex_t reading;
	struct ibv_wc current;
	struct darter_lookout lookout;
};

#define POLL_CALLS(X) \
	X(poll_cq, (uint32_t cq, int room, struct ibv_wc *wc, int *taken)) \
	X(arm_cq, (uint32_t cq, bool solicited_only))

#endif
