/* What every front needs of the Go core. Both sides compile this file. */
#ifndef DARTER_CORE_H
#define DARTER_CORE_H

#include <signal.h>

#define DARTER_CORE_FILE "libdarter-core.so"

/* Raise it at any change to this structure, or to a front's table of calls. */
#define DARTER_CORE_VERSION 1

/* The core exports one, as darter_core. */
struct darter_core {
	int version;
	/* Set in a child of the process that loaded the core: none of Go's threads exist there. */
	volatile sig_atomic_t forked;
	/* Readies the calling thread for signals that interrupt Go. */
	void (*adopt_thread)(void);
};

#endif
