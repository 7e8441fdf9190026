/* A queue pair, as qp.c and builder.c share it. */
#ifndef DARTER_VERBS_QP_H
#define DARTER_VERBS_QP_H

#include "library.h"

/* The chain of requests that the ibv_wr_ calls build. Each has its own share of pieces and of inline bytes. */
struct builder {
	/* Held from ibv_wr_start to ibv_wr_complete or ibv_wr_abort. */
	pthread_mutex_t lock;
	uint64_t send_ops;
	struct ibv_send_wr *requests;
	struct ibv_sge *pieces;
	char *bytes;
	uint32_t count;
	/* The first error, which only ibv_wr_complete can report. */
	int error;
};

struct darter_qp {
	union {
		struct ibv_qp ibv;
		struct ibv_qp_ex ex;
	};
	struct ibv_qp_cap cap;
	bool signal_all;
	/* It has no requests unless the queue pair was made with IBV_QP_INIT_ATTR_SEND_OPS_FLAGS. */
	struct builder builder;
};

/* The first returns zero or an errno. The second may follow it either way, or stand alone. */
int builder_prepare(struct darter_qp *qp, uint64_t send_ops);
void builder_release(struct darter_qp *qp);

#endif
