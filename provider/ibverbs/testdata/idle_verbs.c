// The idle device's libibverbs. A send completes as it is posted. So does a receive if the setting
// "arrivals" is on, and otherwise it waits to be flushed.
#define _GNU_SOURCE
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "idle.h"

#undef ibv_query_port

enum { DEPTH = 4096, LID = 7, GID_TABLE = 8 };

#define NEW(type, ...) ((type *)memcpy(malloc(sizeof(type)), &(type){__VA_ARGS__}, sizeof(type)))

static int open_file(const char *name, int flags)
{
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s/%s", getenv("DARTER_TEST_IDLE"), name);
	return open(path, flags | O_CLOEXEC, 0600);
}

long idle_setting(const char *name, long preset)
{
	char text[32] = "";
	int before = errno, fd = open_file(name, O_RDONLY);
	if (fd >= 0) {
		if (read(fd, text, sizeof text - 1) > 0)
			preset = strtol(text, NULL, 0);
		close(fd);
	}
	errno = before;
	return preset;
}

void idle_note(const char *format, ...)
{
	int fd = open_file("journal", O_WRONLY | O_CREAT | O_APPEND);
	va_list args;
	va_start(args, format);
	vdprintf(fd, format, args);
	va_end(args);
	close(fd);
}

// refused sets errno from the setting that is named after a call.
static int refused(const char *call) { return errno = idle_setting(call, 0); }

// Completion queues. They have a spin lock, as the vendors' have.

struct channel {
	struct ibv_comp_channel public;
	int bell;
};

struct cq {
	struct ibv_cq public;
	pthread_spinlock_t lock;
	int armed;
	unsigned head, tail, mask;
	struct ibv_wc *ring;
};

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return NULL;
	return &NEW(struct channel, .public = {.context = context, .fd = ends[0]}, .bell = ends[1])->public;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	close(channel->fd);
	close(((struct channel *)channel)->bell);
	free(channel);
	return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context)
{
	*context = NULL;
	return read(channel->fd, cq, sizeof *cq) < 0 ? -1 : 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count) {}

int ibv_resize_cq(struct ibv_cq *public, int depth)
{
	struct cq *cq = (struct cq *)public;
	unsigned size = 1;
	while (size < (unsigned)depth)
		size *= 2;
	struct ibv_wc *ring = calloc(size, sizeof *ring);
	pthread_spin_lock(&cq->lock);
	for (unsigned i = cq->head; i != cq->tail; i++)
		ring[i & (size - 1)] = cq->ring[i & cq->mask];
	free(cq->ring);
	cq->ring = ring, cq->mask = size - 1, public->cqe = size;
	pthread_spin_unlock(&cq->lock);
	return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *own, struct ibv_comp_channel *channel, int vector)
{
	if (refused("ibv_create_cq"))
		return NULL;
	struct cq *cq = NEW(struct cq, .public = {.context = context, .channel = channel});
	pthread_spin_init(&cq->lock, PTHREAD_PROCESS_PRIVATE);
	ibv_resize_cq(&cq->public, depth);
	return &cq->public;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	free(((struct cq *)cq)->ring);
	free(cq);
	return 0;
}

static struct cq *take(struct ibv_cq *public)
{
	struct cq *cq = (struct cq *)public;
	pthread_spin_lock(&cq->lock);
	return cq;
}

static void release(struct cq *cq)
{
	if (cq->armed && cq->head != cq->tail) {
		cq->armed = 0;
		if (write(((struct channel *)cq->public.channel)->bell, &cq, sizeof cq) < 0)
			abort();
	}
	pthread_spin_unlock(&cq->lock);
}

static void complete(struct cq *cq, struct ibv_qp *qp, uint64_t id, enum ibv_wc_opcode opcode, uint32_t length)
{
	if (cq->tail - cq->head > cq->mask) {
		fputs("idle device: a completion queue has overflowed\n", stderr);
		abort();
	}
	cq->ring[cq->tail++ & cq->mask] = (struct ibv_wc){
		.wr_id = id, .opcode = opcode, .byte_len = length, .qp_num = qp->qp_num,
		.status = qp->state == IBV_QPS_ERR ? IBV_WC_WR_FLUSH_ERR : IBV_WC_SUCCESS,
	};
}

static int poll_cq(struct ibv_cq *public, int room, struct ibv_wc *wc)
{
	struct cq *cq = take(public);
	int n = 0;
	while (n < room && cq->head != cq->tail)
		wc[n++] = cq->ring[cq->head++ & cq->mask];
	pthread_spin_unlock(&cq->lock);
	return n;
}

static int req_notify_cq(struct ibv_cq *public, int solicited_only)
{
	struct cq *cq = take(public);
	cq->armed = 1;
	pthread_spin_unlock(&cq->lock);
	return 0;
}

// Queue pairs.

struct qp {
	struct ibv_qp public;
	int arrivals, waiting;
	uint64_t receives[2 * DEPTH];
};

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	static const enum ibv_wc_opcode opcodes[16] = {
		[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE, [IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ, [IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
	};
	struct cq *cq = take(qp->send_cq);
	for (; wr; wr = wr->next)
		if (wr->send_flags & IBV_SEND_SIGNALED || qp->state == IBV_QPS_ERR)
			complete(cq, qp, wr->wr_id, opcodes[wr->opcode], wr->num_sge ? wr->sg_list->length : 0);
	release(cq);
	return 0;
}

static int post_recv(struct ibv_qp *public, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = (struct qp *)public;
	struct cq *cq = take(public->recv_cq);
	for (; wr && qp->waiting < 2 * DEPTH; wr = wr->next)
		if (qp->arrivals || public->state == IBV_QPS_ERR)
			complete(cq, public, wr->wr_id, IBV_WC_RECV, wr->num_sge ? wr->sg_list->length : 0);
		else
			qp->receives[qp->waiting++] = wr->wr_id;
	release(cq);
	return wr ? *bad = wr, ENOMEM : 0;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	static _Atomic uint32_t number = 100;
	if (refused("ibv_create_qp"))
		return NULL;
	if (init->cap.max_inline_data > idle_setting("inline", 256))
		return errno = EINVAL, NULL;
	return &NEW(struct qp, .arrivals = idle_setting("arrivals", 0), .public = {
		.context = pd->context, .pd = pd, .send_cq = init->send_cq, .recv_cq = init->recv_cq,
		.qp_num = number++, .qp_type = init->qp_type,
	})->public;
}

static void note_path(const char *call, const struct ibv_ah_attr *path)
{
	idle_note("%s port=%d lid=%d level=%d global=%d class=%d source=%d hops=%d\n", call, path->port_num, path->dlid, path->sl,
		  path->is_global, path->grh.traffic_class, path->grh.sgid_index, path->grh.hop_limit);
}

int ibv_modify_qp(struct ibv_qp *public, struct ibv_qp_attr *attr, int mask)
{
	struct qp *qp = (struct qp *)public;
	if (mask & IBV_QP_PKEY_INDEX)
		idle_note("partition index=%d\n", attr->pkey_index);
	if (mask & IBV_QP_PATH_MTU)
		idle_note("mtu bytes=%d\n", 128 << attr->path_mtu);
	if (mask & IBV_QP_AV)
		note_path("path", &attr->ah_attr);
	if (!(mask & IBV_QP_STATE))
		return 0;
	struct cq *cq = take(public->recv_cq);
	public->state = attr->qp_state;
	for (int i = 0; public->state == IBV_QPS_ERR && i < qp->waiting; i++)
		complete(cq, public, qp->receives[i], IBV_WC_RECV, 0);
	if (public->state == IBV_QPS_ERR || public->state == IBV_QPS_RESET)
		qp->waiting = 0;
	release(cq);
	return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init)
{
	attr->qp_state = qp->state;
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp) { return free(qp), 0; }

// The device, which has one port. Its addresses on Ethernet are those of loopback.

static struct ibv_device device = {.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB, .name = "idle0", .dev_name = "uverbs99"};

struct ibv_device **ibv_get_device_list(int *count)
{
	static struct ibv_device *list[] = {&device, NULL};
	if (count)
		*count = idle_setting("devices", 1);
	return refused("ibv_get_device_list") ? NULL : list;
}

void ibv_free_device_list(struct ibv_device **list) {}

struct ibv_context *ibv_open_device(struct ibv_device *which)
{
	if (refused("ibv_open_device"))
		return NULL;
	return NEW(struct ibv_context, .device = which, .async_fd = open_file("events", O_RDWR), .num_comp_vectors = 1,
		   .ops = {.poll_cq = poll_cq, .req_notify_cq = req_notify_cq, .post_send = post_send, .post_recv = post_recv});
}

int ibv_close_device(struct ibv_context *context)
{
	close(context->async_fd);
	free(context);
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	*attr = (struct ibv_device_attr){
		.max_mr_size = -1, .max_qp = 1024, .max_qp_wr = DEPTH, .max_sge = 16, .max_sge_rd = 16, .max_cq = 1024,
		.max_cqe = 1 << 16, .max_mr = 1024, .max_pd = 1024, .max_ah = 1024, .max_qp_rd_atom = 16,
		.max_qp_init_rd_atom = 16, .atomic_cap = IBV_ATOMIC_HCA, .max_pkeys = 2, .phys_port_cnt = 1,
	};
	return 0;
}

static int on_ethernet(void) { return idle_setting("ethernet", 0); }

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *compatible)
{
	struct ibv_port_attr attr = {
		.state = idle_setting("port_state", IBV_PORT_ACTIVE), .max_mtu = IBV_MTU_4096, .active_mtu = IBV_MTU_2048,
		.gid_tbl_len = GID_TABLE, .max_msg_sz = 1 << 30, .pkey_tbl_len = 2, .lid = on_ethernet() ? 0 : LID,
		.link_layer = on_ethernet() ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
		.flags = on_ethernet() || idle_setting("needs_header", 0) ? IBV_QPF_GRH_REQUIRED : 0,
	};
	memcpy(compatible, &attr, offsetof(struct ibv_port_attr, port_cap_flags2));
	return port == 1 ? 0 : EINVAL;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t room, uint32_t flags, size_t size)
{
	static const struct ibv_gid_entry infiniband[] = {
		{{.raw = {0xfe, 0x80, [15] = LID}}, 0, 1, IBV_GID_TYPE_IB, 0},
	}, ethernet[] = {
		{{.raw = {[10] = 0xff, 0xff, 127, 0, 0, 1}}, 0, 1, IBV_GID_TYPE_ROCE_V1, 1},
		{{.raw = {[15] = 1}}, 1, 1, IBV_GID_TYPE_ROCE_V2, 1},
		{{.raw = {[10] = 0xff, 0xff, 127, 0, 0, 1}}, 3, 1, IBV_GID_TYPE_ROCE_V2, 1},
	};
	size_t count = idle_setting("gids", on_ethernet() ? 3 : 1);
	if (room < count || size != sizeof *entries)
		return -EINVAL;
	memcpy(entries, on_ethernet() ? ethernet : infiniband, count * size);
	return count;
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port, __be16 key)
{
	return be16toh(key) == 0xffff ? 0 : be16toh(key) == 0x8012 ? 1 : -1;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	unsigned char type;
	if (read(context->async_fd, &type, 1) != 1)
		return -1;
	*event = (struct ibv_async_event){.element.port_num = 1, .event_type = type};
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event) {}

// Domains, and what they hold.

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) { return NEW(struct ibv_pd, .context = context); }

int ibv_dealloc_pd(struct ibv_pd *pd) { return free(pd), 0; }

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *start, size_t length, uint64_t address, unsigned access)
{
	static _Atomic uint32_t keys;
	uint32_t key = ++keys << 8;
	if (refused("ibv_reg_mr"))
		return NULL;
	return NEW(struct ibv_mr, .context = pd->context, .pd = pd, .addr = start, .length = length, .lkey = key, .rkey = key);
}

int ibv_dereg_mr(struct ibv_mr *mr) { return free(mr), 0; }

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *path)
{
	note_path("handle", path);
	return NEW(struct ibv_ah, .context = pd->context, .pd = pd);
}

int ibv_destroy_ah(struct ibv_ah *ah) { return free(ah), 0; }

// The device has no shared receive queues and no multicast.

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init) { return errno = EOPNOTSUPP, NULL; }
int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask) { return EOPNOTSUPP; }
int ibv_destroy_srq(struct ibv_srq *srq) { return EOPNOTSUPP; }
int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *group, uint16_t lid) { return EOPNOTSUPP; }
int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *group, uint16_t lid) { return EOPNOTSUPP; }
