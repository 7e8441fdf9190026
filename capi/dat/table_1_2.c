/* The provider's table for DAT 1.2: each slot translates to 2.0's, and back. */
#include <string.h>

#include "provider.h"

#include "layouts_1_2.h"

enum { OLD_NOT_IMPLEMENTED = 0x0fff0000, OLD_SRQ_OPERATIONAL = 0, OLD_SRQ_ERROR = 1 };

/* 2.0 put two subtypes in the middle of the list, and has types of its own. */
static DAT_RETURN old_status(DAT_RETURN status)
{
	DAT_UINT32 type = DAT_GET_TYPE(status), subtype = DAT_GET_SUBTYPE(status);

	if (!(status & DAT_CLASS_ERROR)) /* success, or an empty queue */
		return status;
	if (type == DAT_NOT_IMPLEMENTED)
		type = OLD_NOT_IMPLEMENTED;
	return FAILURE(type, subtype - (subtype > DAT_INVALID_HANDLE_CSP) - (subtype > DAT_INVALID_STATE_SRQ_SHUTDOWN));
}

/* For the calls that lack 2.0's parameter at a place: those after it count one less. */
static DAT_RETURN without_argument(DAT_RETURN status, unsigned place)
{
	DAT_UINT32 subtype = DAT_GET_SUBTYPE(status);

	return status - (subtype >= DAT_INVALID_ARG1 + place && subtype <= DAT_INVALID_ARG10);
}

#define NEW(name, ...) old_status(table_2_0.name##_func(__VA_ARGS__))

/* A null pointer goes on as such, so that the core reports it, and a bad handle before it. */
#define UNLESS_NULL(old, new) ((old) ? (new) : NULL)

#define PASS(name, subtype, path, parameters, arguments) \
	static DAT_RETURN name parameters \
	{ \
		return old_status(table_2_0.name##_func arguments); \
	}
SHARED_CALLS(PASS)
PASS(ia_close, , , (H, DAT_CLOSE_FLAGS flags), (h, flags))

/* Adapters */

static DAT_RETURN ia_open(DAT_NAME_PTR name, DAT_COUNT async_length, DAT_EVD_HANDLE *async, DAT_IA_HANDLE *ia)
{
	return old_status(provider_open(name, 1, async_length, async, ia));
}

#define COPY(field) to->field = from->field

static void old_ia_attr(OLD_IA_ATTR *to, const DAT_IA_ATTR *from)
{
	_Static_assert(offsetof(OLD_IA_ATTR, max_lmr_block_size) == offsetof(DAT_IA_ATTR, max_lmr_block_size), "the same head");

	memcpy(to, from, offsetof(DAT_IA_ATTR, max_lmr_block_size));
	COPY(max_lmr_block_size);
	COPY(max_lmr_virtual_address);
	COPY(max_pzs);
	COPY(max_message_size);
	COPY(max_rdma_size);
	COPY(max_rmrs);
	COPY(max_rmr_target_address);
	COPY(max_srqs);
	COPY(max_ep_per_srq);
	COPY(max_recv_per_srq);
	COPY(max_iov_segments_per_rdma_read);
	COPY(max_iov_segments_per_rdma_write);
	COPY(max_rdma_read_in);
	COPY(max_rdma_read_out);
	COPY(max_rdma_read_per_ep_in_guaranteed);
	COPY(max_rdma_read_per_ep_out_guaranteed);
	COPY(num_transport_attr);
	COPY(transport_attr);
	COPY(num_vendor_attr);
	COPY(vendor_attr);
}

static void old_provider_attr(OLD_PROVIDER_ATTR *to, const DAT_PROVIDER_ATTR *from)
{
	_Static_assert(offsetof(OLD_PROVIDER_ATTR, num_provider_specific_attr) ==
		offsetof(DAT_PROVIDER_ATTR, rdma_read_lmr_rmr_context_exposure), "the same head");

	memcpy(to, from, offsetof(OLD_PROVIDER_ATTR, num_provider_specific_attr));
	to->completion_flags_supported &= ~DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG;
	COPY(num_provider_specific_attr);
	COPY(provider_specific_attr);
}

static DAT_RETURN ia_query(H, DAT_HANDLE *async, DAT_IA_ATTR_MASK ia_mask, OLD_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
	OLD_PROVIDER_ATTR *provider_attr)
{
	DAT_IA_ATTR ia;
	DAT_PROVIDER_ATTR provider;
	DAT_RETURN status = NEW(ia_query, h, async, ia_mask, UNLESS_NULL(ia_attr, &ia), provider_mask, UNLESS_NULL(provider_attr, &provider));

	if (status == DAT_SUCCESS && ia_mask)
		old_ia_attr(ia_attr, &ia);
	if (status == DAT_SUCCESS && provider_mask)
		old_provider_attr(provider_attr, &provider);
	return status;
}

/* Memory */

/* That leaves room for any transfer, but a source must be checked with too_long. */
static DAT_SEG_LENGTH narrow(DAT_VLEN length)
{
	return length > UINT32_MAX ? UINT32_MAX : length;
}

/* The core refuses a count beyond the room without reading the list. */
static DAT_LMR_TRIPLET *new_segments(DAT_LMR_TRIPLET room[DARTER_DAT_SEGMENTS], const OLD_LMR_TRIPLET *old, DAT_COUNT count)
{
	for (DAT_COUNT i = 0; old && i < count && count <= DARTER_DAT_SEGMENTS; i++)
		room[i] = (DAT_LMR_TRIPLET){old[i].virtual_address, narrow(old[i].segment_length), old[i].lmr_context};
	return UNLESS_NULL(old, room);
}
#define SEGMENTS(old, count) new_segments(room, old, count)

static DAT_RMR_TRIPLET new_remote(const OLD_RMR_TRIPLET *old)
{
	return old ? (DAT_RMR_TRIPLET){old->target_address, narrow(old->segment_length), old->rmr_context} : (DAT_RMR_TRIPLET){0};
}

static DAT_RETURN lmr_create(H, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region, DAT_VLEN length, DAT_HANDLE pz,
	DAT_MEM_PRIV_FLAGS privileges, DAT_HANDLE *lmr, DAT_LMR_CONTEXT *local, DAT_RMR_CONTEXT *remote, DAT_VLEN *size, DAT_VADDR *address)
{
	return old_status(without_argument(
		table_2_0.lmr_create_func(h, type, region, length, pz, privileges, DAT_VA_TYPE_VA, lmr, local, remote, size, address), 7));
}

static DAT_RETURN lmr_query(H, DAT_LMR_PARAM_MASK mask, OLD_LMR_PARAM *param)
{
	DAT_LMR_PARAM p;
	DAT_RETURN status = NEW(lmr_query, h, mask, UNLESS_NULL(param, &p));

	if (status == DAT_SUCCESS)
		*param = (OLD_LMR_PARAM){p.ia_handle, p.mem_type, p.region_desc, p.length, p.pz_handle, p.mem_priv, p.lmr_context,
			p.rmr_context, p.registered_size, p.registered_address};
	return status;
}

/* Reading and writing need the same. */
static DAT_RETURN lmr_sync(H, const OLD_LMR_TRIPLET *local, DAT_VLEN count)
{
	DAT_LMR_TRIPLET room[DARTER_DAT_SEGMENTS];

	for (;; local += DARTER_DAT_SEGMENTS, count -= DARTER_DAT_SEGMENTS) {
		DAT_COUNT part = count < DARTER_DAT_SEGMENTS ? count : DARTER_DAT_SEGMENTS;
		DAT_RETURN status = NEW(lmr_sync_rdma_read, h, SEGMENTS(local, part), part);

		if (status != DAT_SUCCESS || count <= DARTER_DAT_SEGMENTS)
			return status;
	}
}

static DAT_RETURN rmr_query(H, DAT_RMR_PARAM_MASK mask, OLD_RMR_PARAM *param)
{
	DAT_RMR_PARAM p;
	DAT_RETURN status = NEW(rmr_query, h, mask, UNLESS_NULL(param, &p));

	if (status == DAT_SUCCESS)
		*param = (OLD_RMR_PARAM){p.ia_handle, p.pz_handle,
			{p.lmr_triplet.lmr_context, 0, p.lmr_triplet.virtual_address, p.lmr_triplet.segment_length}, p.mem_priv, p.rmr_context};
	return status;
}

/* Without a region's handle, the core goes by the context in the range. */
static DAT_RETURN rmr_bind(H, const OLD_LMR_TRIPLET *range, DAT_MEM_PRIV_FLAGS privileges, DAT_HANDLE ep, DAT_RMR_COOKIE cookie,
	DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *context)
{
	DAT_LMR_TRIPLET room[DARTER_DAT_SEGMENTS];
	DAT_RETURN status;

	if (range && range->segment_length > UINT32_MAX)
		return old_status(BAD_ARGUMENT(2));
	status = table_2_0.rmr_bind_func(h, DAT_HANDLE_NULL, SEGMENTS(range, 1), privileges, DAT_VA_TYPE_VA, ep, cookie, flags, context);
	return old_status(without_argument(without_argument(status, 5), 2));
}

/* Events */

static void old_event(OLD_EVENT *to, const DAT_EVENT *from)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *dto = &from->event_data.dto_completion_event_data;

	/* Only a completion differs, but for fields at the end. A peer on 2.0 can cause an extension's. */
	memcpy(to, from, sizeof(*to));
	if (from->event_number == DAT_DTO_COMPLETION_EVENT || from->event_number == (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT) {
		to->event_number = DAT_DTO_COMPLETION_EVENT;
		to->event_data.dto_completion_event_data =
			(OLD_DTO_COMPLETION_EVENT_DATA){dto->ep_handle, dto->user_cookie, dto->status, dto->transfered_length};
	} else if (from->event_number == (DAT_EVENT_NUMBER)DAT_IB_UD_CONNECTION_REQUEST_EVENT) {
		to->event_number = DAT_CONNECTION_REQUEST_EVENT; /* the program can only reject it */
	}
}

static DAT_RETURN evd_dequeue(H, OLD_EVENT *event)
{
	DAT_EVENT new;
	DAT_RETURN status = NEW(evd_dequeue, h, UNLESS_NULL(event, &new));

	if (status == DAT_SUCCESS)
		old_event(event, &new);
	return status;
}

static DAT_RETURN evd_wait(H, DAT_TIMEOUT timeout, DAT_COUNT threshold, OLD_EVENT *event, DAT_COUNT *more)
{
	DAT_EVENT new;
	DAT_RETURN status = NEW(evd_wait, h, timeout, threshold, UNLESS_NULL(event, &new), more);

	if (status == DAT_SUCCESS)
		old_event(event, &new);
	return status;
}

static DAT_RETURN evd_post_se(H, const OLD_EVENT *event)
{
	DAT_EVENT new = {0};

	if (event)
		memcpy(&new, event, sizeof(*event));
	return NEW(evd_post_se, h, UNLESS_NULL(event, &new));
}

static DAT_RETURN cno_query(H, DAT_CNO_PARAM_MASK mask, OLD_CNO_PARAM *param)
{
	DAT_CNO_PARAM p;
	DAT_RETURN status = NEW(cno_query, h, mask, UNLESS_NULL(param, &p));

	if (status == DAT_SUCCESS)
		*param = (OLD_CNO_PARAM){p.ia_handle, p.proxy.agent};
	return status;
}

/* Endpoints */

/* Converts an endpoint's attributes in either direction. */
#define EP_ATTR(from, length) \
	{(from).service_type, length((from).max_message_size), length((from).max_rdma_size), (from).qos, (from).recv_completion_flags, \
		(from).request_completion_flags, (from).max_recv_dtos, (from).max_request_dtos, (from).max_recv_iov, (from).max_request_iov, \
		(from).max_rdma_read_in, (from).max_rdma_read_out, (from).srq_soft_hw, (from).max_rdma_read_iov, (from).max_rdma_write_iov, \
		(from).ep_transport_specific_count, (from).ep_transport_specific, (from).ep_provider_specific_count, \
		(from).ep_provider_specific}

static DAT_EP_ATTR new_ep_attr(const OLD_EP_ATTR *old)
{
	return old ? (DAT_EP_ATTR)EP_ATTR(*old, narrow) : (DAT_EP_ATTR){0};
}

static DAT_RETURN ep_create(H, DAT_HANDLE pz, DAT_HANDLE recv, DAT_HANDLE request, DAT_HANDLE connect, const OLD_EP_ATTR *attr,
	DAT_HANDLE *ep)
{
	DAT_EP_ATTR new = new_ep_attr(attr);

	return NEW(ep_create, h, pz, recv, request, connect, UNLESS_NULL(attr, &new), ep);
}

static DAT_RETURN ep_create_with_srq(H, DAT_HANDLE pz, DAT_HANDLE recv, DAT_HANDLE request, DAT_HANDLE connect, DAT_HANDLE srq,
	const OLD_EP_ATTR *attr, DAT_HANDLE *ep)
{
	DAT_EP_ATTR new = new_ep_attr(attr);

	return NEW(ep_create_with_srq, h, pz, recv, request, connect, srq, UNLESS_NULL(attr, &new), ep);
}

static DAT_RETURN ep_query(H, DAT_EP_PARAM_MASK mask, OLD_EP_PARAM *param)
{
	DAT_EP_PARAM p;
	DAT_RETURN status = NEW(ep_query, h, mask, UNLESS_NULL(param, &p));

	if (status == DAT_SUCCESS)
		*param = (OLD_EP_PARAM){p.ia_handle, p.ep_state, p.local_ia_address_ptr, p.local_port_qual, p.remote_ia_address_ptr,
			p.remote_port_qual, p.pz_handle, p.recv_evd_handle, p.request_evd_handle, p.connect_evd_handle, p.srq_handle,
			EP_ATTR(p.ep_attr, )};
	return status;
}

static DAT_RETURN ep_modify(H, DAT_EP_PARAM_MASK mask, const OLD_EP_PARAM *param)
{
	/* 2.0 put a bit for comm in front of these. */
	const DAT_EP_PARAM_MASK moved = DAT_EP_FIELD_SRQ_HANDLE - DAT_EP_FIELD_COMM;
	DAT_EP_PARAM new;

	if (param)
		new = (DAT_EP_PARAM){.pz_handle = param->pz_handle, .recv_evd_handle = param->recv_evd_handle,
			.request_evd_handle = param->request_evd_handle, .connect_evd_handle = param->connect_evd_handle,
			.ep_attr = new_ep_attr(&param->ep_attr)};
	return NEW(ep_modify, h, (mask & ~moved) | (mask & moved) << 1, UNLESS_NULL(param, &new));
}

static DAT_RETURN cr_reject(H)
{
	return NEW(cr_reject, h, 0, NULL);
}

/* Transfers */

static bool too_long(const OLD_LMR_TRIPLET *local, DAT_COUNT count)
{
	for (DAT_COUNT i = 0; local && i < count && count <= DARTER_DAT_SEGMENTS; i++)
		if (local[i].segment_length > UINT32_MAX)
			return true;
	return false;
}

static DAT_RETURN ep_post_send(H, DAT_COUNT count, OLD_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET room[DARTER_DAT_SEGMENTS];

	if (too_long(local, count))
		return old_status(FAILURE(DAT_LENGTH_ERROR, 0));
	return NEW(ep_post_send, h, count, SEGMENTS(local, count), cookie, flags);
}

static DAT_RETURN ep_post_recv(H, DAT_COUNT count, OLD_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET room[DARTER_DAT_SEGMENTS];

	return NEW(ep_post_recv, h, count, SEGMENTS(local, count), cookie, flags);
}

static DAT_RETURN ep_post_rdma_read(H, DAT_COUNT count, OLD_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie, const OLD_RMR_TRIPLET *remote,
	DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET room[DARTER_DAT_SEGMENTS];
	DAT_RMR_TRIPLET new = new_remote(remote);

	if (remote && remote->segment_length > UINT32_MAX && too_long(local, count))
		return old_status(FAILURE(DAT_LENGTH_ERROR, 0));
	return NEW(ep_post_rdma_read, h, count, SEGMENTS(local, count), cookie, UNLESS_NULL(remote, &new), flags);
}

static DAT_RETURN ep_post_rdma_write(H, DAT_COUNT count, OLD_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie, const OLD_RMR_TRIPLET *remote,
	DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET room[DARTER_DAT_SEGMENTS];
	DAT_RMR_TRIPLET new = new_remote(remote);

	if (too_long(local, count))
		return old_status(FAILURE(DAT_LENGTH_ERROR, 0));
	return NEW(ep_post_rdma_write, h, count, SEGMENTS(local, count), cookie, UNLESS_NULL(remote, &new), flags);
}

static DAT_RETURN srq_post_recv(H, DAT_COUNT count, OLD_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie)
{
	DAT_LMR_TRIPLET room[DARTER_DAT_SEGMENTS];

	return NEW(srq_post_recv, h, count, SEGMENTS(local, count), cookie);
}

static DAT_RETURN srq_query(H, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *param)
{
	DAT_RETURN status = NEW(srq_query, h, mask, param);

	if (status == DAT_SUCCESS)
		param->srq_state = (DAT_SRQ_STATE)(param->srq_state == DAT_SRQ_STATE_OPERATIONAL ? OLD_SRQ_OPERATIONAL : OLD_SRQ_ERROR);
	return status;
}

#define lmr_sync_rdma_read lmr_sync
#define lmr_sync_rdma_write lmr_sync

/* A 1.2 registry calls these with the types above. */
#define RETYPED(slot, function) .slot = (__typeof__(table_2_0.slot))(void (*)(void))function,
#define SLOT(name, ...) RETYPED(name##_func, name)
const DAT_PROVIDER table_1_2 = {
	SHARED_CALLS(SLOT)
	RELAID_CALLS(SLOT)
	SLOT(ia_open)
	SLOT(ia_close)
	SLOT(lmr_create)
	SLOT(rmr_bind)
	SLOT(cr_reject)
};
