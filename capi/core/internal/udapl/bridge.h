/* DAT 2.0's types as the Go side sees them. */
#ifndef DARTER_UDAPL_BRIDGE_H
#define DARTER_UDAPL_BRIDGE_H

#include <stdlib.h>

/* Handles and cookies are any bits that the program likes, and so must not be pointers to Go's collector. */
#define DAT_PVOID DAT_PVOID_AS_DECLARED
#include "../../../include/dat2/dat_platform_specific.h"
#undef DAT_PVOID
typedef uintptr_t DAT_PVOID;

#include "../../../include/dat2/dat_ib_extensions.h"
#include "../../../include/dat2/dat_iw_extensions.h"
#include "../../../include/dat2/dat_registry.h"

#define CONST
#include "../../../dat/binding.h"
#include "../../../dat/lines.h"
#undef H

/* Go can't call a pointer to a function, nor name a member of an anonymous union. */
DAT_HANDLE udapl_translate(struct darter_dat_entry *entry, DAT_HANDLE ia);
void udapl_call_agent(DAT_OS_WAIT_PROXY_AGENT agent, DAT_HANDLE evd);
bool udapl_in_agent(void);
enum { UDAPL_PEER_OFFSET = offsetof(DAT_IB_EXTENSION_EVENT_DATA, remote_ah) };

/* Writes to standard output, in order with what the program does. */
void udapl_print(_GoString_ text);

#endif
