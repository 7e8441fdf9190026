/* Several threads at once on one queue pair and one completion queue, while they also make and end objects. */
#include <pthread.h>
#include <sched.h>

#include "suite.h"

enum { THREADS = 4, EACH = 2000 };

static struct end a, b;
static long completed;

static void reap(void)
{
	struct ibv_wc wc[8];
	int n = ibv_poll_cq(a.sends, 8, wc);

	CHECK(n >= 0);
	for (int i = 0; i < n; i++)
		EQUAL(wc[i].status, IBV_WC_SUCCESS);
	if (__atomic_add_fetch(&completed, n, __ATOMIC_RELAXED) < THREADS * EACH && n == 0)
		sched_yield();
}

static void *add(void *place)
{
	struct ibv_qp_init_attr init = usual_qp(&a, IBV_QPT_RC);
	int error;

	for (int i = 0; i < EACH; i++) {
		while ((error = post(&a, REQUEST(i, ATOMIC_FETCH_AND_ADD, PIECE(&a, 8 * (long)place, 8), .wr.atomic = {(uintptr_t)b.bytes, 1, 0, b.mr->rkey})))) {
			EQUAL(error, ENOMEM);
			reap();
		}
		if (i % 100 == 0)
			OK(ibv_dereg_mr(ibv_reg_mr(a.pd, a.bytes, 1, 0)) | ibv_destroy_qp(ibv_create_qp(a.pd, &init)));
	}
	while (__atomic_load_n(&completed, __ATOMIC_RELAXED) < THREADS * EACH)
		reap();
	return NULL;
}

void test_threads(void)
{
	pthread_t threads[THREADS];

	open_pair(&a, &b);
	for (long i = 0; i < THREADS; i++)
		OK(pthread_create(&threads[i], NULL, add, (void *)i));
	for (int i = 0; i < THREADS; i++)
		OK(pthread_join(threads[i], NULL));
	CHECK(*(uint64_t *)b.bytes == THREADS * EACH && completed == THREADS * EACH);
	close_pair(&a, &b);
}
