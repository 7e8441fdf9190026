//go:build cgo && linux && rdmacore

/* The table through which the front calls Go. */
#include "_cgo_export.h"

#define ENTRY(name, parameters) .name = uverbs_##name,
const struct darter_verbs_calls darter_verbs_calls = {VERBS_CALLS(ENTRY)};
