/* The port space of UDP: services and groups. */
#include "suite.h"

static void look_up(void)
{
	enum { DECLINED = 2 };
	static char longest[181] = "question";
	struct rdma_cm_id *listener = new_listener(host, RDMA_PS_UDP), *server;
	struct rdma_cm_id *client = new_client(host, rdma_get_src_port(listener), RDMA_PS_UDP);
	struct rdma_cm_event *event;

	OK(rdma_connect(client, NULL));
	OK(rdma_reject(server = next_request(), NULL, 0));
	event = NEXT(clients, UNREACHABLE);
	CHECK(event->status == DECLINED);
	OK(rdma_ack_cm_event(event));
	rdma_destroy_ep(client);
	rdma_destroy_ep(server);

	add_qp(client = new_client(host, rdma_get_src_port(listener), RDMA_PS_UDP));
	CHECK(state_of(client->qp) == IBV_QPS_RTS);
	OK(rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){0x60}, 1));
	OK(rdma_connect(client, &(struct rdma_conn_param){.private_data = longest, .private_data_len = 180}));
	event = NEXT(servers, CONNECT_REQUEST);
	CHECK(event->param.ud.private_data_len == 180 && strcmp(event->param.ud.private_data, longest) == 0);
	add_qp(server = event->id);
	OK(rdma_ack_cm_event(event));
	OK(rdma_accept(server, &(struct rdma_conn_param){.private_data = longest, .private_data_len = 136}));
	event = NEXT(clients, ESTABLISHED);
	CHECK(event->param.ud.private_data_len == 136 && event->param.ud.ah_attr.grh.traffic_class == 0x60);
	CHECK(event->param.ud.qp_num == server->qp->qp_num && event->param.ud.qkey == RDMA_UDP_QKEY);
	pass_message(client->qp, server->qp, &event->param.ud);
	OK(rdma_ack_cm_event(event));
	CHECK(!readable(servers, 0));
}

static struct rdma_cm_id *new_member(void)
{
	struct rdma_cm_id *id = new_id(clients, RDMA_PS_UDP);

	OK(rdma_bind_addr(id, address(host, 0)));
	add_qp(id);
	return id;
}

static void multicast(const char *group)
{
	struct rdma_cm_id *sender = new_member(), *member = new_member();
	struct rdma_cm_join_mc_attr_ex only_to_send = {RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
		RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, address(group, 0)};
	struct rdma_cm_event *event;
	struct rdma_ud_param way;

	OK(rdma_join_multicast_ex(sender, &only_to_send, &way));
	event = NEXT(clients, MULTICAST_JOIN);
	way = event->param.ud;
	CHECK(way.private_data == &way && way.qp_num == 0xffffff && way.qkey == RDMA_UDP_QKEY);
	OK(rdma_ack_cm_event(event));
	CHECK(ibv_detach_mcast(sender->qp, &way.ah_attr.grh.dgid, way.ah_attr.dlid) != 0);

	FAILS(rdma_join_multicast(member, address(host, 0), NULL), EINVAL);
	OK(rdma_join_multicast(member, address(group, 0), NULL));
	OK(rdma_leave_multicast(member, address(group, 0)));
	CHECK(!readable(clients, 0));
	OK(rdma_join_multicast(member, address(group, 0), NULL));
	EXPECT(clients, MULTICAST_JOIN);
	pass_message(sender->qp, member->qp, &way);
	OK(rdma_leave_multicast(member, address(group, 0)));
	FAILS(rdma_leave_multicast(member, address(group, 0)), EADDRNOTAVAIL);
	CHECK(ibv_detach_mcast(member->qp, &way.ah_attr.grh.dgid, way.ah_attr.dlid) != 0);

	OK(rdma_join_multicast(member, address(group, 0), NULL));
	EXPECT(clients, MULTICAST_JOIN);
	rdma_destroy_ep(member);
	rdma_destroy_ep(sender);
}

void test_datagrams(void)
{
	struct rdma_cm_id *probe = new_client(host, 0, RDMA_PS_TCP);

	if (is_iwarp(probe)) {
		FAILS(rdma_bind_addr(new_id(servers, RDMA_PS_UDP), address(host, 0)), EOPNOTSUPP);
		FAILS(rdma_resolve_addr(new_id(clients, RDMA_PS_UDP), NULL, address(host, 0), 0), EOPNOTSUPP);
		return;
	}
	look_up();
	multicast(strchr(host, ':') ? "ff0e::9" : "239.1.2.3");
}
