/* Ports, wildcards, and programs that find out what to advertise. */
#include <ifaddrs.h>
#include <signal.h>
#include <sys/wait.h>

#include "suite.h"

static void set_flag(struct rdma_cm_id *id, int name)
{
	OK(rdma_set_option(id, RDMA_OPTION_ID, name, &(int){1}, sizeof(int)));
}

static void connect_once(const char *numeric, __be16 port, struct rdma_cm_id *listener)
{
	struct rdma_cm_id *client = new_client(numeric, port, RDMA_PS_TCP);
	struct rdma_cm_event *event;

	OK(rdma_connect(client, NULL));
	if (listener) {
		event = NEXT(servers, CONNECT_REQUEST);
		CHECK(event->listen_id == listener && event->id->verbs == client->verbs);
		CHECK(same_address(rdma_get_local_addr(event->id), address(numeric, port)));
		OK(rdma_destroy_id(event->id) | rdma_ack_cm_event(event));
	}
	EXPECT(clients, REJECTED);
	OK(rdma_destroy_id(client));
}

static void conflicts(void)
{
	struct rdma_cm_id *first = new_id(servers, RDMA_PS_TCP), *second = new_id(servers, RDMA_PS_TCP), *client;
	__be16 port;

	OK(rdma_bind_addr(first, address(host, 0)));
	CHECK((port = rdma_get_src_port(first)) && first->verbs && first->pd);
	FAILS(rdma_bind_addr(first, address(host, 0)), EINVAL);
	for (int listens = 0; listens < 2; listens++) {
		OK(listens ? rdma_listen(first, 1) : 0);
		FAILS(rdma_bind_addr(second, address(host, port)), EADDRINUSE);
		FAILS(rdma_bind_addr(second, address("::", port)), EADDRINUSE);
	}
	/* The connection lingers on the port, which is free all the same. */
	client = new_client(host, port, RDMA_PS_TCP);
	rdma_destroy_ep(join(client));
	rdma_destroy_ep(client);
	OK(rdma_destroy_id(first));
	OK(rdma_bind_addr(second, address(host, port)));
	OK(rdma_listen(second, 1));
	OK(rdma_destroy_id(second));

	set_flag(first = new_id(servers, RDMA_PS_TCP), RDMA_OPTION_ID_REUSEADDR);
	set_flag(second = new_id(servers, RDMA_PS_TCP), RDMA_OPTION_ID_REUSEADDR);
	OK(rdma_bind_addr(first, address(host, port)));
	OK(rdma_bind_addr(second, address(host, port)));
	OK(rdma_destroy_id(first) | rdma_destroy_id(second));
}

static void wildcards(void)
{
	struct rdma_cm_id *four = new_id(servers, RDMA_PS_TCP), *six = new_id(servers, RDMA_PS_TCP);
	__be16 port;

	OK(rdma_listen(four, 1));
	CHECK((port = rdma_get_src_port(four)) && !four->verbs);
	connect_once("127.0.0.1", port, four);
	connect_once("::1", port, NULL);
	FAILS(rdma_bind_addr(six, address("::", port)), EADDRINUSE);
	set_flag(six, RDMA_OPTION_ID_AFONLY);
	OK(rdma_bind_addr(six, address("::", port)));
	OK(rdma_listen(six, 1));
	connect_once(host, port, strchr(host, ':') ? six : four);
	OK(rdma_destroy_id(four));
	connect_once("::1", port, six);
	connect_once("127.0.0.1", port, NULL);
	OK(rdma_destroy_id(six));

	six = new_listener("::", RDMA_PS_TCP);
	connect_once("127.0.0.1", rdma_get_src_port(six), six);
	OK(rdma_destroy_id(six));
}

/* The argument is another address of this host, in the same family. */
static void choose_source(void)
{
	struct rdma_cm_id *listener = new_listener(host, RDMA_PS_TCP), *client = new_id(clients, RDMA_PS_TCP), *server;
	struct sockaddr_in6 source;

	memcpy(&source, address(arguments[0], htons(7000)), sizeof(source));
	OK(rdma_resolve_addr(client, (struct sockaddr *)&source, rdma_get_local_addr(listener), 0));
	EXPECT(clients, ADDR_RESOLVED);
	OK(rdma_resolve_route(client, 0));
	EXPECT(clients, ROUTE_RESOLVED);
	server = join(client);
	CHECK(same_address(rdma_get_peer_addr(server), (struct sockaddr *)&source));
	pass_message(client->qp, server->qp, NULL);
}

/* A child has all of its parent's descriptors, but keeps no port from it. */
static void fork_before_use(void)
{
	struct rdma_cm_id *listener = new_id(servers, RDMA_PS_TCP), *client;
	pid_t child;

	OK(rdma_bind_addr(listener, address(host, 0)));
	client = new_client(host, rdma_get_src_port(listener), RDMA_PS_TCP);
	if ((child = fork()) == 0)
		_exit(sleep(20));
	OK(rdma_listen(listener, 1));
	rdma_destroy_ep(join(client));
	OK(kill(child, SIGKILL));
	CHECK(waitpid(child, NULL, 0) == child);
	rdma_destroy_ep(client);
	OK(rdma_destroy_id(listener));
}

void test_ports(void)
{
	conflicts();
	wildcards();
	choose_source();
	fork_before_use();
}

static const char *text_of(const struct sockaddr *addr)
{
	static char text[NI_MAXHOST];

	OK(getnameinfo(addr, sizeof(struct sockaddr_in6), text, sizeof(text), NULL, 0, NI_NUMERICHOST));
	return text;
}

/* Binds to each local address, as Open MPI does, and then serves so many visitors on the wildcard. */
void test_advertise(void)
{
	struct rdma_cm_id *id;
	struct rdma_cm_event *event;
	struct rdma_addrinfo *nowhere;
	struct ifaddrs *all;

	OK(getifaddrs(&all));
	for (struct ifaddrs *one = all; one; one = one->ifa_next) {
		if (!one->ifa_addr || (one->ifa_addr->sa_family != AF_INET && one->ifa_addr->sa_family != AF_INET6))
			continue;
		if (rdma_bind_addr(id = new_id(servers, RDMA_PS_TCP), one->ifa_addr) == 0)
			printf("address %s %s\n", text_of(one->ifa_addr), id->verbs->device->name);
		else
			printf("address %s %s\n", text_of(one->ifa_addr), strerrorname_np(errno));
		OK(rdma_destroy_id(id));
	}
	freeifaddrs(all);
	/* This is how libfabric starts. */
	OK(rdma_getaddrinfo("localhost", NULL, &(struct rdma_addrinfo){.ai_flags = RAI_PASSIVE}, &nowhere));
	OK(rdma_bind_addr(id = new_id(servers, RDMA_PS_TCP), nowhere->ai_src_addr));
	printf("address localhost %s\n", id->verbs ? id->verbs->device->name : "none");
	printf("port %d\n", ntohs(rdma_get_src_port(new_listener(host, RDMA_PS_TCP))));
	for (int visitors = atoi(arguments[0]); visitors > 0; visitors--) {
		OK(rdma_accept(id = next_request(), NULL));
		EXPECT(servers, ESTABLISHED);
		event = NEXT(servers, DISCONNECTED);
		printf("visitor %s %s\n", text_of(rdma_get_peer_addr(id)), id->verbs->device->name);
		OK(rdma_ack_cm_event(event));
		rdma_destroy_ep(id);
	}
}

void test_visit(void)
{
	struct rdma_cm_id *id = new_client(host, htons(atoi(arguments[0])), RDMA_PS_TCP);

	add_qp(id);
	OK(rdma_connect(id, NULL));
	EXPECT(clients, ESTABLISHED);
	OK(rdma_disconnect(id));
	EXPECT(clients, DISCONNECTED);
}
