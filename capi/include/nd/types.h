/* NetworkDirect's constants, and the structures of version 2. C can include this too. */
#ifndef DARTER_ND_TYPES_H
#define DARTER_ND_TYPES_H

#include "status.h"

#define ND_VERSION_1 1
#define ND_VERSION_2 (2 << 16)

/* Requests and their results */

/* A piece of a request's buffer. */
typedef struct ND2_SGE {
	void *Buffer;
	ULONG BufferLength;
	UINT32 MemoryRegionToken;
} ND2_SGE;

#define ND_OP_FLAG_SILENT_SUCCESS 0x01
#define ND_OP_FLAG_READ_FENCE 0x02
#define ND_OP_FLAG_SEND_AND_SOLICIT_EVENT 0x04
#define ND_OP_FLAG_ALLOW_READ 0x08  /* Of a bind. */
#define ND_OP_FLAG_ALLOW_WRITE 0x10 /* Likewise. */
#define ND_OP_FLAG_INLINE 0x20      /* Version 2 only. */

typedef enum ND2_REQUEST_TYPE {
	Nd2RequestTypeReceive = 0,
	Nd2RequestTypeSend = 1,
	Nd2RequestTypeBind = 2,
	Nd2RequestTypeInvalidate = 3,
	Nd2RequestTypeRead = 4,
	Nd2RequestTypeWrite = 5,
} ND2_REQUEST_TYPE;

typedef struct ND2_RESULT {
	HRESULT Status;
	ULONG BytesTransferred;
	void *QueuePairContext, *RequestContext;
	ND2_REQUEST_TYPE RequestType;
} ND2_RESULT;

/* What ends a completion queue's Notify. */
#define ND_CQ_NOTIFY_ERRORS 0
#define ND_CQ_NOTIFY_ANY 1
#define ND_CQ_NOTIFY_SOLICITED 2

/* Memory */

#define ND_MR_FLAG_ALLOW_LOCAL_WRITE 0x1
#define ND_MR_FLAG_ALLOW_REMOTE_READ 0x2
#define ND_MR_FLAG_ALLOW_REMOTE_WRITE (0x4 | ND_MR_FLAG_ALLOW_LOCAL_WRITE)
#define ND_MR_FLAG_RDMA_READ_SINK 0x8
#define ND_MR_FLAG_DO_NOT_SECURE_VM (1u << 31)

/* Adapters */

typedef struct ND2_ADAPTER_INFO {
	ULONG InfoVersion; /* The caller sets it, to ND_VERSION_2. */
	UINT16 VendorId, DeviceId;
	UINT64 AdapterId;
	SIZE_T MaxRegistrationSize, MaxWindowSize;
	ULONG MaxInitiatorSge, MaxReceiveSge, MaxReadSge;
	ULONG MaxTransferLength, MaxInlineDataSize;
	ULONG MaxInboundReadLimit, MaxOutboundReadLimit;
	ULONG MaxReceiveQueueDepth, MaxInitiatorQueueDepth, MaxSharedReceiveQueueDepth, MaxCompletionQueueDepth;
	ULONG InlineRequestThreshold, LargeRequestThreshold;
	ULONG MaxCallerData, MaxCalleeData;
	ULONG AdapterFlags;
} ND2_ADAPTER_INFO;

#define ND_ADAPTER_FLAG_IN_ORDER_DMA_SUPPORTED (1 << 0)
#define ND_ADAPTER_FLAG_CQ_INTERRUPT_MODERATION_SUPPORTED (1 << 2)
#define ND_ADAPTER_FLAG_MULTI_ENGINE_SUPPORTED (1 << 3)
#define ND_ADAPTER_FLAG_CQ_RESIZE_SUPPORTED (1 << 8)
#define ND_ADAPTER_FLAG_LOOPBACK_CONNECTIONS_SUPPORTED (1 << 16)

#endif
