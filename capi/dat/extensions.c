/* Unpacks the arguments of the InfiniBand and iWARP extensions, in the order of their macros. */
#include "provider.h"

#define TAKE(type, name) type name = va_arg(args, type)

static DAT_RETURN fetch_add(H, va_list args)
{
	TAKE(DAT_UINT64, addend);
	TAKE(DAT_LMR_TRIPLET *, local);
	TAKE(DAT_DTO_COOKIE, cookie);
	TAKE(DAT_RMR_TRIPLET *, remote);
	TAKE(DAT_COMPLETION_FLAGS, flags);

	RETURN_FROM_CORE(DATA, post_fetch_add(h, addend, local, cookie, remote, flags));
}

static DAT_RETURN compare_swap(H, va_list args)
{
	TAKE(DAT_UINT64, compare);
	TAKE(DAT_UINT64, swap);
	TAKE(DAT_LMR_TRIPLET *, local);
	TAKE(DAT_DTO_COOKIE, cookie);
	TAKE(DAT_RMR_TRIPLET *, remote);
	TAKE(DAT_COMPLETION_FLAGS, flags);

	RETURN_FROM_CORE(DATA, post_compare_swap(h, compare, swap, local, cookie, remote, flags));
}

static DAT_RETURN write_immediate(H, va_list args)
{
	TAKE(DAT_COUNT, count);
	TAKE(DAT_LMR_TRIPLET *, local);
	TAKE(DAT_DTO_COOKIE, cookie);
	TAKE(DAT_RMR_TRIPLET *, remote);
	TAKE(DAT_UINT32, immediate);
	TAKE(DAT_COMPLETION_FLAGS, flags);

	RETURN_FROM_CORE(DATA, post_write_immediate(h, count, local, cookie, remote, immediate, flags));
}

static DAT_RETURN send_datagram(H, va_list args)
{
	TAKE(DAT_COUNT, count);
	TAKE(DAT_LMR_TRIPLET *, local);
	TAKE(DAT_IB_ADDR_HANDLE *, peer);
	TAKE(DAT_DTO_COOKIE, cookie);
	TAKE(DAT_COMPLETION_FLAGS, flags);

	RETURN_FROM_CORE(DATA, post_datagram(h, count, local, cookie, peer, flags));
}

static DAT_RETURN query_counters(H, va_list args)
{
	TAKE(int, counter);
	TAKE(DAT_UINT64 *, values);
	TAKE(int, reset);

	RETURN_FROM_CORE(CONTROL, query_counters(h, counter, values, reset));
}

static DAT_RETURN print_counters(H, va_list args)
{
	TAKE(int, counter);
	TAKE(int, reset);

	RETURN_FROM_CORE(CONTROL, print_counters(h, counter, reset));
}

static DAT_RETURN open_query(const char *name, va_list args)
{
	TAKE(DAT_IA_HANDLE *, ia);
	TAKE(DAT_IA_ATTR_MASK, ia_mask);
	TAKE(DAT_IA_ATTR *, ia_attr);
	TAKE(DAT_PROVIDER_ATTR_MASK, provider_mask);
	TAKE(DAT_PROVIDER_ATTR *, provider_attr);
	struct darter_dat_entry *entry = name ? provider_entry(name, 2) : NULL;

	if (!entry)
		return BAD_ARGUMENT(1);
	RETURN_FROM_CORE(CONTROL, open_query(entry, ia, ia_mask, ia_attr, provider_mask, provider_attr));
}

static DAT_RETURN ssp_create(H, va_list args)
{
	TAKE(DAT_IW_SOCKET, socket);
	TAKE(DAT_EP_HANDLE, ep);
	TAKE(DAT_EVD_HANDLE, evd);
	TAKE(DAT_PVOID, message);
	TAKE(DAT_COUNT, size);
	TAKE(DAT_IW_SSP_HANDLE *, ssp);

	RETURN_FROM_CORE(CONTROL, ssp_create(h, socket, ep, evd, message, size, ssp));
}

static DAT_RETURN socket_connect(H, va_list args)
{
	TAKE(DAT_IW_SOCKET, socket);
	TAKE(DAT_TIMEOUT, timeout);
	TAKE(DAT_COUNT, size);
	TAKE(DAT_PVOID, data);

	RETURN_FROM_CORE(CONTROL, socket_connect(h, socket, timeout, size, data));
}

DAT_RETURN dapl_extensions(H, DAT_EXTENDED_OP op, va_list args)
{
	switch (op) {
	case DAT_IB_FETCH_AND_ADD_OP:
		return fetch_add(h, args);
	case DAT_IB_CMP_AND_SWAP_OP:
		return compare_swap(h, args);
	case DAT_IB_RDMA_WRITE_IMMED_OP:
		return write_immediate(h, args);
	case DAT_IB_UD_SEND_OP:
		return send_datagram(h, args);
	case DAT_IB_UD_AH_FREE_OP:
		RETURN_FROM_CORE(CONTROL, free_peer(h, va_arg(args, DAT_IB_ADDR_HANDLE *)));
	case DAT_IB_UD_CM_FREE_OP:
		RETURN_FROM_CORE(CONTROL, free_exchange(h, va_arg(args, DAT_CONTEXT).as_ptr));
	case DAT_IB_QUERY_COUNTERS_OP:
		return query_counters(h, args);
	case DAT_IB_PRINT_COUNTERS_OP:
		return print_counters(h, args);
	case DAT_IB_START_COUNTERS_OP:
	case DAT_IB_STOP_COUNTERS_OP:
		RETURN_FROM_CORE(CONTROL, switch_counters(h, va_arg(args, int), op == DAT_IB_START_COUNTERS_OP));
	case DAT_IB_OPEN_QUERY_OP:
		return open_query(h, args); /* the registry passes the name in the handle's place */
	case DAT_IB_CLOSE_QUERY_OP:
		RETURN_FROM_CORE(CONTROL, ia_close(h, DAT_CLOSE_ABRUPT_FLAG));
	case DAT_IW_SSP_CREATE_OP:
		return ssp_create(h, args);
	case DAT_IW_SSP_QUERY_OP:
		(void)va_arg(args, DAT_IW_SSP_PARAM_MASK);
		RETURN_FROM_CORE(CONTROL, ssp_query(h, va_arg(args, DAT_IW_SSP_PARAM *)));
	case DAT_IW_SSP_FREE_OP:
		RETURN_FROM_CORE(CONTROL, ssp_free(h));
	case DAT_IW_SOCKET_CONNECT_OP:
		return socket_connect(h, args);
	default: /* the collectives, among others */
		return FAILURE(DAT_NOT_IMPLEMENTED, 0);
	}
}
