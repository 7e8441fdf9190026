/* Calls that must fail, and what many that succeed leave behind. */
#include <dirent.h>
#include <rdma/rsocket.h>

#include "suite.h"

/* No interface of the test's network leads there. */
#define ELSEWHERE "203.0.113.9"

static void bad_arguments(void)
{
	struct rdma_cm_id *id = new_id(clients, RDMA_PS_TCP), *other;
	struct rdma_cm_event *event;
	struct rdma_addrinfo *info;

	FAILS(rdma_create_id(clients, NULL, NULL, RDMA_PS_TCP), EINVAL);
	FAILS(rdma_create_id(clients, &other, NULL, 99), EINVAL);
	FAILS(rdma_create_id(clients, &other, NULL, RDMA_PS_IB), EOPNOTSUPP);
	FAILS(rdma_create_id(&(struct rdma_event_channel){clients->fd}, &other, NULL, RDMA_PS_TCP), EINVAL);
	FAILS(rdma_get_cm_event(clients, NULL), EINVAL);
	FAILS(rdma_get_cm_event(NULL, &event), EINVAL);
	FAILS(rdma_ack_cm_event(NULL), EINVAL);
	FAILS(rdma_listen(NULL, 1), EINVAL);
	FAILS(rdma_connect(NULL, NULL), EINVAL);
	FAILS(rdma_disconnect(NULL), EINVAL);
	FAILS(rdma_destroy_id(NULL), EINVAL);
	FAILS(rdma_bind_addr(id, NULL), EINVAL);
	FAILS(rdma_bind_addr(id, &(struct sockaddr){.sa_family = AF_UNIX}), EAFNOSUPPORT);
	FAILS(rdma_bind_addr(id, address(ELSEWHERE, 0)), EADDRNOTAVAIL);
	FAILS(rdma_bind_addr(id, address("239.1.2.3", 0)), EADDRNOTAVAIL);
	FAILS(rdma_resolve_addr(id, NULL, NULL, 0), EINVAL);
	FAILS(rdma_resolve_addr(id, address("::", 0), address("127.0.0.1", 0), 0), EINVAL);
	FAILS(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(int){0}, sizeof(int)), EINVAL);
	FAILS(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &(uint8_t){32}, 1), EINVAL);
	FAILS(rdma_set_option(id, RDMA_OPTION_ID, 99, &(int){0}, sizeof(int)), ENOSYS);
	FAILS(rdma_getaddrinfo(NULL, NULL, NULL, &info), EINVAL);
	CHECK(rdma_getaddrinfo(host, "1", &(struct rdma_addrinfo){.ai_flags = 1 << 9}, &info) == EAI_BADFLAGS);
	CHECK(rdma_getaddrinfo("name", "1", &(struct rdma_addrinfo){.ai_flags = RAI_NUMERICHOST}, &info) == EAI_NONAME);
	CHECK(rdma_getaddrinfo(host, "1", &(struct rdma_addrinfo){.ai_qp_type = IBV_QPT_UD, .ai_port_space = RDMA_PS_TCP}, &info) == EAI_SOCKTYPE);
	FAILS(rsocket(AF_INET, SOCK_STREAM, 0), EOPNOTSUPP);
	CHECK(strcmp(rdma_event_str(99), "UNKNOWN EVENT") == 0);

	OK(rdma_resolve_addr(id, NULL, address(ELSEWHERE, 0), 0));
	event = NEXT(clients, ADDR_ERROR);
	CHECK(event->status == -ENETUNREACH && !id->verbs);
	OK(rdma_ack_cm_event(event));
	FAILS(rdma_resolve_addr(new_id(NULL, RDMA_PS_TCP), NULL, address(ELSEWHERE, 0), 0), ENETUNREACH);
}

static void bad_states(void)
{
	struct rdma_cm_id *id = new_id(clients, RDMA_PS_TCP), *listener = new_listener(host, RDMA_PS_TCP);
	struct ibv_qp_init_attr attr = small_qp(IBV_QPT_RC);
	int mask;

	FAILS(rdma_resolve_route(id, 0), EINVAL);
	FAILS(rdma_create_qp(id, NULL, &attr), EINVAL);
	FAILS(rdma_init_qp_attr(id, &(struct ibv_qp_attr){.qp_state = IBV_QPS_INIT}, &mask), EINVAL);
	FAILS(rdma_init_qp_attr(listener, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTR}, &mask), EINVAL);
	for (int i = 0; i < 2; i++, id = listener) {
		FAILS(rdma_connect(id, NULL), EINVAL);
		FAILS(rdma_accept(id, NULL), EINVAL);
		FAILS(rdma_reject(id, NULL, 0), EINVAL);
		FAILS(rdma_disconnect(id), EINVAL);
		FAILS(rdma_notify(id, IBV_EVENT_COMM_EST), EINVAL);
		FAILS(rdma_get_request(id, &id), EINVAL);
		FAILS(rdma_join_multicast(id, address("239.1.2.3", 0), NULL), EINVAL);
	}
	FAILS(rdma_resolve_addr(listener, NULL, address(host, 0), 0), EINVAL);
}

/* None of these spoils the identifier. */
static void bad_offers(void)
{
	static char data[255];
	struct rdma_cm_id *listener = new_listener(host, RDMA_PS_TCP), *server;
	struct rdma_cm_id *client = new_client(host, rdma_get_src_port(listener), RDMA_PS_TCP);
	struct ibv_qp_init_attr attr = small_qp(IBV_QPT_RC);
	bool is_roce = strcmp(client->verbs->device->name, "darter_roce") == 0;

	FAILS(rdma_create_qp(client, ibv_alloc_pd(ibv_open_device(client->verbs->device)), &attr), EINVAL);
	attr.cap.max_send_sge = 1 << 20;
	FAILS(rdma_create_qp(client, NULL, &attr), EINVAL);
	CHECK(!client->send_cq && !client->recv_cq_channel);
	add_qp(client);
	FAILS(rdma_create_qp(client, NULL, &attr), EINVAL);
	FAILS(rdma_connect(client, &(struct rdma_conn_param){.initiator_depth = 200}), EINVAL);
	FAILS(rdma_connect(client, &(struct rdma_conn_param){.private_data = (void *)8, .private_data_len = 1}), EFAULT);
	if (is_roce)
		FAILS(rdma_connect(client, &(struct rdma_conn_param){.private_data = data, .private_data_len = 57}), EINVAL);
	OK(rdma_connect(client, NULL));
	FAILS(rdma_connect(client, NULL), EINVAL);

	server = next_request();
	FAILS(rdma_accept(server, &(struct rdma_conn_param){.responder_resources = 200}), EINVAL);
	if (is_roce) {
		FAILS(rdma_reject(server, data, 149), EINVAL);
		FAILS(rdma_accept(server, &(struct rdma_conn_param){.private_data = data, .private_data_len = 197}), EINVAL);
	}
	OK(rdma_accept(server, NULL));
	EXPECT(clients, ESTABLISHED);
	FAILS(rdma_establish(client), EINVAL);
	pass_message(client->qp, server->qp, NULL);
}

void test_misuse(void)
{
	bad_arguments();
	bad_states();
	bad_offers();
}

static int descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int n = 0;

	while (readdir(folder))
		n++;
	closedir(folder);
	return n;
}

static void whole_life(void)
{
	struct rdma_cm_id *listener = new_listener(host, RDMA_PS_TCP);
	struct rdma_cm_id *client = new_client(host, rdma_get_src_port(listener), RDMA_PS_TCP), *server = join(client);

	OK(rdma_migrate_id(server, NULL) | rdma_disconnect(server));
	rdma_destroy_ep(server);
	rdma_destroy_ep(client);
	rdma_destroy_ep(listener);
}

void test_leaks(void)
{
	int before;

	whole_life();
	before = descriptors();
	for (int i = 0; i < 50; i++)
		whole_life();
	for (int tries = 0; descriptors() > before; tries++) { /* sockets close in the background */
		CHECK(tries < 1000);
		usleep(10000);
	}
}
