/* What the C fronts share: loading the Go core, and the way into it. Each front links its own copy. */
#ifndef DARTER_FRONT_H
#define DARTER_FRONT_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

#include "core.h"

#define PUBLIC __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Writes a line on standard error, with control characters escaped. */
void front_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Opens a library in this one's folder, or else wherever the system finds it. Fails as dlopen does. */
void *front_open_sibling(const char *file);

/* Returns a symbol of the core, which it loads if need be; or says why not, and returns null. */
const void *core_find(const char *symbol);

/*
 * In a forked child, the core that the parent had loaded is dead. This loads another, with no objects, for core_find to
 * use from then on; or says why not, and returns false. Elsewhere it does nothing.
 */
bool core_revive(void);

enum core_path {
	CORE_DATA,    /* makes no system call */
	CORE_CONTROL, /* also looks for new signal handlers */
};

/*
 * Every call into a core that has been found lies between these two. The first refuses, and says
 * why, in a forked child and in a signal handler that has interrupted such a call.
 */
bool core_enter(enum core_path path);
void core_leave(void);
/* Reports, in silence, whether core_enter would agree. */
bool core_usable(void);

/* Reports whether a signal's handler may run on one of Go's threads. */
bool signals_reach_go(int number);

/* For loader.c; see copy.c and signals.c. */
void *front_open_copy(const char *path);
void *signals_guard_load(void *(*load)(void));
void signals_adopt_thread(void (*adopt)(void));
void signals_repair(void);

#endif
