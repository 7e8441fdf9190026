/*
 * The calls that pass unchanged from the program through the registry and the provider to the core.
 * Each layer expands these lists with its own X(name, subtype, path, parameters, arguments).
 * The first parameter is always h; subtype is what a bad h gets, and path is an enum core_path.
 */
#ifndef DARTER_DAT_CALLS_H
#define DARTER_DAT_CALLS_H

/* cgo can't export a function with a const parameter. */
#ifndef CONST
#define CONST const
#endif

#define H DAT_HANDLE h

/* DAT 1.2 has these with the same layouts. */
#define SHARED_CALLS(X) \
	X(set_consumer_context, HANDLE1, DATA, (H, DAT_CONTEXT context), (h, context)) \
	X(get_consumer_context, HANDLE1, DATA, (H, DAT_CONTEXT *context), (h, context)) \
	X(get_handle_type, HANDLE1, DATA, (H, DAT_HANDLE_TYPE *type), (h, type)) \
	X(pz_create, HANDLE_IA, CONTROL, (H, DAT_HANDLE *pz), (h, pz)) \
	X(pz_query, HANDLE_PZ, DATA, (H, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM *param), (h, mask, param)) \
	X(pz_free, HANDLE_PZ, CONTROL, (H), (h)) \
	X(lmr_free, HANDLE_LMR, DATA, (H), (h)) \
	X(rmr_create, HANDLE_PZ, CONTROL, (H, DAT_HANDLE *rmr), (h, rmr)) \
	X(rmr_free, HANDLE_RMR, CONTROL, (H), (h)) \
	X(evd_create, HANDLE_IA, CONTROL, (H, DAT_COUNT length, DAT_HANDLE cno, DAT_EVD_FLAGS flags, DAT_HANDLE *evd), \
		(h, length, cno, flags, evd)) \
	X(evd_query, HANDLE_EVD_REQUEST, DATA, (H, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM *param), (h, mask, param)) \
	X(evd_resize, HANDLE_EVD_REQUEST, CONTROL, (H, DAT_COUNT length), (h, length)) \
	X(evd_modify_cno, HANDLE_EVD_REQUEST, CONTROL, (H, DAT_HANDLE cno), (h, cno)) \
	X(evd_enable, HANDLE_EVD_REQUEST, DATA, (H), (h)) \
	X(evd_disable, HANDLE_EVD_REQUEST, DATA, (H), (h)) \
	X(evd_set_unwaitable, HANDLE_EVD_REQUEST, DATA, (H), (h)) \
	X(evd_clear_unwaitable, HANDLE_EVD_REQUEST, DATA, (H), (h)) \
	X(evd_free, HANDLE_EVD_REQUEST, CONTROL, (H), (h)) \
	X(cno_create, HANDLE_IA, CONTROL, (H, DAT_OS_WAIT_PROXY_AGENT agent, DAT_HANDLE *cno), (h, agent, cno)) \
	X(cno_modify_agent, HANDLE_CNO, DATA, (H, DAT_OS_WAIT_PROXY_AGENT agent), (h, agent)) \
	X(cno_wait, HANDLE_CNO, DATA, (H, DAT_TIMEOUT timeout, DAT_HANDLE *evd), (h, timeout, evd)) \
	X(cno_free, HANDLE_CNO, CONTROL, (H), (h)) \
	X(ep_connect, HANDLE_EP, CONTROL, \
		(H, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID data, \
			DAT_QOS qos, DAT_CONNECT_FLAGS flags), \
		(h, address, qualifier, timeout, size, data, qos, flags)) \
	X(ep_dup_connect, HANDLE_EP, CONTROL, \
		(H, DAT_HANDLE model, DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID data, DAT_QOS qos), \
		(h, model, timeout, size, data, qos)) \
	X(ep_disconnect, HANDLE_EP, CONTROL, (H, DAT_CLOSE_FLAGS flags), (h, flags)) \
	X(ep_get_status, HANDLE_EP, DATA, (H, DAT_EP_STATE *state, DAT_BOOLEAN *recv_idle, DAT_BOOLEAN *request_idle), \
		(h, state, recv_idle, request_idle)) \
	X(ep_recv_query, HANDLE_EP, DATA, (H, DAT_COUNT *allocated, DAT_COUNT *span), (h, allocated, span)) \
	X(ep_set_watermark, HANDLE_EP, DATA, (H, DAT_COUNT soft, DAT_COUNT hard), (h, soft, hard)) \
	X(ep_reset, HANDLE_EP, CONTROL, (H), (h)) \
	X(ep_free, HANDLE_EP, CONTROL, (H), (h)) \
	X(psp_create, HANDLE_IA, CONTROL, (H, DAT_CONN_QUAL qualifier, DAT_HANDLE evd, DAT_PSP_FLAGS flags, DAT_HANDLE *psp), \
		(h, qualifier, evd, flags, psp)) \
	X(psp_create_any, HANDLE_IA, CONTROL, \
		(H, DAT_CONN_QUAL *qualifier, DAT_HANDLE evd, DAT_PSP_FLAGS flags, DAT_HANDLE *psp), \
		(h, qualifier, evd, flags, psp)) \
	X(psp_query, HANDLE_PSP, DATA, (H, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM *param), (h, mask, param)) \
	X(psp_free, HANDLE_PSP, CONTROL, (H), (h)) \
	X(rsp_create, HANDLE_IA, CONTROL, (H, DAT_CONN_QUAL qualifier, DAT_HANDLE ep, DAT_HANDLE evd, DAT_HANDLE *rsp), \
		(h, qualifier, ep, evd, rsp)) \
	X(rsp_query, HANDLE_RSP, DATA, (H, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM *param), (h, mask, param)) \
	X(rsp_free, HANDLE_RSP, CONTROL, (H), (h)) \
	X(cr_query, HANDLE_CR, DATA, (H, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *param), (h, mask, param)) \
	X(cr_accept, HANDLE_CR, CONTROL, (H, DAT_HANDLE ep, DAT_COUNT size, DAT_PVOID data), (h, ep, size, data)) \
	X(cr_handoff, HANDLE_CR, CONTROL, (H, DAT_CONN_QUAL qualifier), (h, qualifier)) \
	X(srq_create, HANDLE_IA, CONTROL, (H, DAT_HANDLE pz, DAT_SRQ_ATTR *attr, DAT_HANDLE *srq), (h, pz, attr, srq)) \
	X(srq_resize, HANDLE_SRQ, CONTROL, (H, DAT_COUNT length), (h, length)) \
	X(srq_set_lw, HANDLE_SRQ, DATA, (H, DAT_COUNT watermark), (h, watermark)) \
	X(srq_free, HANDLE_SRQ, CONTROL, (H), (h))

#define POST_PARAMETERS H, DAT_COUNT count, DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie

/* It has these with the same words, but other layouts or values behind them. */
#define RELAID_CALLS(X) \
	X(ia_query, HANDLE_IA, CONTROL, \
		(H, DAT_HANDLE *async, DAT_IA_ATTR_MASK ia_mask, DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask, \
			DAT_PROVIDER_ATTR *provider_attr), \
		(h, async, ia_mask, ia_attr, provider_mask, provider_attr)) \
	X(lmr_query, HANDLE_LMR, DATA, (H, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM *param), (h, mask, param)) \
	X(lmr_sync_rdma_read, HANDLE_IA, DATA, (H, CONST DAT_LMR_TRIPLET *local, DAT_VLEN count), (h, local, count)) \
	X(lmr_sync_rdma_write, HANDLE_IA, DATA, (H, CONST DAT_LMR_TRIPLET *local, DAT_VLEN count), (h, local, count)) \
	X(rmr_query, HANDLE_RMR, DATA, (H, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param), (h, mask, param)) \
	X(evd_dequeue, HANDLE_EVD_REQUEST, DATA, (H, DAT_EVENT *event), (h, event)) \
	X(evd_wait, HANDLE_EVD_REQUEST, DATA, (H, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT *event, DAT_COUNT *more), \
		(h, timeout, threshold, event, more)) \
	X(evd_post_se, HANDLE_EVD_REQUEST, DATA, (H, CONST DAT_EVENT *event), (h, event)) \
	X(cno_query, HANDLE_CNO, DATA, (H, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM *param), (h, mask, param)) \
	X(ep_create, HANDLE_IA, CONTROL, \
		(H, DAT_HANDLE pz, DAT_HANDLE recv, DAT_HANDLE request, DAT_HANDLE connect, CONST DAT_EP_ATTR *attr, DAT_HANDLE *ep), \
		(h, pz, recv, request, connect, attr, ep)) \
	X(ep_create_with_srq, HANDLE_IA, CONTROL, \
		(H, DAT_HANDLE pz, DAT_HANDLE recv, DAT_HANDLE request, DAT_HANDLE connect, DAT_HANDLE srq, \
			CONST DAT_EP_ATTR *attr, DAT_HANDLE *ep), \
		(h, pz, recv, request, connect, srq, attr, ep)) \
	X(ep_query, HANDLE_EP, DATA, (H, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM *param), (h, mask, param)) \
	X(ep_modify, HANDLE_EP, CONTROL, (H, DAT_EP_PARAM_MASK mask, CONST DAT_EP_PARAM *param), (h, mask, param)) \
	X(ep_post_send, HANDLE_EP, DATA, (POST_PARAMETERS, DAT_COMPLETION_FLAGS flags), (h, count, local, cookie, flags)) \
	X(ep_post_recv, HANDLE_EP, DATA, (POST_PARAMETERS, DAT_COMPLETION_FLAGS flags), (h, count, local, cookie, flags)) \
	X(ep_post_rdma_read, HANDLE_EP, DATA, (POST_PARAMETERS, CONST DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags), \
		(h, count, local, cookie, remote, flags)) \
	X(ep_post_rdma_write, HANDLE_EP, DATA, (POST_PARAMETERS, CONST DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags), \
		(h, count, local, cookie, remote, flags)) \
	X(srq_post_recv, HANDLE_SRQ, DATA, (POST_PARAMETERS), (h, count, local, cookie)) \
	X(srq_query, HANDLE_SRQ, DATA, (H, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *param), (h, mask, param))

/* It has these with fewer parameters, or not at all. */
#define NEWER_CALLS(X) \
	X(rmr_bind, HANDLE_RMR, DATA, \
		(H, DAT_HANDLE lmr, CONST DAT_LMR_TRIPLET *range, DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_HANDLE ep, \
			DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *context), \
		(h, lmr, range, privileges, va_type, ep, cookie, flags, context)) \
	X(rmr_create_for_ep, HANDLE_PZ, CONTROL, (H, DAT_HANDLE *rmr), (h, rmr)) \
	X(cno_fd_create, HANDLE_IA, CONTROL, (H, DAT_FD *fd, DAT_HANDLE *cno), (h, fd, cno)) \
	X(cno_trigger, HANDLE_CNO, DATA, (H, DAT_HANDLE *evd), (h, evd)) \
	X(ep_common_connect, HANDLE_EP, CONTROL, \
		(H, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID data), \
		(h, address, timeout, size, data)) \
	X(csp_create, HANDLE_IA, CONTROL, (H, DAT_COMM *comm, DAT_IA_ADDRESS_PTR address, DAT_HANDLE evd, DAT_HANDLE *csp), \
		(h, comm, address, evd, csp)) \
	X(csp_query, HANDLE_CSP, DATA, (H, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM *param), (h, mask, param)) \
	X(csp_free, HANDLE_CSP, CONTROL, (H), (h)) \
	X(cr_reject, HANDLE_CR, CONTROL, (H, DAT_COUNT size, DAT_PVOID data), (h, size, data)) \
	X(ep_post_send_with_invalidate, HANDLE_EP, DATA, \
		(POST_PARAMETERS, DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate, DAT_RMR_CONTEXT context), \
		(h, count, local, cookie, flags, invalidate, context)) \
	X(ep_post_rdma_read_to_rmr, HANDLE_EP, DATA, \
		(H, CONST DAT_RMR_TRIPLET *local, DAT_DTO_COOKIE cookie, CONST DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags), \
		(h, local, cookie, remote, flags))

/* The registry has work of its own to do for these. */
#define REGISTRY_CALLS(X) \
	X(ia_close, HANDLE_IA, CONTROL, (H, DAT_CLOSE_FLAGS flags), (h, flags)) \
	X(ia_ha_related, HANDLE_IA, DATA, (H, DAT_NAME_PTR other, DAT_BOOLEAN *related), (h, other, related))

#endif
