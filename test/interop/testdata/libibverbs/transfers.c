/* What connected queue pairs carry, and the memory that they carry it between. */
#include <endian.h>

#include "suite.h"

static void messages(struct end *a, struct end *b)
{
	struct ibv_sge scattered[] = {*PIECE(b, 10, 2), {.lkey = 0xbad}, *PIECE(b, 0, 10)};
	struct ibv_sge gathered[] = {{(uintptr_t) "in", 2, 0}, {(uintptr_t) "line", 4, 0}};
	struct ibv_send_wr *request = REQUEST(2, SEND_WITH_IMM, gathered, .imm_data = htobe32(0x01020304));
	struct ibv_wc wc;

	OK(ibv_post_recv(b->qp, &(struct ibv_recv_wr){.wr_id = 1, .sg_list = scattered, .num_sge = 3}, NULL));
	request->num_sge = 2;
	request->send_flags |= IBV_SEND_INLINE;
	OK(post(a, request));
	wc = COMPLETES(b->receives, 1);
	CHECK(wc.opcode == IBV_WC_RECV && wc.byte_len == 6 && wc.qp_num == b->qp->qp_num);
	CHECK(wc.wc_flags == IBV_WC_WITH_IMM && wc.imm_data == htobe32(0x01020304));
	CHECK(memcmp(b->bytes + 10, "in", 2) == 0 && memcmp(b->bytes, "line", 4) == 0);
	EQUAL(COMPLETES(a->sends, 2).opcode, IBV_WC_SEND);
}

static void accesses(struct end *a, struct end *b)
{
	enum { HALF = BUFFER / 2 };
	uint64_t *old = (uint64_t *)a->bytes, *word = (uint64_t *)b->bytes;
	struct ibv_wc wc;

	for (int i = 0; i < HALF; i++)
		a->bytes[i] = i * 7 + i / 256;
	OK(offer(b, 1, NULL));
	OK(post(a, REQUEST(2, RDMA_WRITE_WITH_IMM, PIECE(a, 0, HALF), AT(b, 8, b->mr->rkey), .imm_data = 5)));
	wc = COMPLETES(b->receives, 1);
	CHECK(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.byte_len == HALF && wc.imm_data == 5);
	EQUAL(COMPLETES(a->sends, 2).opcode, IBV_WC_RDMA_WRITE);
	OK(post(a, REQUEST(3, RDMA_READ, PIECE(a, HALF, HALF), AT(b, 8, b->mr->rkey))));
	wc = COMPLETES(a->sends, 3);
	CHECK(wc.opcode == IBV_WC_RDMA_READ && wc.byte_len == HALF && memcmp(a->bytes, a->bytes + HALF, HALF) == 0);

	*word = 40;
	OK(post(a, REQUEST(4, ATOMIC_FETCH_AND_ADD, PIECE(a, 0, 8), .wr.atomic = {(uintptr_t)word, 2, 0, b->mr->rkey})));
	CHECK(COMPLETES(a->sends, 4).opcode == IBV_WC_FETCH_ADD && *old == 40);
	OK(post(a, REQUEST(5, ATOMIC_CMP_AND_SWP, PIECE(a, 0, 8), .wr.atomic = {(uintptr_t)word, 42, 7, b->mr->rkey})));
	CHECK(COMPLETES(a->sends, 5).opcode == IBV_WC_COMP_SWAP && *old == 42 && *word == 7);
}

/* It is longer than the core converts at a time, and only its last request is signalled. */
static void long_chain(struct end *a, struct end *b)
{
	struct ibv_send_wr chain[DEPTH];
	struct ibv_sge pieces[DEPTH];

	for (int i = 0; i < DEPTH; i++) {
		a->bytes[i] = i + 1;
		pieces[i] = *PIECE(a, i, 1);
		chain[i] = *REQUEST(i, RDMA_WRITE, &pieces[i], AT(b, i, b->mr->rkey), .next = i + 1 < DEPTH ? &chain[i + 1] : NULL);
		chain[i].send_flags = chain[i].next ? 0 : IBV_SEND_SIGNALED;
	}
	OK(post(a, chain));
	COMPLETES(a->sends, DEPTH - 1);
	CHECK(memcmp(a->bytes, b->bytes, DEPTH) == 0);
}

void test_transfers(void)
{
	struct ibv_qp_init_attr init;
	struct end a, b;

	open_pair(&a, &b);
	messages(&a, &b);
	accesses(&a, &b);
	long_chain(&a, &b);

	init = usual_qp(&a, IBV_QPT_RC);
	init.sq_sig_all = 1;
	replace_qp(&a, init);
	join(&a, &b);
	OK(post(&a, &(struct ibv_send_wr){.wr_id = 9, .opcode = IBV_WR_RDMA_WRITE}));
	COMPLETES(a.sends, 9);
	if (device_is("roce")) {
		replace_qp(&b, usual_qp(&b, IBV_QPT_RC));
		connect_with(&b, usual_attributes(&b, address_of(&b)));
		OK(offer(&b, 1, NULL) | post(&b, &(struct ibv_send_wr){.opcode = IBV_WR_SEND}));
		COMPLETES(b.receives, 1);
	}
	close_pair(&a, &b);
}

/* Writes a byte, and connects again if that is refused. */
static void write_byte(struct end *a, struct end *b, uint64_t addr, uint32_t key, enum ibv_wc_status status)
{
	a->bytes[0]++;
	OK(post(a, REQUEST(1, RDMA_WRITE, PIECE(a, 0, 1), .wr.rdma = {addr, key})));
	ENDS(a->sends, 1, status);
	if (status != IBV_WC_SUCCESS)
		join(a, b);
}

void test_regions(void)
{
	enum { WRITABLE = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE };
	struct ibv_mr *mr;
	struct end a, b;
	uint32_t key;

	open_pair(&a, &b);
	for (uint64_t iova = 0; iova <= 0x5000; iova += 0x5000) {
		CHECK((mr = ibv_reg_mr_iova(b.pd, b.bytes + 100, 10, iova, WRITABLE | IBV_ACCESS_RELAXED_ORDERING)) && mr->addr == b.bytes + 100);
		write_byte(&a, &b, iova + 9, mr->rkey, IBV_WC_SUCCESS);
		EQUAL(b.bytes[109], a.bytes[0]);
		write_byte(&a, &b, iova + 10, mr->rkey, IBV_WC_REM_ACCESS_ERR);
		OK(ibv_dereg_mr(mr));
	}

	CHECK(mr = ibv_reg_mr(b.pd, b.bytes, 10, 0));
	key = mr->rkey;
	write_byte(&a, &b, (uintptr_t)b.bytes, key, IBV_WC_REM_ACCESS_ERR);
	OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS | IBV_REREG_MR_CHANGE_TRANSLATION, NULL, b.bytes + 20, 10, WRITABLE));
	CHECK(mr->rkey == key && mr->addr == b.bytes + 20);
	write_byte(&a, &b, (uintptr_t)b.bytes, key, IBV_WC_REM_ACCESS_ERR);
	EQUAL(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, NULL, 10, 0), IBV_REREG_MR_ERR_INPUT);
	write_byte(&a, &b, (uintptr_t)b.bytes + 20, key, IBV_WC_SUCCESS);
	OK(ibv_dereg_mr(mr));
	write_byte(&a, &b, (uintptr_t)b.bytes + 20, key, IBV_WC_REM_ACCESS_ERR);
	close_pair(&a, &b);
}

void test_windows(void)
{
	struct ibv_mw_bind bind = {.wr_id = 1, .send_flags = IBV_SEND_SIGNALED};
	struct ibv_mw *wide, *narrow;
	struct ibv_send_wr request;
	struct ibv_wc wc;
	struct end a, b;
	uint64_t start;
	uint32_t key;

	open_pair(&a, &b);
	start = (uintptr_t)b.bytes;
	bind.bind_info = (struct ibv_mw_bind_info){b.mr, start, 10, IBV_ACCESS_REMOTE_WRITE};
	CHECK((wide = ibv_alloc_mw(b.pd, IBV_MW_TYPE_1)) && (narrow = ibv_alloc_mw(b.pd, IBV_MW_TYPE_2)));
	REFUSED(ibv_alloc_mw(b.pd, 3), EINVAL);

	/* A bind needs no peer. */
	OK(enter(a.qp, (struct ibv_qp_attr){0}, IBV_QPS_RESET, IBV_QP_STATE));
	OK(enter(b.qp, (struct ibv_qp_attr){0}, IBV_QPS_RESET, IBV_QP_STATE));
	connect_with(&b, usual_attributes(&b, address_of(&a)));
	OK(ibv_bind_mw(b.qp, wide, &bind));
	COMPLETES(b.sends, 1);
	join(&a, &b);

	key = wide->rkey;
	OK(ibv_bind_mw(b.qp, wide, &bind));
	CHECK(COMPLETES(b.sends, 1).opcode == IBV_WC_BIND_MW && wide->rkey != key);
	write_byte(&a, &b, start + 9, wide->rkey, IBV_WC_SUCCESS);
	write_byte(&a, &b, start + 10, wide->rkey, IBV_WC_REM_ACCESS_ERR);
	GIVES(ibv_dereg_mr(b.mr), EBUSY);
	key = wide->rkey;
	OK(ibv_bind_mw(b.qp, wide, &(struct ibv_mw_bind){.wr_id = 2, .send_flags = IBV_SEND_SIGNALED}));
	COMPLETES(b.sends, 2);
	write_byte(&a, &b, start, key, IBV_WC_REM_ACCESS_ERR);

	request = *REQUEST(3, BIND_MW, NULL, .bind_mw = {wide, ibv_inc_rkey(wide->rkey), bind.bind_info});
	GIVES(post(&b, &request), EINVAL);
	request.bind_mw.mw = narrow;
	key = request.bind_mw.rkey = ibv_inc_rkey(narrow->rkey);
	OK(post(&b, &request));
	COMPLETES(b.sends, 3);
	write_byte(&a, &b, start, key, IBV_WC_SUCCESS);
	OK(offer(&b, 4, PIECE(&b, 0, 1)));
	OK(post(&a, REQUEST(5, SEND_WITH_INV, PIECE(&a, 0, 1), .invalidate_rkey = key)));
	wc = COMPLETES(b.receives, 4);
	CHECK(wc.wc_flags == IBV_WC_WITH_INV && wc.invalidated_rkey == key);
	COMPLETES(a.sends, 5);

	key = request.bind_mw.rkey = ibv_inc_rkey(key);
	request.next = &(struct ibv_send_wr){.wr_id = 6, .opcode = IBV_WR_LOCAL_INV, .send_flags = IBV_SEND_SIGNALED, .invalidate_rkey = key};
	OK(post(&b, &request));
	COMPLETES(b.sends, 3);
	EQUAL(COMPLETES(b.sends, 6).opcode, IBV_WC_LOCAL_INV);
	write_byte(&a, &b, start, key, IBV_WC_REM_ACCESS_ERR);
	OK(ibv_dealloc_mw(wide));
	OK(ibv_dealloc_mw(narrow));
	close_pair(&a, &b);
}

static int build_sends(struct ibv_qp_ex *qp, int count)
{
	ibv_wr_start(qp);
	for (int i = 0; i < count; i++)
		ibv_wr_send(qp);
	return ibv_wr_complete(qp);
}

void test_builder(void)
{
	struct ibv_qp_init_attr_ex init = {.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, .qp_type = IBV_QPT_RC,
		.cap = {DEPTH, DEPTH, PIECES, PIECES, 64}, .send_ops_flags = IBV_QP_EX_WITH_TSO};
	char text[] = "first";
	struct ibv_cq_ex *cq;
	struct ibv_qp_ex *qp;
	struct end a, b;
	int error;

	open_pair(&a, &b);
	CHECK(!ibv_qp_to_qp_ex(a.qp));
	REFUSED(ibv_create_cq_ex(a.context, &(struct ibv_cq_init_attr_ex){.cqe = 1, .wc_flags = IBV_WC_EX_WITH_CVLAN}), EOPNOTSUPP);
	CHECK(cq = ibv_create_cq_ex(a.context, &(struct ibv_cq_init_attr_ex){.cqe = DEPTH, .wc_flags = IBV_WC_STANDARD_FLAGS}));
	init.pd = a.pd;
	init.send_cq = init.recv_cq = ibv_cq_ex_to_cq(cq);
	REFUSED(ibv_create_qp_ex(a.context, &init), EOPNOTSUPP);
	init.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	OK(ibv_destroy_qp(a.qp));
	CHECK((a.qp = ibv_create_qp_ex(a.context, &init)) && (qp = ibv_qp_to_qp_ex(a.qp)));
	join(&a, &b);

	/* None of these chains leaves, though each starts well. */
	qp->wr_flags = IBV_SEND_SIGNALED;
	for (int fault = 0; fault < 4; fault++) {
		ibv_wr_start(qp);
		ibv_wr_rdma_write(qp, b.mr->rkey, (uintptr_t)b.bytes + 100);
		ibv_wr_set_inline_data(qp, text, 5);
		if (fault == 0)
			ibv_wr_rdma_read(qp, 0, 0);
		else if (fault == 1)
			ibv_wr_set_inline_data(qp, a.bytes, init.cap.max_inline_data + 1);
		else if (fault == 2)
			ibv_wr_atomic_fetch_add(qp, b.mr->rkey, (uintptr_t)b.bytes, 1); /* with nowhere for the old value */
		if (fault < 3)
			GIVES(ibv_wr_complete(qp), fault == 0 ? EOPNOTSUPP : EINVAL);
		else
			ibv_wr_abort(qp);
	}
	EQUAL(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}), ENOENT);

	ibv_wr_start(qp);
	qp->wr_flags = 0;
	ibv_wr_rdma_write(qp, b.mr->rkey, (uintptr_t)b.bytes + 8);
	ibv_wr_set_inline_data_list(qp, 2, (struct ibv_data_buf[]){{text, 5}, {text, 3}});
	text[0] = 'x';
	qp->wr_id = 7;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_atomic_fetch_add(qp, b.mr->rkey, (uintptr_t)b.bytes, 1);
	ibv_wr_set_sge(qp, a.mr->lkey, (uintptr_t)a.bytes, 8);
	OK(ibv_wr_complete(qp));
	while ((error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0})) == ENOENT)
		usleep(100);
	CHECK(!error && cq->wr_id == 7 && cq->status == IBV_WC_SUCCESS && ibv_wc_read_opcode(cq) == IBV_WC_FETCH_ADD);
	CHECK(ibv_wc_read_qp_num(cq) == a.qp->qp_num && ibv_next_poll(cq) == ENOENT);
	ibv_end_poll(cq);
	CHECK(*(uint64_t *)b.bytes == 1 && memcmp(b.bytes + 8, "firstfir", 8) == 0 && b.bytes[100] == 0);

	/* The peer has no receives, so these stay in the queue. A chain that would fit only in part takes no room. */
	GIVES(build_sends(qp, DEPTH + 1), ENOMEM);
	OK(build_sends(qp, DEPTH - 2));
	GIVES(build_sends(qp, 3), ENOMEM);
	OK(build_sends(qp, 2));

	replace_qp(&a, usual_qp(&a, IBV_QPT_RC));
	OK(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)));
	close_pair(&a, &b);
}
