/* A suite of tests for DAT's C libraries. Most of it compiles for both versions. */
#ifndef SUITE_H
#define SUITE_H

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef OLD
#include <dat/udat.h>

#include <dat/dat_registry.h>
#define NEWER(...)
#define REMOTE_ADDRESS target_address
#else
#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_iw_extensions.h>
#include <dat2/dat_registry.h>
#define NEWER(...) __VA_ARGS__, /* arguments that 1.2 lacks */
#define REMOTE_ADDRESS virtual_address
#endif

#define PATIENCE 20000000 /* microseconds */

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) expect(__FILE__, __LINE__, #call, call, DAT_SUCCESS)
#define FAILS(call, type, subtype) expect(__FILE__, __LINE__, #call, call, DAT_CLASS_ERROR | (type) | (subtype))
#define BAD_HANDLE(call, subtype) FAILS(call, DAT_INVALID_HANDLE, DAT_INVALID_##subtype)
#define BAD_ARGUMENT(call, place) FAILS(call, DAT_INVALID_PARAMETER, DAT_INVALID_ARG##place)
#define BAD_STATE(call, subtype) FAILS(call, DAT_INVALID_STATE, DAT_INVALID_STATE_##subtype)
#define NEXT(evd, number) next_event(__FILE__, __LINE__, evd, (DAT_EVENT_NUMBER)(number))
#define COMPLETES(end, cookie) completion(__FILE__, __LINE__, end, cookie)

void fail(const char *file, int line, const char *what) __attribute__((noreturn));
void expect(const char *file, int line, const char *call, DAT_RETURN got, DAT_RETURN want);
DAT_EVENT next_event(const char *file, int line, DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number);

/* The registry entry under test, and the test's further arguments. */
extern char *entry, **arguments;

enum { BUFFER = 4096 };

/* An adapter with one of everything that a connection needs. */
struct end {
	DAT_IA_HANDLE ia;
	DAT_EVD_HANDLE async, requests, connections, transfers;
	DAT_PZ_HANDLE pz;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT local_key;
	DAT_RMR_CONTEXT remote_key;
	DAT_EP_HANDLE ep;
	DAT_PSP_HANDLE psp;
	DAT_CONN_QUAL qualifier;
	DAT_IA_ADDRESS_PTR address;
	_Alignas(8) char bytes[BUFFER];
};

void open_end(struct end *end);
void close_end(struct end *end); /* gracefully */
DAT_EP_HANDLE new_ep(struct end *end, const DAT_EP_ATTR *attr);
void ask(DAT_EP_HANDLE ep, struct end *server, DAT_CONN_QUAL qualifier, char *private_data);
DAT_CR_HANDLE next_request(struct end *server);
void join(struct end *client, DAT_EP_HANDLE client_ep, struct end *server, DAT_EP_HANDLE server_ep);
void part(struct end *client, struct end *server);

/* Waits for the successful completion of the transfer with a cookie, be it an extension's or not. */
DAT_EVENT completion(const char *file, int line, struct end *end, DAT_UINT64 cookie);
/* Sends a number from one end's own endpoint to the other's. */
void pass_number(struct end *from, struct end *to, long number);

/* Whether the library is Darter's own, and so has the calls that Debian's leaves out. */
bool has_all_calls(void);
bool has_feature(struct end *end, const char *name);

#define COOKIE(n) ((DAT_DTO_COOKIE){.as_64 = (n)})
#define LOCAL(end, offset, n) \
	(&(DAT_LMR_TRIPLET){.virtual_address = (uintptr_t)((end)->bytes + (offset)), .segment_length = (n), .lmr_context = (end)->local_key})
#define REMOTE(end, key, offset, n) \
	(&(DAT_RMR_TRIPLET){.REMOTE_ADDRESS = (uintptr_t)((end)->bytes + (offset)), .segment_length = (n), .rmr_context = (key)})
#define DTO(event) ((event).event_data.dto_completion_event_data)

void test_calls(void), test_misuse(void), test_registry(void), test_serve(void), test_visit(void);
void test_extensions(void), test_signals(void), test_faults(void), test_fork(void), test_environment(void), test_leaks(void), test_garbage(void);

#endif
