// idle_loop send|recv BATCH ROUNDS is the C side of BenchmarkIdle, which describes a round. It
// prints the median nanoseconds of a round's posts, and of its polls.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <infiniband/verbs.h>

enum { ROUND = 512, MAX_BATCH = 64 };

static void require(int condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "idle_loop: %s\n", what);
		exit(1);
	}
}

static long now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000 + t.tv_nsec;
}

static int ascending(const void *a, const void *b) { return (*(long *)a > *(long *)b) - (*(long *)a < *(long *)b); }

static long median(long *times, int n)
{
	qsort(times, n, sizeof *times, ascending);
	return times[n / 2];
}

int main(int argc, char **argv)
{
	require(argc == 4, "usage: idle_loop send|recv BATCH ROUNDS");
	int sending = !strcmp(argv[1], "send"), batch = atoi(argv[2]), rounds = atoi(argv[3]);
	require(batch > 0 && batch <= MAX_BATCH && ROUND % batch == 0 && rounds > 0, "a bad batch or number of rounds");

	static char payload[8];
	struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_mr *mr = ibv_reg_mr_iova2(pd, payload, sizeof payload, (uintptr_t)payload, IBV_ACCESS_LOCAL_WRITE);
	struct ibv_cq *cq = ibv_create_cq(context, 2 * ROUND, NULL, NULL, 0);
	struct ibv_qp *qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC});

	struct ibv_sge piece = {(uintptr_t)payload, sizeof payload, mr->lkey};
	struct ibv_send_wr sends[MAX_BATCH], *bad_send;
	struct ibv_recv_wr receives[MAX_BATCH], *bad_receive;
	struct ibv_wc completions[MAX_BATCH];
	for (int i = 0; i < batch; i++) {
		int last = i == batch - 1;
		sends[i] = (struct ibv_send_wr){i, last ? NULL : &sends[i + 1], &piece, 1, IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
		receives[i] = (struct ibv_recv_wr){i, last ? NULL : &receives[i + 1], &piece, 1};
	}

	long *posts = calloc(rounds, sizeof *posts), *polls = calloc(rounds, sizeof *polls);
	for (int round = 0; round < rounds; round++) {
		long start = now();
		for (int done = 0; done < ROUND; done += batch)
			require(!(sending ? ibv_post_send(qp, sends, &bad_send) : ibv_post_recv(qp, receives, &bad_receive)), "a post failed");
		long posted = now();
		for (int done = 0; done < ROUND; done += batch)
			require(ibv_poll_cq(cq, batch, completions) == batch && !completions[batch - 1].status, "a poll failed");
		posts[round] = posted - start, polls[round] = now() - posted;
	}
	printf("medians %ld %ld\n", median(posts, rounds), median(polls, rounds));
}
