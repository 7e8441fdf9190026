/* Loads the Go core at first use, and guards the way into it. */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "front.h"

static char folder[PATH_MAX], core_file[PATH_MAX];
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t reviving = PTHREAD_MUTEX_INITIALIZER;
static void *library;
static const struct darter_core *core;
static char failure[2 * PATH_MAX];

static __thread enum { STRANGER, OUTSIDE, INSIDE } thread_state;

/* The path may be relative, so this can't wait until the program has changed its directory. */
__attribute__((constructor)) static void find_folder(void)
{
	Dl_info self;

	if (dladdr(folder, &self) && realpath(self.dli_fname, folder))
		*strrchr(folder, '/') = '\0';
	else
		folder[0] = '\0';
}

void *front_open_sibling(const char *file)
{
	char path[PATH_MAX];

	if (folder[0] && snprintf(path, sizeof(path), "%s/%s", folder, file) < (int)sizeof(path) && access(path, F_OK) == 0)
		file = path;
	return dlopen(file, RTLD_NOW | RTLD_LOCAL);
}

static void *open_core(void)
{
	return front_open_sibling(DARTER_CORE_FILE);
}

static bool accept_core(void *opened)
{
	const struct darter_core *found = opened ? dlsym(opened, "darter_core") : NULL;

	if (!found) {
		snprintf(failure, sizeof(failure), "%s; it belongs in %s, where make capi puts it", dlerror(), folder);
	} else if (found->version != DARTER_CORE_VERSION) {
		snprintf(failure, sizeof(failure), "%s has version %d, but the library in %s needs %d; install them together",
			DARTER_CORE_FILE, found->version, folder, DARTER_CORE_VERSION);
	} else {
		library = opened;
		core = found;
	}
	return found && core == found;
}

/* Another thread may have had the lock, and another core has never met this one. */
static void enter_child(void)
{
	reviving = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	if (thread_state == OUTSIDE)
		thread_state = STRANGER;
}

static void load(void)
{
	/* A front from another folder may have been first. */
	void *opened = dlopen(DARTER_CORE_FILE, RTLD_NOW | RTLD_NOLOAD);
	Dl_info loaded;

	if (!accept_core(opened ? opened : signals_guard_load(open_core)))
		return;
	if (!dladdr(core, &loaded) || !realpath(loaded.dli_fname, core_file))
		core_file[0] = '\0';
	pthread_atfork(NULL, NULL, enter_child);
}

const void *core_find(const char *symbol)
{
	const void *found;

	pthread_once(&once, load);
	if (!core) {
		front_say("%s", failure);
		return NULL;
	}
	found = dlsym(library, symbol);
	if (!found)
		front_say("%s; install Darter's libraries together", dlerror());
	return found;
}

static void *open_core_copy(void)
{
	return front_open_copy(core_file);
}

bool core_revive(void)
{
	void *copy;
	bool alive;

	pthread_once(&once, load);
	pthread_mutex_lock(&reviving);
	alive = !core || !core->forked || ((copy = signals_guard_load(open_core_copy)) && accept_core(copy));
	pthread_mutex_unlock(&reviving);
	if (!alive)
		front_say("this process was forked from one that had already used Darter, and can't start afresh; fork before the first call, or exec");
	return alive;
}

/* It may run in a signal handler, and speaks once in each process, since a program may poll. */
static bool refuse(const char *message)
{
	static pid_t told;
	pid_t self = getpid();

	if (__atomic_exchange_n(&told, self, __ATOMIC_RELAXED) != self) {
		ssize_t written = write(STDERR_FILENO, message, strlen(message));

		(void)written;
	}
	return false;
}

bool core_usable(void)
{
	return !core->forked && thread_state != INSIDE;
}

bool core_enter(enum core_path path)
{
	if (core->forked)
		return refuse("darter: this process was forked from one that had already used Darter, and can't use it; "
			      "fork before the first call, or exec\n");
	if (thread_state == INSIDE)
		return refuse("darter: a signal handler called the library in the middle of another call; "
			      "set a flag in the handler, and call after it has returned\n");
	if (thread_state == STRANGER)
		signals_adopt_thread(core->adopt_thread);
	thread_state = INSIDE;
	if (path == CORE_CONTROL)
		signals_repair();
	return true;
}

void core_leave(void)
{
	thread_state = OUTSIDE;
}
