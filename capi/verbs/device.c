/* The list of devices, which needs no core, and opening them. */
#include <endian.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "library.h"

#define PREFIX "darter_"

/* The paths are where an adapter's files would be. Nothing is there. */
#define DEVICE(which, suffix, node, wire) \
	[which] = { \
		.transport = which, \
		.ibv = {.node_type = node, .transport_type = wire, .name = PREFIX suffix, .dev_name = PREFIX suffix, \
			.dev_path = "/sys/class/infiniband_verbs/" PREFIX suffix, .ibdev_path = "/sys/class/infiniband/" PREFIX suffix}, \
	}

static struct darter_device devices[DARTER_TRANSPORTS] = {
	DEVICE(DARTER_SHM, "shm", IBV_NODE_CA, IBV_TRANSPORT_IB),
	DEVICE(DARTER_IWARP, "iwarp", IBV_NODE_RNIC, IBV_TRANSPORT_IWARP),
	DEVICE(DARTER_ROCE, "roce", IBV_NODE_CA, IBV_TRANSPORT_IB),
};

PUBLIC struct ibv_device **ibv_get_device_list(int *count)
{
	const char *wanted = secure_getenv("DARTER_RUN");
	bool all = !wanted || !*wanted || strcmp(wanted, "any") == 0;
	struct ibv_device **list = calloc(COUNT(devices) + 1, sizeof(*list));
	int n = 0;

	for (size_t i = 0; list && i < COUNT(devices); i++)
		if (all || strcmp(wanted, devices[i].ibv.name + strlen(PREFIX)) == 0)
			list[n++] = &devices[i].ibv;
	if (list && n == 0)
		front_say("DARTER_RUN is \"%s\", which leaves no device; set it to shm, iwarp, roce or any", wanted);
	if (count)
		*count = n;
	return list;
}

PUBLIC void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

static bool is_ours(const struct ibv_device *device)
{
	for (size_t i = 0; i < COUNT(devices); i++)
		if (device == &devices[i].ibv)
			return true;
	return false;
}

PUBLIC const char *ibv_get_device_name(struct ibv_device *device)
{
	return device ? device->name : NULL;
}

/* The index is the kernel's, which knows nothing of these devices. */
PUBLIC int ibv_get_device_index(struct ibv_device *device)
{
	(void)device;
	return as_minus_one(EOPNOTSUPP);
}

/* It is Darter's prefix, a hash of the host's name and the transport, so all processes of a host agree on it. */
PUBLIC __be64 ibv_get_device_guid(struct ibv_device *device)
{
	char host[HOST_NAME_MAX + 1] = "";
	uint32_t hash = 2166136261; /* FNV-1a */

	if (!is_ours(device))
		return 0;
	gethostname(host, sizeof(host) - 1);
	for (const char *c = host; *c; c++)
		hash = (hash ^ (unsigned char)*c) * 16777619;
	return htobe64((uint64_t)VENDOR << 40 | (uint64_t)hash << 8 | (transport_of(device) + 1));
}

static void prepare(struct verbs_context *verbs, struct ibv_device *device, int async_fd)
{
	verbs->sz = sizeof(*verbs);
	/* No command goes through a descriptor, but programs duplicate that one. */
	verbs->context = (struct ibv_context){.device = device, .cmd_fd = async_fd, .async_fd = async_fd, .num_comp_vectors = 1,
		.mutex = PTHREAD_MUTEX_INITIALIZER, .abi_compat = __VERBS_ABI_IS_EXTENDED};
	/* The header's own functions answer EOPNOTSUPP for the slots that these leave empty. */
	query_install(verbs);
	memory_install(verbs);
	cq_install(verbs);
	srq_install(verbs);
	qp_install(verbs);
	post_install(verbs);
	poll_install(verbs);
}

PUBLIC struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	const struct darter_verbs_calls *calls;
	struct darter_context *context;
	int async_fd, error;

	if (!is_ours(device))
		return as_pointer(ENODEV, NULL);
	if (!core_revive() || !(calls = core_find("darter_verbs_calls")))
		return as_pointer(ELIBACC, NULL);
	__atomic_store_n(&verbs_core, calls, __ATOMIC_RELEASE);
	if (!(context = calloc(1, sizeof(*context))) || (async_fd = events_open()) < 0)
		return as_pointer(errno, context);
	prepare(&context->verbs, device, async_fd);
	if ((error = CALL(CONTROL, open_device(transport_of(device), verbs_generation, &context->verbs.context, &context->handle)))) {
		close(async_fd);
		return as_pointer(error, context);
	}
	return &context->verbs.context;
}

/* The objects that are left end too. As with an adapter, their structures stay allocated. */
PUBLIC int ibv_close_device(struct ibv_context *context)
{
	int error = CALL(CONTROL, close_device(context_handle(context)));

	if (!error) {
		struct darter_context *whole = CONTAINER(context, struct darter_context, verbs.context);

		events_bury(whole, &whole->fate, context->async_fd);
	}
	return as_minus_one(error);
}
