/* Two programs, which may be of different versions, trade messages and use each other's memory. */
#include "suite.h"

#ifdef OLD
_Static_assert(sizeof(DAT_LMR_TRIPLET) == 24 && offsetof(DAT_RMR_TRIPLET, target_address) == 8, "1.2's triplets");
_Static_assert(sizeof(DAT_EVENT) == 48 && sizeof(DAT_EP_ATTR) == 104 && sizeof(DAT_PROVIDER) == 560, "1.2's sizes");
_Static_assert(DAT_INVALID_ARG1 == 36 && DAT_PRIVILEGES_READ == 87 && DAT_EP_FIELD_PZ_HANDLE == 0x40, "1.2's numbers");
#endif

/* What each tells the other, as private data. */
struct card {
	uint64_t address;
	uint32_t key, version;
};

enum { SENT = 0, RECEIVED = 64, WRITTEN = 128, SHOWN = 192, FETCHED = 256, TEXT = 32 };

static struct end self;

static struct card prepare(void)
{
	open_end(&self);
	sprintf(self.bytes + SENT, "sent by %d.%d", DAT_VERSION_MAJOR, DAT_VERSION_MINOR);
	sprintf(self.bytes + SHOWN, "shown by %d.%d", DAT_VERSION_MAJOR, DAT_VERSION_MINOR);
	OK(dat_ep_post_recv(self.ep, 1, LOCAL(&self, RECEIVED, TEXT), COOKIE(1), 0));
	return (struct card){(uintptr_t)self.bytes, self.remote_key, DAT_VERSION_MAJOR};
}

/* Each cookie is a bit, and it returns once it has seen all. */
static void trade(const struct card *peer, DAT_UINT64 all)
{
	DAT_RMR_TRIPLET remote = {.REMOTE_ADDRESS = peer->address + WRITTEN, .segment_length = TEXT, .rmr_context = peer->key};
	DAT_UINT64 seen = 0;

	OK(dat_ep_post_rdma_write(self.ep, 1, LOCAL(&self, SENT, TEXT), COOKIE(2), &remote, 0));
	remote.REMOTE_ADDRESS = peer->address + SHOWN;
	OK(dat_ep_post_rdma_read(self.ep, 1, LOCAL(&self, FETCHED, TEXT), COOKIE(4), &remote, 0));
	OK(dat_ep_post_send(self.ep, 1, LOCAL(&self, SENT, TEXT), COOKIE(8), DAT_COMPLETION_BARRIER_FENCE_FLAG));
	while (seen != all) {
		DAT_EVENT event = NEXT(self.transfers, DAT_DTO_COMPLETION_EVENT);

		CHECK(DTO(event).status == DAT_DTO_SUCCESS);
		CHECK(DTO(event).transfered_length == (DTO(event).user_cookie.as_64 == 16 ? 0 : TEXT));
		seen |= DTO(event).user_cookie.as_64;
	}
	printf("peer of version %u: received \"%s\", was written \"%s\", read \"%s\"\n", peer->version, self.bytes + RECEIVED,
		self.bytes + WRITTEN, self.bytes + FETCHED);
}

void test_serve(void)
{
	struct card own = prepare(), peer;
	DAT_CR_HANDLE cr;
	DAT_CR_PARAM request;

	printf("%lu\n", self.qualifier);
	cr = next_request(&self);
	OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &request));
	memcpy(&peer, request.private_data, sizeof(peer));
	OK(dat_cr_accept(cr, self.ep, sizeof(own), &own));
	NEXT(self.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	trade(&peer, 15);
	OK(dat_ep_post_send(self.ep, 0, NULL, COOKIE(0), DAT_COMPLETION_SUPPRESS_FLAG)); /* the other may go */
	NEXT(self.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
	close_end(&self);
}

/* Its argument is the qualifier that the other has printed. */
void test_visit(void)
{
	struct card own = prepare();
	DAT_EVENT event;

	OK(dat_ep_post_recv(self.ep, 0, NULL, COOKIE(16), 0));
	OK(dat_ep_connect(self.ep, self.address, atol(arguments[0]), PATIENCE, sizeof(own), &own, 0, 0));
	event = NEXT(self.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	trade(event.event_data.connect_event_data.private_data, 31);
	OK(dat_ep_disconnect(self.ep, DAT_CLOSE_GRACEFUL_FLAG));
	NEXT(self.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
	close_end(&self);
}
