/* Programs that wait without entering Go: by polling, and by watching their memory. */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "../../../../capi/verbs/binding.h"
#include "suite.h"

static struct darter_verbs_calls real;
static long entries;

static int count_entry(uint32_t cq, int room, struct ibv_wc *wc, int *taken)
{
	entries++;
	return real.poll_cq(cq, room, wc, taken);
}

/* Every way into Go is in this table. */
static void count_entries(void)
{
	struct darter_verbs_calls *table = dlsym(dlopen("libdarter-core.so", RTLD_LAZY | RTLD_NOLOAD), "darter_verbs_calls");

	CHECK(table);
	OK(mprotect((void *)((uintptr_t)&table->poll_cq & -(uintptr_t)getpagesize()), getpagesize(), PROT_READ | PROT_WRITE));
	real = *table;
	table->poll_cq = count_entry;
}

/* Leases and timers run out for a while after traffic. */
static void expect_polls_to_stay_out(struct end *end)
{
	for (int tries = 0; entries > 0; tries++) {
		CHECK(tries < 100);
		entries = 0;
		for (int i = 0; i < 50000; i++)
			CHECK(is_empty(end->sends) && is_empty(end->receives));
	}
}

static bool stop;

static void *poll_in_vain(void *cq)
{
	while (!__atomic_load_n(&stop, __ATOMIC_RELAXED))
		CHECK(is_empty(cq));
	return NULL;
}

void test_lookout(void)
{
	struct end a, b;
	pthread_t poller;

	open_pair(&a, &b);
	count_entries();
	for (long i = 0; i < 3; i++) {
		pass_number(&a, &b, i);
		CHECK(entries > 0);
		expect_polls_to_stay_out(&b);
	}

	/* Connections go, and their memory with them, under a thread that watches them. */
	OK(pthread_create(&poller, NULL, poll_in_vain, b.sends));
	for (long i = 0; i < 100; i++) {
		join(&a, &b);
		pass_number(&a, &b, i);
	}
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	OK(pthread_join(poller, NULL));
	close_pair(&a, &b);
}

struct introduction {
	struct address address;
	uintptr_t bytes;
	uint32_t key;
};

static void swap(int socket, struct introduction *mine)
{
	CHECK(write(socket, mine, sizeof(*mine)) == sizeof(*mine) && read(socket, mine, sizeof(*mine)) == sizeof(*mine));
}

static void watch(const char *bytes, int length, char value)
{
	/* A word that is written whole never shows a mixture. */
	if (length == sizeof(uint64_t))
		for (uint64_t seen = 0, tries = 0; (char)(seen >> 56) != value && tries < 100000; tries++) {
			seen = __atomic_load_n((const uint64_t *)bytes, __ATOMIC_ACQUIRE);
			CHECK(((char)seen == value) == ((char)(seen >> 56) == value));
		}
	for (time_t start = time(NULL); __atomic_load_n(&bytes[length - 1], __ATOMIC_ACQUIRE) != value; sched_yield())
		CHECK(time(NULL) - start < PATIENCE);
	for (int i = 0; i < length; i++)
		EQUAL(bytes[i], value);
}

/* Two processes write to each other by turns. The target makes no call until it has seen the last byte. */
void test_watcher(void)
{
	static const int lengths[] = {1, 2, 8, 9, 100, 4097, 8192, 8193, BUFFER / 2};
	struct introduction peer;
	struct end end;
	int sockets[2], status;
	pid_t child;

	OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
	child = fork();
	open_end(&end, IBV_QPT_RC);
	memset(end.bytes, 0, BUFFER);
	peer = (struct introduction){address_of(&end), (uintptr_t)end.bytes, end.mr->rkey};
	swap(sockets[child == 0], &peer);
	connect_with(&end, usual_attributes(&end, peer.address));
	swap(sockets[child == 0], &(struct introduction){0});
	for (int round = 1; round < 127; round++) {
		int length = lengths[round % (sizeof(lengths) / sizeof(*lengths))];

		if (child == 0)
			watch(end.bytes, length, round);
		memset(end.bytes + BUFFER / 2, round, length);
		OK(post(&end, REQUEST(round, RDMA_WRITE, PIECE(&end, BUFFER / 2, length), .wr.rdma = {peer.bytes, peer.key})));
		COMPLETES(end.sends, round);
		if (child != 0)
			watch(end.bytes, length, round);
	}
	swap(sockets[child == 0], &peer);
	close_end(&end);
	if (child == 0)
		exit(0);
	CHECK(waitpid(child, &status, 0) == child && status == 0);
}
