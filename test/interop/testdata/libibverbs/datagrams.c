/* Datagrams, their answers and their groups. */
#include "suite.h"

enum { HEADER = sizeof(struct ibv_grh), EVERYBODY = 0xffffff };

static struct ibv_wc pass_datagram(struct end *from, struct ibv_ah *ah, uint32_t qpn, struct end *to)
{
	struct ibv_wc wc;

	from->bytes[1000] += 3;
	OK(offer(to, 1, PIECE(to, 0, HEADER + 1)));
	OK(post(from, REQUEST(2, SEND, PIECE(from, 1000, 1), .wr.ud = {ah, qpn, QKEY})));
	COMPLETES(from->sends, 2);
	wc = COMPLETES(to->receives, 1);
	CHECK(wc.wc_flags == IBV_WC_GRH && wc.byte_len == HEADER + 1 && wc.src_qp == from->qp->qp_num && to->bytes[HEADER] == from->bytes[1000]);
	return wc;
}

static void refusals(struct end *a, struct ibv_ah *ah, struct end *b)
{
	struct ibv_ah_attr route = address_of(b).route;
	uint32_t qpn = b->qp->qp_num;

	GIVES(post(a, REQUEST(1, SEND, PIECE(a, 0, 4097), .wr.ud = {ah, qpn, QKEY})), EINVAL);
	GIVES(post(a, REQUEST(1, SEND, PIECE(a, 0, 1), .wr.ud = {NULL, qpn, QKEY})), EINVAL);
	GIVES(post(a, REQUEST(1, SEND, PIECE(a, 0, 1), .wr.ud = {ah, EVERYBODY, QKEY})), EINVAL);
	GIVES(post(a, REQUEST(1, RDMA_WRITE, PIECE(a, 0, 1), .wr.ud = {ah, qpn, QKEY})), EINVAL);
	GIVES(post(b, REQUEST(1, SEND, PIECE(b, 0, 1), .wr.ud = {ah, qpn, QKEY})), EINVAL);
	route.port_num = 2;
	REFUSED(ibv_create_ah(a->pd, &route), EINVAL);
	REFUSED(ibv_create_ah(a->pd, &(struct ibv_ah_attr){.port_num = PORT}), EINVAL);
	REFUSED(ibv_create_ah(a->pd, &(struct ibv_ah_attr){.port_num = PORT, .is_global = 1, .grh.sgid_index = 62}), EINVAL);
	GIVES(ibv_attach_mcast(a->qp, &route.grh.dgid, 0), EINVAL);
}

void test_datagrams(void)
{
	struct ibv_ah_attr group = {.port_num = PORT, .is_global = 1, .dlid = 0xc000, .grh.dgid.raw = {[10] = 0xff, 0xff, 239, 1, 2, 3}};
	struct ibv_ah *there, *back, *all;
	struct address address;
	struct ibv_wc wc;
	struct end a, b;

	open_end(&a, IBV_QPT_UD);
	open_end(&b, IBV_QPT_UD);
	join(&a, &b);
	address = address_of(&b);
	CHECK(there = ibv_create_ah(a.pd, &address.route));
	wc = pass_datagram(&a, there, address.qpn, &b);
	CHECK(back = ibv_create_ah_from_wc(b.pd, &wc, (struct ibv_grh *)b.bytes, PORT));
	pass_datagram(&b, back, wc.src_qp, &a);
	EQUAL(wc.slid, address.route.dlid);
	refusals(&a, there, &b);

	OK(ibv_attach_mcast(b.qp, &group.grh.dgid, group.dlid));
	CHECK(all = ibv_create_ah(a.pd, &group));
	pass_datagram(&a, all, EVERYBODY, &b);
	GIVES(ibv_destroy_qp(b.qp), EBUSY);
	OK(ibv_detach_mcast(b.qp, &group.grh.dgid, group.dlid));
	GIVES(ibv_detach_mcast(b.qp, &group.grh.dgid, group.dlid), EINVAL);
	OK(ibv_destroy_ah(there) | ibv_destroy_ah(back) | ibv_destroy_ah(all));
	close_pair(&a, &b);
}
