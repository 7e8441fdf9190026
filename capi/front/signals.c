/*
 * Keeps the program's signal handlers working.
 *
 * A handler without SA_ONSTACK runs on whatever stack it interrupts, and a goroutine's may have only
 * a few hundred bytes left. A provider can't intercept sigaction, and masking signals around each call
 * would cost more than a transfer. So instead:
 *
 *  - Go's own threads block the program's signals. They inherit that from the thread that loads the core.
 *  - The program's threads enter Go on stacks with room for a handler. The core's adopt_thread sees to that.
 *  - Go unblocks a few signals on all its threads. Their handlers get SA_ONSTACK at every control call.
 */
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "front.h"

/* As it starts, Go gives SA_ONSTACK to every handler. Its own alternate stacks have only 32 KiB. */
enum { ALTERNATE_STACK = 256 << 10 };

static pthread_key_t stack_key;
static bool have_stack_key;

static void block_all(sigset_t *previous)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, previous);
}

void *signals_guard_load(void *(*load)(void))
{
	struct sigaction urgent, broken_pipe;
	sigset_t mask;
	void *library;

	sigaction(SIGURG, NULL, &urgent);
	sigaction(SIGPIPE, NULL, &broken_pipe);
	block_all(&mask);
	library = load();
	/* Go would swallow the first, though the core is built not to use it. Children must inherit the second. */
	sigaction(SIGURG, &urgent, NULL);
	if (broken_pipe.sa_handler == SIG_IGN)
		sigaction(SIGPIPE, &broken_pipe, NULL);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	return library;
}

static void free_stack(void *mapping)
{
	stack_t current, off = {.ss_flags = SS_DISABLE};

	if (sigaltstack(NULL, &current) == 0 && current.ss_sp == (char *)mapping + getpagesize())
		sigaltstack(&off, NULL);
	munmap(mapping, getpagesize() + ALTERNATE_STACK);
}

static void make_stack_key(void)
{
	have_stack_key = pthread_key_create(&stack_key, free_stack) == 0;
}

/* If this fails, Go supplies its small one. */
static void provide_stack(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	size_t guard = getpagesize();
	stack_t stack;
	char *mapping;

	pthread_once(&once, make_stack_key);
	if (!have_stack_key || sigaltstack(NULL, &stack) != 0 || !(stack.ss_flags & SS_DISABLE))
		return;
	mapping = mmap(NULL, guard + ALTERNATE_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (mapping == MAP_FAILED)
		return;
	stack = (stack_t){.ss_sp = mapping + guard, .ss_size = ALTERNATE_STACK};
	if (mprotect(mapping, guard, PROT_NONE) != 0 || sigaltstack(&stack, NULL) != 0 || pthread_setspecific(stack_key, mapping) != 0)
		free_stack(mapping);
}

void signals_adopt_thread(void (*adopt)(void))
{
	sigset_t mask;

	block_all(&mask);
	provide_stack();
	adopt();
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static void move_to_alternate_stack(int number)
{
	struct sigaction seen, replaced;

	if (sigaction(number, NULL, &seen) != 0 || seen.sa_handler == SIG_DFL || seen.sa_handler == SIG_IGN || seen.sa_flags & SA_ONSTACK)
		return;
	seen.sa_flags |= SA_ONSTACK;
	/* Another thread may have installed a handler meanwhile. */
	if (sigaction(number, &seen, &replaced) == 0 && replaced.sa_handler != seen.sa_handler)
		sigaction(number, &replaced, NULL);
}

/* Go also unblocks the signals of faults, but those go to the thread that caused them. */
bool signals_reach_go(int number)
{
	return number == SIGCHLD || number == SIGPROF || number == SIGRTMIN;
}

void signals_repair(void)
{
	move_to_alternate_stack(SIGCHLD);
	move_to_alternate_stack(SIGPROF);
	move_to_alternate_stack(SIGRTMIN);
}
