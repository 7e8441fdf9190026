/* The provider's table for DAT 2.0. The core checks every handle and argument. */
#include "provider.h"

#define PASS(name, subtype, path, parameters, arguments) \
	static DAT_RETURN name parameters \
	{ \
		RETURN_FROM_CORE(path, name arguments); \
	}
PASSED_CALLS(PASS)

static DAT_RETURN ia_open(DAT_NAME_PTR name, DAT_COUNT async_length, DAT_EVD_HANDLE *async, DAT_IA_HANDLE *ia)
{
	return provider_open(name, 2, async_length, async, ia);
}

/* cgo doesn't align a union that follows a narrower parameter, so the region goes by its address. */
static DAT_RETURN lmr_create(H, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region, DAT_VLEN length, DAT_HANDLE pz,
	DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_HANDLE *lmr, DAT_LMR_CONTEXT *local, DAT_RMR_CONTEXT *remote,
	DAT_VLEN *size, DAT_VADDR *address)
{
	RETURN_FROM_CORE(DATA, lmr_create(h, type, &region, length, pz, privileges, va_type, lmr, local, remote, size, address));
}

#define SLOT(name, subtype, path, parameters, arguments) .name##_func = name,
const DAT_PROVIDER table_2_0 = {
	.ia_open_func = ia_open,
	.lmr_create_func = lmr_create,
	.handle_extendedop_func = dapl_extensions,
	PASSED_CALLS(SLOT)
};
