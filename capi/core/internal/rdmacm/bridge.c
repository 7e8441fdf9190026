//go:build cgo && linux && rdmacore

/* The table through which the front calls Go. */
#include "_cgo_export.h"

#define ENTRY(name, parameters) .name = rdmacm_##name,
const struct darter_cm_calls darter_cm_calls = {CM_CALLS(ENTRY)};
