/* Making and ending connections. */
#include "cm.h"

PUBLIC int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	int error = CM_CALL(listen(id, backlog));

	if (!error)
		cm_own(id)->listens = true;
	return as_minus_one(error);
}

/* Returns the parameters with their defaults, and with the number of the identifier's own queue pair. */
static struct rdma_conn_param settle(struct rdma_cm_id *id, const struct rdma_conn_param *given)
{
	struct rdma_conn_param param = {.responder_resources = RDMA_MAX_RESP_RES, .initiator_depth = RDMA_MAX_INIT_DEPTH};

	if (given)
		param = *given;
	if (id->qp)
		param.qp_num = id->qp->qp_num;
	return param;
}

static int offer(struct rdma_cm_id *id, struct rdma_conn_param *param, bool accepts)
{
	return accepts ? CM_CALL(accept(id, param)) : CM_CALL(connect(id, param));
}

/* Some programs, such as UCX, use rdma_cm only to meet. They name a dummy, and connect their queue pairs out of band. */
static int offer_or_stand_in(struct rdma_cm_id *id, struct rdma_conn_param *param, bool accepts)
{
	int error = offer(id, param, accepts);

	if (error == DARTER_CM_NO_QP && !id->qp && id->qp_type == IBV_QPT_RC && !(error = cm_create_stand_in(id))) {
		param->qp_num = cm_own(id)->stand_in->qp_num;
		error = offer(id, param, accepts);
	}
	return error == DARTER_CM_NO_QP ? EINVAL : error;
}

PUBLIC int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *given)
{
	struct rdma_conn_param param;

	if (!id)
		return as_minus_one(EINVAL);
	param = settle(id, given);
	return CM_OPERATION(id, offer_or_stand_in(id, &param, false));
}

/* The event that rdma_get_request has left in an identifier holds its listener. */
static int answered(struct rdma_cm_id *id, int error)
{
	if (!error)
		cm_drop_event(id);
	return as_minus_one(error);
}

PUBLIC int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *given)
{
	struct rdma_conn_param param;
	int error;

	if (!id || !cm_own(id)->is_request)
		return as_minus_one(EINVAL);
	param = settle(id, given);
	if (id->qp_type == IBV_QPT_UD) /* which has no event */
		return answered(id, offer_or_stand_in(id, &param, true));
	if (id->qp && (error = cm_advance_qp(id, IBV_QPS_RTS, &param)))
		return as_minus_one(error);
	return CM_OPERATION(id, offer_or_stand_in(id, &param, true));
}

PUBLIC int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t length)
{
	struct rdma_conn_param param = {.private_data = private_data, .private_data_len = length};

	return answered(id, CM_CALL(reject(id, &param)));
}

PUBLIC int rdma_establish(struct rdma_cm_id *id)
{
	return as_minus_one(id && id->qp ? EINVAL : CM_CALL(establish(id)));
}

PUBLIC int rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
	return as_minus_one(event == IBV_EVENT_COMM_EST ? CM_CALL(notify(id)) : EINVAL);
}

PUBLIC int rdma_disconnect(struct rdma_cm_id *id)
{
	bool waits = id && cm_own(id)->synchronous, event_pending = false;
	int error = CM_CALL(disconnect(id, &event_pending));

	/* The core has stopped a queue pair that was connected, and whoever gets the event may destroy it. */
	if (event_pending)
		return as_minus_one(waits ? cm_await(id) : 0);
	if (id)
		cm_stop_qp(id);
	return as_minus_one(error);
}

/* Enhanced connection establishment negotiates vendors' options, and these devices have none. */

PUBLIC int rdma_set_local_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
	(void)id, (void)ece;
	return as_minus_one(EOPNOTSUPP);
}

PUBLIC int rdma_get_remote_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
	(void)id, (void)ece;
	return as_minus_one(EOPNOTSUPP);
}

PUBLIC int rdma_reject_ece(struct rdma_cm_id *id, const void *private_data, uint8_t length)
{
	return rdma_reject(id, private_data, length);
}
