/* Identifiers: their lives, options, addresses and groups. */
#include <string.h>

#include "cm.h"

static int check_port_space(enum rdma_port_space space)
{
	if (space == RDMA_PS_TCP || space == RDMA_PS_UDP)
		return 0;
	return space == RDMA_PS_IB || space == RDMA_PS_IPOIB ? EOPNOTSUPP : EINVAL;
}

PUBLIC int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **created, void *context, enum rdma_port_space space)
{
	struct darter_cm_id *id;
	int error = created ? check_port_space(space) : EINVAL;

	if (error || !(id = calloc(1, sizeof(*id))))
		return as_minus_one(error ? error : ENOMEM);
	id->rdma = (struct rdma_cm_id){.channel = channel, .context = context, .ps = space,
		.qp_type = space == RDMA_PS_UDP ? IBV_QPT_UD : IBV_QPT_RC};
	if ((id->synchronous = !channel) && !(id->rdma.channel = rdma_create_event_channel()))
		error = errno;
	else if ((error = CM_CALL(create_id(&id->rdma))) && id->synchronous)
		rdma_destroy_event_channel(id->rdma.channel);
	if (!as_pointer(error, id))
		return -1;
	*created = &id->rdma;
	return 0;
}

PUBLIC int rdma_destroy_id(struct rdma_cm_id *id)
{
	int error;

	if (!id)
		return as_minus_one(EINVAL);
	cm_drop_event(id);
	if ((error = CM_CALL(destroy_id(id))))
		return as_minus_one(error);
	cm_destroy_stand_in(cm_own(id)->stand_in);
	if (cm_own(id)->synchronous)
		rdma_destroy_event_channel(id->channel);
	free(cm_own(id));
	return 0;
}

PUBLIC int rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
	struct rdma_event_channel *previous, *next;
	bool was_synchronous;
	int error;

	if (!id || (cm_own(id)->synchronous && (!channel || channel == id->channel)))
		return as_minus_one(EINVAL);
	if (!(next = channel ? channel : rdma_create_event_channel()))
		return -1;
	cm_drop_event(id);
	/* Another thread may take an event from the new channel at once. */
	previous = id->channel, was_synchronous = cm_own(id)->synchronous;
	id->channel = next, cm_own(id)->synchronous = !channel;
	if ((error = CM_CALL(migrate(id, next))))
		id->channel = previous, cm_own(id)->synchronous = was_synchronous;
	if (error ? !channel : was_synchronous)
		rdma_destroy_event_channel(error ? next : previous);
	return as_minus_one(error);
}

PUBLIC int rdma_set_option(struct rdma_cm_id *id, int level, int name, void *value, size_t size)
{
	bool is_byte = name == RDMA_OPTION_ID_TOS || name == RDMA_OPTION_ID_ACK_TIMEOUT;
	int number;

	if (level == RDMA_OPTION_IB && name == RDMA_OPTION_IB_PATH)
		return as_minus_one(EOPNOTSUPP);
	if (level != RDMA_OPTION_ID || (!is_byte && name != RDMA_OPTION_ID_REUSEADDR && name != RDMA_OPTION_ID_AFONLY))
		return as_minus_one(ENOSYS);
	if (!value || size != (is_byte ? sizeof(uint8_t) : sizeof(int)))
		return as_minus_one(EINVAL);
	if (is_byte)
		number = *(uint8_t *)value;
	else
		memcpy(&number, value, sizeof(number));
	return as_minus_one(CM_CALL(set_option(id, name, number)));
}

PUBLIC int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	return as_minus_one(CM_CALL(bind(id, addr)));
}

/* Neither of these two asks the network, so neither can time out. */
PUBLIC int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *source, struct sockaddr *dest, int timeout_ms)
{
	(void)timeout_ms;
	return CM_OPERATION(id, CM_CALL(resolve_addr(id, source, dest)));
}

PUBLIC int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
	(void)timeout_ms;
	return CM_OPERATION(id, CM_CALL(resolve_route(id)));
}

/* Both families have the port in the same place, and an address that isn't set is all zeros. */
PUBLIC __be16 rdma_get_src_port(struct rdma_cm_id *id)
{
	return id ? id->route.addr.src_sin.sin_port : 0;
}

PUBLIC __be16 rdma_get_dst_port(struct rdma_cm_id *id)
{
	return id ? id->route.addr.dst_sin.sin_port : 0;
}

PUBLIC int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *group, void *context)
{
	return CM_OPERATION(id, CM_CALL(join(id, group, false, (uintptr_t)context)));
}

PUBLIC int rdma_join_multicast_ex(struct rdma_cm_id *id, struct rdma_cm_join_mc_attr_ex *attr, void *context)
{
	if (attr && attr->comp_mask >= RDMA_CM_JOIN_MC_ATTR_RESERVED)
		return as_minus_one(EOPNOTSUPP);
	if (!attr || attr->comp_mask != (RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS) ||
		attr->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED)
		return as_minus_one(EINVAL);
	return CM_OPERATION(id, CM_CALL(join(id, attr->addr, attr->join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, (uintptr_t)context)));
}

PUBLIC int rdma_leave_multicast(struct rdma_cm_id *id, struct sockaddr *group)
{
	return as_minus_one(CM_CALL(leave(id, group)));
}
