/* Bad handles, pointers, counts and states. */
#include <sys/mman.h>

#include "suite.h"

static struct end a, b;

/* Room for any call's result. */
static _Alignas(8) char scratch[1024];
#define OUTPUT ((void *)scratch)

#define REGION(address) ((DAT_REGION_DESCRIPTION){.for_va = (address)})
#define REGISTER(ia, address, size, pz, privileges, lmr) \
	dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, REGION(address), size, pz, privileges, NEWER(DAT_VA_TYPE_VA) lmr, NULL, NULL, NULL, NULL)

static void as_adapter(DAT_HANDLE h)
{
	BAD_HANDLE(dat_ia_query(h, OUTPUT, 0, NULL, 0, NULL), HANDLE_IA);
	BAD_HANDLE(dat_ia_close(h, DAT_CLOSE_ABRUPT_FLAG), HANDLE_IA);
	BAD_HANDLE(dat_pz_create(h, OUTPUT), HANDLE_IA);
	BAD_HANDLE(REGISTER(h, a.bytes, 8, a.pz, 0, OUTPUT), HANDLE_IA);
	BAD_HANDLE(dat_lmr_sync_rdma_read(h, NULL, 0), HANDLE_IA);
	BAD_HANDLE(dat_lmr_sync_rdma_write(h, NULL, 0), HANDLE_IA);
	BAD_HANDLE(dat_evd_create(h, 1, NULL, DAT_EVD_DTO_FLAG, OUTPUT), HANDLE_IA);
	BAD_HANDLE(dat_cno_create(h, DAT_OS_WAIT_PROXY_AGENT_NULL, OUTPUT), HANDLE_IA);
	BAD_HANDLE(dat_ep_create(h, a.pz, NULL, NULL, NULL, NULL, OUTPUT), HANDLE_IA);
	BAD_HANDLE(dat_ep_create_with_srq(h, a.pz, NULL, NULL, NULL, NULL, NULL, OUTPUT), HANDLE_IA);
	BAD_HANDLE(dat_psp_create(h, 7000, a.requests, 0, OUTPUT), HANDLE_IA);
	BAD_HANDLE(dat_psp_create_any(h, OUTPUT, a.requests, 0, OUTPUT), HANDLE_IA);
	BAD_HANDLE(dat_rsp_create(h, 7000, a.ep, a.requests, OUTPUT), HANDLE_IA);
	BAD_HANDLE(dat_srq_create(h, a.pz, OUTPUT, OUTPUT), HANDLE_IA);
}

static void as_endpoint(DAT_HANDLE h)
{
	BAD_HANDLE(dat_ep_query(h, DAT_EP_FIELD_ALL, OUTPUT), HANDLE_EP);
	BAD_HANDLE(dat_ep_modify(h, 0, OUTPUT), HANDLE_EP);
	BAD_HANDLE(dat_ep_connect(h, a.address, 7000, 1, 0, NULL, 0, 0), HANDLE_EP);
	BAD_HANDLE(dat_ep_dup_connect(h, a.ep, 1, 0, NULL, 0), HANDLE_EP);
	BAD_HANDLE(dat_ep_dup_connect(a.ep, h, 1, 0, NULL, 0), HANDLE_EP);
	BAD_HANDLE(dat_ep_disconnect(h, 0), HANDLE_EP);
	BAD_HANDLE(dat_ep_post_send(h, 0, NULL, COOKIE(0), 0), HANDLE_EP);
	BAD_HANDLE(dat_ep_post_recv(h, 0, NULL, COOKIE(0), 0), HANDLE_EP);
	BAD_HANDLE(dat_ep_post_rdma_read(h, 0, NULL, COOKIE(0), OUTPUT, 0), HANDLE_EP);
	BAD_HANDLE(dat_ep_post_rdma_write(h, 0, NULL, COOKIE(0), OUTPUT, 0), HANDLE_EP);
	BAD_HANDLE(dat_ep_get_status(h, OUTPUT, NULL, NULL), HANDLE_EP);
	BAD_HANDLE(dat_ep_recv_query(h, OUTPUT, NULL), HANDLE_EP);
	BAD_HANDLE(dat_ep_set_watermark(h, 1, 1), HANDLE_EP);
	BAD_HANDLE(dat_ep_reset(h), HANDLE_EP);
	BAD_HANDLE(dat_ep_free(h), HANDLE_EP);
	BAD_HANDLE(dat_rsp_create(a.ia, 7000, h, a.requests, OUTPUT), HANDLE_EP);
}

static void as_dispatcher(DAT_HANDLE h)
{
	BAD_HANDLE(dat_evd_query(h, DAT_EVD_FIELD_ALL, OUTPUT), HANDLE_EVD_REQUEST);
	BAD_HANDLE(dat_evd_resize(h, 1), HANDLE_EVD_REQUEST);
	BAD_HANDLE(dat_evd_dequeue(h, OUTPUT), HANDLE_EVD_REQUEST);
	BAD_HANDLE(dat_evd_wait(h, 0, 1, OUTPUT, OUTPUT), HANDLE_EVD_REQUEST);
	BAD_HANDLE(dat_evd_post_se(h, OUTPUT), HANDLE_EVD_REQUEST);
	BAD_HANDLE(dat_evd_modify_cno(h, NULL), HANDLE_EVD_REQUEST);
	BAD_HANDLE(dat_evd_enable(h), HANDLE_EVD_REQUEST);
	BAD_HANDLE(dat_evd_disable(h), HANDLE_EVD_REQUEST);
	BAD_HANDLE(dat_evd_set_unwaitable(h), HANDLE_EVD_REQUEST);
	BAD_HANDLE(dat_evd_clear_unwaitable(h), HANDLE_EVD_REQUEST);
	BAD_HANDLE(dat_evd_free(h), HANDLE_EVD_REQUEST);
	BAD_HANDLE(dat_psp_create(a.ia, 7000, h, 0, OUTPUT), HANDLE_EVD_CR);
	if (h) {
		BAD_HANDLE(dat_ep_create(a.ia, a.pz, h, NULL, NULL, NULL, OUTPUT), HANDLE_EVD_RECV);
		BAD_HANDLE(dat_ep_create(a.ia, a.pz, NULL, h, NULL, NULL, OUTPUT), HANDLE_EVD_REQUEST);
		BAD_HANDLE(dat_ep_create(a.ia, a.pz, NULL, NULL, h, NULL, OUTPUT), HANDLE_EVD_CONN);
	}
}

static void as_zone(DAT_HANDLE h)
{
	BAD_HANDLE(dat_pz_query(h, DAT_PZ_FIELD_ALL, OUTPUT), HANDLE_PZ);
	BAD_HANDLE(dat_pz_free(h), HANDLE_PZ);
	BAD_HANDLE(dat_rmr_create(h, OUTPUT), HANDLE_PZ);
	BAD_HANDLE(REGISTER(a.ia, a.bytes, 8, h, 0, OUTPUT), HANDLE_PZ);
	BAD_HANDLE(dat_srq_create(a.ia, h, OUTPUT, OUTPUT), HANDLE_PZ);
}

static void as_the_rest(DAT_HANDLE h)
{
	BAD_HANDLE(dat_lmr_query(h, DAT_LMR_FIELD_ALL, OUTPUT), HANDLE_LMR);
	BAD_HANDLE(dat_lmr_free(h), HANDLE_LMR);
	BAD_HANDLE(dat_rmr_query(h, DAT_RMR_FIELD_ALL, OUTPUT), HANDLE_RMR);
	BAD_HANDLE(dat_rmr_bind(h, NEWER(a.lmr) LOCAL(&a, 0, 8), 0, NEWER(DAT_VA_TYPE_VA) a.ep, COOKIE(0), 0, OUTPUT), HANDLE_RMR);
	BAD_HANDLE(dat_rmr_free(h), HANDLE_RMR);
	BAD_HANDLE(dat_cno_query(h, DAT_CNO_FIELD_ALL, OUTPUT), HANDLE_CNO);
	BAD_HANDLE(dat_cno_modify_agent(h, DAT_OS_WAIT_PROXY_AGENT_NULL), HANDLE_CNO);
	BAD_HANDLE(dat_cno_wait(h, 0, OUTPUT), HANDLE_CNO);
	BAD_HANDLE(dat_cno_free(h), HANDLE_CNO);
	BAD_HANDLE(dat_cr_query(h, DAT_CR_FIELD_ALL, OUTPUT), HANDLE_CR);
	BAD_HANDLE(dat_cr_accept(h, a.ep, 0, NULL), HANDLE_CR);
	BAD_HANDLE(dat_cr_handoff(h, 7000), HANDLE_CR);
	BAD_HANDLE(dat_rsp_query(h, DAT_RSP_FIELD_ALL, OUTPUT), HANDLE_RSP);
	BAD_HANDLE(dat_rsp_free(h), HANDLE_RSP);
	BAD_HANDLE(dat_srq_query(h, DAT_SRQ_FIELD_ALL, OUTPUT), HANDLE_SRQ);
	BAD_HANDLE(dat_srq_post_recv(h, 0, NULL, COOKIE(0)), HANDLE_SRQ);
	BAD_HANDLE(dat_srq_resize(h, 1), HANDLE_SRQ);
	BAD_HANDLE(dat_srq_set_lw(h, 1), HANDLE_SRQ);
	BAD_HANDLE(dat_srq_free(h), HANDLE_SRQ);
}

static void as_anything(DAT_HANDLE h)
{
	as_adapter(h);
	as_endpoint(h);
	as_dispatcher(h);
	as_zone(h);
	as_the_rest(h);
	BAD_HANDLE(dat_psp_query(h, DAT_PSP_FIELD_ALL, OUTPUT), HANDLE_PSP);
	BAD_HANDLE(dat_psp_free(h), HANDLE_PSP);
	BAD_HANDLE(dat_get_handle_type(h, OUTPUT), HANDLE1);
	BAD_HANDLE(dat_set_consumer_context(h, COOKIE(0)), HANDLE1);
	BAD_HANDLE(dat_get_consumer_context(h, OUTPUT), HANDLE1);
#ifndef OLD
	BAD_HANDLE(dat_cr_reject(h, 0, NULL), HANDLE_CR);
	BAD_HANDLE(dat_ib_query_counters(h, 0, OUTPUT, 0), HANDLE1);
#endif
}

static void *wait_until_aborted(void *evd)
{
	DAT_EVENT event;
	DAT_COUNT more;
	DAT_RETURN status;

	do
		status = dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &more);
	while (DAT_GET_TYPE(status) == DAT_INVALID_STATE);
	FAILS(status, DAT_ABORT, 0);
	return NULL;
}

static void handles(void)
{
	DAT_CR_HANDLE answered, unanswered;
	DAT_HANDLE freed, fresh;
	pthread_t waiter;

	as_anything(DAT_HANDLE_NULL);
	as_adapter(a.pz);
	as_endpoint(a.transfers);
	as_dispatcher(a.ep);
	as_zone(a.lmr);
	as_the_rest(a.psp);
	as_zone(b.ep);
	BAD_HANDLE(REGISTER(a.ia, a.bytes, 8, b.pz, 0, OUTPUT), HANDLE_PZ);
	BAD_HANDLE(dat_psp_create(a.ia, 7000, a.transfers, 0, OUTPUT), HANDLE_EVD_CR);

	OK(dat_pz_create(a.ia, &freed));
	OK(dat_pz_free(freed));
	for (int i = 0; i < 1000; i++) {
		OK(dat_pz_create(a.ia, &fresh));
		CHECK(fresh != freed);
		OK(dat_pz_free(fresh));
	}
	as_anything(freed);

	/* An abrupt close, with a connection, a request and a waiter. */
	ask(a.ep, &b, b.qualifier, "");
	answered = next_request(&b);
	OK(dat_cr_accept(answered, b.ep, 0, NULL));
	as_anything(answered);
	ask(new_ep(&a, NULL), &b, b.qualifier, "");
	unanswered = next_request(&b);
	CHECK(pthread_create(&waiter, NULL, wait_until_aborted, b.transfers) == 0);
	while (DAT_GET_TYPE(dat_evd_dequeue(b.transfers, OUTPUT)) != DAT_INVALID_STATE)
		usleep(100);
	OK(dat_ia_close(b.ia, DAT_CLOSE_ABRUPT_FLAG));
	CHECK(pthread_join(waiter, NULL) == 0);
	for (DAT_HANDLE *h = (DAT_HANDLE[]){b.async, b.requests, b.transfers, b.pz, b.lmr, b.ep, b.psp, unanswered, NULL}; *h; h++)
		as_anything(*h);
	as_adapter(b.ia);

	/* The system's registry numbers adapters, and follows such a number like a pointer. */
	if (has_all_calls()) {
		as_anything(b.ia);
		as_anything((DAT_HANDLE)1);
		as_anything(&a.ep);
		as_endpoint(a.ia);
	}
}

static void pointer(void *bad)
{
	BAD_ARGUMENT(dat_ia_query(a.ia, NULL, DAT_IA_FIELD_ALL, bad, 0, NULL), 4);
	BAD_ARGUMENT(dat_ia_query(a.ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, bad), 6);
	BAD_ARGUMENT(dat_ia_open(entry, 1, bad, OUTPUT), 3);
	BAD_ARGUMENT(dat_get_handle_type(a.pz, bad), 2);
	BAD_ARGUMENT(dat_get_consumer_context(a.pz, bad), 2);
	BAD_ARGUMENT(dat_pz_create(a.ia, bad), 2);
	BAD_ARGUMENT(dat_pz_query(a.pz, DAT_PZ_FIELD_ALL, bad), 3);
	BAD_ARGUMENT(dat_lmr_query(a.lmr, DAT_LMR_FIELD_ALL, bad), 3);
	BAD_ARGUMENT(dat_lmr_sync_rdma_read(a.ia, bad, 1), 2);
	BAD_ARGUMENT(dat_rmr_create(a.pz, bad), 2);
	BAD_ARGUMENT(dat_evd_create(a.ia, 1, NULL, DAT_EVD_DTO_FLAG, bad), 5);
	BAD_ARGUMENT(dat_evd_query(a.transfers, DAT_EVD_FIELD_ALL, bad), 3);
	BAD_ARGUMENT(dat_evd_post_se(a.transfers, bad), 2);
	BAD_ARGUMENT(dat_evd_wait(a.transfers, 0, 1, OUTPUT, bad), 5);
	BAD_ARGUMENT(dat_cno_create(a.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, bad), 3);
	BAD_ARGUMENT(dat_ep_create(a.ia, a.pz, NULL, NULL, NULL, NULL, bad), 7);
	BAD_ARGUMENT(dat_ep_query(a.ep, DAT_EP_FIELD_ALL, bad), 3);
	BAD_ARGUMENT(dat_ep_modify(a.ep, 0, bad), 3);
	BAD_ARGUMENT(dat_ep_connect(a.ep, bad, 7000, 1, 0, NULL, 0, 0), 2);
	BAD_ARGUMENT(dat_ep_post_send(a.ep, 1, bad, COOKIE(0), 0), 3);
	BAD_ARGUMENT(dat_ep_post_recv(a.ep, 1, bad, COOKIE(0), 0), 3);
	if (bad == scratch + 1) { /* a remote segment may lie in a packed message */
		BAD_STATE(dat_ep_post_rdma_write(a.ep, 0, NULL, COOKIE(0), bad, 0), EP_UNCONNECTED);
	} else {
		BAD_ARGUMENT(dat_ep_post_rdma_read(a.ep, 0, NULL, COOKIE(0), bad, 0), 5);
		BAD_ARGUMENT(dat_ep_post_rdma_write(a.ep, 0, NULL, COOKIE(0), bad, 0), 5);
	}
	BAD_ARGUMENT(dat_psp_create(a.ia, 7000, a.requests, 0, bad), 5);
	BAD_ARGUMENT(dat_psp_create_any(a.ia, bad, a.requests, 0, OUTPUT), 2);
	BAD_ARGUMENT(dat_psp_query(a.psp, DAT_PSP_FIELD_ALL, bad), 3);
	BAD_ARGUMENT(dat_srq_create(a.ia, a.pz, bad, OUTPUT), 3);
#ifdef OLD
	FAILS(dat_ep_post_send(a.ep, 1, LOCAL(&a, 0, 1ULL << 32), COOKIE(0), 0), DAT_LENGTH_ERROR, 0);
	FAILS(dat_ep_post_rdma_write(a.ep, 1, LOCAL(&a, 0, 1ULL << 32), COOKIE(0), OUTPUT, 0), DAT_LENGTH_ERROR, 0);
	FAILS(dat_ep_post_rdma_read(a.ep, 1, LOCAL(&a, 0, 1ULL << 32), COOKIE(0), REMOTE(&a, 0, 0, 1ULL << 32), 0), DAT_LENGTH_ERROR, 0);
	BAD_ARGUMENT(REGISTER(a.ia, a.bytes, 8, a.pz, 0, bad), 7);
#else
	BAD_ARGUMENT(REGISTER(a.ia, a.bytes, 8, a.pz, 0, bad), 8);
	BAD_ARGUMENT(dat_ib_query_counters(a.ia, 0, bad, 0), 3);
	BAD_ARGUMENT(dat_ib_post_fetch_and_add(a.ep, 1, bad, COOKIE(0), OUTPUT, 0), 3);
	BAD_ARGUMENT(dat_ib_post_send_ud(a.ep, 0, NULL, bad, COOKIE(0), 0), 4);
#endif
}

static void pointers(void)
{
	size_t page = getpagesize();
	char *pages = mmap(NULL, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *forbidden = pages + page;
	DAT_LMR_HANDLE lmr;

	CHECK(pages != MAP_FAILED && mprotect(forbidden, page, PROT_NONE) == 0);
	pointer(NULL);
#ifndef OLD
	pointer(forbidden);
	pointer(scratch + 1);
	pointer((void *)8);
	pointer((void *)(UINTPTR_MAX / 16 * 8));
	pointer((void *)(UINTPTR_MAX - 7));
#endif
	BAD_ARGUMENT(dat_evd_dequeue(a.transfers, NULL), 2);
	BAD_ARGUMENT(dat_evd_wait(a.transfers, 0, 1, NULL, OUTPUT), 4);
	BAD_ARGUMENT(dat_ep_connect(a.ep, a.address, 7000, 1, 8, NULL, 0, 0), 6);
	BAD_ARGUMENT(dat_ep_connect(a.ep, a.address, 7000, 1, 8, forbidden - 4, 0, 0), 6);
	BAD_ARGUMENT(dat_pz_create(a.ia, (void *)pages), 2);
	BAD_ARGUMENT(REGISTER(a.ia, NULL, 8, a.pz, 0, &lmr), 3);
	BAD_ARGUMENT(REGISTER(a.ia, pages, 3 * page, a.pz, 0, &lmr), 3);
	BAD_ARGUMENT(REGISTER(a.ia, pages, page, a.pz, DAT_MEM_PRIV_LOCAL_WRITE_FLAG, &lmr), 3);
	BAD_ARGUMENT(REGISTER(a.ia, pages, UINT64_MAX, a.pz, 0, &lmr), 3);
	OK(REGISTER(a.ia, pages, page, a.pz, DAT_MEM_PRIV_READ_FLAG, &lmr));
	OK(dat_lmr_free(lmr));
}

static void numbers(void)
{
	BAD_ARGUMENT(dat_ia_open(entry, -1, OUTPUT, OUTPUT), 2);
	BAD_ARGUMENT(dat_ia_close(a.ia, 2), 2);
	BAD_ARGUMENT(REGISTER(a.ia, a.bytes, 0, a.pz, 0, OUTPUT), 4);
	BAD_ARGUMENT(REGISTER(a.ia, a.bytes, 8, a.pz, 0x1001, OUTPUT), 6);
	BAD_ARGUMENT(dat_evd_create(a.ia, 1, NULL, 0x10020, OUTPUT), 4);
	BAD_ARGUMENT(dat_ep_create(a.ia, a.pz, NULL, NULL, NULL, &(DAT_EP_ATTR){.service_type = 9}, OUTPUT), 6);
	BAD_ARGUMENT(dat_ep_modify(a.ep, DAT_EP_FIELD_SRQ_HANDLE, OUTPUT), 2);
	BAD_ARGUMENT(dat_ep_connect(a.ep, a.address, 7000, 0, 0, NULL, 0, 0), 4);
	BAD_ARGUMENT(dat_ep_post_recv(a.ep, 0, NULL, COOKIE(0), 0x100), 5);
	BAD_ARGUMENT(dat_psp_create(a.ia, 0, a.requests, 0, OUTPUT), 2);
	FAILS(dat_psp_create(a.ia, a.qualifier, a.requests, 0, OUTPUT), DAT_CONN_QUAL_IN_USE, 0);
	FAILS(dat_ep_connect(a.ep, &(struct sockaddr){.sa_family = AF_UNIX}, 7000, 1, 0, NULL, 0, 0), DAT_INVALID_ADDRESS,
		DAT_INVALID_ADDRESS_UNSUPPORTED);
	for (const DAT_COUNT *n = (DAT_COUNT[]){-1, INT32_MIN, INT32_MAX, 0}; *n; n++) {
		BAD_ARGUMENT(dat_evd_create(a.ia, *n, NULL, DAT_EVD_DTO_FLAG, OUTPUT), 2);
		BAD_ARGUMENT(dat_evd_resize(a.transfers, *n), 2);
		BAD_ARGUMENT(dat_evd_wait(a.transfers, 0, *n, OUTPUT, OUTPUT), 3);
		BAD_ARGUMENT(dat_ep_create(a.ia, a.pz, NULL, NULL, NULL, &(DAT_EP_ATTR){.max_recv_dtos = *n}, OUTPUT), 6);
		BAD_ARGUMENT(dat_ep_connect(a.ep, a.address, 7000, 1, *n, scratch, 0, 0), 5);
		BAD_ARGUMENT(dat_ep_post_recv(a.ep, *n, LOCAL(&a, 0, 8), COOKIE(0), 0), 2);
		BAD_ARGUMENT(dat_srq_create(a.ia, a.pz, &(DAT_SRQ_ATTR){.max_recv_dtos = *n}, OUTPUT), 3);
	}
}

static void states(void)
{
	BAD_STATE(dat_ep_post_send(a.ep, 0, NULL, COOKIE(0), 0), EP_UNCONNECTED);
	BAD_STATE(dat_ep_disconnect(a.ep, DAT_CLOSE_GRACEFUL_FLAG), EP_UNCONNECTED);
	BAD_STATE(dat_pz_free(a.pz), PZ_IN_USE);
	BAD_STATE(dat_evd_free(a.transfers), EVD_IN_USE);
	BAD_STATE(dat_ia_close(a.ia, DAT_CLOSE_GRACEFUL_FLAG), IA_IN_USE);
	join(&a, a.ep, &b, b.ep);
	BAD_STATE(dat_ep_connect(a.ep, b.address, b.qualifier, 1, 0, NULL, 0, 0), EP_CONNECTED);
	BAD_STATE(dat_ep_modify(a.ep, 0, OUTPUT), EP_CONNECTED);
	BAD_STATE(dat_ep_reset(a.ep), EP_CONNECTED);
	pass_number(&a, &b, 1); /* all that has done no harm */
	part(&a, &b);
	OK(dat_ep_reset(a.ep));
	OK(dat_ep_reset(b.ep));
}

void test_misuse(void)
{
	open_end(&a);
	open_end(&b);
	pointers();
	numbers();
	states();
	handles();
	OK(dat_ia_close(a.ia, DAT_CLOSE_ABRUPT_FLAG));
}
