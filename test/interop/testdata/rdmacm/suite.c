/* suite TEST ADDRESS [ARGUMENT...] */
#include <poll.h>
#include <sched.h>

#include "suite.h"

enum { PATIENCE = 20000 /* milliseconds */ };

char *host, **arguments;
struct rdma_event_channel *clients, *servers;

void fail(const char *file, int line, const char *what)
{
	printf("%s:%d: %s (errno is %m)\n", file, line, what);
	exit(1);
}

bool readable(struct rdma_event_channel *channel, int milliseconds)
{
	return poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN}, 1, milliseconds) == 1;
}

struct rdma_cm_event *next_event(const char *file, int line, struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	while (readable(channel, PATIENCE) && rdma_get_cm_event(channel, &event) == 0) {
		if (event->event == type)
			return event;
		if (event->event != RDMA_CM_EVENT_TIMEWAIT_EXIT) {
			printf("got %s, with the status %d\n", rdma_event_str(event->event), event->status);
			break;
		}
		OK(rdma_ack_cm_event(event));
	}
	fail(file, line, rdma_event_str(type));
}

struct sockaddr *address(const char *numeric, __be16 port)
{
	static struct sockaddr_in6 places[8];
	static unsigned next;
	struct sockaddr_in6 *place = &places[next++ % 8];
	struct addrinfo *found;

	OK(getaddrinfo(numeric, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found));
	memcpy(place, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	place->sin6_port = port;
	return (struct sockaddr *)place;
}

bool same_address(const struct sockaddr *a, const struct sockaddr *b)
{
	return memcmp(a, b, a->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6)) == 0;
}

bool is_iwarp(struct rdma_cm_id *id)
{
	return id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
}

struct rdma_cm_id *new_id(struct rdma_event_channel *channel, enum rdma_port_space space)
{
	struct rdma_cm_id *id;

	OK(rdma_create_id(channel, &id, &host, space));
	return id;
}

struct rdma_cm_id *new_listener(const char *numeric, enum rdma_port_space space)
{
	struct rdma_cm_id *id = new_id(servers, space);

	OK(rdma_bind_addr(id, address(numeric, 0)));
	OK(rdma_listen(id, 0));
	return id;
}

struct rdma_cm_id *new_client(const char *numeric, __be16 port, enum rdma_port_space space)
{
	struct rdma_cm_id *id = new_id(clients, space);

	OK(rdma_resolve_addr(id, NULL, address(numeric, port), PATIENCE));
	EXPECT(clients, ADDR_RESOLVED);
	OK(rdma_resolve_route(id, PATIENCE));
	EXPECT(clients, ROUTE_RESOLVED);
	return id;
}

struct ibv_qp_init_attr small_qp(enum ibv_qp_type type)
{
	return (struct ibv_qp_init_attr){.qp_type = type, .sq_sig_all = 1,
		.cap = {.max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1}};
}

void add_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = small_qp(id->qp_type);

	OK(rdma_create_qp(id, NULL, &attr));
}

struct rdma_cm_id *next_request(void)
{
	struct rdma_cm_event *event = NEXT(servers, CONNECT_REQUEST);
	struct rdma_cm_id *id = event->id;

	OK(rdma_ack_cm_event(event));
	add_qp(id);
	return id;
}

struct rdma_cm_id *join(struct rdma_cm_id *client)
{
	struct rdma_cm_id *server;

	add_qp(client);
	OK(rdma_connect(client, NULL));
	OK(rdma_accept(server = next_request(), NULL));
	EXPECT(servers, ESTABLISHED);
	EXPECT(clients, ESTABLISHED);
	return server;
}

struct ibv_wc next_completion(struct ibv_cq *cq)
{
	struct ibv_wc completion;
	int n;

	while ((n = ibv_poll_cq(cq, 1, &completion)) == 0)
		sched_yield();
	CHECK(n == 1);
	return completion;
}

enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr;

	OK(ibv_query_qp(qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){0}));
	return attr.qp_state;
}

void pass_message(struct ibv_qp *from, struct ibv_qp *to, struct rdma_ud_param *way)
{
	static char sent[] = "a message", received[sizeof(struct ibv_grh) + sizeof(sent)];
	size_t header = way ? sizeof(struct ibv_grh) : 0;
	struct ibv_mr *source = ibv_reg_mr(from->pd, sent, sizeof(sent), 0);
	struct ibv_mr *sink = ibv_reg_mr(to->pd, received, sizeof(received), IBV_ACCESS_LOCAL_WRITE);
	struct ibv_sge out = {(uintptr_t)sent, sizeof(sent), source->lkey}, in = {(uintptr_t)received, sizeof(received), sink->lkey};
	struct ibv_send_wr send = {.opcode = IBV_WR_SEND, .sg_list = &out, .num_sge = 1}, *bad_send;
	struct ibv_recv_wr recv = {.sg_list = &in, .num_sge = 1}, *bad_recv;
	struct ibv_wc arrival;

	memset(received, 0, sizeof(received));
	if (way) {
		CHECK((send.wr.ud.ah = ibv_create_ah(from->pd, &way->ah_attr)));
		send.wr.ud.remote_qpn = way->qp_num, send.wr.ud.remote_qkey = way->qkey;
	}
	OK(to->srq ? ibv_post_srq_recv(to->srq, &recv, &bad_recv) : ibv_post_recv(to, &recv, &bad_recv));
	OK(ibv_post_send(from, &send, &bad_send));
	arrival = next_completion(to->recv_cq);
	CHECK(arrival.status == IBV_WC_SUCCESS && arrival.byte_len == header + sizeof(sent) && strcmp(received + header, sent) == 0);
	CHECK(next_completion(from->send_cq).status == IBV_WC_SUCCESS);
	OK(ibv_dereg_mr(source) | ibv_dereg_mr(sink) | (way ? ibv_destroy_ah(send.wr.ud.ah) : 0));
}

int main(int argc, char **argv)
{
#define TEST(name) {#name, test_##name}
	static const struct {
		const char *name;
		void (*run)(void);
	} tests[] = {TEST(connections), TEST(own_queue_pairs), TEST(endpoints), TEST(channels), TEST(datagrams),
		TEST(ports), TEST(misuse), TEST(leaks), TEST(advertise), TEST(visit)};

	CHECK(argc >= 3);
	setlinebuf(stdout);
	host = argv[2], arguments = argv + 3;
	CHECK((clients = rdma_create_event_channel()) && (servers = rdma_create_event_channel()));
	for (size_t i = 0; i < sizeof(tests) / sizeof(tests[0]); i++) {
		if (strcmp(argv[1], tests[i].name) == 0) {
			tests[i].run();
			puts("passed");
			return 0;
		}
	}
	fail(__FILE__, __LINE__, "no such test");
}
