/* The suite's checks and scaffolding. Its arguments name the tests to run. */
#include <poll.h>
#include <sched.h>
#include <time.h>

#include "suite.h"

void fail(const char *file, int line, const char *what, long got, long want)
{
	fprintf(stderr, "%s:%d: %s", file, line, what);
	fprintf(stderr, got == want ? " is false" : " is %ld, want %ld", got, want);
	fprintf(stderr, " (errno is %d)\n", errno);
	_exit(1);
}

void equal(const char *file, int line, const char *what, long got, long want)
{
	if (got != want)
		fail(file, line, what, got, want);
}

struct ibv_wc completion(const char *file, int line, struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status)
{
	time_t deadline = time(NULL) + PATIENCE;
	struct ibv_wc wc;
	int n;

	while ((n = ibv_poll_cq(cq, 1, &wc)) == 0 && time(NULL) < deadline)
		sched_yield();
	equal(file, line, "the number of completions", n, 1);
	equal(file, line, "the status", wc.status, status);
	equal(file, line, "the id", wc.wr_id, id);
	return wc;
}

struct ibv_context *open_device(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context;

	CHECK(list && list[0] && !list[1] && (context = ibv_open_device(list[0])));
	ibv_free_device_list(list);
	return context;
}

bool device_is(const char *name)
{
	return strcmp(getenv("DARTER_RUN"), name) == 0;
}

struct ibv_qp_init_attr usual_qp(struct end *end, enum ibv_qp_type type)
{
	return (struct ibv_qp_init_attr){.qp_type = type, .send_cq = end->sends, .recv_cq = end->receives, .cap = {DEPTH, DEPTH, PIECES, PIECES, 64}};
}

void replace_qp(struct end *end, struct ibv_qp_init_attr init)
{
	if (end->qp)
		OK(ibv_destroy_qp(end->qp));
	CHECK(end->qp = ibv_create_qp(end->pd, &init));
}

void open_end(struct end *end, enum ibv_qp_type type)
{
	*end = (struct end){.context = open_device(), .bytes = calloc(1, BUFFER)};
	CHECK(end->pd = ibv_alloc_pd(end->context));
	CHECK(end->channel = ibv_create_comp_channel(end->context));
	CHECK(end->sends = ibv_create_cq(end->context, 2 * DEPTH, NULL, NULL, 0));
	CHECK(end->receives = ibv_create_cq(end->context, 2 * DEPTH, end, end->channel, 0));
	CHECK(end->mr = ibv_reg_mr(end->pd, end->bytes, BUFFER, ALL_RIGHTS));
	replace_qp(end, usual_qp(end, type));
}

void close_end(struct end *end)
{
	OK(ibv_destroy_qp(end->qp));
	OK(ibv_dereg_mr(end->mr));
	OK(ibv_destroy_cq(end->sends));
	OK(ibv_destroy_cq(end->receives));
	OK(ibv_destroy_comp_channel(end->channel));
	OK(ibv_dealloc_pd(end->pd));
	OK(ibv_close_device(end->context));
	free(end->bytes);
}

/* On InfiniBand it has only the LID. */
struct address address_of(struct end *end)
{
	struct address address = {.route.port_num = PORT, .qpn = end->qp->qp_num};
	struct ibv_port_attr port;

	OK(ibv_query_port(end->context, PORT, &port));
	if ((address.route.is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET))
		OK(ibv_query_gid(end->context, PORT, 0, &address.route.grh.dgid));
	address.route.dlid = port.lid;
	return address;
}

/* The sequence numbers soon wrap. */
struct ibv_qp_attr usual_attributes(struct end *end, struct address peer)
{
	return (struct ibv_qp_attr){.port_num = PORT, .qp_access_flags = REMOTE_RIGHTS, .qkey = QKEY, .ah_attr = peer.route,
		.dest_qp_num = peer.qpn, .path_mtu = IBV_MTU_1024, .rq_psn = 0xffffff - peer.qpn % 16, .sq_psn = 0xffffff - end->qp->qp_num % 16,
		.max_rd_atomic = 1, .max_dest_rd_atomic = 1, .min_rnr_timer = 1, .timeout = 14, .retry_cnt = 7, .rnr_retry = 7};
}

int enter(struct ibv_qp *qp, struct ibv_qp_attr attr, enum ibv_qp_state state, int mask)
{
	attr.qp_state = state;
	return ibv_modify_qp(qp, &attr, mask);
}

void connect_with(struct end *end, struct ibv_qp_attr attr)
{
	bool reliable = end->qp->qp_type == IBV_QPT_RC;

	OK(enter(end->qp, attr, IBV_QPS_INIT, reliable ? TO_INIT : TO_INIT ^ IBV_QP_ACCESS_FLAGS ^ IBV_QP_QKEY));
	OK(enter(end->qp, attr, IBV_QPS_RTR, reliable ? TO_RTR : IBV_QP_STATE));
	OK(enter(end->qp, attr, IBV_QPS_RTS, reliable ? TO_RTS : IBV_QP_STATE | IBV_QP_SQ_PSN));
}

void join(struct end *a, struct end *b)
{
	OK(ibv_modify_qp(a->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE));
	OK(ibv_modify_qp(b->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE));
	connect_with(a, usual_attributes(a, address_of(b)));
	connect_with(b, usual_attributes(b, address_of(a)));
}

void open_pair(struct end *a, struct end *b)
{
	open_end(a, IBV_QPT_RC);
	open_end(b, IBV_QPT_RC);
	join(a, b);
}

void close_pair(struct end *a, struct end *b)
{
	close_end(a);
	close_end(b);
}

enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	OK(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	EQUAL(qp->state, attr.qp_state);
	return attr.qp_state;
}

int post(struct end *end, struct ibv_send_wr *request)
{
	struct ibv_send_wr *bad = NULL;
	int error = ibv_post_send(end->qp, request, &bad);

	CHECK(bad == (error ? request : NULL));
	return error;
}

int offer(struct end *end, uint64_t id, struct ibv_sge *piece)
{
	struct ibv_recv_wr request = {.wr_id = id, .sg_list = piece, .num_sge = piece != NULL}, *bad = NULL;
	int error = end->qp->srq ? ibv_post_srq_recv(end->qp->srq, &request, &bad) : ibv_post_recv(end->qp, &request, &bad);

	CHECK(bad == (error ? &request : NULL));
	return error;
}

void pass_number(struct end *from, struct end *to, long number)
{
	memcpy(from->bytes, &number, sizeof(number));
	OK(offer(to, number, PIECE(to, 0, sizeof(number))));
	OK(post(from, REQUEST(number, SEND, PIECE(from, 0, sizeof(number)))));
	COMPLETES(to->receives, number);
	COMPLETES(from->sends, number);
	CHECK(memcmp(to->bytes, &number, sizeof(number)) == 0);
}

bool is_empty(struct ibv_cq *cq)
{
	return ibv_poll_cq(cq, 1, &(struct ibv_wc){0}) == 0;
}

bool readable(int fd, int milliseconds)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) == 1;
}

struct ibv_async_event next_async_event(struct end *end, enum ibv_event_type type, void *element)
{
	struct ibv_async_event event;

	CHECK(readable(end->context->async_fd, 1000 * PATIENCE));
	OK(ibv_get_async_event(end->context, &event));
	EQUAL(event.event_type, type);
	CHECK(event.element.qp == element);
	return event;
}

int main(int count, char **arguments)
{
	setvbuf(stdout, NULL, _IONBF, 0);
	for (int i = 1; i < count; i++) {
#define RUN(name) \
	if (strcmp(arguments[i], #name) == 0) { \
		test_##name(); \
		puts(#name " passed"); \
	}
		TESTS(RUN)
	}
	return 0;
}
