/* A suite of tests for librdmacm. Unless a test says otherwise, one process has both ends. */
#ifndef SUITE_H
#define SUITE_H

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == 0)
#define FAILS(call, error) CHECK((call) == -1 && errno == (error))
/* The caller acknowledges the event of NEXT. */
#define NEXT(channel, type) next_event(__FILE__, __LINE__, channel, RDMA_CM_EVENT_##type)
#define EXPECT(channel, type) OK(rdma_ack_cm_event(NEXT(channel, type)))

void fail(const char *file, int line, const char *what) __attribute__((noreturn));
/* It passes over TIMEWAIT_EXIT, unless that is wanted. */
struct rdma_cm_event *next_event(const char *file, int line, struct rdma_event_channel *channel, enum rdma_cm_event_type type);

/* The address under test, and the test's further arguments. */
extern char *host, **arguments;
extern struct rdma_event_channel *clients, *servers;

/* The result lasts for a few more calls. The port is in the network's order. */
struct sockaddr *address(const char *numeric, __be16 port);
bool same_address(const struct sockaddr *a, const struct sockaddr *b);
bool readable(struct rdma_event_channel *channel, int milliseconds);
bool is_iwarp(struct rdma_cm_id *id);

struct rdma_cm_id *new_id(struct rdma_event_channel *channel, enum rdma_port_space space);
/* These two are on the channels servers and clients. */
struct rdma_cm_id *new_listener(const char *numeric, enum rdma_port_space space);
struct rdma_cm_id *new_client(const char *numeric, __be16 port, enum rdma_port_space space);
struct ibv_qp_init_attr small_qp(enum ibv_qp_type type);
void add_qp(struct rdma_cm_id *id);
/* Takes a request from servers, and gives it a queue pair. */
struct rdma_cm_id *next_request(void);
/* Connects a client that has no queue pair yet, and returns the other end. */
struct rdma_cm_id *join(struct rdma_cm_id *client);

struct ibv_wc next_completion(struct ibv_cq *cq);
enum ibv_qp_state state_of(struct ibv_qp *qp);
/* Sends a message between queue pairs that each have completion queues of their own. A datagram needs the way. */
void pass_message(struct ibv_qp *from, struct ibv_qp *to, struct rdma_ud_param *way);

void test_connections(void), test_own_queue_pairs(void), test_endpoints(void), test_channels(void), test_datagrams(void);
void test_ports(void), test_misuse(void), test_leaks(void), test_advertise(void), test_visit(void);

#endif
