/*
 * The table of functions that a provider registers. Only providers and registries need it.
 *
 * Every handle points at memory that starts with a pointer to its provider's table. A registry
 * calls through it unchecked, so a provider fills every slot.
 */
#ifndef DAT_UDAT_REDIRECTION_H
#define DAT_UDAT_REDIRECTION_H

#include <stdarg.h>

#include "udat.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef DAT_RETURN (*DAT_IA_OPEN_FUNC)(DAT_NAME_PTR name, DAT_COUNT async_length, DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *ia);
typedef __typeof__(dat_ia_openv) *DAT_IA_OPENV_FUNC;
typedef __typeof__(dat_ia_query) *DAT_IA_QUERY_FUNC;
typedef __typeof__(dat_ia_close) *DAT_IA_CLOSE_FUNC;
typedef __typeof__(dat_set_consumer_context) *DAT_SET_CONSUMER_CONTEXT_FUNC;
typedef __typeof__(dat_get_consumer_context) *DAT_GET_CONSUMER_CONTEXT_FUNC;
typedef __typeof__(dat_get_handle_type) *DAT_GET_HANDLE_TYPE_FUNC;
typedef __typeof__(dat_cno_create) *DAT_CNO_CREATE_FUNC;
typedef __typeof__(dat_cno_modify_agent) *DAT_CNO_MODIFY_AGENT_FUNC;
typedef __typeof__(dat_cno_query) *DAT_CNO_QUERY_FUNC;
typedef __typeof__(dat_cno_free) *DAT_CNO_FREE_FUNC;
typedef __typeof__(dat_cno_wait) *DAT_CNO_WAIT_FUNC;
typedef __typeof__(dat_cr_query) *DAT_CR_QUERY_FUNC;
typedef __typeof__(dat_cr_accept) *DAT_CR_ACCEPT_FUNC;
typedef __typeof__(dat_cr_reject) *DAT_CR_REJECT_FUNC;
typedef __typeof__(dat_cr_handoff) *DAT_CR_HANDOFF_FUNC;
typedef __typeof__(dat_evd_create) *DAT_EVD_CREATE_FUNC;
typedef __typeof__(dat_evd_query) *DAT_EVD_QUERY_FUNC;
typedef __typeof__(dat_evd_modify_cno) *DAT_EVD_MODIFY_CNO_FUNC;
typedef __typeof__(dat_evd_enable) *DAT_EVD_ENABLE_FUNC;
typedef __typeof__(dat_evd_disable) *DAT_EVD_DISABLE_FUNC;
typedef __typeof__(dat_evd_wait) *DAT_EVD_WAIT_FUNC;
typedef __typeof__(dat_evd_resize) *DAT_EVD_RESIZE_FUNC;
typedef __typeof__(dat_evd_post_se) *DAT_EVD_POST_SE_FUNC;
typedef __typeof__(dat_evd_dequeue) *DAT_EVD_DEQUEUE_FUNC;
typedef __typeof__(dat_evd_free) *DAT_EVD_FREE_FUNC;
typedef __typeof__(dat_ep_create) *DAT_EP_CREATE_FUNC;
typedef __typeof__(dat_ep_query) *DAT_EP_QUERY_FUNC;
typedef __typeof__(dat_ep_modify) *DAT_EP_MODIFY_FUNC;
typedef __typeof__(dat_ep_connect) *DAT_EP_CONNECT_FUNC;
typedef __typeof__(dat_ep_dup_connect) *DAT_EP_DUP_CONNECT_FUNC;
typedef __typeof__(dat_ep_disconnect) *DAT_EP_DISCONNECT_FUNC;
typedef __typeof__(dat_ep_post_send) *DAT_EP_POST_SEND_FUNC;
typedef __typeof__(dat_ep_post_recv) *DAT_EP_POST_RECV_FUNC;
typedef __typeof__(dat_ep_post_rdma_read) *DAT_EP_POST_RDMA_READ_FUNC;
typedef __typeof__(dat_ep_post_rdma_write) *DAT_EP_POST_RDMA_WRITE_FUNC;
typedef __typeof__(dat_ep_get_status) *DAT_EP_GET_STATUS_FUNC;
typedef __typeof__(dat_ep_free) *DAT_EP_FREE_FUNC;
typedef __typeof__(dat_lmr_create) *DAT_LMR_CREATE_FUNC;
typedef __typeof__(dat_lmr_query) *DAT_LMR_QUERY_FUNC;
typedef __typeof__(dat_lmr_free) *DAT_LMR_FREE_FUNC;
typedef __typeof__(dat_rmr_create) *DAT_RMR_CREATE_FUNC;
typedef __typeof__(dat_rmr_query) *DAT_RMR_QUERY_FUNC;
typedef __typeof__(dat_rmr_bind) *DAT_RMR_BIND_FUNC;
typedef __typeof__(dat_rmr_free) *DAT_RMR_FREE_FUNC;
typedef __typeof__(dat_psp_create) *DAT_PSP_CREATE_FUNC;
typedef __typeof__(dat_psp_query) *DAT_PSP_QUERY_FUNC;
typedef __typeof__(dat_psp_free) *DAT_PSP_FREE_FUNC;
typedef __typeof__(dat_rsp_create) *DAT_RSP_CREATE_FUNC;
typedef __typeof__(dat_rsp_query) *DAT_RSP_QUERY_FUNC;
typedef __typeof__(dat_rsp_free) *DAT_RSP_FREE_FUNC;
typedef __typeof__(dat_pz_create) *DAT_PZ_CREATE_FUNC;
typedef __typeof__(dat_pz_query) *DAT_PZ_QUERY_FUNC;
typedef __typeof__(dat_pz_free) *DAT_PZ_FREE_FUNC;
typedef __typeof__(dat_psp_create_any) *DAT_PSP_CREATE_ANY_FUNC;
typedef __typeof__(dat_ep_reset) *DAT_EP_RESET_FUNC;
typedef __typeof__(dat_evd_set_unwaitable) *DAT_EVD_SET_UNWAITABLE_FUNC;
typedef __typeof__(dat_evd_clear_unwaitable) *DAT_EVD_CLEAR_UNWAITABLE_FUNC;
typedef __typeof__(dat_lmr_sync_rdma_read) *DAT_LMR_SYNC_RDMA_READ_FUNC;
typedef __typeof__(dat_lmr_sync_rdma_write) *DAT_LMR_SYNC_RDMA_WRITE_FUNC;
typedef __typeof__(dat_ep_create_with_srq) *DAT_EP_CREATE_WITH_SRQ_FUNC;
typedef __typeof__(dat_ep_recv_query) *DAT_EP_RECV_QUERY_FUNC;
typedef __typeof__(dat_ep_set_watermark) *DAT_EP_SET_WATERMARK_FUNC;
typedef __typeof__(dat_srq_create) *DAT_SRQ_CREATE_FUNC;
typedef __typeof__(dat_srq_free) *DAT_SRQ_FREE_FUNC;
typedef __typeof__(dat_srq_post_recv) *DAT_SRQ_POST_RECV_FUNC;
typedef __typeof__(dat_srq_query) *DAT_SRQ_QUERY_FUNC;
typedef __typeof__(dat_srq_resize) *DAT_SRQ_RESIZE_FUNC;
typedef __typeof__(dat_srq_set_lw) *DAT_SRQ_SET_LW_FUNC;
#if DAT_VERSION_MAJOR >= 2
typedef __typeof__(dat_csp_create) *DAT_CSP_CREATE_FUNC;
typedef __typeof__(dat_csp_query) *DAT_CSP_QUERY_FUNC;
typedef __typeof__(dat_csp_free) *DAT_CSP_FREE_FUNC;
typedef __typeof__(dat_ep_common_connect) *DAT_EP_COMMON_CONNECT_FUNC;
typedef __typeof__(dat_rmr_create_for_ep) *DAT_RMR_CREATE_FOR_EP_FUNC;
typedef __typeof__(dat_ep_post_send_with_invalidate) *DAT_EP_POST_SEND_WITH_INVALIDATE_FUNC;
typedef __typeof__(dat_ep_post_rdma_read_to_rmr) *DAT_EP_POST_RDMA_READ_TO_RMR_FUNC;
typedef __typeof__(dat_cno_fd_create) *DAT_CNO_FD_CREATE_FUNC;
typedef __typeof__(dat_cno_trigger) *DAT_CNO_TRIGGER_FUNC;
typedef DAT_RETURN (*DAT_IA_HA_RELATED_FUNC)(DAT_IA_HANDLE ia, DAT_NAME_PTR other, DAT_BOOLEAN *related);
typedef DAT_RETURN (*DAT_HANDLE_EXTENDEDOP_FUNC)(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args);
#endif

typedef struct dat_provider {
	const char *device_name; /* the name under which the table is registered */
	DAT_PVOID extension;     /* the provider's own */

	DAT_IA_OPEN_FUNC ia_open_func;
	DAT_IA_QUERY_FUNC ia_query_func;
	DAT_IA_CLOSE_FUNC ia_close_func;
	DAT_SET_CONSUMER_CONTEXT_FUNC set_consumer_context_func;
	DAT_GET_CONSUMER_CONTEXT_FUNC get_consumer_context_func;
	DAT_GET_HANDLE_TYPE_FUNC get_handle_type_func;
	DAT_CNO_CREATE_FUNC cno_create_func;
	DAT_CNO_MODIFY_AGENT_FUNC cno_modify_agent_func;
	DAT_CNO_QUERY_FUNC cno_query_func;
	DAT_CNO_FREE_FUNC cno_free_func;
	DAT_CNO_WAIT_FUNC cno_wait_func;
	DAT_CR_QUERY_FUNC cr_query_func;
	DAT_CR_ACCEPT_FUNC cr_accept_func;
	DAT_CR_REJECT_FUNC cr_reject_func;
	DAT_CR_HANDOFF_FUNC cr_handoff_func;
	DAT_EVD_CREATE_FUNC evd_create_func;
	DAT_EVD_QUERY_FUNC evd_query_func;
	DAT_EVD_MODIFY_CNO_FUNC evd_modify_cno_func;
	DAT_EVD_ENABLE_FUNC evd_enable_func;
	DAT_EVD_DISABLE_FUNC evd_disable_func;
	DAT_EVD_WAIT_FUNC evd_wait_func;
	DAT_EVD_RESIZE_FUNC evd_resize_func;
	DAT_EVD_POST_SE_FUNC evd_post_se_func;
	DAT_EVD_DEQUEUE_FUNC evd_dequeue_func;
	DAT_EVD_FREE_FUNC evd_free_func;
	DAT_EP_CREATE_FUNC ep_create_func;
	DAT_EP_QUERY_FUNC ep_query_func;
	DAT_EP_MODIFY_FUNC ep_modify_func;
	DAT_EP_CONNECT_FUNC ep_connect_func;
	DAT_EP_DUP_CONNECT_FUNC ep_dup_connect_func;
	DAT_EP_DISCONNECT_FUNC ep_disconnect_func;
	DAT_EP_POST_SEND_FUNC ep_post_send_func;
	DAT_EP_POST_RECV_FUNC ep_post_recv_func;
	DAT_EP_POST_RDMA_READ_FUNC ep_post_rdma_read_func;
	DAT_EP_POST_RDMA_WRITE_FUNC ep_post_rdma_write_func;
	DAT_EP_GET_STATUS_FUNC ep_get_status_func;
	DAT_EP_FREE_FUNC ep_free_func;
	DAT_LMR_CREATE_FUNC lmr_create_func;
	DAT_LMR_QUERY_FUNC lmr_query_func;
	DAT_LMR_FREE_FUNC lmr_free_func;
	DAT_RMR_CREATE_FUNC rmr_create_func;
	DAT_RMR_QUERY_FUNC rmr_query_func;
	DAT_RMR_BIND_FUNC rmr_bind_func;
	DAT_RMR_FREE_FUNC rmr_free_func;
	DAT_PSP_CREATE_FUNC psp_create_func;
	DAT_PSP_QUERY_FUNC psp_query_func;
	DAT_PSP_FREE_FUNC psp_free_func;
	DAT_RSP_CREATE_FUNC rsp_create_func;
	DAT_RSP_QUERY_FUNC rsp_query_func;
	DAT_RSP_FREE_FUNC rsp_free_func;
	DAT_PZ_CREATE_FUNC pz_create_func;
	DAT_PZ_QUERY_FUNC pz_query_func;
	DAT_PZ_FREE_FUNC pz_free_func;
	DAT_PSP_CREATE_ANY_FUNC psp_create_any_func;
	DAT_EP_RESET_FUNC ep_reset_func;
	DAT_EVD_SET_UNWAITABLE_FUNC evd_set_unwaitable_func;
	DAT_EVD_CLEAR_UNWAITABLE_FUNC evd_clear_unwaitable_func;
	DAT_LMR_SYNC_RDMA_READ_FUNC lmr_sync_rdma_read_func;
	DAT_LMR_SYNC_RDMA_WRITE_FUNC lmr_sync_rdma_write_func;
	DAT_EP_CREATE_WITH_SRQ_FUNC ep_create_with_srq_func;
	DAT_EP_RECV_QUERY_FUNC ep_recv_query_func;
	DAT_EP_SET_WATERMARK_FUNC ep_set_watermark_func;
	DAT_SRQ_CREATE_FUNC srq_create_func;
	DAT_SRQ_FREE_FUNC srq_free_func;
	DAT_SRQ_POST_RECV_FUNC srq_post_recv_func;
	DAT_SRQ_QUERY_FUNC srq_query_func;
	DAT_SRQ_RESIZE_FUNC srq_resize_func;
	DAT_SRQ_SET_LW_FUNC srq_set_lw_func;
#if DAT_VERSION_MAJOR >= 2
	DAT_CSP_CREATE_FUNC csp_create_func;
	DAT_CSP_QUERY_FUNC csp_query_func;
	DAT_CSP_FREE_FUNC csp_free_func;
	DAT_EP_COMMON_CONNECT_FUNC ep_common_connect_func;
	DAT_RMR_CREATE_FOR_EP_FUNC rmr_create_for_ep_func;
	DAT_EP_POST_SEND_WITH_INVALIDATE_FUNC ep_post_send_with_invalidate_func;
	DAT_EP_POST_RDMA_READ_TO_RMR_FUNC ep_post_rdma_read_to_rmr_func;
	DAT_CNO_FD_CREATE_FUNC cno_fd_create_func;
	DAT_CNO_TRIGGER_FUNC cno_trigger_func;
	DAT_IA_HA_RELATED_FUNC ia_ha_related_func;
	DAT_HANDLE_EXTENDEDOP_FUNC handle_extendedop_func;
#endif
} DAT_PROVIDER;

#ifndef DAT_HANDLE_TO_PROVIDER
#define DAT_HANDLE_TO_PROVIDER(h) (*(DAT_PROVIDER **)(h))
#endif

/* Calls through the table, with the arguments of the functions in udat.h. */
#define DAT_IA_QUERY(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ia_query_func(h, __VA_ARGS__)
#define DAT_SET_CONSUMER_CONTEXT(h, ...) DAT_HANDLE_TO_PROVIDER(h)->set_consumer_context_func(h, __VA_ARGS__)
#define DAT_GET_CONSUMER_CONTEXT(h, ...) DAT_HANDLE_TO_PROVIDER(h)->get_consumer_context_func(h, __VA_ARGS__)
#define DAT_GET_HANDLE_TYPE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->get_handle_type_func(h, __VA_ARGS__)
#define DAT_CNO_CREATE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->cno_create_func(h, __VA_ARGS__)
#define DAT_CNO_MODIFY_AGENT(h, ...) DAT_HANDLE_TO_PROVIDER(h)->cno_modify_agent_func(h, __VA_ARGS__)
#define DAT_CNO_QUERY(h, ...) DAT_HANDLE_TO_PROVIDER(h)->cno_query_func(h, __VA_ARGS__)
#define DAT_CNO_FREE(h) DAT_HANDLE_TO_PROVIDER(h)->cno_free_func(h)
#define DAT_CNO_WAIT(h, ...) DAT_HANDLE_TO_PROVIDER(h)->cno_wait_func(h, __VA_ARGS__)
#define DAT_CR_QUERY(h, ...) DAT_HANDLE_TO_PROVIDER(h)->cr_query_func(h, __VA_ARGS__)
#define DAT_CR_ACCEPT(h, ...) DAT_HANDLE_TO_PROVIDER(h)->cr_accept_func(h, __VA_ARGS__)
#define DAT_CR_REJECT(h, ...) DAT_HANDLE_TO_PROVIDER(h)->cr_reject_func(h, __VA_ARGS__)
#define DAT_CR_HANDOFF(h, ...) DAT_HANDLE_TO_PROVIDER(h)->cr_handoff_func(h, __VA_ARGS__)
#define DAT_EVD_CREATE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->evd_create_func(h, __VA_ARGS__)
#define DAT_EVD_QUERY(h, ...) DAT_HANDLE_TO_PROVIDER(h)->evd_query_func(h, __VA_ARGS__)
#define DAT_EVD_MODIFY_CNO(h, ...) DAT_HANDLE_TO_PROVIDER(h)->evd_modify_cno_func(h, __VA_ARGS__)
#define DAT_EVD_ENABLE(h) DAT_HANDLE_TO_PROVIDER(h)->evd_enable_func(h)
#define DAT_EVD_DISABLE(h) DAT_HANDLE_TO_PROVIDER(h)->evd_disable_func(h)
#define DAT_EVD_WAIT(h, ...) DAT_HANDLE_TO_PROVIDER(h)->evd_wait_func(h, __VA_ARGS__)
#define DAT_EVD_RESIZE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->evd_resize_func(h, __VA_ARGS__)
#define DAT_EVD_POST_SE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->evd_post_se_func(h, __VA_ARGS__)
#define DAT_EVD_DEQUEUE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->evd_dequeue_func(h, __VA_ARGS__)
#define DAT_EVD_FREE(h) DAT_HANDLE_TO_PROVIDER(h)->evd_free_func(h)
#define DAT_EP_CREATE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_create_func(h, __VA_ARGS__)
#define DAT_EP_QUERY(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_query_func(h, __VA_ARGS__)
#define DAT_EP_MODIFY(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_modify_func(h, __VA_ARGS__)
#define DAT_EP_CONNECT(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_connect_func(h, __VA_ARGS__)
#define DAT_EP_DUP_CONNECT(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_dup_connect_func(h, __VA_ARGS__)
#define DAT_EP_DISCONNECT(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_disconnect_func(h, __VA_ARGS__)
#define DAT_EP_POST_SEND(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_post_send_func(h, __VA_ARGS__)
#define DAT_EP_POST_RECV(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_post_recv_func(h, __VA_ARGS__)
#define DAT_EP_POST_RDMA_READ(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_post_rdma_read_func(h, __VA_ARGS__)
#define DAT_EP_POST_RDMA_WRITE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_post_rdma_write_func(h, __VA_ARGS__)
#define DAT_EP_GET_STATUS(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_get_status_func(h, __VA_ARGS__)
#define DAT_EP_FREE(h) DAT_HANDLE_TO_PROVIDER(h)->ep_free_func(h)
#define DAT_LMR_CREATE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->lmr_create_func(h, __VA_ARGS__)
#define DAT_LMR_QUERY(h, ...) DAT_HANDLE_TO_PROVIDER(h)->lmr_query_func(h, __VA_ARGS__)
#define DAT_LMR_FREE(h) DAT_HANDLE_TO_PROVIDER(h)->lmr_free_func(h)
#define DAT_RMR_CREATE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->rmr_create_func(h, __VA_ARGS__)
#define DAT_RMR_QUERY(h, ...) DAT_HANDLE_TO_PROVIDER(h)->rmr_query_func(h, __VA_ARGS__)
#define DAT_RMR_BIND(h, ...) DAT_HANDLE_TO_PROVIDER(h)->rmr_bind_func(h, __VA_ARGS__)
#define DAT_RMR_FREE(h) DAT_HANDLE_TO_PROVIDER(h)->rmr_free_func(h)
#define DAT_PSP_CREATE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->psp_create_func(h, __VA_ARGS__)
#define DAT_PSP_QUERY(h, ...) DAT_HANDLE_TO_PROVIDER(h)->psp_query_func(h, __VA_ARGS__)
#define DAT_PSP_FREE(h) DAT_HANDLE_TO_PROVIDER(h)->psp_free_func(h)
#define DAT_RSP_CREATE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->rsp_create_func(h, __VA_ARGS__)
#define DAT_RSP_QUERY(h, ...) DAT_HANDLE_TO_PROVIDER(h)->rsp_query_func(h, __VA_ARGS__)
#define DAT_RSP_FREE(h) DAT_HANDLE_TO_PROVIDER(h)->rsp_free_func(h)
#define DAT_PZ_CREATE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->pz_create_func(h, __VA_ARGS__)
#define DAT_PZ_QUERY(h, ...) DAT_HANDLE_TO_PROVIDER(h)->pz_query_func(h, __VA_ARGS__)
#define DAT_PZ_FREE(h) DAT_HANDLE_TO_PROVIDER(h)->pz_free_func(h)
#define DAT_PSP_CREATE_ANY(h, ...) DAT_HANDLE_TO_PROVIDER(h)->psp_create_any_func(h, __VA_ARGS__)
#define DAT_EP_RESET(h) DAT_HANDLE_TO_PROVIDER(h)->ep_reset_func(h)
#define DAT_EVD_SET_UNWAITABLE(h) DAT_HANDLE_TO_PROVIDER(h)->evd_set_unwaitable_func(h)
#define DAT_EVD_CLEAR_UNWAITABLE(h) DAT_HANDLE_TO_PROVIDER(h)->evd_clear_unwaitable_func(h)
#define DAT_LMR_SYNC_RDMA_READ(h, ...) DAT_HANDLE_TO_PROVIDER(h)->lmr_sync_rdma_read_func(h, __VA_ARGS__)
#define DAT_LMR_SYNC_RDMA_WRITE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->lmr_sync_rdma_write_func(h, __VA_ARGS__)
#define DAT_EP_CREATE_WITH_SRQ(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_create_with_srq_func(h, __VA_ARGS__)
#define DAT_EP_RECV_QUERY(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_recv_query_func(h, __VA_ARGS__)
#define DAT_EP_SET_WATERMARK(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_set_watermark_func(h, __VA_ARGS__)
#define DAT_SRQ_CREATE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->srq_create_func(h, __VA_ARGS__)
#define DAT_SRQ_FREE(h) DAT_HANDLE_TO_PROVIDER(h)->srq_free_func(h)
#define DAT_SRQ_POST_RECV(h, ...) DAT_HANDLE_TO_PROVIDER(h)->srq_post_recv_func(h, __VA_ARGS__)
#define DAT_SRQ_QUERY(h, ...) DAT_HANDLE_TO_PROVIDER(h)->srq_query_func(h, __VA_ARGS__)
#define DAT_SRQ_RESIZE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->srq_resize_func(h, __VA_ARGS__)
#define DAT_SRQ_SET_LW(h, ...) DAT_HANDLE_TO_PROVIDER(h)->srq_set_lw_func(h, __VA_ARGS__)
#if DAT_VERSION_MAJOR >= 2
#define DAT_CSP_CREATE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->csp_create_func(h, __VA_ARGS__)
#define DAT_CSP_QUERY(h, ...) DAT_HANDLE_TO_PROVIDER(h)->csp_query_func(h, __VA_ARGS__)
#define DAT_CSP_FREE(h) DAT_HANDLE_TO_PROVIDER(h)->csp_free_func(h)
#define DAT_EP_COMMON_CONNECT(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_common_connect_func(h, __VA_ARGS__)
#define DAT_RMR_CREATE_FOR_EP(h, ...) DAT_HANDLE_TO_PROVIDER(h)->rmr_create_for_ep_func(h, __VA_ARGS__)
#define DAT_EP_POST_SEND_WITH_INVALIDATE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_post_send_with_invalidate_func(h, __VA_ARGS__)
#define DAT_EP_POST_RDMA_READ_TO_RMR(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ep_post_rdma_read_to_rmr_func(h, __VA_ARGS__)
#define DAT_CNO_FD_CREATE(h, ...) DAT_HANDLE_TO_PROVIDER(h)->cno_fd_create_func(h, __VA_ARGS__)
#define DAT_CNO_TRIGGER(h, ...) DAT_HANDLE_TO_PROVIDER(h)->cno_trigger_func(h, __VA_ARGS__)
#define DAT_IA_HA_RELATED(h, ...) DAT_HANDLE_TO_PROVIDER(h)->ia_ha_related_func(h, __VA_ARGS__)
#define DAT_HANDLE_EXTENDEDOP(h, ...) DAT_HANDLE_TO_PROVIDER(h)->handle_extendedop_func(h, __VA_ARGS__)
#endif

#ifdef __cplusplus
}
#endif

#endif
