/* The InfiniBand and iWARP extensions. It says which of those that depend on the transport it has tried. */
#include "suite.h"

static struct end a, b;

static DAT_IB_EXTENSION_EVENT_DATA extension(DAT_EVENT event)
{
	DAT_IB_EXTENSION_EVENT_DATA data;

	memcpy(&data, event.event_extension_data, sizeof(data));
	CHECK(event.event_number >= (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT);
	return data;
}

static void immediate(void)
{
	DAT_EVENT event;

	strcpy(a.bytes, "at once");
	OK(dat_ep_post_recv(b.ep, 0, NULL, COOKIE(1), 0));
	OK(dat_ib_post_rdma_write_immed(a.ep, 1, LOCAL(&a, 0, 8), COOKIE(2), REMOTE(&b, b.remote_key, 0, 8), 0xfeedf00d, 0));
	event = COMPLETES(&b, 1);
	CHECK(extension(event).type == DAT_IB_RDMA_WRITE_IMMED_DATA && extension(event).val.immed.data == 0xfeedf00d);
	CHECK(DTO(event).operation == (DAT_DTOS)DAT_IB_DTO_RECV_IMMED && strcmp(b.bytes, "at once") == 0);
	CHECK(extension(COMPLETES(&a, 2)).type == DAT_IB_RDMA_WRITE_IMMED);
}

/* On a region that counts its bytes from zero. */
static void atomics(void)
{
	static volatile uint64_t words[2] = {0, 1ULL << 40};
	DAT_RMR_TRIPLET word = {.virtual_address = 8, .segment_length = 8};
	DAT_LMR_HANDLE lmr;
	uint64_t old[2];

	OK(dat_lmr_create(b.ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = (void *)words}, sizeof(words), b.pz,
		(DAT_MEM_PRIV_FLAGS)DAT_IB_MEM_PRIV_REMOTE_ATOMIC, DAT_VA_TYPE_ZB, &lmr, NULL, &word.rmr_context, NULL, NULL));
	OK(dat_ib_post_fetch_and_add(a.ep, 5, LOCAL(&a, 0, 8), COOKIE(3), &word, 0));
	OK(dat_ib_post_cmp_and_swap(a.ep, (1ULL << 40) + 5, 77, LOCAL(&a, 8, 8), COOKIE(4), &word, 0));
	CHECK(extension(COMPLETES(&a, 3)).type == DAT_IB_FETCH_AND_ADD);
	CHECK(extension(COMPLETES(&a, 4)).type == DAT_IB_CMP_AND_SWAP);
	memcpy(old, a.bytes, sizeof(old));
	CHECK(old[0] == 1ULL << 40 && old[1] == old[0] + 5 && words[1] == 77);
	OK(dat_lmr_free(lmr));
}

static void counters(void)
{
	DAT_UINT64 ia[DCNT_IA_ALL_COUNTERS + 1] = {[DCNT_IA_ALL_COUNTERS] = 99}, ep[DCNT_EP_ALL_COUNTERS], one;
	DAT_EVENT event;

	OK(dat_ib_query_counters(b.ia, DCNT_IA_ALL_COUNTERS, ia, 0));
	CHECK(ia[DCNT_IA_PZ_CREATE] == 1 && ia[DCNT_IA_LMR_FREE] == 1 && ia[DCNT_IA_SP_CR_ACCEPTED] == 1);
	CHECK(ia[DCNT_IA_CM_PASSIVE_EST] == 1 && ia[DCNT_IA_ALL_COUNTERS] == 99);
	OK(dat_ib_query_counters(a.ep, DCNT_EP_ALL_COUNTERS, ep, 1));
	CHECK(ep[DCNT_EP_POST_WRITE_IMM_DATA] == 8 && ep[DCNT_EP_POST_CMP_SWAP] == 1 && ep[DCNT_EP_POST_FETCH_ADD] == 1);
	pass_number(&a, &b, 5);
	OK(dat_ib_print_counters(a.ep, DCNT_EP_ALL_COUNTERS, 1));
	OK(dat_ib_query_counters(a.ep, DCNT_EP_POST_SEND, &one, 0));
	CHECK(one == 0);
	dat_evd_dequeue(a.transfers, &event);
	OK(dat_ib_query_counters(a.transfers, DCNT_EVD_DEQUEUE_NOT_FOUND, &one, 0));
	CHECK(one == 1);
	BAD_ARGUMENT(dat_ib_query_counters(a.ep, DCNT_EP_ALL_COUNTERS + 1, ia, 0), 2);
	OK(dat_ib_start_counter(a.ia, DCNT_IA_CM));
	FAILS(dat_ib_stop_counter(a.ia, DCNT_IA_CM), DAT_MODEL_NOT_SUPPORTED, 0);
}

static void datagrams(void)
{
	const DAT_EP_ATTR attr = {.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD};
	DAT_EP_HANDLE sender = new_ep(&a, &attr), receiver = new_ep(&b, &attr);
	DAT_IB_EXTENSION_EVENT_DATA active, passive;
	DAT_EVENT event;

	ask(sender, &b, b.qualifier, "where");
	event = NEXT(b.requests, DAT_IB_UD_CONNECTION_REQUEST_EVENT);
	OK(dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, receiver, 4, "here"));
	passive = extension(NEXT(b.connections, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED));
	event = NEXT(a.connections, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
	active = extension(event);
	CHECK(active.type == DAT_IB_UD_REMOTE_AH && passive.type == DAT_IB_UD_PASSIVE_REMOTE_AH);
	CHECK(active.remote_ah.ia_addr.sin6_family == AF_INET && strcmp(event.event_data.connect_event_data.private_data, "here") == 0);
	OK(dat_ib_ud_cm_free(sender, active.context));
	BAD_HANDLE(dat_ib_ud_cm_free(sender, active.context), HANDLE2);

	strcpy(a.bytes, "a gram");
	OK(dat_ib_post_recv_ud(receiver, 1, LOCAL(&b, 0, 100), COOKIE(6), 0));
	OK(dat_ib_post_send_ud(sender, 1, LOCAL(&a, 0, 7), &active.remote_ah, COOKIE(7), 0));
	CHECK(extension(COMPLETES(&a, 7)).type == DAT_IB_UD_SEND);
	event = COMPLETES(&b, 6);
	CHECK(extension(event).type == DAT_IB_UD_RECV && DTO(event).transfered_length == 47 && strcmp(b.bytes + 40, "a gram") == 0);
	OK(dat_ib_ud_ah_free(sender, &active.remote_ah));
	BAD_HANDLE(dat_ib_post_send_ud(sender, 0, NULL, &active.remote_ah, COOKIE(0), 0), HANDLE4);

	ask(sender, &b, b.qualifier, "again");
	event = NEXT(b.requests, DAT_IB_UD_CONNECTION_REQUEST_EVENT);
	OK(dat_cr_reject(event.event_data.cr_arrival_event_data.cr_handle, 0, NULL));
	CHECK(extension(NEXT(a.connections, DAT_IB_UD_CONNECTION_REJECT_EVENT)).type == DAT_IB_UD_CONNECT_REJECT);
	OK(dat_ep_free(sender));
	OK(dat_ep_free(receiver));
	BAD_HANDLE(dat_ib_ud_ah_free(b.ep, &passive.remote_ah), HANDLE2);
	puts("tried datagrams");
}

static void connected_sockets(int *client, int *server)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	*client = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(bind(listener, (void *)&address, size) == 0 && listen(listener, 1) == 0 && getsockname(listener, (void *)&address, &size) == 0);
	CHECK(connect(*client, (void *)&address, size) == 0 && (*server = accept(listener, NULL, NULL)) >= 0 && close(listener) == 0);
}

static void sockets(void)
{
	DAT_IW_SSP_HANDLE ssp;
	DAT_IW_SSP_PARAM param;
	DAT_HANDLE_TYPE type;
	char last[5] = "";
	int client, server;

	connected_sockets(&client, &server);
	if (!has_feature(&a, DAT_IW_ATTR_SSP)) {
		FAILS(dat_iw_socket_connect(a.ep, client, PATIENCE, 0, NULL), DAT_MODEL_NOT_SUPPORTED, 0);
		return;
	}
	BAD_ARGUMENT(dat_iw_socket_connect(a.ep, STDOUT_FILENO, PATIENCE, 0, NULL), 2);
	BAD_ARGUMENT(dat_iw_ssp_create(b.ia, -1, b.ep, b.requests, NULL, 0, &ssp), 2);
	OK(dat_iw_ssp_create(b.ia, server, b.ep, b.requests, "last", 4, &ssp));
	OK(dat_iw_ssp_query(ssp, DAT_IW_SSP_FIELD_ALL, &param));
	CHECK(param.ia_handle == b.ia && param.socket_id == server && param.ep_handle == b.ep && param.ssp_state == DAT_IW_SSP_STATE_OPERATIONAL);
	OK(dat_get_handle_type(ssp, &type));
	CHECK(type == (DAT_HANDLE_TYPE)DAT_IW_HANDLE_TYPE_SSP);
	CHECK(recv(client, last, 4, MSG_WAITALL) == 4 && strcmp(last, "last") == 0);
	OK(dat_iw_socket_connect(a.ep, client, PATIENCE, 0, NULL));
	CHECK(close(client) == 0 && close(server) == 0);
	OK(dat_cr_accept(next_request(&b), NULL, 0, NULL));
	NEXT(a.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	NEXT(b.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	OK(dat_iw_ssp_free(ssp));
	BAD_HANDLE(dat_iw_ssp_free(ssp), HANDLE1);
	pass_number(&b, &a, 8);
	part(&a, &b);
	puts("tried sockets");
}

void test_extensions(void)
{
	DAT_IA_ATTR attr;
	DAT_HANDLE query;

	OK(dat_ib_open_query(entry, &query, DAT_IA_FIELD_ALL, &attr, 0, NULL));
	CHECK(attr.extension_supported == DAT_EXTENSION_IB && attr.ia_address_ptr->sa_family == AF_INET);
	OK(dat_ib_close_query(query));
	BAD_HANDLE(dat_ib_close_query(query), HANDLE_IA);

	open_end(&a);
	open_end(&b);
	join(&a, a.ep, &b, b.ep);
	CHECK(has_feature(&a, DAT_IB_ATTR_IMMED_DATA) && has_feature(&a, DAT_IB_ATTR_CMP_AND_SWAP) && has_feature(&a, DAT_IB_ATTR_COUNTERS));
	immediate();
	atomics();
	counters();
	FAILS(dat_ib_collective_barrier(a.ep, COOKIE(0), 0), DAT_NOT_IMPLEMENTED, 0);
	if (has_feature(&a, DAT_IB_ATTR_UD))
		datagrams();
	part(&a, &b);
	OK(dat_ep_reset(a.ep));
	OK(dat_ep_reset(b.ep));
	sockets();
	close_end(&a);
	close_end(&b);
}
