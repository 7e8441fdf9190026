/* What the files of libdarter-verbs.so share. */
#ifndef DARTER_VERBS_LIBRARY_H
#define DARTER_VERBS_LIBRARY_H

#include <errno.h>
#include <stdlib.h>

#include "../front/front.h"
#include "binding.h"

#define CONTAINER(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

/* A null object has a handle that the core refuses. */
#define HANDLE(object) ((object) ? (object)->handle : 0)

/* Every device has one port. */
enum { PORT = 1 };

/* It has the bit of a locally administered identifier, so no vendor will ever be given it. */
enum { VENDOR = 0x024474 };

struct darter_device {
	struct ibv_device ibv;
	/* Vendors' libraries look behind a device for a pointer that says that it is theirs. */
	void *not_a_vendors[16];
	enum darter_transport transport;
};

/* Whether an object that threads wait on has been destroyed, and by which. */
struct fate {
	bool destroyed;
	pthread_t destroyer;
};

struct darter_context {
	struct fate fate;
	darter_handle handle;
	struct verbs_context verbs;
};

static inline darter_handle context_handle(struct ibv_context *context)
{
	return context ? CONTAINER(context, struct darter_context, verbs.context)->handle : 0;
}

static inline enum darter_transport transport_of(struct ibv_device *device)
{
	return CONTAINER(device, struct darter_device, ibv)->transport;
}

/* It is null until a device has been opened, and again in a forked child. */
extern const struct darter_verbs_calls *verbs_core;
/* It counts the forks that have left a core behind. */
extern unsigned verbs_generation;

/* Returns EINVAL, for a call before any device has been opened. If that is in a forked child, it says what to do. */
int refuse_without_core(void);

/* Whether an object is the parent's, in a forked child that has opened a device of its own. */
static inline bool inherited(darter_handle handle)
{
	return verbs_core && (handle ^ verbs_generation << DARTER_HANDLE_BITS) >> DARTER_HANDLE_BITS;
}

/* The three ways in which the manual pages report an error. Each leaves errno alone for zero. */
static inline int as_number(int error)
{
	return error ? errno = error : 0;
}

static inline int as_minus_one(int error)
{
	return as_number(error) ? -1 : 0;
}

/* The object, which is from malloc or null, is freed after an error. */
static inline void *as_pointer(int error, void *object)
{
	if (!error)
		return object;
	free(object);
	errno = error;
	return NULL;
}

/* Gives what a call of the core returns; or EPERM in a signal handler that has interrupted one. */
#define CALL(path, call) \
	({ \
		int error_ = verbs_core ? EPERM : refuse_without_core(); \
\
		if (verbs_core && core_enter(CORE_##path)) { \
			error_ = verbs_core->call; \
			core_leave(); \
		} \
		error_; \
	})

/* events.c */

/* Returns a descriptor for an eventq.Queue of the core, or -1. */
int events_open(void);
/* Waits, as the descriptor's flags say, until its queue may have an event. Returns zero or an errno. */
int events_await(const struct fate *fate, int fd);
/*
 * Programs destroy a channel under the thread that reads it, which with an adapter then sleeps until a signal. So the first
 * closes such an object's descriptor, and frees it only some time later. A waiter returns what the second makes of its error,
 * which from the core is ESTALE.
 */
void events_bury(void *object, struct fate *fate, int fd);
int events_outcome(const struct fate *fate, int error);
/* Waits until the program has acknowledged so many events in *count. */
void events_settle(pthread_mutex_t *lock, pthread_cond_t *changed, const uint32_t *count, uint32_t due);
darter_handle channel_handle(struct ibv_comp_channel *channel);

/* These fill in their part of a new context. */
void query_install(struct verbs_context *verbs);
void memory_install(struct verbs_context *verbs);
void cq_install(struct verbs_context *verbs);
void srq_install(struct verbs_context *verbs);
void qp_install(struct verbs_context *verbs);
void post_install(struct verbs_context *verbs);
void poll_install(struct verbs_context *verbs);

/* poll.c readies its part of a queue before the core makes it, and lets go of that after the core has. */
int poll_prepare(struct darter_cq *cq);
void poll_release(struct darter_cq *cq);

#endif
