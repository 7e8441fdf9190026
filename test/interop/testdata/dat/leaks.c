/* What the libraries hold after much use. */
#include <dirent.h>
#include <malloc.h>

#include "suite.h"

struct holdings {
	long descriptors, threads, mappings, c_heap, resident;
};

static long count_files(const char *path)
{
	DIR *folder = opendir(path);
	long n = 0;

	while (readdir(folder))
		n++;
	closedir(folder);
	return n;
}

static struct holdings census(void)
{
	struct holdings now = {count_files("/proc/self/fd"), count_files("/proc/self/task"), 0, 0, 0};
	FILE *file = fopen("/proc/self/maps", "r");

	for (int c; (c = getc(file)) != EOF;)
		now.mappings += c == '\n';
	file = freopen("/proc/self/statm", "r", file);
	CHECK(fscanf(file, "%*d %ld", &now.resident) == 1);
	fclose(file);
	now.resident *= getpagesize();
	now.c_heap = mallinfo2().uordblks;
	return now;
}

/* Each is on a thread of its own, which has stacks to give back. Every other one ends abruptly. */
static void *round_trip(void *number)
{
	static struct end a, b;
	DAT_EP_PARAM param;
	DAT_CNO_HANDLE cno;
	DAT_FD bell;

	open_end(&a);
	open_end(&b);
	join(&a, a.ep, &b, b.ep);
	pass_number(&a, &b, (long)number);
	OK(dat_ep_query(a.ep, DAT_EP_FIELD_ALL, &param));
	if ((long)number % 2 == 0) {
		part(&a, &b);
		close_end(&a);
		close_end(&b);
		return NULL;
	}
	if (has_all_calls())
		OK(dat_cno_fd_create(a.ia, &bell, &cno));
	OK(dat_ia_close(a.ia, DAT_CLOSE_ABRUPT_FLAG));
	OK(dat_ia_close(b.ia, DAT_CLOSE_ABRUPT_FLAG));
	return NULL;
}

static void run(long rounds)
{
	for (long i = 0; i < rounds; i++) {
		pthread_t thread;

		CHECK(pthread_create(&thread, NULL, round_trip, (void *)i) == 0 && pthread_join(thread, NULL) == 0);
	}
}

/* Rounds of open, connect and close. Its argument is their number. */
void test_leaks(void)
{
	/* Go may start a few more threads, each with a little of C's heap and a few mappings. */
	const long rounds = atol(arguments[0]), spare_threads = 16;
	struct holdings before, after;
	long threads;

	run(50);
	before = census();
	run(rounds);
	after = census();
	threads = after.threads - before.threads;
	printf("after %ld rounds: %+ld descriptors, %+ld threads, %+ld mappings, %+ld bytes of C's heap, %+ld KiB resident\n", rounds,
		after.descriptors - before.descriptors, threads, after.mappings - before.mappings, after.c_heap - before.c_heap,
		(after.resident - before.resident) >> 10);
	CHECK(after.descriptors == before.descriptors && threads <= spare_threads);
	CHECK(after.mappings - before.mappings <= 8 * spare_threads);
	CHECK(after.c_heap - before.c_heap <= 4096 * (threads + 3));
	CHECK(after.resident - before.resident <= 16 << 20);
}

static void use_data_path(struct end *a, struct end *b, long rounds)
{
	DAT_LMR_TRIPLET many[] = {*LOCAL(a, 0, 1), *LOCAL(a, 1, 1), *LOCAL(a, 2, 1)};
	DAT_EVENT event;
	DAT_COUNT more;

	for (long i = 0; i < rounds; i++) {
		pass_number(a, b, i);
		OK(dat_ep_post_rdma_write(a->ep, 3, many, COOKIE(1), REMOTE(b, b->remote_key, 0, 3), DAT_COMPLETION_SUPPRESS_FLAG));
		OK(dat_ep_post_rdma_read(a->ep, 1, LOCAL(a, 8, 3), COOKIE(2), REMOTE(b, b->remote_key, 0, 3), 0));
		while (dat_evd_dequeue(b->transfers, &event) == DAT_QUEUE_EMPTY && dat_evd_dequeue(a->transfers, &event) != DAT_SUCCESS)
			continue;
		CHECK(DTO(event).user_cookie.as_64 == 2 && DTO(event).status == DAT_DTO_SUCCESS);
		FAILS(dat_evd_wait(a->connections, 0, 1, &event, &more), DAT_TIMEOUT_EXPIRED, 0);
	}
}

/* It marks a stretch of the data path, in which a trace of Go's collector should show next to nothing. */
void test_garbage(void)
{
	static struct end a, b;

	open_end(&a);
	open_end(&b);
	join(&a, a.ep, &b, b.ep);
	use_data_path(&a, &b, 1000);
	puts("from here");
	use_data_path(&a, &b, 100000);
	puts("to here");
}
