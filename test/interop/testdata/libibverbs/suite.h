/* A suite of tests for libibverbs' half of libdarter-verbs.so. It is linked with Debian's library, as any program is. */
#ifndef SUITE_H
#define SUITE_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE 20 /* seconds */

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, 0, 0))
#define EQUAL(got, want) equal(__FILE__, __LINE__, #got, got, want)
#define OK(call) EQUAL(call, 0)
/* The three ways to report an error. */
#define GIVES(call, error) (errno = 0, EQUAL(call, error), EQUAL(errno, error))
#define FAILS(call, error) (errno = 0, EQUAL(call, -1), EQUAL(errno, error))
#define REFUSED(call, error) (errno = 0, CHECK(!(call)), EQUAL(errno, error))
#define ENDS(cq, id, status) completion(__FILE__, __LINE__, cq, id, status)
#define COMPLETES(cq, id) ENDS(cq, id, IBV_WC_SUCCESS)

void fail(const char *file, int line, const char *what, long got, long want) __attribute__((noreturn));
void equal(const char *file, int line, const char *what, long got, long want);
/* Waits for the next completion, which must have that id and status. */
struct ibv_wc completion(const char *file, int line, struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status);

enum { BUFFER = 1 << 16, DEPTH = 100, PIECES = 3, PORT = 1, QKEY = 0x1234 };
enum {
	REMOTE_RIGHTS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	ALL_RIGHTS = REMOTE_RIGHTS | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND,
	TO_INIT = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
	TO_RTR = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	TO_RTS = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
};

/* A context with one of everything. The queue of receives is on the channel. */
struct end {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *sends, *receives;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	char *bytes;
};

/* What a peer needs. It is plain data. */
struct address {
	struct ibv_ah_attr route;
	uint32_t qpn;
};

/* The device under test is the only one in the list. */
struct ibv_context *open_device(void);
bool device_is(const char *name);

void open_end(struct end *end, enum ibv_qp_type type);
void close_end(struct end *end);
struct ibv_qp_init_attr usual_qp(struct end *end, enum ibv_qp_type type);
void replace_qp(struct end *end, struct ibv_qp_init_attr init);

struct address address_of(struct end *end);
/* Has all attributes for the steps to a peer, but the state. */
struct ibv_qp_attr usual_attributes(struct end *end, struct address peer);
int enter(struct ibv_qp *qp, struct ibv_qp_attr attr, enum ibv_qp_state state, int mask);
void connect_with(struct end *end, struct ibv_qp_attr attr);
void join(struct end *a, struct end *b); /* from any state */
void open_pair(struct end *a, struct end *b);
void close_pair(struct end *a, struct end *b);
enum ibv_qp_state state_of(struct ibv_qp *qp);

#define PIECE(end, offset, n) (&(struct ibv_sge){(uintptr_t)(end)->bytes + (offset), n, (end)->mr->lkey})
#define REQUEST(id, op, piece, ...) \
	(&(struct ibv_send_wr){.wr_id = id, .opcode = IBV_WR_##op, .sg_list = piece, .num_sge = 1, .send_flags = IBV_SEND_SIGNALED, __VA_ARGS__})
#define AT(end, offset, key) .wr.rdma = {(uintptr_t)(end)->bytes + (offset), key}

/* Each posts a chain, and checks that a failure blames its first request. */
int post(struct end *end, struct ibv_send_wr *request);
int offer(struct end *end, uint64_t id, struct ibv_sge *piece);

void pass_number(struct end *from, struct end *to, long number);
bool is_empty(struct ibv_cq *cq);
bool readable(int fd, int milliseconds);
/* Waits for an event of that type about that object, and leaves it unacknowledged. */
struct ibv_async_event next_async_event(struct end *end, enum ibv_event_type type, void *element);

#define TESTS(X) \
	X(transfers) X(regions) X(windows) X(builder) X(datagrams) X(channels) X(shared) X(faults) X(threads) \
	X(queries) X(objects) X(states) X(stranger) X(requests) \
	X(listing) X(signals) X(fork) X(departure) X(exit) X(leaks) X(garbage) X(lookout) X(watcher)
#define DECLARE(name) void test_##name(void);
TESTS(DECLARE)

#endif
