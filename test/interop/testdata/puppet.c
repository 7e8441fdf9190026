// puppet makes the calls of libibverbs and librdmacm that it is told to, so that a test can
// play both ends of a connection. It has one queue pair and one region, and checks nothing.
//
// Each line of its input is a command, which gets one line in answer. Numbers are decimal,
// and private data is one word. It ends with its input, or at the first call that fails.

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MEMORY = 4 << 20, DEPTH = 64, READS = 8, FOR_EVER = 7, RESOLVE_MS = 30000 };

#define MUST(condition) \
	do { \
		if (!(condition)) { \
			fprintf(stderr, "puppet: line %d: %s: %s\n", __LINE__, #condition, strerror(errno)); \
			exit(1); \
		} \
	} while (0)

static struct rdma_event_channel *events;
static struct rdma_cm_id *id;
static struct ibv_comp_channel *channel;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static _Alignas(4096) char memory[MEMORY];

static char *word(void)
{
	char *next = strtok(NULL, " \n");
	MUST(next);
	return next;
}

static uint64_t number(void) { return strtoull(word(), NULL, 10); }

// address takes a host and a port.
static struct sockaddr *address(void)
{
	struct addrinfo *found, hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV };
	char *host = word();
	MUST(!getaddrinfo(host, word(), &hints, &found));
	return found->ai_addr;
}

// piece takes an offset and a length.
static struct ibv_sge piece(void)
{
	uint64_t offset = number(), length = number();
	MUST(offset <= MEMORY && length <= MEMORY - offset);
	return (struct ibv_sge){ (uintptr_t)memory + offset, length, mr->lkey };
}

// terms takes private data.
static struct rdma_conn_param terms(void)
{
	char *data = word();
	return (struct rdma_conn_param){
		.private_data = data, .private_data_len = strlen(data), .responder_resources = READS,
		.initiator_depth = READS, .retry_count = FOR_EVER, .rnr_retry_count = FOR_EVER,
	};
}

static void make_queue_pair(void)
{
	struct ibv_pd *pd;
	MUST(pd = ibv_alloc_pd(id->verbs));
	MUST(mr = ibv_reg_mr(pd, memory, MEMORY,
			     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC));
	MUST(channel = ibv_create_comp_channel(id->verbs));
	MUST(cq = ibv_create_cq(id->verbs, 2 * DEPTH, NULL, channel, 0));
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .sq_sig_all = 1,
		.cap = { .max_send_wr = DEPTH, .max_recv_wr = DEPTH, .max_send_sge = 1, .max_recv_sge = 1 },
	};
	MUST(!rdma_create_qp(id, pd, &attr));
}

static void await(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	MUST(!rdma_get_cm_event(events, &event) && event->event == type && !rdma_ack_cm_event(event));
}

// listen HOST PORT
static void do_listen(void) { MUST(!rdma_bind_addr(id, address()) && !rdma_listen(id, 1)); }

// connect HOST PORT DATA
static void do_connect(void)
{
	MUST(!rdma_resolve_addr(id, NULL, address(), RESOLVE_MS));
	await(RDMA_CM_EVENT_ADDR_RESOLVED);
	MUST(!rdma_resolve_route(id, RESOLVE_MS));
	await(RDMA_CM_EVENT_ROUTE_RESOLVED);
	make_queue_pair();
	struct rdma_conn_param param = terms();
	MUST(!rdma_connect(id, &param));
}

// accept DATA
static void do_accept(void)
{
	make_queue_pair();
	struct rdma_conn_param param = terms();
	MUST(!rdma_accept(id, &param));
}

// reject DATA
static void do_reject(void)
{
	struct rdma_conn_param param = terms();
	MUST(!rdma_reject(id, param.private_data, param.private_data_len));
}

static void do_disconnect(void) { MUST(!rdma_disconnect(id)); }

// event waits for one, and gives its name, its status, and its private data up to a zero.
static void do_event(void)
{
	struct rdma_cm_event *event;
	MUST(!rdma_get_cm_event(events, &event));
	id = event->id;
	printf("%s %d", rdma_event_str(event->event) + strlen("RDMA_CM_EVENT_"), event->status);
	if (event->param.conn.private_data)
		printf(" %.*s", event->param.conn.private_data_len, (const char *)event->param.conn.private_data);
	MUST(!rdma_ack_cm_event(event));
}

// region gives the address and the key.
static void do_region(void) { printf("%" PRIuPTR " %" PRIu32, (uintptr_t)memory, mr->rkey); }

// store OFFSET LENGTH takes the bytes after its line.
static void do_store(void)
{
	struct ibv_sge sge = piece();
	MUST(fread((void *)sge.addr, 1, sge.length, stdin) == sge.length);
}

// load OFFSET LENGTH gives the bytes before its line.
static void do_load(void)
{
	struct ibv_sge sge = piece();
	MUST(fwrite((void *)sge.addr, 1, sge.length, stdout) == sge.length);
}

// receive OFFSET LENGTH
static void do_receive(void)
{
	struct ibv_sge sge = piece();
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };
	MUST(!(errno = ibv_post_recv(id->qp, &wr, &bad)));
}

// post OPCODE OFFSET LENGTH ADDRESS KEY OPERAND SWAP, where the operand is immediate data, a key
// to invalidate, or what an atomic adds or compares.
static void do_post(void)
{
	struct ibv_send_wr *bad, wr = { .opcode = number() };
	struct ibv_sge sge = piece();
	uint64_t addr = number(), key = number(), operand = number(), swap = number();
	wr.sg_list = &sge;
	wr.num_sge = sge.length > 0;
	if (wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		wr.wr.atomic = (typeof(wr.wr.atomic)){ .remote_addr = addr, .rkey = key, .compare_add = operand, .swap = swap };
	} else {
		wr.wr.rdma = (typeof(wr.wr.rdma)){ .remote_addr = addr, .rkey = key };
		wr.imm_data = wr.opcode == IBV_WR_SEND_WITH_INV ? operand : htonl(operand);
	}
	MUST(!(errno = ibv_post_send(id->qp, &wr, &bad)));
}

// poll waits for a completion, and gives its status, opcode, length and immediate data.
static void do_poll(void)
{
	struct ibv_wc wc;
	void *context;
	for (;;) {
		MUST(!ibv_req_notify_cq(cq, 0));
		int count = ibv_poll_cq(cq, 1, &wc);
		MUST(count >= 0);
		if (count)
			break;
		MUST(!ibv_get_cq_event(channel, &cq, &context));
		ibv_ack_cq_events(cq, 1);
	}
	printf("%d %d %" PRIu32 " %" PRIu32, wc.status, wc.opcode, wc.byte_len, wc.wc_flags & IBV_WC_WITH_IMM ? ntohl(wc.imm_data) : 0);
}

static const struct command {
	const char *name;
	void (*run)(void);
} commands[] = {
	{ "listen", do_listen }, { "connect", do_connect }, { "accept", do_accept }, { "reject", do_reject },
	{ "disconnect", do_disconnect }, { "event", do_event }, { "region", do_region }, { "store", do_store },
	{ "load", do_load }, { "receive", do_receive }, { "post", do_post }, { "poll", do_poll }, { 0 },
};

int main(void)
{
	char line[512];
	MUST(events = rdma_create_event_channel());
	MUST(!rdma_create_id(events, &id, NULL, RDMA_PS_TCP));
	while (fgets(line, sizeof line, stdin)) {
		const char *name = strtok(line, " \n");
		const struct command *command = commands;
		while (name && command->name && strcmp(command->name, name))
			command++;
		MUST(name && command->name);
		command->run();
		MUST(putchar('\n') != EOF && !fflush(stdout));
	}
	return 0;
}
