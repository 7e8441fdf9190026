/* Loads a second instance of a library. The loader knows a library by its name and by its file, so both must be new. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "front.h"

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 8U
#endif

/* The seal forbids only execve. Linux 6.3 to 6.5 can be set to insist on it, and those before don't know it. */
static int create_in_memory(void)
{
	int fd = memfd_create(DARTER_CORE_FILE, MFD_CLOEXEC | MFD_NOEXEC_SEAL);

	return fd < 0 && errno == EINVAL ? memfd_create(DARTER_CORE_FILE, MFD_CLOEXEC) : fd;
}

/* The kernel counts a copy in memory as a file, and would end the program with SIGXFSZ. */
static bool may_copy(const char *path)
{
	struct rlimit limit;
	struct stat file;

	if (stat(path, &file) != 0 || getrlimit(RLIMIT_FSIZE, &limit) != 0 || (rlim_t)file.st_size < limit.rlim_cur)
		return true;
	front_say("can't copy %s, whose %lld bytes reach the limit on a file's size; raise that with ulimit -f", path, (long long)file.st_size);
	return false;
}

/* Returns a file in memory with the content of another, or -1. */
static int copy_to_memory(const char *path)
{
	int from = open(path, O_RDONLY | O_CLOEXEC), to = from < 0 ? -1 : create_in_memory();
	ssize_t copied = -1;

	while (to >= 0 && (copied = sendfile(to, from, NULL, INT_MAX)) > 0)
		continue;
	if (copied < 0)
		front_say("can't copy %s: %s", path, strerror(errno));
	if (copied < 0 && to >= 0)
		close(to);
	if (from >= 0)
		close(from);
	return copied < 0 ? -1 : to;
}

void *front_open_copy(const char *path)
{
	/* Each copy's name has one more of the slashes, which change nothing. */
	static char folder[PATH_MAX / 2] = "/proc/self/fd";
	int fd = strlen(folder) + 1 < sizeof(folder) && may_copy(path) ? copy_to_memory(path) : -1;
	char name[PATH_MAX];
	void *library;

	if (fd < 0)
		return NULL;
	snprintf(name, sizeof(name), "%s%d", strcat(folder, "/"), fd);
	if (!(library = dlopen(name, RTLD_NOW | RTLD_LOCAL)))
		front_say("%s", dlerror());
	close(fd);
	return library;
}
