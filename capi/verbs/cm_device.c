/* The devices, as librdmacm keeps them open for all identifiers. */
#include <string.h>

#include "cm.h"

const struct darter_cm_calls *cm_core;

static struct darter_cm_device devices[DARTER_TRANSPORTS];
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;

/* A child starts afresh, with a core of its own. */
static void enter_child(void)
{
	cm_core = NULL;
	memset(devices, 0, sizeof(devices));
	pthread_mutex_init(&starting, NULL);
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, enter_child);
}

static int open_device(struct ibv_device *listed)
{
	struct darter_cm_device *device = &devices[transport_of(listed)];
	struct ibv_port_attr port;
	int error;

	/* An earlier attempt may have got part of the way. */
	if (!device->context && !(device->context = ibv_open_device(listed)))
		return errno;
	if (!device->pd && !(device->pd = ibv_alloc_pd(device->context)))
		return errno;
	if ((error = ibv_query_port(device->context, PORT, &port)))
		return error;
	device->mtu = port.active_mtu;
	return 0;
}

static int start(void)
{
	const char *loopback = secure_getenv("DARTER_RUN_LOOPBACK");
	struct ibv_device **list = ibv_get_device_list(NULL);
	const struct darter_cm_calls *calls;
	int error;

	if (!list)
		return errno;
	error = list[0] ? 0 : ENODEV;
	for (size_t i = 0; !error && list[i]; i++)
		error = open_device(list[i]);
	ibv_free_device_list(list);
	if (error)
		return error;
	if (!(calls = core_find("darter_cm_calls")))
		return ELIBACC;
	if (!core_enter(CORE_CONTROL))
		return EPERM;
	error = calls->start(devices, loopback && strcmp(loopback, "1") == 0);
	core_leave();
	if (!error)
		__atomic_store_n(&cm_core, calls, __ATOMIC_RELEASE);
	return error;
}

int cm_start(void)
{
	int error;

	if (__atomic_load_n(&cm_core, __ATOMIC_ACQUIRE))
		return 0;
	pthread_mutex_lock(&starting);
	error = cm_core ? 0 : start();
	pthread_mutex_unlock(&starting);
	return error;
}

struct ibv_pd *cm_shared_pd(struct ibv_context *context)
{
	return devices[transport_of(context->device)].pd;
}

/* A program that takes the first must get the one that serves this host's addresses, so the order isn't that of libibverbs. */
PUBLIC struct ibv_context **rdma_get_devices(int *count)
{
	static const enum darter_transport order[] = {DARTER_ROCE, DARTER_SHM, DARTER_IWARP};
	int error = cm_start(), n = 0;
	struct ibv_context **list = error ? as_pointer(error, NULL) : calloc(COUNT(devices) + 1, sizeof(*list));

	for (size_t i = 0; list && i < COUNT(order); i++)
		if (devices[order[i]].context)
			list[n++] = devices[order[i]].context;
	if (count)
		*count = n;
	return list;
}

PUBLIC void rdma_free_devices(struct ibv_context **list)
{
	free(list);
}
