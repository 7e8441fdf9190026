/* The functions of libdat2 and libdat that only pass a call on to the provider of its handle. */
#include "calls.h"
#include "registry.h"

/* Returns null for what can't be a handle. The provider tells whether it is stale, or of the wrong type. */
static inline const DAT_PROVIDER *provider_of(DAT_HANDLE h, DAT_RETURN_SUBTYPE subtype)
{
	const uintptr_t lowest_mapping = 4096;

	if ((uintptr_t)h < lowest_mapping || (uintptr_t)h % sizeof(void *) != 0)
		return NULL;
	if (subtype == DAT_INVALID_HANDLE_IA && !registry_is_open(h))
		return NULL;
	return registry_knows(DAT_HANDLE_TO_PROVIDER(h)) ? DAT_HANDLE_TO_PROVIDER(h) : NULL;
}

#define DISPATCH(name, subtype, path, parameters, arguments) \
	PUBLIC DAT_RETURN dat_##name parameters \
	{ \
		const DAT_PROVIDER *provider = provider_of(h, DAT_INVALID_##subtype); \
\
		if (!provider) \
			return BAD_HANDLE(DAT_INVALID_##subtype); \
		return provider->name##_func ? provider->name##_func arguments : FAILURE(DAT_NOT_IMPLEMENTED, 0); \
	}

SHARED_CALLS(DISPATCH)
RELAID_CALLS(DISPATCH)

#if DAT_VERSION_MAJOR >= 2

NEWER_CALLS(DISPATCH)
DISPATCH(lmr_create, HANDLE_IA, ,
	(H, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region, DAT_VLEN length, DAT_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
		DAT_VA_TYPE va_type, DAT_HANDLE *lmr, DAT_LMR_CONTEXT *local, DAT_RMR_CONTEXT *remote, DAT_VLEN *size, DAT_VADDR *address),
	(h, type, region, length, pz, privileges, va_type, lmr, local, remote, size, address))

static DAT_RETURN extend(DAT_HANDLE h, DAT_EXTENDED_OP op, va_list args)
{
	const DAT_PROVIDER *provider;

	if (op & DAT_OPEN_EXTENSION_BASE)
		return registry_open_extension(op, args);
	if (op & DAT_CLOSE_EXTENSION_BASE)
		return registry_close_extension(h, op, args);
	provider = provider_of(h, DAT_INVALID_HANDLE1);
	if (!provider)
		return BAD_HANDLE(DAT_INVALID_HANDLE1);
	return provider->handle_extendedop_func ? provider->handle_extendedop_func(h, op, args) : FAILURE(DAT_NOT_IMPLEMENTED, 0);
}

PUBLIC DAT_RETURN dat_extension_op(DAT_HANDLE h, DAT_EXTENDED_OP op, ...)
{
	DAT_RETURN status;
	va_list args;

	va_start(args, op);
	status = extend(h, op, args);
	va_end(args);
	return status;
}

#else

DISPATCH(lmr_create, HANDLE_IA, ,
	(H, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region, DAT_VLEN length, DAT_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
		DAT_HANDLE *lmr, DAT_LMR_CONTEXT *local, DAT_RMR_CONTEXT *remote, DAT_VLEN *size, DAT_VADDR *address),
	(h, type, region, length, pz, privileges, lmr, local, remote, size, address))
DISPATCH(rmr_bind, HANDLE_RMR, ,
	(H, const DAT_LMR_TRIPLET *range, DAT_MEM_PRIV_FLAGS privileges, DAT_HANDLE ep, DAT_RMR_COOKIE cookie,
		DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *context),
	(h, range, privileges, ep, cookie, flags, context))
DISPATCH(cr_reject, HANDLE_CR, , (H), (h))

#endif
