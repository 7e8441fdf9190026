/* There are no rsockets. Each call is defined all the same, since the real one would reach for the kernel's devices. */
#include <rdma/rsocket.h>

#include "cm.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define UNSUPPORTED(declaration) \
	PUBLIC declaration \
	{ \
		return as_minus_one(EOPNOTSUPP); \
	}

UNSUPPORTED(int rsocket(int domain, int type, int protocol))
UNSUPPORTED(int rbind(int fd, const struct sockaddr *addr, socklen_t length))
UNSUPPORTED(int rlisten(int fd, int backlog))
UNSUPPORTED(int raccept(int fd, struct sockaddr *addr, socklen_t *length))
UNSUPPORTED(int rconnect(int fd, const struct sockaddr *addr, socklen_t length))
UNSUPPORTED(int rshutdown(int fd, int how))
UNSUPPORTED(int rclose(int fd))
UNSUPPORTED(ssize_t rrecv(int fd, void *bytes, size_t size, int flags))
UNSUPPORTED(ssize_t rrecvfrom(int fd, void *bytes, size_t size, int flags, struct sockaddr *addr, socklen_t *length))
UNSUPPORTED(ssize_t rrecvmsg(int fd, struct msghdr *message, int flags))
UNSUPPORTED(ssize_t rsend(int fd, const void *bytes, size_t size, int flags))
UNSUPPORTED(ssize_t rsendto(int fd, const void *bytes, size_t size, int flags, const struct sockaddr *addr, socklen_t length))
UNSUPPORTED(ssize_t rsendmsg(int fd, const struct msghdr *message, int flags))
UNSUPPORTED(ssize_t rread(int fd, void *bytes, size_t size))
UNSUPPORTED(ssize_t rreadv(int fd, const struct iovec *pieces, int count))
UNSUPPORTED(ssize_t rwrite(int fd, const void *bytes, size_t size))
UNSUPPORTED(ssize_t rwritev(int fd, const struct iovec *pieces, int count))
UNSUPPORTED(int rgetpeername(int fd, struct sockaddr *addr, socklen_t *length))
UNSUPPORTED(int rgetsockname(int fd, struct sockaddr *addr, socklen_t *length))
UNSUPPORTED(int rsetsockopt(int fd, int level, int name, const void *value, socklen_t length))
UNSUPPORTED(int rgetsockopt(int fd, int level, int name, void *value, socklen_t *length))
UNSUPPORTED(int rfcntl(int fd, int command, ...))
UNSUPPORTED(off_t riomap(int fd, void *bytes, size_t size, int protection, int flags, off_t offset))
UNSUPPORTED(int riounmap(int fd, void *bytes, size_t size))
UNSUPPORTED(size_t riowrite(int fd, const void *bytes, size_t size, off_t offset, int flags))

/* These two also take ordinary descriptors, and so are of use to a program that has fallen back on those. */

PUBLIC int rpoll(struct pollfd *fds, nfds_t count, int timeout)
{
	return poll(fds, count, timeout);
}

PUBLIC int rselect(int count, fd_set *readable, fd_set *writable, fd_set *exceptional, struct timeval *timeout)
{
	return select(count, readable, writable, exceptional, timeout);
}
