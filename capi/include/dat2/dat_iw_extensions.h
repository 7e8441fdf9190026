/*
 * DAT's iWARP extensions, which turn a connected TCP socket into an endpoint's connection.
 *
 * A provider has one entry point for all extensions. In the standard these operations are 0 to 3,
 * which are also InfiniBand's atomics and sends, so no provider could serve both. Darter gives
 * them numbers of their own: programs that use them must be compiled with this header.
 */
#ifndef DAT_IW_EXTENSIONS_H
#define DAT_IW_EXTENSIONS_H

#include "udat.h"

/* Names among the provider's specific attributes. */
#define DAT_IW_ATTR_SSP "DAT_IW_ATTR_SSP"
#define DAT_EXTENSION_ATTR "DAT_EXTENSION_INTERFACE"
#define DAT_EXTENSION_ATTR_VERSION "DAT_EXTENSION_VERSION"
#define DAT_EXTENSION_ATTR_VERSION_VALUE "2.0.1"

typedef enum dat_iw_op {
	DAT_IW_SSP_CREATE_OP = 0x800,
	DAT_IW_SSP_FREE_OP,
	DAT_IW_SSP_QUERY_OP,
	DAT_IW_SOCKET_CONNECT_OP,
} DAT_IW_OP;

typedef int DAT_IW_SOCKET;
typedef DAT_HANDLE DAT_IW_SSP_HANDLE; /* socket service point */

typedef enum dat_handle_iw_ext_type {
	DAT_IW_HANDLE_TYPE_SSP = DAT_HANDLE_TYPE_EXTENSION_BASE,
} DAT_HANDLE_IW_EXT_TYPE;

typedef enum dat_iw_ssp_state {
	DAT_IW_SSP_STATE_OPERATIONAL,
	DAT_IW_SSP_STATE_NON_OPERATIONAL,
} DAT_IW_SSP_STATE;

typedef struct dat_iw_ssp_param {
	DAT_IA_HANDLE ia_handle;
	DAT_IW_SOCKET socket_id;
	DAT_EVD_HANDLE evd_handle;
	DAT_EP_HANDLE ep_handle;
	DAT_IW_SSP_STATE ssp_state;
} DAT_IW_SSP_PARAM;

typedef enum dat_iw_ssp_param_mask {
	DAT_IW_SSP_FIELD_IA_HANDLE = 0x01,
	DAT_IW_SSP_FIELD_SOCKET_ID = 0x02,
	DAT_IW_SSP_FIELD_EVD_HANDLE = 0x04,
	DAT_IW_SSP_FIELD_EP_HANDLE = 0x08,
	DAT_IW_SSP_FIELD_SSP_STATE = 0x10,
	DAT_IW_SSP_FIELD_ALL = 0x1F,
} DAT_IW_SSP_PARAM_MASK;

/*
 * Sends a last message on the socket, and reports the peer's request on evd. The provider works on
 * a duplicate of the descriptor: the program closes its own, and no longer reads or writes it.
 */
#define dat_iw_ssp_create(ia, socket, ep, evd, message, size, ssp) \
	dat_extension_op(ia, DAT_IW_SSP_CREATE_OP, (DAT_IW_SOCKET)(socket), (DAT_EP_HANDLE)(ep), (DAT_EVD_HANDLE)(evd), \
		(DAT_PVOID)(message), (DAT_COUNT)(size), (DAT_IW_SSP_HANDLE *)(ssp))
#define dat_iw_ssp_query(ssp, mask, param) \
	dat_extension_op(ssp, DAT_IW_SSP_QUERY_OP, (DAT_IW_SSP_PARAM_MASK)(mask), (DAT_IW_SSP_PARAM *)(param))
#define dat_iw_ssp_free(ssp) dat_extension_op(ssp, DAT_IW_SSP_FREE_OP)

/* The other end's call, once it has read that message. It too works on a duplicate. */
#define dat_iw_socket_connect(ep, socket, timeout, size, private_data) \
	dat_extension_op(ep, DAT_IW_SOCKET_CONNECT_OP, (DAT_IW_SOCKET)(socket), (DAT_TIMEOUT)(timeout), (DAT_COUNT)(size), \
		(DAT_PVOID)(private_data))

#endif
