/* Makes every call of the API, and checks what it does. */
#include <poll.h>
#include <semaphore.h>

#include "suite.h"

static struct end a, b;

static void adapter(void)
{
	DAT_IA_ATTR ia;
	DAT_PROVIDER_ATTR provider;
	DAT_EVD_HANDLE async;
	DAT_PZ_PARAM zone;
	DAT_HANDLE_TYPE type;
	DAT_CONTEXT context;
	const char *major, *minor;

	OK(dat_ia_query(a.ia, &async, DAT_IA_FIELD_ALL, &ia, DAT_PROVIDER_FIELD_ALL, &provider));
	CHECK(async == a.async && strcmp(ia.vendor_name, "Darter") == 0 && ia.ia_address_ptr->sa_family == AF_INET);
	CHECK(ia.max_eps > 500 && ia.max_message_size >= 1 << 30 && ia.max_srqs > 0 && ia.num_vendor_attr == 0);
	CHECK(provider.dapl_version_major == DAT_VERSION_MAJOR && provider.dapl_version_minor == DAT_VERSION_MINOR);
	CHECK(provider.max_private_data_size >= 48 && provider.srq_supported && has_feature(&a, "DAT_IB_RDMA_READ"));

	/* An adapter's handle in a result is the program's, whichever the registry. */
	OK(dat_pz_query(a.pz, DAT_PZ_FIELD_ALL, &zone));
	CHECK(zone.ia_handle == a.ia);
	OK(dat_get_handle_type(zone.ia_handle, &type));
	CHECK(type == DAT_HANDLE_TYPE_IA);
	OK(dat_set_consumer_context(a.ia, COOKIE(1)));
	OK(dat_set_consumer_context(a.ep, COOKIE(UINT64_MAX)));
	OK(dat_get_consumer_context(a.ia, &context));
	CHECK(context.as_64 == 1);
	OK(dat_get_consumer_context(a.ep, &context));
	CHECK(context.as_64 == UINT64_MAX);

	OK(dat_strerror(DAT_CLASS_ERROR | DAT_INVALID_STATE | DAT_INVALID_STATE_PZ_IN_USE, &major, &minor));
	CHECK(strcmp(major, "DAT_INVALID_STATE") == 0 && strcmp(minor, "DAT_INVALID_STATE_PZ_IN_USE") == 0);
}

static void memory(void)
{
	DAT_LMR_HANDLE copy;
	DAT_LMR_CONTEXT key;
	DAT_LMR_PARAM param;
	DAT_VLEN size;
	DAT_VADDR address;

	OK(dat_lmr_create(a.ia, DAT_MEM_TYPE_LMR, (DAT_REGION_DESCRIPTION){.for_lmr_handle = a.lmr}, 0, a.pz,
		DAT_MEM_PRIV_READ_FLAG, NEWER(DAT_VA_TYPE_VA) &copy, &key, NULL, &size, &address));
	CHECK(size == BUFFER && address == (uintptr_t)a.bytes && key != a.local_key);
	OK(dat_lmr_query(copy, DAT_LMR_FIELD_ALL, &param));
	CHECK(param.ia_handle == a.ia && param.pz_handle == a.pz && param.region_desc.for_lmr_handle == a.lmr);
	CHECK(param.mem_priv == DAT_MEM_PRIV_READ_FLAG && param.lmr_context == key && param.registered_address == address);
	OK(dat_lmr_free(copy));
	OK(dat_lmr_sync_rdma_read(a.ia, LOCAL(&a, 0, BUFFER), 1));
	OK(dat_lmr_sync_rdma_write(a.ia, LOCAL(&a, 8, 8), 1));
	BAD_ARGUMENT(dat_lmr_sync_rdma_write(a.ia, LOCAL(&a, 1, BUFFER), 1), 2);
}

static void post_software(DAT_EVD_HANDLE evd, void *pointer)
{
	OK(dat_evd_post_se(evd, &(DAT_EVENT){.event_number = DAT_SOFTWARE_EVENT, .event_data.software_event_data.pointer = pointer}));
}

static void dispatchers(void)
{
	DAT_EVD_HANDLE evd;
	DAT_EVD_PARAM param;
	DAT_EVENT event;
	DAT_COUNT more;

	OK(dat_evd_create(a.ia, 1, NULL, DAT_EVD_SOFTWARE_FLAG, &evd));
	OK(dat_evd_resize(evd, 2));
	post_software(evd, &a);
	FAILS(dat_evd_wait(evd, 1000, 2, &event, &more), DAT_TIMEOUT_EXPIRED, 0);
	post_software(evd, &b);
	OK(dat_evd_set_unwaitable(evd));
	BAD_STATE(dat_evd_wait(evd, 0, 1, &event, &more), EVD_UNWAITABLE);
	OK(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &param));
	CHECK(param.ia_handle == a.ia && param.evd_qlen == 2 && param.evd_state & DAT_EVD_STATE_UNWAITABLE);
	OK(dat_evd_clear_unwaitable(evd));
	OK(dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 2, &event, &more));
	CHECK(event.event_data.software_event_data.pointer == &a && more == 1);
	OK(dat_evd_dequeue(evd, &event));
	CHECK(event.event_number == DAT_SOFTWARE_EVENT && event.event_data.software_event_data.pointer == &b);
	FAILS(dat_evd_dequeue(evd, &event), DAT_QUEUE_EMPTY, 0);
	FAILS(dat_evd_wait(evd, 0, 1, &event, &more), DAT_TIMEOUT_EXPIRED, 0);
	CHECK(dat_evd_dequeue(a.transfers, &event) == DAT_QUEUE_EMPTY); /* as programs expect of this kind */
	OK(dat_evd_free(evd));
}

static void take_as_agent(void *called, DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;

	OK(dat_evd_dequeue(evd, &event));
	sem_post(called);
}

static void insist_on_life(void *alive, DAT_EVD_HANDLE evd)
{
	(void)evd;
	CHECK(*(volatile bool *)alive);
}

static void late_agents(void)
{
	static bool alive[200];
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE evd;

	for (int i = 0; i < 200; i++) {
		alive[i] = true;
		OK(dat_cno_create(a.ia, (DAT_OS_WAIT_PROXY_AGENT){&alive[i], insist_on_life}, &cno));
		OK(dat_evd_create(a.ia, 4, cno, DAT_EVD_SOFTWARE_FLAG, &evd));
		post_software(evd, NULL);
		if (i % 2) {
			OK(dat_cno_modify_agent(cno, DAT_OS_WAIT_PROXY_AGENT_NULL));
			alive[i] = false;
		}
		OK(dat_evd_free(evd));
		OK(dat_cno_free(cno));
		alive[i] = false;
	}
}

static void notification(void)
{
	DAT_CNO_HANDLE cno;
	DAT_CNO_PARAM param;
	DAT_EVD_HANDLE evd, which;
	sem_t called;

	sem_init(&called, 0, 0);
	OK(dat_cno_create(a.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	OK(dat_evd_create(a.ia, 4, cno, DAT_EVD_SOFTWARE_FLAG, &evd));
	OK(dat_evd_disable(evd));
	post_software(evd, NULL);
	CHECK(dat_cno_wait(cno, 1000, &which) == DAT_QUEUE_EMPTY);
	NEXT(evd, DAT_SOFTWARE_EVENT);
	OK(dat_evd_enable(evd));
	post_software(evd, NULL);
	OK(dat_cno_wait(cno, PATIENCE, &which));
	CHECK(which == evd);
	NEXT(evd, DAT_SOFTWARE_EVENT);

	OK(dat_cno_modify_agent(cno, (DAT_OS_WAIT_PROXY_AGENT){&called, take_as_agent}));
	OK(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &param));
#ifdef OLD
	CHECK(param.ia_handle == a.ia && param.agent.instance_data == &called);
#else
	CHECK(param.ia_handle == a.ia && param.proxy_type == DAT_PROXY_TYPE_AGENT && param.proxy.agent.instance_data == &called);
#endif
	post_software(evd, NULL);
	CHECK(sem_wait(&called) == 0);
	BAD_STATE(dat_cno_free(cno), CNO_IN_USE);
	OK(dat_evd_modify_cno(evd, NULL));
	OK(dat_cno_free(cno));
	OK(dat_evd_free(evd));
}

static void expect_state(DAT_EP_HANDLE ep, DAT_EP_STATE want)
{
	DAT_EP_STATE state;

	OK(dat_ep_get_status(ep, &state, NULL, NULL));
	CHECK(state == want);
}

static void endpoints(void)
{
	DAT_EP_HANDLE ep = new_ep(&a, &(DAT_EP_ATTR){.max_message_size = 100, .max_recv_dtos = 3, .max_recv_iov = 2});
	DAT_EP_PARAM param = {.request_evd_handle = NULL, .ep_attr.max_request_dtos = 5};
	DAT_BOOLEAN recv_idle, request_idle;
	DAT_COUNT allocated, span;

	OK(dat_ep_modify(ep, DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, &param));
	OK(dat_ep_set_watermark(ep, 2, DAT_WATERMARK_INFINITE));
	OK(dat_ep_query(ep, DAT_EP_FIELD_ALL, &param));
	CHECK(param.ia_handle == a.ia && param.pz_handle == a.pz && param.ep_state == DAT_EP_STATE_UNCONNECTED);
	CHECK(param.recv_evd_handle == a.transfers && !param.request_evd_handle && param.connect_evd_handle == a.connections);
	CHECK(param.ep_attr.max_message_size == 100 && param.ep_attr.max_recv_dtos == 3 && param.ep_attr.max_request_dtos == 5);
	CHECK(param.ep_attr.max_recv_iov == 2 && param.ep_attr.srq_soft_hw == 2);
	param.ep_attr.srq_soft_hw = DAT_HW_DEFAULT;
	OK(dat_ep_modify(ep, DAT_EP_FIELD_EP_ATTR_SRQ_SOFT_HW, &param));
	OK(dat_ep_query(ep, DAT_EP_FIELD_ALL, &param));
	CHECK(param.ep_attr.srq_soft_hw == DAT_HW_DEFAULT);
	param.ep_attr.max_rdma_read_in = -1;
	BAD_ARGUMENT(dat_ep_modify(ep, DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IN, &param), 3);
	OK(dat_ep_post_recv(ep, 1, LOCAL(&a, 0, 8), COOKIE(1), 0));
	OK(dat_ep_recv_query(ep, &allocated, &span));
	OK(dat_ep_get_status(ep, NULL, &recv_idle, &request_idle));
	CHECK(allocated == 1 && span == 1 && !recv_idle && request_idle);
	OK(dat_ep_free(ep));
	CHECK(DTO(NEXT(a.transfers, DAT_DTO_COMPLETION_EVENT)).status == DAT_DTO_ERR_FLUSHED);
}

/* A request is rejected; the next is handed to a reserved service point, and accepted there. */
static void connecting(void)
{
	DAT_CONNECTION_EVENT_DATA answer;
	DAT_CR_ARRIVAL_EVENT_DATA arrival;
	DAT_CR_PARAM request;
	DAT_PSP_PARAM public;
	DAT_RSP_PARAM reserved;
	DAT_RSP_HANDLE rsp;
	DAT_EP_PARAM param;

	OK(dat_psp_query(b.psp, DAT_PSP_FIELD_ALL, &public));
	CHECK(public.ia_handle == b.ia && public.conn_qual == b.qualifier && public.evd_handle == b.requests);
	ask(a.ep, &b, b.qualifier, "may I");
#ifdef OLD
	OK(dat_cr_reject(next_request(&b)));
	NEXT(a.connections, DAT_CONNECTION_EVENT_PEER_REJECTED);
#else
	OK(dat_cr_reject(next_request(&b), 2, "no"));
	answer = NEXT(a.connections, DAT_CONNECTION_EVENT_PEER_REJECTED).event_data.connect_event_data;
	CHECK(answer.private_data_size == 2 && strcmp(answer.private_data, "no") == 0);
#endif
	expect_state(a.ep, DAT_EP_STATE_DISCONNECTED);
	OK(dat_ep_reset(a.ep));

	OK(dat_rsp_create(b.ia, 7001, b.ep, b.requests, &rsp));
	OK(dat_rsp_query(rsp, DAT_RSP_FIELD_ALL, &reserved));
	CHECK(reserved.ia_handle == b.ia && reserved.conn_qual == 7001 && reserved.ep_handle == b.ep);
	ask(a.ep, &b, b.qualifier, "please");
	OK(dat_cr_handoff(next_request(&b), 7001));
	arrival = NEXT(b.requests, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
	CHECK(arrival.sp_handle.rsp_handle == rsp && arrival.conn_qual == 7001 && arrival.local_ia_address_ptr->sa_family == AF_INET);
	OK(dat_cr_query(arrival.cr_handle, DAT_CR_FIELD_ALL, &request));
	CHECK(request.private_data_size == 6 && request.local_ep_handle == b.ep && request.remote_ia_address_ptr->sa_family == AF_INET);
	OK(dat_cr_accept(arrival.cr_handle, NULL, 3, "yes"));
	answer = NEXT(a.connections, DAT_CONNECTION_EVENT_ESTABLISHED).event_data.connect_event_data;
	NEXT(b.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	OK(dat_rsp_free(rsp));
	CHECK(answer.ep_handle == a.ep && answer.private_data_size == 3 && strcmp(answer.private_data, "yes") == 0);
	CHECK(strcmp(request.private_data, "please") == 0);
	OK(dat_ep_query(a.ep, DAT_EP_FIELD_ALL, &param));
	CHECK(param.ep_state == DAT_EP_STATE_CONNECTED);
	CHECK(((struct sockaddr_in *)param.remote_ia_address_ptr)->sin_addr.s_addr == htonl(INADDR_LOOPBACK));
}

/* Frees one end of a connection, and then the other. */
static void drop(DAT_EP_HANDLE on_a, DAT_EP_HANDLE on_b)
{
	OK(dat_ep_disconnect(on_a, DAT_CLOSE_GRACEFUL_FLAG));
	NEXT(a.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
	NEXT(b.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
	OK(dat_ep_free(on_a));
	OK(dat_ep_free(on_b));
}

/* A service point makes the endpoint for a request, and a second endpoint follows the first. */
static void provided_endpoints(void)
{
	DAT_EP_HANDLE first = new_ep(&a, NULL), second = new_ep(&a, NULL);
	DAT_CR_PARAM accepted, rejected;
	DAT_PSP_HANDLE psp;
	DAT_CR_HANDLE cr;

	OK(dat_psp_create(b.ia, 7002, b.requests, DAT_PSP_PROVIDER_FLAG, &psp));
	ask(first, &b, 7002, "");
	cr = next_request(&b);
	OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &accepted));
	OK(dat_ep_modify(accepted.local_ep_handle, DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE,
		&(DAT_EP_PARAM){.pz_handle = b.pz, .connect_evd_handle = b.connections}));
	OK(dat_cr_accept(cr, NULL, 0, NULL));
	NEXT(a.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	CHECK(NEXT(b.connections, DAT_CONNECTION_EVENT_ESTABLISHED).event_data.connect_event_data.ep_handle == accepted.local_ep_handle);

	OK(dat_ep_dup_connect(second, first, PATIENCE, 0, NULL, DAT_QOS_BEST_EFFORT));
	cr = next_request(&b);
	OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &rejected));
#ifdef OLD
	OK(dat_cr_reject(cr));
#else
	OK(dat_cr_reject(cr, 0, NULL));
#endif
	NEXT(a.connections, DAT_CONNECTION_EVENT_PEER_REJECTED);
	BAD_HANDLE(dat_ep_free(rejected.local_ep_handle), HANDLE_EP);
	OK(dat_ep_free(second));
	OK(dat_psp_free(psp));
	drop(first, accepted.local_ep_handle);
}

static void transfers(void)
{
	DAT_LMR_TRIPLET scattered[] = {*LOCAL(&a, 0, 3), {.segment_length = 0}, *LOCAL(&a, 10, 2), *LOCAL(&a, 20, 1)};
	DAT_EVENT event;

	pass_number(&a, &b, 42);
	memcpy(a.bytes, "abc.......de........f", 21);
	OK(dat_ep_post_rdma_write(a.ep, 4, scattered, COOKIE(1), REMOTE(&b, b.remote_key, 100, 6), 0));
	event = COMPLETES(&a, 1);
	CHECK(event.event_number == DAT_DTO_COMPLETION_EVENT && DTO(event).ep_handle == a.ep && DTO(event).transfered_length == 6);
	OK(dat_ep_post_rdma_read(a.ep, 1, LOCAL(&a, 200, 6), COOKIE(2), REMOTE(&b, b.remote_key, 100, 6), 0));
	COMPLETES(&a, 2);
	CHECK(memcmp(b.bytes + 100, "abcdef", 6) == 0 && memcmp(a.bytes + 200, "abcdef", 6) == 0);
}

static DAT_RMR_CONTEXT bind_window(DAT_RMR_HANDLE rmr)
{
	DAT_RMR_BIND_COMPLETION_EVENT_DATA bound;
	DAT_RMR_CONTEXT key;

	OK(dat_rmr_bind(rmr, NEWER(b.lmr) LOCAL(&b, 300, 8), DAT_MEM_PRIV_REMOTE_READ_FLAG, NEWER(DAT_VA_TYPE_VA) b.ep, COOKIE(3), 0, &key));
	bound = NEXT(b.transfers, DAT_RMR_BIND_COMPLETION_EVENT).event_data.rmr_completion_event_data;
	CHECK(bound.rmr_handle == rmr && bound.user_cookie.as_64 == 3 && bound.status == DAT_RMR_BIND_SUCCESS);
	return key;
}

static void windows(void)
{
	DAT_RMR_HANDLE rmr;
	DAT_RMR_CONTEXT key;
	DAT_RMR_PARAM param;

	OK(dat_rmr_create(b.pz, &rmr));
	key = bind_window(rmr);
	OK(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &param));
	CHECK(param.ia_handle == b.ia && param.rmr_context == key && param.mem_priv == DAT_MEM_PRIV_REMOTE_READ_FLAG);
	CHECK(param.lmr_triplet.virtual_address == (uintptr_t)b.bytes + 300 && param.lmr_triplet.segment_length == 8);
	strcpy(b.bytes + 300, "window");
	OK(dat_ep_post_rdma_read(a.ep, 1, LOCAL(&a, 0, 8), COOKIE(4), REMOTE(&b, key, 300, 8), 0));
	COMPLETES(&a, 4);
	CHECK(strcmp(a.bytes, "window") == 0);
	BAD_STATE(dat_lmr_free(b.lmr), LMR_IN_USE);
	OK(dat_rmr_free(rmr));
}

static void shared_queues(void)
{
	DAT_EP_HANDLE sender = new_ep(&a, NULL), receiver;
	DAT_ASYNCH_ERROR_EVENT_DATA low;
	DAT_SRQ_HANDLE srq;
	DAT_SRQ_PARAM param;

	OK(dat_srq_create(b.ia, b.pz, &(DAT_SRQ_ATTR){.max_recv_dtos = 1, .max_recv_iov = 1}, &srq));
	OK(dat_srq_resize(srq, 4));
	OK(dat_srq_post_recv(srq, 1, LOCAL(&b, 0, 8), COOKIE(5)));
	OK(dat_srq_post_recv(srq, 1, LOCAL(&b, 8, 8), COOKIE(6)));
	OK(dat_srq_set_lw(srq, 2));
	OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &param));
	CHECK(param.ia_handle == b.ia && param.srq_state == DAT_SRQ_STATE_OPERATIONAL);
	CHECK(param.max_recv_dtos == 4 && param.low_watermark == 2 && param.available_dto_count == 2);
	OK(dat_ep_create_with_srq(b.ia, b.pz, b.transfers, b.transfers, b.connections, srq, NULL, &receiver));
	join(&a, sender, &b, receiver);
	strcpy(a.bytes, "shared");
	OK(dat_ep_post_send(sender, 1, LOCAL(&a, 0, 8), COOKIE(7), DAT_COMPLETION_SUPPRESS_FLAG));
	CHECK(DTO(COMPLETES(&b, 5)).ep_handle == receiver && strcmp(b.bytes, "shared") == 0);
	low = NEXT(b.async, DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR).event_data.asynch_error_event_data;
	CHECK(low.dat_handle == srq && low.reason == DAT_SRQ_LOW_WATERMARK_EVENT);
	drop(sender, receiver);
	OK(dat_srq_free(srq));
}

#ifndef OLD

static void descriptors(void)
{
	struct pollfd bell = {.events = POLLIN};
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE which;

	OK(dat_cno_fd_create(b.ia, &bell.fd, &cno));
	OK(dat_evd_modify_cno(b.transfers, cno));
	CHECK(poll(&bell, 1, 0) == 0);
	FAILS(dat_cno_trigger(cno, &which), DAT_QUEUE_EMPTY, 0);
	OK(dat_ep_post_recv(b.ep, 0, NULL, COOKIE(8), 0));
	OK(dat_ep_post_send(a.ep, 0, NULL, COOKIE(9), DAT_COMPLETION_SUPPRESS_FLAG));
	CHECK(poll(&bell, 1, PATIENCE / 1000) == 1);
	OK(dat_cno_trigger(cno, &which));
	CHECK(which == b.transfers);
	COMPLETES(&b, 8);
	OK(dat_evd_modify_cno(b.transfers, NULL));
	OK(dat_cno_free(cno));
	CHECK(poll(&bell, 1, 0) == 1 && bell.revents == POLLNVAL);
}

static void invalidation(void)
{
	DAT_RMR_HANDLE rmr;
	DAT_RMR_CONTEXT key;
	DAT_RMR_PARAM param;
	DAT_EVENT event;

	OK(dat_rmr_create_for_ep(b.pz, &rmr));
	key = bind_window(rmr);
	strcpy(b.bytes + 300, "fetched");
	OK(dat_ep_post_rdma_read_to_rmr(a.ep, REMOTE(&a, a.remote_key, 0, 8), COOKIE(10), REMOTE(&b, key, 300, 8), 0));
	COMPLETES(&a, 10);
	CHECK(strcmp(a.bytes, "fetched") == 0);
	OK(dat_ep_post_recv(b.ep, 0, NULL, COOKIE(11), 0));
	OK(dat_ep_post_send_with_invalidate(a.ep, 0, NULL, COOKIE(12), 0, DAT_TRUE, key));
	event = COMPLETES(&b, 11);
	COMPLETES(&a, 12);
	CHECK(DTO(event).operation == DAT_DTO_RECEIVE_WITH_INVALIDATE && DTO(event).rmr_context == key);
	OK(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &param));
	CHECK(param.rmr_scope == DAT_RMR_SCOPE_EP && param.lmr_triplet.segment_length == 0);
	OK(dat_rmr_free(rmr));
}

static void common_service_points(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(7003), .sin_addr = {htonl(INADDR_LOOPBACK)}};
	DAT_EP_HANDLE client = new_ep(&a, NULL), server = new_ep(&b, NULL);
	DAT_CSP_HANDLE csp;
	DAT_CSP_PARAM param;

	FAILS(dat_csp_create(b.ia, &(DAT_COMM){AF_UNIX, SOCK_STREAM, 0}, (void *)&address, b.requests, &csp), DAT_COMM_NOT_SUPPORTED, 0);
	OK(dat_csp_create(b.ia, &(DAT_COMM){AF_INET, SOCK_STREAM, 0}, (void *)&address, b.requests, &csp));
	OK(dat_csp_query(csp, DAT_CSP_FIELD_ALL, &param));
	CHECK(param.ia_handle == b.ia && param.comm->domain == AF_INET && memcmp(param.address_ptr, &address, sizeof(address)) == 0);
	OK(dat_ep_common_connect(client, param.address_ptr, PATIENCE, 0, NULL));
	OK(dat_cr_accept(next_request(&b), server, 0, NULL));
	NEXT(a.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	NEXT(b.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	OK(dat_csp_free(csp));
	drop(client, server);
}

/* No header has it: it is for providers. */
DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE ia, DAT_IA_HANDLE *providers);

static void newer_calls(void)
{
	DAT_HA_RELATIONSHIP relationship;
	DAT_HANDLE_TYPE type;
	DAT_IA_HANDLE inner;

	OK(dats_get_ia_handle(a.ia, &inner));
	OK(DAT_GET_HANDLE_TYPE(inner, &type));
	CHECK(type == DAT_HANDLE_TYPE_IA && strcmp(DAT_HANDLE_TO_PROVIDER(inner)->device_name, entry) == 0);
	if (!has_all_calls())
		return;
	descriptors();
	invalidation();
	common_service_points();
	OK(dat_registry_providers_related("another", entry, &relationship));
	CHECK(relationship == DAT_HA_FALSE);
	OK(dat_registry_providers_related("another", "a third", &relationship));
	CHECK(relationship == DAT_HA_UNKNOWN);
}

#endif

void test_calls(void)
{
	open_end(&a);
	open_end(&b);
	adapter();
	memory();
	dispatchers();
	notification();
	late_agents();
	endpoints();
	connecting();
	provided_endpoints();
	transfers();
	windows();
	shared_queues();
#ifndef OLD
	newer_calls();
#endif
	part(&a, &b);
	close_end(&a);
	close_end(&b);
}
