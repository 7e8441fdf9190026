/* The library's part in the life of the process: forks, late signal handlers, and the exit. */
#include <dlfcn.h>

#include "library.h"

const struct darter_verbs_calls *verbs_core;
unsigned verbs_generation;
static bool parent_had_core;

static void enter_child(void)
{
	if (verbs_core) {
		verbs_core = NULL;
		verbs_generation++;
		parent_had_core = true;
	}
}

int refuse_without_core(void)
{
	if (__atomic_exchange_n(&parent_had_core, false, __ATOMIC_RELAXED))
		front_say("this process was forked, and can't use its parent's contexts; open the device again, or exec");
	return EINVAL;
}

/* No device reaches memory behind the kernel's back, so a fork needs no precaution. */
PUBLIC int ibv_fork_init(void)
{
	return 0;
}

PUBLIC enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return IBV_FORK_UNNEEDED;
}

PUBLIC int ibv_dontfork_range(void *base, size_t size)
{
	(void)base, (void)size;
	return 0;
}

PUBLIC int ibv_dofork_range(void *base, size_t size)
{
	(void)base, (void)size;
	return 0;
}

/*
 * Some handlers can run on Go's threads, and need SA_ONSTACK; see front/signals.c. A program may install one after
 * its last control call, so these two add the flag on the way to the C library.
 */
static __typeof__(sigaction) *next_sigaction;
static __typeof__(signal) *next_signal;

/* Another library's constructor may need them before this has run. A handler, which mustn't call dlsym, finds them set. */
__attribute__((constructor)) static void find_next(void)
{
	next_sigaction = dlsym(RTLD_NEXT, "sigaction");
	next_signal = dlsym(RTLD_NEXT, "signal");
}

PUBLIC int sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
	struct sigaction repaired;

	if (!next_sigaction)
		find_next();
	if (action && verbs_core && signals_reach_go(number)) {
		repaired = *action;
		repaired.sa_flags |= SA_ONSTACK;
		action = &repaired;
	}
	return next_sigaction(number, action, previous);
}

PUBLIC sighandler_t signal(int number, sighandler_t handler)
{
	struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, previous;

	if (!next_signal)
		find_next();
	if (!verbs_core || !signals_reach_go(number) || handler == SIG_ERR)
		return next_signal(number, handler);
	return sigaction(number, &action, &previous) == 0 ? previous.sa_handler : SIG_ERR;
}

/* AddressSanitizer ends a program if any library is loaded before its own. This one hides nothing from it. */
PUBLIC const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

/* An adapter goes on for a moment after its program has ended, and its peers rely on that. */
static void finish(int status, void *unused)
{
	(void)status, (void)unused;
	if (verbs_core && core_usable())
		(void)CALL(DATA, finish());
}

/* Other libraries' destructors may still use their queue pairs. A destructor of this one's would come before them, as would atexit. */
__attribute__((constructor)) static void watch_process(void)
{
	pthread_atfork(NULL, NULL, enter_child);
	on_exit(finish, NULL);
}
