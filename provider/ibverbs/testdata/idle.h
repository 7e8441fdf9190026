// The idle device is an adapter that moves no bytes. It stands in for libibverbs and librdmacm, to
// measure what a caller adds to a post and a poll, and to be what the kernel's software devices can't.
//
// A test controls it through the folder that DARTER_TEST_IDLE names:
//
//	NAME     a setting, as one number; the slow calls read it each time
//	events   a FIFO, in which each byte is the type of an asynchronous event of port 1
//	journal  a line for each call that is given attributes
#include <infiniband/verbs.h>

long idle_setting(const char *name, long preset);
void idle_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
