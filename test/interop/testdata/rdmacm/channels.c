/* Waiting for events, with a channel and without. */
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include "suite.h"

enum { A_WHILE = 20000 /* microseconds */ };

static struct rdma_cm_id *with_event(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id = new_id(channel, RDMA_PS_TCP);

	OK(rdma_resolve_addr(id, NULL, address(host, htons(1)), 0));
	return id;
}

static void poll_without_blocking(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct epoll_event interest = {.events = EPOLLIN | EPOLLET};
	struct rdma_cm_id *ids[3];
	struct rdma_cm_event *event;
	int poller = epoll_create1(0);

	CHECK(fcntl(channel->fd, F_GETFD) == FD_CLOEXEC);
	OK(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	OK(epoll_ctl(poller, EPOLL_CTL_ADD, channel->fd, &interest));
	FAILS(rdma_get_cm_event(channel, &event), EAGAIN);
	for (int i = 0; i < 3; i++) {
		CHECK(epoll_wait(poller, &interest, 1, 0) == 0);
		ids[i] = with_event(channel);
		CHECK(epoll_wait(poller, &interest, 1, -1) == 1);
	}
	OK(rdma_destroy_id(ids[1]));
	for (int i = 0; i < 3; i += 2) {
		event = NEXT(channel, ADDR_RESOLVED);
		CHECK(event->id == ids[i]);
		OK(rdma_ack_cm_event(event));
	}
	CHECK(!readable(channel, 0));
	/* perftest ends them in this order. */
	rdma_destroy_event_channel(channel);
	OK(rdma_destroy_id(ids[0]) | rdma_destroy_id(ids[2]) | close(poller));
}

static void migrate(void)
{
	struct rdma_cm_id *id = with_event(clients);

	OK(rdma_migrate_id(id, servers));
	CHECK(id->channel == servers && !readable(clients, 0));
	EXPECT(servers, ADDR_RESOLVED);
	OK(rdma_migrate_id(id, NULL));
	FAILS(rdma_migrate_id(id, NULL), EINVAL);
	OK(rdma_resolve_route(id, 0));
	CHECK(id->event->event == RDMA_CM_EVENT_ROUTE_RESOLVED && !readable(servers, 0));
	OK(rdma_migrate_id(id, clients));
	CHECK(!id->event);
	OK(rdma_destroy_id(id));
}

static void *destroy(void *id)
{
	OK(rdma_destroy_id(id));
	return NULL;
}

static void destroy_before_acknowledging(void)
{
	struct rdma_cm_id *id = with_event(clients);
	struct rdma_cm_event *event = NEXT(clients, ADDR_RESOLVED);
	pthread_t thread;

	OK(pthread_create(&thread, NULL, destroy, id));
	usleep(A_WHILE);
	CHECK(pthread_tryjoin_np(thread, NULL) == EBUSY);
	OK(rdma_ack_cm_event(event));
	OK(pthread_join(thread, NULL));
}

static void *await_event(void *channel)
{
	struct rdma_cm_event *event;

	OK(rdma_get_cm_event(channel, &event));
	return event;
}

static void ignore(int number)
{
	(void)number;
}

static void interrupt_waits(void)
{
	struct rdma_cm_event *event;
	pthread_t thread;
	void *result;

	OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL));
	ualarm(A_WHILE, A_WHILE);
	FAILS(rdma_get_cm_event(clients, &event), EINTR);
	ualarm(0, 0);

	OK(pthread_create(&thread, NULL, await_event, clients));
	usleep(A_WHILE);
	OK(pthread_cancel(thread) | pthread_join(thread, &result));
	CHECK(result == PTHREAD_CANCELED);
}

static void *be_interrupted(void *channel)
{
	FAILS(rdma_get_cm_event(channel, &(struct rdma_cm_event *){0}), EINTR);
	return NULL;
}

/* A waiter sleeps on when its channel is destroyed, until a signal comes. */
static void destroy_under_waiter(bool before_it_waits)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	pthread_t thread;

	if (before_it_waits)
		rdma_destroy_event_channel(channel);
	OK(pthread_create(&thread, NULL, be_interrupted, channel));
	usleep(A_WHILE);
	if (!before_it_waits)
		rdma_destroy_event_channel(channel);
	for (; pthread_tryjoin_np(thread, NULL) == EBUSY; usleep(1000))
		pthread_kill(thread, SIGALRM);
}

/* A child can't take its parent's events, but can start afresh, and connect to it. */
static void fork_child(void)
{
	struct rdma_cm_id *listener = new_listener(host, RDMA_PS_TCP), *id = with_event(clients);
	struct rdma_cm_event *event;
	int status;

	if (fork() == 0) {
		FAILS(rdma_get_cm_event(clients, &event), EINVAL);
		CHECK((servers = clients = rdma_create_event_channel()));
		FAILS(rdma_resolve_route(id, 0), EINVAL);
		add_qp(id = new_client(host, rdma_get_src_port(listener), RDMA_PS_TCP));
		OK(rdma_connect(id, NULL));
		EXPECT(clients, ESTABLISHED);
		exit(0);
	}
	OK(rdma_accept(next_request(), NULL));
	EXPECT(servers, ESTABLISHED);
	EXPECT(servers, DISCONNECTED);
	CHECK(wait(&status) > 0 && status == 0);
	EXPECT(clients, ADDR_RESOLVED);
}

void test_channels(void)
{
	poll_without_blocking();
	migrate();
	destroy_before_acknowledging();
	interrupt_waits();
	destroy_under_waiter(false);
	destroy_under_waiter(true);
	fork_child();
}

static struct rdma_cm_id *new_endpoint(int flags, __be16 port)
{
	struct ibv_qp_init_attr attr = small_qp(0);
	struct rdma_addrinfo *info;
	struct rdma_cm_id *id;
	char service[8];

	sprintf(service, "%d", ntohs(port));
	OK(rdma_getaddrinfo(host, service, &(struct rdma_addrinfo){.ai_flags = flags, .ai_port_space = RDMA_PS_TCP}, &info));
	CHECK(info->ai_qp_type == IBV_QPT_RC && (flags ? !info->ai_dst_len : !info->ai_src_len));
	CHECK(same_address(flags ? info->ai_src_addr : info->ai_dst_addr, address(host, port)));
	OK(rdma_create_ep(&id, info, NULL, &attr));
	CHECK(attr.send_cq == id->send_cq && attr.recv_cq == id->recv_cq);
	rdma_freeaddrinfo(info);
	return id;
}

static void *reject_then_accept(void *listener)
{
	struct rdma_cm_id *id;

	OK(rdma_get_request(listener, &id));
	OK(rdma_reject(id, "no", 3));
	rdma_destroy_ep(id);
	OK(rdma_get_request(listener, &id));
	CHECK(id->qp && strcmp(id->event->param.conn.private_data, "please") == 0);
	OK(rdma_accept(id, NULL));
	CHECK(id->event->event == RDMA_CM_EVENT_ESTABLISHED);
	return id;
}

/* A listener has the domain that it is given, and so can register its connections' memory beforehand. */
static void share_domain(void)
{
	struct rdma_cm_id *client = new_client(host, htons(1), RDMA_PS_TCP), *listener, *server;
	struct rdma_addrinfo *info, hints = {.ai_flags = RAI_PASSIVE, .ai_dst_addr = address(host, 0), .ai_dst_len = sizeof(struct sockaddr_in6)};
	struct ibv_qp_init_attr attr = small_qp(IBV_QPT_RC);
	struct ibv_pd *pd = ibv_alloc_pd(client->verbs);

	OK(rdma_destroy_id(client));
	OK(rdma_getaddrinfo(host, "0", &hints, &info));
	CHECK(!info->ai_dst_len && !info->ai_dst_addr);
	OK(rdma_create_ep(&listener, info, pd, &attr));
	rdma_freeaddrinfo(info);
	OK(rdma_listen(listener, 1));
	CHECK(listener->pd == pd);
	client = new_client(host, rdma_get_src_port(listener), RDMA_PS_TCP);
	OK(rdma_connect(client, NULL));
	OK(rdma_get_request(listener, &server));
	CHECK(server->pd == pd && server->qp->pd == pd);
	rdma_destroy_ep(server);
	EXPECT(clients, REJECTED);
	rdma_destroy_ep(client);
	rdma_destroy_ep(listener);
	OK(ibv_dealloc_pd(pd));
}

void test_endpoints(void)
{
	struct rdma_cm_id *listener = new_endpoint(RAI_PASSIVE, 0), *client, *server;
	struct ibv_srq_init_attr shared = {.attr = {.max_wr = 4, .max_sge = 1}};
	pthread_t thread;

	FAILS(rdma_get_request(listener, &server), EINVAL);
	OK(rdma_listen(listener, 1));
	OK(pthread_create(&thread, NULL, reject_then_accept, listener));
	client = new_endpoint(0, rdma_get_src_port(listener));
	FAILS(rdma_connect(client, NULL), ECONNREFUSED);
	CHECK(strcmp(client->event->param.conn.private_data, "no") == 0);
	rdma_destroy_ep(client);

	client = new_endpoint(0, rdma_get_src_port(listener));
	rdma_destroy_qp(client);
	CHECK(!client->qp && !client->send_cq && !client->recv_cq_channel);
	OK(rdma_create_srq(client, NULL, &shared));
	FAILS(rdma_create_srq(client, NULL, &shared), EINVAL);
	add_qp(client);
	CHECK(client->qp->srq == client->srq && client->send_cq->cq_context == client);
	OK(rdma_connect(client, &(struct rdma_conn_param){.private_data = "please", .private_data_len = 7}));
	OK(pthread_join(thread, (void **)&server));
	rdma_destroy_ep(listener);
	pass_message(server->qp, client->qp, NULL);
	for (int twice = 0; twice < 2; twice++) {
		OK(rdma_disconnect(client));
		OK(rdma_disconnect(server));
	}
	rdma_destroy_ep(client);
	rdma_destroy_ep(server);
	share_domain();
}
