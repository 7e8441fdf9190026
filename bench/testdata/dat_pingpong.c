/*
 * The time of an 8-byte message between two processes, through DAT's C library.
 *
 *	dat_pingpong [ENTRY [ROUNDS]]
 *
 * Both ends poll dat_evd_dequeue, and check each message. The result is the median of batches of
 * round trips, halved.
 */
#include <dat2/udat.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { BATCH = 100, WARM_UP = 100, RECEIVES = 8, PATIENCE = 10000000 };

static DAT_IA_HANDLE ia;
static DAT_EVD_HANDLE control, transfers;
static DAT_EP_HANDLE ep;
static DAT_LMR_CONTEXT key;
static uint64_t words[RECEIVES + 1]; /* the last is for sending */

#define OK(call) check(#call, call)

static void give_up(const char *what, const char *type, const char *subtype)
{
	fprintf(stderr, "dat_pingpong: %s: %s %s\n", what, type, subtype);
	exit(1);
}

static void check(const char *call, DAT_RETURN status)
{
	const char *type, *subtype;

	if (status != DAT_SUCCESS) {
		dat_strerror(status, &type, &subtype);
		give_up(call, type, subtype);
	}
}

static DAT_LMR_TRIPLET word(unsigned i)
{
	return (DAT_LMR_TRIPLET){.virtual_address = (uintptr_t)&words[i], .segment_length = sizeof(words[i]), .lmr_context = key};
}

static void post_receive(unsigned i)
{
	DAT_LMR_TRIPLET local = word(i);

	OK(dat_ep_post_recv(ep, 1, &local, (DAT_DTO_COOKIE){.as_64 = i}, DAT_COMPLETION_DEFAULT_FLAG));
}

static void send_number(uint64_t number)
{
	DAT_LMR_TRIPLET local = word(RECEIVES);

	words[RECEIVES] = number;
	OK(dat_ep_post_send(ep, 1, &local, (DAT_DTO_COOKIE){0}, DAT_COMPLETION_SUPPRESS_FLAG));
}

static void receive_number(uint64_t number)
{
	DAT_EVENT event;
	DAT_RETURN status;

	do
		status = dat_evd_dequeue(transfers, &event);
	while (DAT_GET_TYPE(status) == DAT_QUEUE_EMPTY);
	check("dat_evd_dequeue", status);
	if (event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS || words[number % RECEIVES] != number)
		give_up("a message", "failed, or is wrong", "");
}

static void open_adapter(char *entry)
{
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	DAT_PZ_HANDLE pz;
	DAT_LMR_HANDLE lmr;

	OK(dat_ia_open(entry, 8, &async, &ia));
	OK(dat_pz_create(ia, &pz));
	OK(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &control));
	OK(dat_evd_create(ia, 256, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &transfers));
	OK(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = words}, sizeof(words), pz,
		DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG, DAT_VA_TYPE_VA, &lmr, &key, NULL, NULL, NULL));
	OK(dat_ep_create(ia, pz, transfers, transfers, control, NULL, &ep));
	for (unsigned i = 0; i < RECEIVES; i++)
		post_receive(i);
}

static DAT_EVENT await(DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	DAT_COUNT more;

	OK(dat_evd_wait(control, PATIENCE, 1, &event, &more));
	if (event.event_number != number)
		give_up("the connection", "has failed", "");
	return event;
}

/* Each end posts a receive again after its send, while the message is under way. */
static void echo(int parent, uint64_t rounds)
{
	DAT_CONN_QUAL qualifier;
	DAT_PSP_HANDLE psp;

	OK(dat_psp_create_any(ia, &qualifier, control, DAT_PSP_CONSUMER_FLAG, &psp));
	if (write(parent, &qualifier, sizeof(qualifier)) != sizeof(qualifier))
		give_up("the other end", "is gone", "");
	OK(dat_cr_accept(await(DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data.cr_handle, ep, 0, NULL));
	await(DAT_CONNECTION_EVENT_ESTABLISHED);
	for (uint64_t i = 0; i < rounds; i++) {
		receive_number(i);
		send_number(i);
		post_receive(i % RECEIVES);
	}
	await(DAT_CONNECTION_EVENT_DISCONNECTED);
}

static double nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

static void measure(int child, double *times, long batches)
{
	struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	DAT_CONN_QUAL qualifier;
	uint64_t i = 0;

	if (read(child, &qualifier, sizeof(qualifier)) != sizeof(qualifier))
		give_up("the other end", "is gone", "");
	OK(dat_ep_connect(ep, (DAT_IA_ADDRESS_PTR)&loopback, qualifier, PATIENCE, 0, NULL, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	await(DAT_CONNECTION_EVENT_ESTABLISHED);
	for (long batch = 0; batch < batches; batch++) {
		double start = nanoseconds();

		for (int j = 0; j < BATCH; j++, i++) {
			send_number(i);
			if (i > 0)
				post_receive((i - 1) % RECEIVES);
			receive_number(i);
		}
		times[batch] = (nanoseconds() - start) / (2 * BATCH);
	}
	OK(dat_ep_disconnect(ep, DAT_CLOSE_GRACEFUL_FLAG));
	await(DAT_CONNECTION_EVENT_DISCONNECTED);
}

static int ascending(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
	char *entry = argc > 1 ? argv[1] : "darter-shm";
	long timed = (argc > 2 ? atol(argv[2]) : 500000) / BATCH, warm_up = timed < WARM_UP ? timed : WARM_UP;
	double *times = timed > 0 ? calloc(warm_up + timed, sizeof(*times)) : NULL;
	int channel[2], status;
	pid_t child;

	if (!times || pipe(channel) != 0 || (child = fork()) < 0)
		give_up("usage", "dat_pingpong [ENTRY [ROUNDS]],", "with at least 100 rounds");
	close(channel[child == 0 ? 0 : 1]);
	if (child == 0)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	open_adapter(entry);
	if (child == 0)
		echo(channel[1], (warm_up + timed) * BATCH);
	else
		measure(channel[0], times, warm_up + timed);
	OK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
	if (child == 0)
		return 0;
	if (waitpid(child, &status, 0) != child || status != 0)
		give_up("the other end", "has failed", "");
	qsort(times + warm_up, timed, sizeof(*times), ascending);
	printf("%s: %.0f ns one way, the median of %ld batches of %d round trips\n", entry, times[warm_up + timed / 2], timed, BATCH);
	return 0;
}
