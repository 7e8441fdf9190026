/* libibverbs' types as the Go side sees them. */
#ifndef DARTER_UVERBS_BRIDGE_H
#define DARTER_UVERBS_BRIDGE_H

#include "../../../verbs/binding.h"

/* The members of a request's unions, of which cgo shows only the bytes. */
#define PART(member) __typeof__(((struct ibv_send_wr *)0)->member)
typedef PART(wr.rdma) request_rdma;
typedef PART(wr.atomic) request_atomic;
typedef PART(wr.ud) request_datagram;
typedef PART(bind_mw) request_bind;
#undef PART

/* The bits of ibv_access_flags that a device may ignore. */
enum { OPTIONAL_ACCESS = IBV_ACCESS_OPTIONAL_RANGE };

#endif
