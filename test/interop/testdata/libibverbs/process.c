/* What the library must leave to the program: its signals, its children, its descriptors and its time. */
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "suite.h"

static int entries_in(const char *path)
{
	DIR *folder = opendir(path);
	int count = -2;

	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

/* The pure functions must agree with those that they hide. */
#define SAME(function, differs, last) \
	for (int i = -1; i <= (last); i++) \
		CHECK(!differs(function(i), ((__typeof__(&function))dlsym(debians, #function))(i)))
#define UNEQUAL(a, b) ((a) != (b))

/* Each fills one structure from another, and none is as large as these. */
static void same_copy(void *debians, const char *name)
{
	_Alignas(8) char from[512], ours[512] = "", theirs[512] = "";

	for (size_t i = 0; i < sizeof(from); i++)
		from[i] = i % 251 + 1;
	((void (*)(void *, void *))dlsym(RTLD_DEFAULT, name))(ours, from);
	((void (*)(void *, void *))dlsym(debians, name))(theirs, from);
	CHECK(memcmp(ours, theirs, sizeof(ours)) == 0);
}

int ibv_read_sysfs_file(const char *folder, const char *file, char *text, size_t size);

void test_listing(void)
{
	void *debians = dlopen("libibverbs.so.1", RTLD_NOW);
	struct ibv_device **list;
	char text[8];
	int count;

	OK(ibv_fork_init());
	CHECK(list = ibv_get_device_list(&count));
	for (int i = 0; i < count; i++) {
		CHECK(ibv_get_device_guid(list[i]) != ibv_get_device_guid(list[i + 1]));
		printf("%s ", ibv_get_device_name(list[i]));
	}
	ibv_free_device_list(list);
	SAME(ibv_node_type_str, strcmp, 30);
	SAME(ibv_port_state_str, strcmp, 30);
	SAME(ibv_event_type_str, strcmp, 30);
	SAME(ibv_wc_status_str, strcmp, 30);
	SAME(ibv_rate_to_mult, UNEQUAL, 30);
	SAME(ibv_rate_to_mbps, UNEQUAL, 30);
	SAME(mult_to_ibv_rate, UNEQUAL, 500);
	for (int rate = IBV_RATE_2_5_GBPS; rate <= IBV_RATE_1200_GBPS; rate++)
		EQUAL(mbps_to_ibv_rate(ibv_rate_to_mbps(rate)), rate);
	same_copy(debians, "ibv_copy_qp_attr_from_kern");
	same_copy(debians, "ibv_copy_path_rec_from_kern");
	same_copy(debians, "ibv_copy_path_rec_to_kern");
	CHECK(ibv_read_sysfs_file("/proc/sys", "kernel/ostype", text, sizeof(text)) == 5 && strcmp(text, "Linux") == 0);
	FAILS(ibv_read_sysfs_file("/proc/sys", "kernel/ostype", text, 5), EOVERFLOW);
	CHECK(!dlopen("libdarter-core.so", RTLD_NOW | RTLD_NOLOAD) && entries_in("/proc/self/task") == 1);
}

static volatile sig_atomic_t alarms, children;

/* It would wreck any goroutine's stack of the usual size. */
static void greedy_handler(int number)
{
	volatile char room[24 << 10];

	for (size_t i = 0; i < sizeof(room); i += 64)
		room[i] = number;
	if (number == SIGALRM)
		alarms++;
	else
		__atomic_add_fetch(&children, 1, __ATOMIC_RELAXED);
}

void test_signals(void)
{
	struct sigaction action;
	struct ibv_cq *cq;
	sigset_t blocked;
	struct end a, b;
	void *context;

	/* As in perftest, the handler comes last, and by plain signal. */
	open_pair(&a, &b);
	signal(SIGALRM, greedy_handler);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL));
	for (long i = 0; alarms < 500; i++)
		pass_number(&a, &b, i);

	/* One that asks for that ends a wait. */
	OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = greedy_handler}, NULL));
	FAILS(ibv_get_cq_event(a.channel, &cq, &context), EINTR);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));

	/* With this signal blocked here, its handler runs on Go's threads. */
	CHECK(signal(SIGCHLD, greedy_handler) == SIG_DFL && sigaction(SIGCHLD, NULL, &action) == 0);
	CHECK(action.sa_handler == greedy_handler && action.sa_flags & SA_ONSTACK && action.sa_flags & SA_RESTART);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGCHLD);
	OK(sigprocmask(SIG_BLOCK, &blocked, NULL));
	for (long i = 0; children < 50; i++) {
		OK(kill(getpid(), SIGCHLD));
		pass_number(&a, &b, i);
	}
	close_pair(&a, &b);
}

static void await_success(pid_t child)
{
	int status;

	CHECK(child > 0 && waitpid(child, &status, 0) == child);
	EQUAL(status, 0);
}

/* Each generation uses the device, and has children that do while its own connection lasts. */
static void live_and_fork(int generations)
{
	struct ibv_async_event event;
	struct end a, b, c;
	pid_t child;

	open_pair(&a, &b);
	pass_number(&a, &b, 1);
	usleep(10000);
	CHECK(is_empty(a.receives)); /* which leaves signs in memory that a child doesn't get */
	if (generations > 0 && (child = fork()) == 0) {
		GIVES(offer(&a, 1, NULL), EINVAL);
		open_end(&c, IBV_QPT_RC);
		GIVES(offer(&a, 1, NULL), EINVAL);
		GIVES(ibv_destroy_qp(a.qp), EINVAL);
		EQUAL(ibv_poll_cq(a.receives, 1, &(struct ibv_wc){0}), -EINVAL);
		FAILS(ibv_get_async_event(a.context, &event), EINVAL);
		live_and_fork(generations - 1);
		exit(0);
	}
	if (generations > 0)
		await_success(child);
	pass_number(&b, &a, 2);
	close_pair(&a, &b);
}

void test_fork(void)
{
	struct end a, b;
	char *script;
	pid_t child;

	/* The shell runs this program, and neither has a descriptor of the library's. */
	CHECK(asprintf(&script, "test $(ls /proc/self/fd | wc -l) = %d && '%s' transfers", entries_in("/proc/self/fd"), program_invocation_name) > 0);
	live_and_fork(2);
	open_pair(&a, &b);
	if ((child = fork()) == 0)
		exit(0);
	await_success(child);
	OK(system(script));
	pass_number(&a, &b, 1);
	close_pair(&a, &b);
}

static void connect_over(int socket, struct end *end)
{
	struct address address;
	char ready = 0;

	open_end(end, IBV_QPT_RC);
	address = address_of(end);
	/* One of the two lacks the standard port. Either its LID or this GID must do. */
	if (getenv("WITHOUT_LID")) {
		address.route.dlid = 0;
		OK(ibv_query_gid(end->context, PORT, 63, &address.route.grh.dgid));
	}
	CHECK(write(socket, &address, sizeof(address)) == sizeof(address) && read(socket, &address, sizeof(address)) == sizeof(address));
	connect_with(end, usual_attributes(end, address));
	OK(offer(end, 1, NULL) | offer(end, 2, NULL));
	CHECK(write(socket, &ready, 1) == 1 && read(socket, &ready, 1) == 1);
}

/* A peer exits as soon as it has its message, and destroys nothing. As with adapters, this end notices nothing. */
void test_departure(void)
{
	struct end end;
	int sockets[2];
	pid_t child;

	OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
	child = fork();
	connect_over(sockets[child == 0], &end);
	if (child == 0) {
		COMPLETES(end.receives, 1);
		exit(0);
	}
	OK(post(&end, &(struct ibv_send_wr){.wr_id = 3, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED}));
	await_success(child);
	COMPLETES(end.sends, 3);
	usleep(50000);
	CHECK(is_empty(end.receives) && state_of(end.qp) == IBV_QPS_RTS && !readable(end.context->async_fd, 0));
	OK(post(&end, &(struct ibv_send_wr){.wr_id = 4, .opcode = IBV_WR_SEND}));
	ENDS(end.sends, 4, IBV_WC_RETRY_EXC_ERR);
	ENDS(end.receives, 1, IBV_WC_WR_FLUSH_ERR);
	close_end(&end);
}

static struct end busy[2];
static volatile long rounds;

static void *stay_busy(void *unused)
{
	for (;; rounds++)
		pass_number(&busy[0], &busy[1], rounds);
	return unused;
}

/* The process exits while a thread is at work, which would change the status if it met an error. */
void test_exit(void)
{
	pthread_t thread;

	open_pair(&busy[0], &busy[1]);
	OK(pthread_create(&thread, NULL, stay_busy, NULL));
	while (rounds < 10)
		usleep(100);
}

void test_leaks(void)
{
	int descriptors = 0;
	struct end a, b;

	for (int round = 0; round < 30; round++) {
		open_pair(&a, &b);
		pass_number(&a, &b, round);
		close_end(&a);
		OK(ibv_close_device(b.context) | close(b.channel->fd));
		if (round == 0)
			descriptors = entries_in("/proc/self/fd");
	}
	EQUAL(entries_in("/proc/self/fd"), descriptors);
}

/* The test reads the collector's trace between the two marks. */
void test_garbage(void)
{
	struct end a, b;

	open_pair(&a, &b);
	pass_number(&a, &b, 0);
	fputs("from here\n", stderr);
	for (long i = 1; i < 100000; i++)
		pass_number(&a, &b, i);
	fputs("to here\n", stderr);
	close_pair(&a, &b);
}
