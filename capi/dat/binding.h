/* What the provider asks of the core. Both sides compile this file, after DAT 2.0's headers. */
#ifndef DARTER_DAT_BINDING_H
#define DARTER_DAT_BINDING_H

#include <stdbool.h>

#include "calls.h"

enum {
	DARTER_DAT_HANDLES = 1 << 22, /* in a process */
	DARTER_DAT_SEGMENTS = 64,     /* in a transfer; most devices take fewer */
};

/* A registry entry that the provider serves. It is never freed, since stale handles point at it. */
struct darter_dat_entry {
	DAT_PROVIDER table;
	DAT_PROVIDER_INFO info;
	char *params;
	/* The memory that handles point at: DARTER_DAT_HANDLES words, for the address of a table. */
	uintptr_t *handles;
	/* The registry's dats_get_ia_handle, which turns an adapter's handle into the program's; or null. */
	DAT_RETURN (*translate)(DAT_HANDLE ours, DAT_HANDLE *theirs);
};

/* The calls that the provider unpacks or completes first. */
#define UNPACKED_CALLS(X) \
	X(ia_open, , , (struct darter_dat_entry *entry, DAT_COUNT length, DAT_HANDLE *async, DAT_HANDLE *ia), ) \
	X(open_query, , , (struct darter_dat_entry *entry, DAT_HANDLE *ia, DAT_IA_ATTR_MASK ia_mask, DAT_IA_ATTR *ia_attr, \
		DAT_PROVIDER_ATTR_MASK provider_mask, DAT_PROVIDER_ATTR *provider_attr), ) \
	X(lmr_create, , , (H, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION *region, DAT_VLEN length, DAT_HANDLE pz, \
		DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_HANDLE *lmr, DAT_LMR_CONTEXT *lmr_context, \
		DAT_RMR_CONTEXT *rmr_context, DAT_VLEN *registered_length, DAT_VADDR *registered_address), ) \
	X(post_fetch_add, , , (H, DAT_UINT64 addend, DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie, DAT_RMR_TRIPLET *remote, \
		DAT_COMPLETION_FLAGS flags), ) \
	X(post_compare_swap, , , (H, DAT_UINT64 compare, DAT_UINT64 swap, DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie, \
		DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags), ) \
	X(post_write_immediate, , , (POST_PARAMETERS, DAT_RMR_TRIPLET *remote, DAT_UINT32 immediate, DAT_COMPLETION_FLAGS flags), ) \
	X(post_datagram, , , (POST_PARAMETERS, DAT_IB_ADDR_HANDLE *peer, DAT_COMPLETION_FLAGS flags), ) \
	X(free_peer, , , (H, DAT_IB_ADDR_HANDLE *peer), ) \
	X(free_exchange, , , (H, DAT_HANDLE exchange), ) \
	X(query_counters, , , (H, int counter, DAT_UINT64 *values, int reset), ) \
	X(print_counters, , , (H, int counter, int reset), ) \
	X(switch_counters, , , (H, int type, bool run), ) \
	X(ssp_create, , , (H, int socket, DAT_HANDLE ep, DAT_HANDLE evd, DAT_PVOID message, DAT_COUNT size, DAT_HANDLE *ssp), ) \
	X(ssp_query, , , (H, DAT_IW_SSP_PARAM *param), ) \
	X(ssp_free, , , (H), ) \
	X(socket_connect, , , (H, int socket, DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID data), )

#define PASSED_CALLS(X) SHARED_CALLS(X) RELAID_CALLS(X) NEWER_CALLS(X) REGISTRY_CALLS(X)

/* The core exports one, as darter_dat_calls. */
struct darter_dat_calls {
#define MEMBER(name, subtype, path, parameters, arguments) DAT_RETURN(*name) parameters;
	PASSED_CALLS(MEMBER)
	UNPACKED_CALLS(MEMBER)
#undef MEMBER
};

#endif
