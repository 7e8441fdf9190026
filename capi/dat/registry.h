/* What the parts of libdat2 and libdat share. They are compiled once for each version. */
#ifndef DARTER_DAT_REGISTRY_H
#define DARTER_DAT_REGISTRY_H

#include <dat_registry.h>

#include "../front/front.h"
#include "status.h"

/* Whether a handle is that of an open adapter. Another provider's may be freed memory by now. */
bool registry_is_open(DAT_IA_HANDLE ia);
/* Whether a table is a provider's, and not just the first word of something that was taken for a handle. */
bool registry_knows(const DAT_PROVIDER *table);

#if DAT_VERSION_MAJOR >= 2
/* The extensions that open an adapter by its name, and close it. */
DAT_RETURN registry_open_extension(DAT_EXTENDED_OP op, va_list args);
DAT_RETURN registry_close_extension(DAT_IA_HANDLE ia, DAT_EXTENDED_OP op, va_list args);
#endif

#endif
