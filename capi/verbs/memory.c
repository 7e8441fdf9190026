/* Protection domains, and the regions, windows and address handles in them. */
#include "library.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

/* These objects have no events. */
static int destroy(darter_handle handle, void *object)
{
	struct darter_events_due none;
	int error = CALL(DATA, destroy(handle, (uintptr_t)object, &none));

	if (!error)
		free(object);
	return as_number(error);
}

PUBLIC struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = malloc(sizeof(*pd));

	if (!pd)
		return NULL;
	*pd = (struct ibv_pd){.context = context};
	return as_pointer(CALL(CONTROL, alloc_pd(context_handle(context), pd)), pd);
}

PUBLIC int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return destroy(HANDLE(pd), pd);
}

PUBLIC struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
	struct ibv_mr *mr = pd ? malloc(sizeof(*mr)) : NULL;

	if (!mr)
		return as_pointer(pd ? ENOMEM : EINVAL, NULL);
	*mr = (struct ibv_mr){.context = pd->context, .pd = pd, .addr = addr, .length = length};
	return as_pointer(CALL(DATA, reg_mr(pd->handle, (uintptr_t)addr, length, iova, access, mr)), mr);
}

PUBLIC struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

PUBLIC struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

/* The region keeps its keys. After any failure it is as it was, which is what the code for bad input promises. */
PUBLIC int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length, int access)
{
	if (as_number(mr ? CALL(DATA, rereg_mr(mr, flags, HANDLE(pd), (uintptr_t)addr, length, access)) : EINVAL))
		return IBV_REREG_MR_ERR_INPUT;
	if (flags & IBV_REREG_MR_CHANGE_PD)
		mr->pd = pd;
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
		mr->addr = addr;
		mr->length = length;
	}
	return 0;
}

PUBLIC int ibv_dereg_mr(struct ibv_mr *mr)
{
	return destroy(HANDLE(mr), mr);
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = malloc(sizeof(*mw));

	if (!mw)
		return NULL;
	*mw = (struct ibv_mw){.context = pd->context, .pd = pd, .type = type};
	return as_pointer(CALL(DATA, alloc_mw(pd->handle, mw)), mw);
}

static int dealloc_mw(struct ibv_mw *mw)
{
	return destroy(mw->handle, mw);
}

PUBLIC struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah *ah;

	if (!pd || !attr)
		return as_pointer(EINVAL, NULL);
	if (!(ah = malloc(sizeof(*ah))))
		return NULL;
	*ah = (struct ibv_ah){.context = pd->context, .pd = pd};
	return as_pointer(CALL(DATA, create_ah(pd->handle, attr, ah)), ah);
}

PUBLIC int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc, struct ibv_grh *grh, struct ibv_ah_attr *attr)
{
	if (port != PORT || !wc || !attr)
		return as_minus_one(EINVAL);
	return as_minus_one(CALL(DATA, init_ah_from_wc(context_handle(context), wc, grh, attr)));
}

PUBLIC struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh, uint8_t port)
{
	struct ibv_ah_attr attr;

	return ibv_init_ah_from_wc(pd ? pd->context : NULL, port, wc, grh, &attr) == 0 ? ibv_create_ah(pd, &attr) : NULL;
}

PUBLIC int ibv_destroy_ah(struct ibv_ah *ah)
{
	return destroy(HANDLE(ah), ah);
}

void memory_install(struct verbs_context *verbs)
{
	verbs->context.ops.alloc_mw = alloc_mw;
	verbs->context.ops.dealloc_mw = dealloc_mw;
}
