/* What lets an empty poll stay in C: signs from the core, by which to tell that it may have news. Both sides compile this file. */
#ifndef DARTER_VERBS_LOOKOUT_H
#define DARTER_VERBS_LOOKOUT_H

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

enum { DARTER_SIGN_WORDS = 512, DARTER_SIGN_SOCKETS = 16 };

enum darter_signs_state { DARTER_SIGNS_VOID, DARTER_SIGNS_COMING, DARTER_SIGNS_VALID };

/*
 * A thread counts itself among the watchers, and then reads the state. The core changes the state, and then waits
 * until there are no watchers. Only then does it change the signs, or free what they point at.
 */
struct darter_lookout {
	uint32_t watchers, state;
	uint32_t word_count, socket_count;
	/* In nanoseconds of CLOCK_MONOTONIC, or zero. */
	int64_t deadline;
	struct pollfd sockets[DARTER_SIGN_SOCKETS];
	struct darter_sign {
		uintptr_t word;
		uint32_t value; /* while there is no news */
	} words[DARTER_SIGN_WORDS];
};

/* Reports whether a poll would surely find nothing. The caller is between core_enter and core_leave. */
bool lookout_calm(struct darter_lookout *lookout);

/* Follows every poll. A thread that keeps finding nothing gives way to others, which may be the ones that it waits for. */
void lookout_note(const struct darter_lookout *lookout, bool found);

#endif
