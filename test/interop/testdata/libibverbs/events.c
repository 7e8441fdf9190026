/* Completion events and asynchronous events, on their descriptors. */
#include <fcntl.h>
#include <pthread.h>

#include "suite.h"

enum { A_WHILE = 30 /* milliseconds */ };

static void *destroy_cq(void *cq)
{
	OK(ibv_destroy_cq(cq));
	return NULL;
}

static void *await_cq_event(void *end)
{
	struct ibv_cq *cq;
	void *context;

	OK(ibv_get_cq_event(((struct end *)end)->channel, &cq, &context));
	CHECK(context == end && cq == ((struct end *)end)->receives);
	return NULL;
}

/* A program may ask again, having polled, before it has read the last event. */
static void count_events(void)
{
	enum { REQUESTS = 2000 };
	struct end a, b;

	open_pair(&a, &b);
	OK(enter(b.qp, (struct ibv_qp_attr){0}, IBV_QPS_ERR, IBV_QP_STATE));
	for (int id = 0; id < REQUESTS; id++) {
		OK(ibv_req_notify_cq(b.receives, 0));
		OK(offer(&b, id, NULL));
		ENDS(b.receives, id, IBV_WC_WR_FLUSH_ERR);
	}
	for (int events = 0; events < REQUESTS; events++) {
		EQUAL(readable(b.channel->fd, 1000 * PATIENCE) ? REQUESTS : events, REQUESTS);
		await_cq_event(&b);
	}
	CHECK(!readable(b.channel->fd, 0));
	ibv_ack_cq_events(b.receives, REQUESTS);
	close_pair(&a, &b);
}

void test_channels(void)
{
	struct ibv_send_wr *solicited;
	struct ibv_cq *cq, *doomed;
	pthread_t thread;
	struct end a, b;
	void *result;

	count_events();
	open_pair(&a, &b);
	OK(pthread_create(&thread, NULL, await_cq_event, &b));
	OK(pthread_cancel(thread) | pthread_join(thread, &result));
	CHECK(result == PTHREAD_CANCELED);

	/* The target makes no call, and one request gives one event. */
	OK(pthread_create(&thread, NULL, await_cq_event, &b));
	OK(ibv_req_notify_cq(b.receives, 0) | offer(&b, 1, NULL));
	OK(post(&a, &(struct ibv_send_wr){.opcode = IBV_WR_SEND}));
	OK(pthread_join(thread, NULL));
	COMPLETES(b.receives, 1);
	pass_number(&a, &b, 2);
	OK(fcntl(b.channel->fd, F_SETFL, O_NONBLOCK));
	FAILS(ibv_get_cq_event(b.channel, &cq, &result), EAGAIN);

	OK(ibv_req_notify_cq(b.receives, 1));
	pass_number(&a, &b, 3);
	CHECK(!readable(b.channel->fd, A_WHILE));
	solicited = REQUEST(5, SEND, PIECE(&a, 0, 0));
	solicited->send_flags |= IBV_SEND_SOLICITED;
	OK(offer(&b, 4, NULL) | post(&a, solicited));
	CHECK(readable(b.channel->fd, 1000 * PATIENCE));
	COMPLETES(b.receives, 4);

	/* Destroying waits for the event that was read, and withdraws the one that wasn't. */
	doomed = b.receives;
	GIVES(ibv_destroy_cq(doomed), EBUSY);
	GIVES(ibv_destroy_comp_channel(b.channel), EBUSY);
	CHECK((b.receives = ibv_create_cq(b.context, 1, &b, b.channel, 0)) && b.channel->refcnt == 2);
	replace_qp(&b, usual_qp(&b, IBV_QPT_RC));
	OK(pthread_create(&thread, NULL, destroy_cq, doomed));
	while (readable(b.channel->fd, 0))
		usleep(1000);
	usleep(1000 * A_WHILE);
	EQUAL(pthread_tryjoin_np(thread, NULL), EBUSY);
	ibv_ack_cq_events(doomed, 1);
	OK(pthread_join(thread, NULL));
	close_pair(&a, &b);
}

void test_shared(void)
{
	struct ibv_srq_init_attr options = {.attr = {.max_wr = 3, .max_sge = 1}};
	struct ibv_qp_init_attr init;
	struct ibv_async_event event;
	struct ibv_srq_attr attr;
	struct end a, b;

	open_pair(&a, &b);
	init = usual_qp(&b, IBV_QPT_RC);
	REFUSED(ibv_create_srq(b.pd, &(struct ibv_srq_init_attr){0}), EINVAL);
	CHECK(init.srq = ibv_create_srq(b.pd, &options));
	replace_qp(&b, init);
	join(&a, &b);
	EQUAL(ibv_post_recv(b.qp, &(struct ibv_recv_wr){0}, &(struct ibv_recv_wr *){0}), EINVAL);
	for (int id = 0; id < 3; id++)
		OK(offer(&b, id, NULL));
	GIVES(offer(&b, 3, NULL), ENOMEM);
	GIVES(ibv_modify_srq(init.srq, &(struct ibv_srq_attr){.max_wr = 2}, IBV_SRQ_MAX_WR), EINVAL);
	GIVES(ibv_modify_srq(init.srq, &(struct ibv_srq_attr){.max_wr = 4, .srq_limit = 5}, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), EINVAL);
	OK(ibv_modify_srq(init.srq, &(struct ibv_srq_attr){.max_wr = 4, .srq_limit = 4}, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT));
	OK(offer(&b, 3, NULL) | ibv_query_srq(init.srq, &attr));
	CHECK(attr.max_wr == 4 && attr.max_sge == 1 && attr.srq_limit == 4 && !readable(b.context->async_fd, 0));

	OK(post(&a, &(struct ibv_send_wr){.opcode = IBV_WR_SEND}));
	EQUAL(COMPLETES(b.receives, 0).qp_num, b.qp->qp_num);
	event = next_async_event(&b, IBV_EVENT_SRQ_LIMIT_REACHED, init.srq);
	ibv_ack_async_event(&event);
	CHECK(ibv_query_srq(init.srq, &attr) == 0 && attr.srq_limit == 0);
	OK(enter(b.qp, (struct ibv_qp_attr){0}, IBV_QPS_ERR, IBV_QP_STATE));
	event = next_async_event(&b, IBV_EVENT_QP_LAST_WQE_REACHED, b.qp);
	ibv_ack_async_event(&event);
	CHECK(!readable(a.context->async_fd, 0));

	GIVES(ibv_destroy_srq(init.srq), EBUSY);
	replace_qp(&b, usual_qp(&b, IBV_QPT_RC));
	OK(ibv_destroy_srq(init.srq));
	close_pair(&a, &b);
}

void test_faults(void)
{
	struct ibv_async_event event;
	struct ibv_qp_attr attr;
	struct end a, b;

	open_pair(&a, &b);
	OK(offer(&a, 1, NULL) | offer(&b, 2, NULL));
	OK(enter(b.qp, (struct ibv_qp_attr){.qp_access_flags = IBV_ACCESS_REMOTE_READ}, IBV_QPS_RTS, IBV_QP_ACCESS_FLAGS));
	OK(post(&a, REQUEST(3, RDMA_WRITE, PIECE(&a, 0, 1), AT(&b, 0, b.mr->rkey))));
	ENDS(a.sends, 3, IBV_WC_REM_ACCESS_ERR);
	ENDS(a.receives, 1, IBV_WC_WR_FLUSH_ERR);
	event = next_async_event(&b, IBV_EVENT_QP_ACCESS_ERR, b.qp);
	ibv_ack_async_event(&event);
	CHECK(state_of(a.qp) == IBV_QPS_ERR && state_of(b.qp) == IBV_QPS_ERR);
	OK(post(&a, &(struct ibv_send_wr){.wr_id = 4, .opcode = IBV_WR_SEND}));
	ENDS(a.sends, 4, IBV_WC_WR_FLUSH_ERR);

	/* A reset takes the flushed receive out of its queue. */
	join(&a, &b);
	CHECK(is_empty(b.receives));
	OK(offer(&b, 5, PIECE(&b, 0, 1)) | post(&a, REQUEST(6, SEND, PIECE(&a, 0, 2))));
	ENDS(b.receives, 5, IBV_WC_LOC_LEN_ERR);
	ENDS(a.sends, 6, IBV_WC_REM_INV_REQ_ERR);

	join(&a, &b);
	OK(post(&a, REQUEST(7, SEND, PIECE(&a, BUFFER, 1))));
	ENDS(a.sends, 7, IBV_WC_LOC_PROT_ERR);

	replace_qp(&a, usual_qp(&a, IBV_QPT_RC));
	replace_qp(&b, usual_qp(&b, IBV_QPT_RC));
	connect_with(&b, usual_attributes(&b, address_of(&a)));
	attr = usual_attributes(&a, address_of(&b));
	attr.rnr_retry = 0;
	connect_with(&a, attr);
	OK(post(&a, REQUEST(8, SEND, PIECE(&a, 0, 1))));
	ENDS(a.sends, 8, IBV_WC_RNR_RETRY_EXC_ERR);

	OK(fcntl(a.context->async_fd, F_SETFL, O_NONBLOCK));
	FAILS(ibv_get_async_event(a.context, &event), EAGAIN);
	close_pair(&a, &b);
}
