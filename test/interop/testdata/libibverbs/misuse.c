/* Wrong arguments, states and requests. */
#include <endian.h>
#include <net/if.h>
#include <sys/mman.h>

#include "suite.h"

void test_queries(void)
{
	struct ibv_context *context = open_device();
	struct ibv_gid_entry entries[64];
	struct ibv_device_attr_ex device;
	struct ibv_port_attr port;
	union ibv_gid gid;
	ssize_t count;
	__be16 pkey;

	OK(ibv_query_device_ex(context, NULL, &device) | ibv_query_port(context, PORT, &port));
	CHECK(device.orig_attr.node_guid == ibv_get_device_guid(context->device) && device.phys_port_cnt_ex == 1);
	EQUAL(device.orig_attr.max_ah > 0, !device_is("iwarp"));
	EQUAL(!!(device.orig_attr.device_cap_flags & IBV_DEVICE_RC_RNR_NAK_GEN), !device_is("iwarp"));
	EQUAL(context->device->transport_type, device_is("iwarp") ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB);
	EQUAL(port.lid != 0, device_is("shm"));
	GIVES(ibv_query_port(context, 0, &port), EINVAL);
	GIVES(ibv_query_port(context, 2, &port), EINVAL);

	CHECK((count = ibv_query_gid_table(context, entries, 64, 0)) > 0);
	EQUAL(entries[0].gid_type, device_is("roce") ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB);
	for (ssize_t i = 0; i < count; i++)
		EQUAL(entries[i].ndev_ifindex, device_is("roce") ? if_nametoindex("lo") : 0);
	CHECK(ibv_query_gid(context, PORT, 0, &gid) == 0 && memcmp(&gid, &entries[0].gid, sizeof(gid)) == 0);
	EQUAL(ibv_query_gid_table(context, entries, count - 1, 0), -EINVAL);
	GIVES(ibv_query_gid_ex(context, PORT, count, entries, 0), count < port.gid_tbl_len ? ENODATA : EINVAL);
	FAILS(ibv_query_gid(context, PORT, port.gid_tbl_len, &gid), EINVAL);
	FAILS(ibv_query_gid(context, PORT, -1, &gid), EINVAL);
	CHECK(ibv_query_pkey(context, PORT, 0, &pkey) == 0 && ibv_get_pkey_index(context, PORT, pkey) == 0);
	FAILS(ibv_query_pkey(context, PORT, 1, &pkey), EINVAL);
	FAILS(ibv_get_pkey_index(context, PORT, htobe16(0x8001)), ENOENT);

	REFUSED(ibv_import_device(context->cmd_fd), EOPNOTSUPP);
	REFUSED(ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){.length = 8}), EOPNOTSUPP);
	REFUSED(ibv_open_xrcd(context, &(struct ibv_xrcd_init_attr){0}), EOPNOTSUPP);
	OK(ibv_close_device(context));
}

static void wrong_regions(struct end *a)
{
	char *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr;

	REFUSED(ibv_reg_mr(a->pd, a->bytes, 1, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	REFUSED(ibv_reg_mr(a->pd, a->bytes, 1, 1 << 12), EINVAL);
	REFUSED(ibv_reg_mr(a->pd, a->bytes, 1, IBV_ACCESS_ON_DEMAND), EOPNOTSUPP);
	REFUSED(ibv_reg_mr_iova(a->pd, a->bytes, 2, UINT64_MAX, 0), EINVAL);
	REFUSED(ibv_reg_mr(a->pd, NULL, 1, 0), EFAULT);
	REFUSED(ibv_reg_mr(a->pd, a->bytes, SIZE_MAX, 0), EFAULT);
	REFUSED(ibv_reg_mr(a->pd, page, 1, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	CHECK(mr = ibv_reg_mr(a->pd, page, 1, IBV_ACCESS_REMOTE_READ));
	OK(munmap(page, 4096) | ibv_dereg_mr(mr));
	REFUSED(ibv_reg_mr(a->pd, page, 1, 0), EFAULT);
}

#define REFUSED_QP(end, change, error) \
	do { \
		struct ibv_qp_init_attr init = usual_qp(end, IBV_QPT_RC); \
\
		init.change; \
		REFUSED(ibv_create_qp((end)->pd, &init), error); \
	} while (0)

void test_objects(void)
{
	struct ibv_device_attr limits;
	struct ibv_pd forged;
	struct end a, b;

	REFUSED(ibv_open_device(&(struct ibv_device){0}), ENODEV);
	REFUSED(ibv_alloc_pd(NULL), EINVAL);
	open_end(&a, IBV_QPT_RC);
	open_end(&b, IBV_QPT_RC);
	OK(ibv_query_device(a.context, &limits));
	wrong_regions(&a);
	REFUSED(ibv_create_cq(a.context, 0, NULL, NULL, 0), EINVAL);
	REFUSED(ibv_create_cq(a.context, limits.max_cqe + 1, NULL, NULL, 0), EINVAL);
	REFUSED(ibv_create_cq(a.context, 1, NULL, NULL, a.context->num_comp_vectors), EINVAL);
	REFUSED(ibv_create_cq(a.context, 1, NULL, b.channel, 0), EINVAL);
	GIVES(ibv_resize_cq(a.sends, -1), EINVAL);
	CHECK(ibv_resize_cq(a.sends, 5000) == 0 && a.sends->cqe >= 5000);

	REFUSED_QP(&a, qp_type = IBV_QPT_UC, EOPNOTSUPP);
	REFUSED_QP(&a, qp_type = 77, EINVAL);
	REFUSED_QP(&a, recv_cq = NULL, EINVAL);
	REFUSED_QP(&a, send_cq = b.sends, EINVAL);
	REFUSED_QP(&a, cap.max_send_wr = limits.max_qp_wr + 1, EINVAL);
	REFUSED_QP(&a, cap.max_recv_sge = limits.max_sge + 1, EINVAL);
	REFUSED_QP(&a, cap.max_inline_data = UINT32_MAX, EINVAL);
	if (device_is("iwarp")) {
		struct ibv_qp_attr attr = usual_attributes(&a, address_of(&b));

		REFUSED_QP(&a, qp_type = IBV_QPT_UD, EOPNOTSUPP);
		REFUSED(ibv_create_ah(a.pd, &attr.ah_attr), EOPNOTSUPP);
		OK(enter(a.qp, attr, IBV_QPS_INIT, TO_INIT));
		GIVES(enter(a.qp, attr, IBV_QPS_RTR, TO_RTR), EOPNOTSUPP);
	}

	forged = *a.pd;
	GIVES(ibv_dealloc_pd(a.pd), EBUSY);
	GIVES(ibv_dealloc_pd(&forged), EINVAL);
	GIVES(ibv_destroy_qp(NULL), EINVAL);
	close_end(&a);

	/* Closing a context ends what is left in it. */
	OK(ibv_close_device(b.context));
	GIVES(ibv_dereg_mr(b.mr), EINVAL);
	GIVES(ibv_destroy_qp(b.qp), EINVAL);
}

/* The step fails without any one of its attributes, and with one too many. */
static void take_step(struct ibv_qp *qp, struct ibv_qp_attr attr, enum ibv_qp_state to, int mask)
{
	enum ibv_qp_state from = state_of(qp);

	for (int bit = IBV_QP_STATE << 1; bit <= mask; bit <<= 1)
		if (mask & bit)
			GIVES(enter(qp, attr, to, mask & ~bit), EINVAL);
	GIVES(enter(qp, attr, to, mask | IBV_QP_QKEY), EINVAL);
	EQUAL(state_of(qp), from);
	OK(enter(qp, attr, to, mask));
	EQUAL(qp->state, to);
}

#define REFUSED_STEP(qp, attr, change, to, mask) \
	do { \
		struct ibv_qp_attr wrong = attr; \
\
		wrong.change; \
		GIVES(enter(qp, wrong, to, mask), EINVAL); \
	} while (0)

void test_states(void)
{
	struct ibv_qp_attr attr, shown;
	struct ibv_qp_init_attr init;
	struct end a, b;

	open_end(&a, IBV_QPT_RC);
	open_end(&b, IBV_QPT_RC);
	attr = usual_attributes(&a, address_of(&b));
	GIVES(offer(&a, 1, NULL), EINVAL);
	GIVES(enter(a.qp, attr, IBV_QPS_RTR, TO_RTR), EINVAL);
	GIVES(enter(a.qp, attr, 99, IBV_QP_STATE), EINVAL);
	REFUSED_STEP(a.qp, attr, port_num = 2, IBV_QPS_INIT, TO_INIT);
	REFUSED_STEP(a.qp, attr, pkey_index = 1, IBV_QPS_INIT, TO_INIT);
	take_step(a.qp, attr, IBV_QPS_INIT, TO_INIT);

	REFUSED_STEP(a.qp, attr, path_mtu = 0, IBV_QPS_RTR, TO_RTR);
	REFUSED_STEP(a.qp, attr, dest_qp_num = 1 << 24, IBV_QPS_RTR, TO_RTR);
	REFUSED_STEP(a.qp, attr, max_dest_rd_atomic = 255, IBV_QPS_RTR, TO_RTR);
	REFUSED_STEP(a.qp, attr, ah_attr = (struct ibv_ah_attr){.port_num = PORT}, IBV_QPS_RTR, TO_RTR);
	GIVES(enter(a.qp, attr, IBV_QPS_RTR, TO_RTR | IBV_QP_ALT_PATH), EOPNOTSUPP);
	take_step(a.qp, attr, IBV_QPS_RTR, TO_RTR);

	GIVES(post(&a, REQUEST(1, SEND, PIECE(&a, 0, 1))), EINVAL);
	REFUSED_STEP(a.qp, attr, timeout = 32, IBV_QPS_RTS, TO_RTS);
	REFUSED_STEP(a.qp, attr, retry_cnt = 8, IBV_QPS_RTS, TO_RTS);
	REFUSED_STEP(a.qp, attr, cur_qp_state = IBV_QPS_INIT, IBV_QPS_RTS, TO_RTS | IBV_QP_CUR_STATE);
	take_step(a.qp, attr, IBV_QPS_RTS, TO_RTS);
	GIVES(enter(a.qp, attr, IBV_QPS_SQD, IBV_QP_STATE), EOPNOTSUPP);

	OK(ibv_query_qp(a.qp, &shown, TO_INIT | TO_RTR | TO_RTS | IBV_QP_CAP, &init));
	CHECK(shown.dest_qp_num == b.qp->qp_num && shown.sq_psn == attr.sq_psn && shown.path_mtu == attr.path_mtu && shown.rnr_retry == 7);
	CHECK(shown.cap.max_send_wr == DEPTH && init.qp_type == IBV_QPT_RC && init.recv_cq == a.receives);
	connect_with(&b, usual_attributes(&b, address_of(&a)));
	pass_number(&a, &b, 1);
	close_pair(&a, &b);
}

/* The test reads the warning. */
void test_stranger(void)
{
	struct address neighbour;
	struct end a;

	open_end(&a, IBV_QPT_RC);
	neighbour = address_of(&a);
	neighbour.qpn = neighbour.qpn == 2 ? 3 : 2;
	connect_with(&a, usual_attributes(&a, neighbour));
	close_end(&a);
}

/* The faulty request is between two good ones, of which only the first is taken. */
static void refused_in_chain(struct end *a, struct ibv_send_wr faulty, int error)
{
	struct ibv_send_wr last = {.wr_id = 3, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED}, first = last, *bad;

	first.wr_id = 1;
	first.next = &faulty;
	faulty.next = &last;
	GIVES(ibv_post_send(a->qp, &first, &bad), error);
	CHECK(bad == &faulty);
	COMPLETES(a->sends, 1);
}

void test_requests(void)
{
	struct ibv_recv_wr receives[DEPTH + 1], *bad_receive;
	struct ibv_send_wr sends[DEPTH + 1], *bad;
	struct ibv_sge pieces[PIECES + 1] = {{.length = 1 << 10}};
	struct end a, b;

	open_pair(&a, &b);
	refused_in_chain(&a, (struct ibv_send_wr){.opcode = 99}, EINVAL);
	refused_in_chain(&a, (struct ibv_send_wr){.opcode = IBV_WR_TSO}, EOPNOTSUPP);
	refused_in_chain(&a, (struct ibv_send_wr){.send_flags = 1 << 9}, EINVAL);
	refused_in_chain(&a, (struct ibv_send_wr){.num_sge = -1, .sg_list = pieces}, EINVAL);
	refused_in_chain(&a, (struct ibv_send_wr){.num_sge = PIECES + 1, .sg_list = pieces}, EINVAL);
	refused_in_chain(&a, (struct ibv_send_wr){.num_sge = 1}, EINVAL);
	refused_in_chain(&a, (struct ibv_send_wr){.num_sge = 1, .sg_list = pieces, .send_flags = IBV_SEND_INLINE}, EINVAL);
	refused_in_chain(&a, *REQUEST(2, SEND, PIECE(&a, 0, UINT32_MAX)), EINVAL);
	refused_in_chain(&a, *REQUEST(2, ATOMIC_FETCH_AND_ADD, PIECE(&a, 0, 4)), EINVAL);
	refused_in_chain(&a, (struct ibv_send_wr){.opcode = IBV_WR_BIND_MW}, EINVAL);

	/* Each queue holds just what it was made for. */
	for (int i = 0; i <= DEPTH; i++) {
		sends[i] = (struct ibv_send_wr){.wr_id = i, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED, .next = i < DEPTH ? &sends[i + 1] : NULL};
		receives[i] = (struct ibv_recv_wr){.wr_id = i, .next = i < DEPTH ? &receives[i + 1] : NULL};
	}
	GIVES(ibv_post_send(a.qp, sends, &bad), ENOMEM);
	GIVES(ibv_post_recv(a.qp, receives, &bad_receive), ENOMEM);
	CHECK(bad == &sends[DEPTH] && bad_receive == &receives[DEPTH]);
	receives[DEPTH] = (struct ibv_recv_wr){.num_sge = PIECES + 1, .sg_list = pieces};
	GIVES(ibv_post_recv(b.qp, receives, &bad_receive), EINVAL);
	CHECK(bad_receive == &receives[DEPTH]);
	for (int i = 0; i < DEPTH; i++) {
		COMPLETES(b.receives, i);
		COMPLETES(a.sends, i);
	}
	close_pair(&a, &b);
}
