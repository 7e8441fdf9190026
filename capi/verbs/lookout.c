/* Watching the core's signs, and waiting politely. */
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "lookout.h"

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static bool words_calm(const struct darter_lookout *lookout)
{
	for (const struct darter_sign *sign = lookout->words; sign < lookout->words + lookout->word_count; sign++)
		if (__atomic_load_n((const uint32_t *)sign->word, __ATOMIC_ACQUIRE) != sign->value)
			return false;
	return true;
}

static bool sockets_calm(const struct darter_lookout *lookout)
{
	struct pollfd sockets[DARTER_SIGN_SOCKETS];
	struct timespec at_once = {0};

	memcpy(sockets, lookout->sockets, lookout->socket_count * sizeof(*sockets));
	/* In libc's poll the thread could be cancelled, and would stay a watcher for ever. */
	return syscall(SYS_ppoll, sockets, (nfds_t)lookout->socket_count, &at_once, NULL, 0) == 0;
}

bool lookout_calm(struct darter_lookout *lookout)
{
	bool calm;

	if (__atomic_load_n(&lookout->state, __ATOMIC_RELAXED) != DARTER_SIGNS_VALID)
		return false;
	__atomic_add_fetch(&lookout->watchers, 1, __ATOMIC_SEQ_CST);
	calm = __atomic_load_n(&lookout->state, __ATOMIC_SEQ_CST) == DARTER_SIGNS_VALID && words_calm(lookout) &&
		(!lookout->deadline || now() < lookout->deadline) && (!lookout->socket_count || sockets_calm(lookout));
	__atomic_sub_fetch(&lookout->watchers, 1, __ATOMIC_RELEASE);
	return calm;
}

/* The policy, and its figures, are those of giveWay in internal/soft/progress. */
enum {
	SHORT_YIELD = 3000, /* ns; a longer one has let another thread run */
	LONG_YIELD = 500000, /* a longer one has gone to a thread that computes */
	YIELD_PAUSE = 200000000,
	/* In polls that look only at memory, which make about 20 µs. */
	PATIENCE = 512,
	PATIENCE_ON_SHARED_CORE = 8,
	COST_OF_SOCKETS = 8,
};

static __thread struct {
	unsigned misses;
	bool core_shared;
	int64_t no_yield_until;
} habit;

static void give_way(void)
{
	int64_t start = now(), took;

	if (start < habit.no_yield_until)
		return;
	sched_yield();
	took = now() - start;
	if (took > LONG_YIELD)
		habit.no_yield_until = start + took + YIELD_PAUSE;
	habit.core_shared = took > SHORT_YIELD && took <= LONG_YIELD;
}

/* It leaves the peer time to finish its stores, before the line is pulled away again. */
static void relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

void lookout_note(const struct darter_lookout *lookout, bool found)
{
	if (found) {
		habit.misses = 0;
		return;
	}
	habit.misses += __atomic_load_n(&lookout->socket_count, __ATOMIC_RELAXED) ? COST_OF_SOCKETS : 1;
	if (habit.misses < (habit.core_shared ? PATIENCE_ON_SHARED_CORE : PATIENCE)) {
		relax();
		return;
	}
	habit.misses = 0;
	give_way();
}
