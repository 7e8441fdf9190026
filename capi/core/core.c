//go:build cgo && linux

/* What the core offers to every front. */
#include <pthread.h>

#include "../front/core.h"
#include "_cgo_export.h"

struct darter_core darter_core = {.version = DARTER_CORE_VERSION, .adopt_thread = adoptThread};

static void note_fork(void)
{
	darter_core.forked = 1;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, note_fork);
}
