/* Usage: suite TEST ENTRY [ARGUMENT...]. It stops at the first failure, and otherwise says "passed". */
#include <dlfcn.h>

#include "suite.h"

char *entry, **arguments;

void fail(const char *file, int line, const char *what)
{
	printf("%s:%d: %s\n", file, line, what);
	exit(1);
}

void expect(const char *file, int line, const char *call, DAT_RETURN got, DAT_RETURN want)
{
	const char *type = "", *subtype = "";

	if (got == want)
		return;
	dat_strerror(got, &type, &subtype);
	printf("got %#x (%s %s), want %#x\n", got, type, subtype, want);
	fail(file, line, call);
}

static DAT_EVENT any_event(const char *file, int line, DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;
	DAT_COUNT more;

	expect(file, line, "dat_evd_wait", dat_evd_wait(evd, PATIENCE, 1, &event, &more), DAT_SUCCESS);
	if (event.evd_handle != evd)
		fail(file, line, "the event names another dispatcher");
	return event;
}

DAT_EVENT next_event(const char *file, int line, DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event = any_event(file, line, evd);

	if (event.event_number != number) {
		printf("got %#x, want %#x\n", event.event_number, number);
		fail(file, line, "the wrong event");
	}
	return event;
}

DAT_EVENT completion(const char *file, int line, struct end *end, DAT_UINT64 cookie)
{
	DAT_EVENT event = any_event(file, line, end->transfers);

	if (DTO(event).status != DAT_DTO_SUCCESS || DTO(event).user_cookie.as_64 != cookie) {
		printf("got event %#x with status %d and cookie %lu\n", event.event_number, DTO(event).status, DTO(event).user_cookie.as_64);
		fail(file, line, "the wrong completion");
	}
	return event;
}

DAT_EP_HANDLE new_ep(struct end *end, const DAT_EP_ATTR *attr)
{
	DAT_EP_HANDLE ep;

	OK(dat_ep_create(end->ia, end->pz, end->transfers, end->transfers, end->connections, attr, &ep));
	return ep;
}

void open_end(struct end *end)
{
	DAT_IA_ATTR attr;

	memset(end, 0, sizeof(*end));
	OK(dat_ia_open(entry, 8, &end->async, &end->ia));
	OK(dat_ia_query(end->ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL));
	end->address = attr.ia_address_ptr;
	OK(dat_pz_create(end->ia, &end->pz));
	OK(dat_evd_create(end->ia, 16, NULL, DAT_EVD_CR_FLAG, &end->requests));
	OK(dat_evd_create(end->ia, 16, NULL, DAT_EVD_CONNECTION_FLAG, &end->connections));
	OK(dat_evd_create(end->ia, 64, NULL, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG, &end->transfers));
	OK(dat_lmr_create(end->ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = end->bytes}, BUFFER, end->pz,
		DAT_MEM_PRIV_ALL_FLAG, NEWER(DAT_VA_TYPE_VA) &end->lmr, &end->local_key, &end->remote_key, NULL, NULL));
	OK(dat_psp_create_any(end->ia, &end->qualifier, end->requests, DAT_PSP_CONSUMER_FLAG, &end->psp));
	end->ep = new_ep(end, NULL);
}

void close_end(struct end *end)
{
	OK(dat_ep_free(end->ep));
	OK(dat_psp_free(end->psp));
	OK(dat_lmr_free(end->lmr));
	OK(dat_evd_free(end->transfers));
	OK(dat_evd_free(end->connections));
	OK(dat_evd_free(end->requests));
	OK(dat_pz_free(end->pz));
	OK(dat_ia_close(end->ia, DAT_CLOSE_GRACEFUL_FLAG));
}

void ask(DAT_EP_HANDLE ep, struct end *server, DAT_CONN_QUAL qualifier, char *private_data)
{
	OK(dat_ep_connect(ep, server->address, qualifier, PATIENCE, strlen(private_data), private_data, DAT_QOS_BEST_EFFORT,
		DAT_CONNECT_DEFAULT_FLAG));
}

DAT_CR_HANDLE next_request(struct end *server)
{
	return NEXT(server->requests, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data.cr_handle;
}

void join(struct end *client, DAT_EP_HANDLE client_ep, struct end *server, DAT_EP_HANDLE server_ep)
{
	ask(client_ep, server, server->qualifier, "hello");
	OK(dat_cr_accept(next_request(server), server_ep, 7, "welcome"));
	NEXT(client->connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	NEXT(server->connections, DAT_CONNECTION_EVENT_ESTABLISHED);
}

void part(struct end *client, struct end *server)
{
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_GRACEFUL_FLAG));
	NEXT(client->connections, DAT_CONNECTION_EVENT_DISCONNECTED);
	NEXT(server->connections, DAT_CONNECTION_EVENT_DISCONNECTED);
}

void pass_number(struct end *from, struct end *to, long number)
{
	memcpy(from->bytes, &number, sizeof(number));
	OK(dat_ep_post_recv(to->ep, 1, LOCAL(to, 0, sizeof(number)), COOKIE(number), 0));
	OK(dat_ep_post_send(from->ep, 1, LOCAL(from, 0, sizeof(number)), COOKIE(~number), 0));
	CHECK(DTO(COMPLETES(to, number)).transfered_length == sizeof(number));
	COMPLETES(from, ~number);
	CHECK(memcmp(to->bytes, &number, sizeof(number)) == 0);
}

bool has_all_calls(void)
{
	return dlsym(RTLD_DEFAULT, "dat_csp_create") || DAT_VERSION_MAJOR == 1;
}

bool has_feature(struct end *end, const char *name)
{
	DAT_PROVIDER_ATTR attr;

	OK(dat_ia_query(end->ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr));
	for (int i = 0; i < attr.num_provider_specific_attr; i++)
		if (strcmp(attr.provider_specific_attr[i].name, name) == 0)
			return strcmp(attr.provider_specific_attr[i].value, "TRUE") == 0;
	return false;
}

int main(int argc, char **argv)
{
#define TEST(name) {#name, test_##name}
	static const struct {
		const char *name;
		void (*run)(void);
	} tests[] = {
		TEST(calls), TEST(misuse), TEST(registry), TEST(serve), TEST(visit),
#ifndef OLD
		TEST(extensions), TEST(signals), TEST(faults), TEST(fork), TEST(environment), TEST(leaks), TEST(garbage),
#endif
	};

	CHECK(argc >= 3);
	entry = argv[2];
	arguments = argv + 3;
	setlinebuf(stdout);
	for (size_t i = 0; i < sizeof(tests) / sizeof(tests[0]); i++) {
		if (strcmp(argv[1], tests[i].name) == 0) {
			tests[i].run();
			puts("passed");
			return 0;
		}
	}
	fail(__FILE__, __LINE__, "no such test");
}
