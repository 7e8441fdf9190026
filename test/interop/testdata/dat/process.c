/* What the libraries must leave to the program: its signals, its children and its environment. */
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "suite.h"

static volatile sig_atomic_t alarms, on_strange_threads, refusals, received;
static __thread bool is_ours;

/* It would wreck any goroutine's stack of the usual size. */
static void greedy_handler(int number)
{
	volatile char room[192 << 10];

	for (size_t i = 0; i < sizeof(room); i += 64)
		room[i] = number;
	on_strange_threads += !is_ours;
	alarms++;
}

static void set_alarms(long microseconds)
{
	CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL) == 0);
}

/* Queries of counters make garbage, so the collector runs meanwhile, and would shrink stacks. */
static void *work_under_fire(void *goal)
{
	struct end *ends = calloc(2, sizeof(*ends));
	DAT_UINT64 counter;
	DAT_EVENT event;
	DAT_COUNT more;

	is_ours = true;
	open_end(&ends[0]);
	open_end(&ends[1]);
	join(&ends[0], ends[0].ep, &ends[1], ends[1].ep);
	for (long i = 0; alarms < (long)goal; i++) {
		pass_number(&ends[0], &ends[1], i);
		OK(dat_ib_query_counters(ends[0].ia, 0, &counter, 0));
	}
	FAILS(dat_evd_wait(ends[0].transfers, 20000, 1, &event, &more), DAT_TIMEOUT_EXPIRED, 0);
	part(&ends[0], &ends[1]);
	close_end(&ends[0]);
	close_end(&ends[1]);
	free(ends);
	return NULL;
}

/* A new thread can get a signal before it has said that it is ours, so it starts with them blocked. */
static void *second_thread(void *goal)
{
	sigset_t none;

	is_ours = true;
	sigemptyset(&none);
	pthread_sigmask(SIG_SETMASK, &none, NULL);
	return work_under_fire(goal);
}

static struct end idle;

static void calling_handler(int number)
{
	DAT_HANDLE_TYPE type;

	(void)number;
	refusals += DAT_GET_TYPE(dat_get_handle_type(idle.pz, &type)) == DAT_MODEL_NOT_SUPPORTED;
}

void test_signals(void)
{
	sigset_t only_alarm;
	pthread_t thread;
	DAT_EVENT event;
	DAT_COUNT more;

	/* A handler from before the core is loaded. */
	is_ours = true;
	signal(SIGALRM, greedy_handler);
	set_alarms(500);
	work_under_fire((void *)300);

	/* One from after, which lacks SA_ONSTACK. Each thread in turn gets the signals. */
	signal(SIGALRM, greedy_handler);
	work_under_fire((void *)1200);
	sigemptyset(&only_alarm);
	sigaddset(&only_alarm, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &only_alarm, NULL);
	CHECK(pthread_create(&thread, NULL, second_thread, (void *)1800) == 0 && pthread_join(thread, NULL) == 0);
	pthread_sigmask(SIG_UNBLOCK, &only_alarm, NULL);
	CHECK(on_strange_threads == 0);

	/* Handlers run during a wait, and can't call the library then. */
	open_end(&idle);
	signal(SIGALRM, calling_handler);
	while (refusals == 0)
		FAILS(dat_evd_wait(idle.transfers, 5000, 1, &event, &more), DAT_TIMEOUT_EXPIRED, 0);
	set_alarms(0);
	close_end(&idle);
}

static sigjmp_buf escape;

static void note(int number)
{
	received = number;
	if (number == SIGSEGV)
		siglongjmp(escape, 1);
}

static void write_to_nobody(void)
{
	int ends[2];

	CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && write(ends[1], "", 1) == -1 && close(ends[1]) == 0);
}

static void install_handlers(void)
{
	for (const int *number = (int[]){SIGSEGV, SIGPIPE, SIGURG, SIGCHLD, 0}; *number; number++)
		signal(*number, note);
}

static void expect_handlers_to_run(void)
{
	volatile char *forbidden = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct sigaction child;

	open_end(&idle);
	if (!sigsetjmp(escape, 1))
		*forbidden = 1;
	CHECK(received == SIGSEGV);
	write_to_nobody();
	CHECK(received == SIGPIPE);
	CHECK(raise(SIGURG) == 0 && received == SIGURG);
	CHECK(raise(SIGCHLD) == 0 && received == SIGCHLD);
	CHECK(sigaction(SIGCHLD, NULL, &child) == 0 && child.sa_flags & SA_ONSTACK); /* Go's threads can't block it */
	close_end(&idle);
}

/* Plays a part in a child, and returns how that ended. */
static int in_child(void (*play)(void))
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		play();
		_exit(0);
	}
	CHECK(child > 0 && waitpid(child, &status, 0) == child);
	return status;
}

static void die_of_broken_pipe(void)
{
	signal(SIGPIPE, SIG_DFL);
	open_end(&idle);
	write_to_nobody();
	sleep(PATIENCE / 1000000);
}

/* The signals that Go wants for itself. */
void test_faults(void)
{
	int status = in_child(die_of_broken_pipe);

	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE);
	install_handlers();
	expect_handlers_to_run();
	install_handlers();
	expect_handlers_to_run();
}

static void use_library(void)
{
	open_end(&idle);
	close_end(&idle);
}

static void be_refused(void)
{
	DAT_HANDLE async = DAT_HANDLE_NULL, ia;
	DAT_EVENT event;
	DAT_COUNT more;

	FAILS(dat_evd_wait(idle.transfers, DAT_TIMEOUT_INFINITE, 1, &event, &more), DAT_MODEL_NOT_SUPPORTED, 0);
	FAILS(dat_ia_open(entry, 1, &async, &ia), DAT_MODEL_NOT_SUPPORTED, 0);
	FAILS(dat_ia_close(idle.ia, DAT_CLOSE_ABRUPT_FLAG), DAT_MODEL_NOT_SUPPORTED, 0);
}

void test_fork(void)
{
	CHECK(!dlopen("libdarter-core.so", RTLD_LAZY | RTLD_NOLOAD));
	CHECK(in_child(use_library) == 0);
	open_end(&idle);
	CHECK(dlopen("libdarter-core.so", RTLD_LAZY | RTLD_NOLOAD));
	CHECK(in_child(be_refused) == 0);
	CHECK(system("exit 3") == 3 << 8);
	close_end(&idle);
}

/* Its argument is a dat.conf, which the process starts without. */
void test_environment(void)
{
	DAT_HANDLE async = DAT_HANDLE_NULL, ia;

	CHECK(setenv("DAT_OVERRIDE", arguments[0], 1) == 0);
	use_library();
	CHECK(setenv("DARTER_LOG", "loudly", 1) == 0);
	CHECK(dat_ia_open(entry, 1, &async, &ia) != DAT_SUCCESS);
	CHECK(unsetenv("DARTER_LOG") == 0);
	use_library();
	CHECK(setenv("DARTER_LOG", "info", 1) == 0);
	open_end(&idle);
	BAD_STATE(dat_pz_free(idle.pz), PZ_IN_USE);
	close_end(&idle);
}
