/* Making, refusing and ending connections. */
#include "suite.h"

static struct rdma_cm_id *listener;
static uint8_t noise[255];

static struct rdma_cm_id *client_of_listener(void)
{
	return new_client(host, rdma_get_src_port(listener), RDMA_PS_TCP);
}

static bool has_noise(struct rdma_cm_event *event, int length)
{
	return event->param.conn.private_data_len == length && memcmp(event->param.conn.private_data, noise, length) == 0;
}

static void check_limits(struct rdma_cm_id *id, int reads, int peer_reads)
{
	struct ibv_qp_attr attr;

	OK(ibv_query_qp(id->qp, &attr, 0, &(struct ibv_qp_init_attr){0}));
	CHECK(attr.qp_state == IBV_QPS_RTS && attr.max_rd_atomic == reads && attr.max_dest_rd_atomic == peer_reads);
}

/* The private data is the longest that the manual pages promise. */
static void exchange_parameters(void)
{
	struct rdma_cm_id *client = client_of_listener(), *server;
	struct rdma_cm_event *event;

	CHECK(client->verbs == listener->verbs && client->port_num == 1 && rdma_get_src_port(client) != 0);
	CHECK(client->route.num_paths == !is_iwarp(client));
	add_qp(client);
	CHECK(state_of(client->qp) == IBV_QPS_INIT);
	OK(rdma_connect(client, &(struct rdma_conn_param){noise, 56, .responder_resources = 5, .initiator_depth = 3}));

	event = NEXT(servers, CONNECT_REQUEST);
	server = event->id;
	CHECK(event->listen_id == listener && server->context == &host && server->channel == servers && server->verbs == listener->verbs);
	CHECK(has_noise(event, 56) && event->param.conn.responder_resources == 3 && event->param.conn.initiator_depth == 5);
	CHECK(event->param.conn.qp_num == (is_iwarp(server) ? 0 : client->qp->qp_num));
	CHECK(same_address(rdma_get_local_addr(server), rdma_get_peer_addr(client)));
	CHECK(same_address(rdma_get_peer_addr(server), rdma_get_local_addr(client)));
	OK(rdma_ack_cm_event(event));
	add_qp(server);
	OK(rdma_accept(server, &(struct rdma_conn_param){noise, 196, .responder_resources = 2, .initiator_depth = 4}));
	EXPECT(servers, ESTABLISHED);

	event = NEXT(clients, ESTABLISHED);
	CHECK(event->id == client && !event->listen_id && event->status == 0);
	CHECK(has_noise(event, 196) && event->param.conn.responder_resources == 4 && event->param.conn.initiator_depth == 2);
	OK(rdma_ack_cm_event(event));
	check_limits(client, 2, 5);
	check_limits(server, 4, 2);
	FAILS(rdma_notify(server, IBV_EVENT_COMM_EST), EISCONN);
	pass_message(client->qp, server->qp, NULL);
	pass_message(server->qp, client->qp, NULL);
	rdma_destroy_ep(client);
	EXPECT(servers, DISCONNECTED);
	rdma_destroy_ep(server);
}

/* Each end gets one event and has its receives flushed, whichever disconnects, and however often. */
static void disconnect(bool by_client)
{
	struct rdma_cm_id *client = client_of_listener(), *server = join(client);
	struct rdma_cm_id *ends[] = {by_client ? client : server, by_client ? server : client};

	for (int i = 0; i < 2; i++)
		OK(rdma_post_recvv(ends[i], NULL, NULL, 0));
	OK(rdma_disconnect(ends[0]));
	CHECK(state_of(ends[0]->qp) == IBV_QPS_ERR);
	for (int i = 0; i < 2; i++) {
		EXPECT(ends[i]->channel, DISCONNECTED);
		OK(rdma_disconnect(ends[i]));
		CHECK(next_completion(ends[i]->recv_cq).status == IBV_WC_WR_FLUSH_ERR);
	}
	for (int i = 0; i < 2; i++) {
		if (by_client && !is_iwarp(ends[i]))
			EXPECT(ends[i]->channel, TIMEWAIT_EXIT);
		rdma_destroy_ep(ends[i]);
	}
}

static void expect_rejection(struct rdma_cm_id *client, int reason, int length)
{
	struct rdma_cm_event *event = NEXT(clients, REJECTED);

	CHECK(event->status == (is_iwarp(client) ? -ECONNREFUSED : reason));
	CHECK(length ? has_noise(event, length) : !event->param.conn.private_data);
	OK(rdma_ack_cm_event(event));
	CHECK(state_of(client->qp) == IBV_QPS_ERR);
	rdma_destroy_ep(client);
}

static struct rdma_cm_id *ask(__be16 port)
{
	struct rdma_cm_id *client = new_client(host, port, RDMA_PS_TCP);

	add_qp(client);
	OK(rdma_connect(client, NULL));
	return client;
}

static void refuse(void)
{
	enum { NO_LISTENER = 8, BY_LISTENER = 28 };
	struct rdma_cm_id *client = ask(rdma_get_src_port(listener)), *server = next_request();

	OK(rdma_reject(server, noise, 148));
	FAILS(rdma_accept(server, NULL), EINVAL);
	rdma_destroy_ep(server);
	expect_rejection(client, BY_LISTENER, 148);

	client = ask(rdma_get_src_port(listener));
	rdma_destroy_ep(next_request());
	expect_rejection(client, BY_LISTENER, 0);

	/* A request that nobody has taken goes with its listener. */
	server = new_listener(host, RDMA_PS_TCP);
	client = ask(rdma_get_src_port(server));
	CHECK(readable(servers, -1));
	OK(rdma_destroy_id(server));
	CHECK(!readable(servers, 0));
	expect_rejection(client, BY_LISTENER, 0);

	server = new_id(servers, RDMA_PS_TCP);
	OK(rdma_bind_addr(server, address(host, 0)));
	expect_rejection(ask(rdma_get_src_port(server)), NO_LISTENER, 0);
	OK(rdma_destroy_id(server));
}

/* The news may come with the answer, or after it. */
static void give_up(void)
{
	struct rdma_cm_id *client = ask(rdma_get_src_port(listener)), *server = next_request();
	struct rdma_cm_event *event;

	rdma_destroy_ep(client);
	CHECK(!readable(clients, 0));
	OK(rdma_accept(server, NULL));
	OK(rdma_get_cm_event(servers, &event));
	CHECK(event->id == server);
	if (event->event == RDMA_CM_EVENT_ESTABLISHED)
		EXPECT(servers, DISCONNECTED);
	else
		CHECK(event->event == RDMA_CM_EVENT_CONNECT_ERROR && event->status < 0);
	OK(rdma_ack_cm_event(event));
	rdma_destroy_ep(server);
}

/* However a client calls its request off, it hears the end of it. */
static void call_off(bool by_disconnecting)
{
	struct rdma_cm_id *client = ask(rdma_get_src_port(listener)), *server = next_request();

	FAILS(rdma_accept(client, NULL), EINVAL);
	if (by_disconnecting) {
		OK(rdma_disconnect(client));
		EXPECT(clients, DISCONNECTED);
	} else {
		OK(ibv_modify_qp(client->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE));
		EXPECT(clients, CONNECT_ERROR);
	}
	CHECK(state_of(client->qp) == IBV_QPS_ERR);
	rdma_destroy_ep(client);
	rdma_destroy_ep(server);
}

/* A short backlog holds clients back, and loses none. */
static void crowd(void)
{
	enum { CROWD = 20 };
	struct rdma_cm_id *narrow = new_id(servers, RDMA_PS_TCP), *all[CROWD];

	OK(rdma_bind_addr(narrow, address(host, 0)));
	OK(rdma_listen(narrow, 1));
	for (int i = 0; i < CROWD; i++)
		all[i] = ask(rdma_get_src_port(narrow));
	for (int i = 0; i < CROWD; i++) {
		rdma_destroy_ep(next_request());
		EXPECT(clients, REJECTED);
	}
	for (int i = 0; i < CROWD; i++)
		rdma_destroy_ep(all[i]);
	OK(rdma_destroy_id(narrow));
}

void test_connections(void)
{
	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = 7 * i + 1;
	listener = new_listener(host, RDMA_PS_TCP);
	exchange_parameters();
	disconnect(true);
	disconnect(false);
	refuse();
	give_up();
	call_off(false);
	call_off(true);
	crowd();
}

static struct ibv_qp *own_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = small_qp(IBV_QPT_RC);
	struct ibv_qp *qp;

	attr.send_cq = ibv_create_cq(id->verbs, 4, NULL, NULL, 0);
	attr.recv_cq = ibv_create_cq(id->verbs, 4, NULL, NULL, 0);
	CHECK((qp = ibv_create_qp(ibv_alloc_pd(id->verbs), &attr)));
	return qp;
}

static void make_ready(struct rdma_cm_id *id, struct ibv_qp *qp)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr = {.qp_state = state};
		int mask;

		OK(rdma_init_qp_attr(id, &attr, &mask));
		OK(ibv_modify_qp(qp, &attr, mask));
	}
}

/* Without real queue pairs, the ends name numbers that mean nothing. */
static void connect_own(bool real)
{
	enum { NOBODY = 0xabcdef };
	struct rdma_cm_id *client = client_of_listener(), *server;
	struct ibv_qp *ours = own_qp(client), *theirs;
	struct rdma_cm_event *event;

	FAILS(rdma_establish(client), EINVAL);
	OK(rdma_connect(client, &(struct rdma_conn_param){.qp_num = real ? ours->qp_num : NOBODY}));
	event = NEXT(servers, CONNECT_REQUEST);
	theirs = own_qp(server = event->id);
	if (real)
		make_ready(server, theirs);
	OK(rdma_accept(server, &(struct rdma_conn_param){.qp_num = real ? theirs->qp_num : NOBODY}));
	OK(rdma_ack_cm_event(event));
	EXPECT(clients, CONNECT_RESPONSE);
	if (real)
		make_ready(client, ours);
	OK(rdma_establish(client));
	EXPECT(servers, ESTABLISHED);
	if (real) {
		pass_message(ours, theirs, NULL);
		pass_message(theirs, ours, NULL);
	}
	OK(rdma_disconnect(server));
	EXPECT(clients, DISCONNECTED);
	EXPECT(servers, DISCONNECTED);
	CHECK(state_of(ours) == (real ? IBV_QPS_ERR : IBV_QPS_RESET));
	OK(ibv_destroy_qp(ours) | ibv_destroy_qp(theirs) | rdma_destroy_id(client) | rdma_destroy_id(server));
}

void test_own_queue_pairs(void)
{
	listener = new_listener(host, RDMA_PS_TCP);
	connect_own(true);
	connect_own(false);
}
