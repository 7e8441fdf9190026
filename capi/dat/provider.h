/* What the files of libdarter-dat.so share. */
#ifndef DARTER_DAT_PROVIDER_H
#define DARTER_DAT_PROVIDER_H

#include "../include/dat2/dat_ib_extensions.h"
#include "../include/dat2/dat_iw_extensions.h"
#include "../include/dat2/dat_registry.h"

#include "../front/front.h"
#include "binding.h"
#include "status.h"

/* It is set before any table is registered. */
extern const struct darter_dat_calls *core;

/* Returns what a function of the core does. */
#define RETURN_FROM_CORE(path, call) \
	do { \
		DAT_RETURN status_; \
\
		if (!core_enter(CORE_##path)) \
			return FAILURE(DAT_MODEL_NOT_SUPPORTED, 0); \
		status_ = core->call; \
		core_leave(); \
		return status_; \
	} while (0)

/* The tables, but for their names. 1.2's has only the first slots, some with other types. */
extern const DAT_PROVIDER table_2_0, table_1_2;

/* Returns the entry that a registry has set up for a name, or null. */
struct darter_dat_entry *provider_entry(const char *name, DAT_UINT32 major);

DAT_RETURN provider_open(const char *name, DAT_UINT32 major, DAT_COUNT async_length, DAT_EVD_HANDLE *async, DAT_IA_HANDLE *ia);

/* The table's last slot, under the name that the system's registry looks for. */
PUBLIC DAT_RETURN dapl_extensions(DAT_HANDLE h, DAT_EXTENDED_OP op, va_list args);

#endif
