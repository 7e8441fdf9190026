/* Taking completions, and asking to be told of them. */
#include "library.h"

static struct darter_cq *own(struct ibv_cq_ex *cq)
{
	return CONTAINER(cq, struct darter_cq, ex);
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	struct darter_lookout *lookout = &CONTAINER(cq, struct darter_cq, ibv)->lookout;
	int taken = 0, error = 0;

	if (!verbs_core || inherited(cq->handle))
		return -as_number(refuse_without_core());
	if (!core_enter(CORE_DATA))
		return -as_number(EPERM);
	if (room < 0 || !lookout_calm(lookout))
		error = verbs_core->poll_cq(cq->handle, room, wc, &taken);
	core_leave();
	lookout_note(lookout, taken > 0);
	return error ? -as_number(error) : taken;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	return as_number(CALL(DATA, arm_cq(cq->handle, solicited_only)));
}

static int next_poll(struct ibv_cq_ex *cq)
{
	struct ibv_wc *wc = &own(cq)->current;
	int taken = poll_cq(ibv_cq_ex_to_cq(cq), 1, wc);

	if (taken <= 0)
		return taken ? -taken : ENOENT;
	cq->wr_id = wc->wr_id;
	cq->status = wc->status;
	return 0;
}

static void end_poll(struct ibv_cq_ex *cq)
{
	pthread_mutex_unlock(&own(cq)->reading);
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	int error;

	if (attr && attr->comp_mask)
		return EINVAL;
	pthread_mutex_lock(&own(cq)->reading);
	if ((error = next_poll(cq)))
		end_poll(cq);
	return error;
}

#define FIELDS(X) \
	X(enum ibv_wc_opcode, opcode) \
	X(uint32_t, vendor_err) \
	X(uint32_t, byte_len) \
	X(__be32, imm_data) \
	X(uint32_t, qp_num) \
	X(uint32_t, src_qp) \
	X(unsigned, wc_flags) \
	X(uint32_t, slid) \
	X(uint8_t, sl) \
	X(uint8_t, dlid_path_bits)

#define DEFINE_READER(type, field) \
	static type read_##field(struct ibv_cq_ex *cq) \
	{ \
		return own(cq)->current.field; \
	}
FIELDS(DEFINE_READER)

int poll_prepare(struct darter_cq *cq)
{
	cq->ex.start_poll = start_poll;
	cq->ex.next_poll = next_poll;
	cq->ex.end_poll = end_poll;
#define SET_READER(type, field) cq->ex.read_##field = read_##field;
	FIELDS(SET_READER)
	return pthread_mutex_init(&cq->reading, NULL);
}

void poll_release(struct darter_cq *cq)
{
	pthread_mutex_destroy(&cq->reading);
}

void poll_install(struct verbs_context *verbs)
{
	verbs->context.ops.poll_cq = poll_cq;
	verbs->context.ops.req_notify_cq = req_notify_cq;
}
