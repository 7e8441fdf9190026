// The ways in which a call that has to wait reports its end.
#include "v2_rig.h"

using namespace v2;

namespace {

class Port : Uncopied {
public:
	explicit Port(HANDLE file) : handle(CreateIoCompletionPort(file, nullptr, key, 0)) { CHECK(handle); }
	~Port() { CloseHandle(handle); }

	// Takes the next packet, which must be for that call, and returns whether it tells of a success.
	bool take(OVERLAPPED &call, DWORD timeout = patience_ms)
	{
		BOOL succeeded = next(timeout);
		CHECK(found == &call && found_key == key && size == (succeeded ? 1 : 0));
		return succeeded;
	}

	bool empty() { return !next(0) && !found; }

private:
	BOOL next(DWORD timeout)
	{
		return GetQueuedCompletionStatus(handle, &size, &found_key, &found, timeout);
	}

	static constexpr ULONG_PTR key = 42;
	HANDLE handle;
	DWORD size;
	ULONG_PTR found_key;
	OVERLAPPED *found;
};

} // namespace

TEST(events_and_results)
{
	Link link;
	End &server = link.server;
	Overlapped &call = server.notification;
	SetEvent(call.hEvent);
	CHECK_STATUS(server.cq->Notify(ND_CQ_NOTIFY_ANY, &call), ND_PENDING);
	CHECK(WaitForSingleObject(call.hEvent, 0) == WAIT_TIMEOUT && !HasOverlappedIoCompleted(&call));
	CHECK_STATUS(server.cq->GetOverlappedResult(&call, FALSE), ND_PENDING);
	CHECK_OK(server.pair->Receive(context(1), nullptr, 0));
	CHECK_OK(link.client.pair->Send(nullptr, nullptr, 0, 0));
	DWORD size;
	CHECK(GetOverlappedResult(link.file, &call, &size, TRUE));
	CHECK_OK(server.cq->GetOverlappedResult(&call, TRUE));
	server.expect(1, Nd2RequestTypeReceive);

	static OVERLAPPED without_event;
	CHECK_STATUS(server.connector->NotifyDisconnect(&without_event), ND_PENDING);
	CHECK_OK(link.client.pair->Flush());
	CHECK_OK(server.connector->GetOverlappedResult(&without_event, TRUE));

	CHECK_STATUS(server.cq->Notify(ND_CQ_NOTIFY_ANY, nullptr), ND_INVALID_PARAMETER_2);
	CHECK_STATUS(server.cq->Notify(3, &call), ND_INVALID_PARAMETER_1);
	CHECK_STATUS(server.cq->GetOverlappedResult(nullptr, TRUE), ND_INVALID_PARAMETER_1);
}

TEST(completion_port)
{
	Host host;
	Port port(host.file);
	End client(host), server(host);
	Door door(host);
	CHECK(port.empty()); // The ends registered their memory with the low bit of the event set.

	CHECK_STATUS(client.dial(door.address), ND_PENDING);
	CHECK_STATUS(door.listener->GetConnectionRequest(server.connector, &server.call), ND_PENDING);
	CHECK(port.take(server.call));
	CHECK_OK(door.listener->GetOverlappedResult(&server.call, FALSE));
	CHECK_OK(server.connector->Reject(nullptr, 0));
	CHECK(!port.take(client.call));
	CHECK_STATUS(client.connector->GetOverlappedResult(&client.call, FALSE), ND_CONNECTION_REFUSED);
	CHECK(HRESULT(client.call.Internal) == ND_CONNECTION_REFUSED);

	CHECK_STATUS(client.connector->Disconnect(&client.call), ND_CONNECTION_INVALID);
	CHECK(port.empty()); // Nor does a call that fails at once leave a packet.
}

TEST(cancelling_queues_packets_in_order_and_at_once)
{
	Host host;
	Port port(host.file);
	OVERLAPPED calls[3] = {};
	End first(host), second(host);
	for (int round = 0; round < 20; round++) {
		CHECK_STATUS(first.cq->Notify(ND_CQ_NOTIFY_ANY, &calls[0]), ND_PENDING);
		CHECK_STATUS(first.cq->Notify(ND_CQ_NOTIFY_SOLICITED, &calls[1]), ND_PENDING);
		CHECK_STATUS(second.cq->Notify(ND_CQ_NOTIFY_ERRORS, &calls[2]), ND_PENDING);
		CHECK_OK(second.cq->CancelOverlappedRequests());
		CHECK(!port.take(calls[2], 0) && port.empty());
		CHECK_OK(first.cq->CancelOverlappedRequests());
		CHECK(!port.take(calls[0], 0) && !port.take(calls[1], 0) && port.empty());
		for (OVERLAPPED &call : calls)
			CHECK_STATUS(first.cq->GetOverlappedResult(&call, FALSE), ND_CANCELED);
	}
}

TEST(low_bit_of_the_event_keeps_the_packet_back)
{
	Host host;
	Port port(host.file);
	Overlapped owner;
	OVERLAPPED call{};
	End end(host);
	call.hEvent = reinterpret_cast<HANDLE>(reinterpret_cast<UINT_PTR>(owner.hEvent) | 1);
	CHECK_STATUS(end.cq->Notify(ND_CQ_NOTIFY_ANY, &call), ND_PENDING);
	CHECK_OK(end.cq->CancelOverlappedRequests());
	CHECK(WaitForSingleObject(owner.hEvent, 0) == WAIT_OBJECT_0 && port.empty());
}

TEST(each_file_has_its_own_port_and_may_be_closed_early)
{
	Host host;
	HANDLE original = host.file, self = GetCurrentProcess();
	Port port(host.file);
	End end(host);
	CHECK_OK(host.adapter->CreateOverlappedFile(&host.file));
	Port other_port(host.file);
	End other(host);
	host.close_file();

	CHECK(DuplicateHandle(self, original, self, &host.file, 0, FALSE, DUPLICATE_SAME_ACCESS | DUPLICATE_CLOSE_SOURCE));
	End by_copy(host);
	host.close_file();

	CHECK_OK(other.pair->Receive(nullptr, nullptr, 0));
	CHECK_OK(other.pair->Flush());
	CHECK_STATUS(other.cq->Notify(ND_CQ_NOTIFY_ANY, &other.notification), ND_PENDING);
	CHECK_STATUS(by_copy.cq->Notify(ND_CQ_NOTIFY_ANY, &by_copy.notification), ND_PENDING);
	by_copy.cq.reset();
	CHECK(other_port.take(other.notification) && !port.take(by_copy.notification) && port.empty() && other_port.empty());
}

// Handles are handed out from the lowest free one, so those of a batch show how many are in use.
static UINT_PTR highest_of_new_handles()
{
	Overlapped batch[32];
	UINT_PTR highest = 0;
	for (Overlapped &o : batch)
		if (UINT_PTR number = reinterpret_cast<UINT_PTR>(o.hEvent) / 4; number > highest)
			highest = number;
	return highest;
}

// A leak shows in every attempt. The handles of Go's new threads don't, since it soon has enough of them.
TEST(files_and_calls_leave_no_handles)
{
	constexpr UINT_PTR rounds = 32;
	static char byte;
	Host host;
	Overlapped call;
	for (int attempt = 0;; attempt++) {
		CHECK(attempt < 20);
		UINT_PTR before = highest_of_new_handles();
		for (UINT_PTR round = 0; round < rounds; round++) {
			Ref<IND2MemoryRegion> region;
			CHECK_OK(host.adapter->CreateMemoryRegion(IID_IND2MemoryRegion, host.file, region.out()));
			CHECK_OK(call.result(region, region->Register(&byte, 1, 0, &call)));
			host.close_file();
			CHECK_OK(host.adapter->CreateOverlappedFile(&host.file));
		}
		if (highest_of_new_handles() < before + rounds / 2)
			break;
	}
}

TEST(the_event_may_be_closed_while_its_call_is_pending)
{
	Host host;
	Overlapped kept;
	OVERLAPPED call{};
	End end(host);
	HANDLE self = GetCurrentProcess();
	CHECK(DuplicateHandle(self, kept.hEvent, self, &call.hEvent, 0, FALSE, DUPLICATE_SAME_ACCESS));
	CHECK_STATUS(end.cq->Notify(ND_CQ_NOTIFY_ANY, &call), ND_PENDING);
	CHECK(CloseHandle(call.hEvent));
	Overlapped stranger; // It probably gets the same number.
	CHECK_OK(end.cq->CancelOverlappedRequests());
	CHECK(WaitForSingleObject(kept.hEvent, 0) == WAIT_OBJECT_0 && WaitForSingleObject(stranger.hEvent, 0) == WAIT_TIMEOUT);
}

static DWORD WINAPI answer_pings(void *end)
{
	End &server = *static_cast<End *>(end);
	for (ND2_RESULT result;;) {
		while (server.cq->GetResults(&result, 1) == 0)
			if (server.cq->Notify(ND_CQ_NOTIFY_ANY, &server.call) != ND_PENDING || server.cq->GetOverlappedResult(&server.call, TRUE) != ND_SUCCESS)
				return 1;
		if (result.Status != ND_SUCCESS)
			return result.Status;
		server.pair->Receive(nullptr, nullptr, 0);
		server.pair->Send(nullptr, nullptr, 0, ND_OP_FLAG_SILENT_SUCCESS);
	}
}

// A lost notification would stall this for good.
TEST(ping_pong_between_sleeping_threads)
{
	Link &link = *new Link; // A failure leaves the thread using it.
	CHECK_OK(link.server.pair->Receive(nullptr, nullptr, 0));
	HANDLE thread = CreateThread(nullptr, 0, answer_pings, &link.server, 0, nullptr);
	for (int round = 0; round < 40; round++) {
		CHECK_OK(link.client.pair->Receive(context(round), nullptr, 0));
		CHECK_OK(link.client.pair->Send(nullptr, nullptr, 0, ND_OP_FLAG_SILENT_SUCCESS));
		link.client.expect(round, Nd2RequestTypeReceive);
	}
	link.client.connector.reset();
	DWORD code;
	CHECK(WaitForSingleObject(thread, patience_ms) == WAIT_OBJECT_0 && GetExitCodeThread(thread, &code) && HRESULT(code) == ND_CANCELED);
	CloseHandle(thread);
	delete &link;
}

// Programs wait for these packets without looking at what the call returned.
TEST(regions_report_to_the_port)
{
	Host host;
	End end(host);
	Port port(host.file);
	OVERLAPPED call{};
	CHECK_STATUS(end.region->Deregister(&call), ND_PENDING);
	CHECK(port.take(call));
	CHECK_STATUS(end.region->Register(end.bytes, End::size, 0, &call), ND_PENDING);
	CHECK(port.take(call));
	CHECK_OK(end.region->GetOverlappedResult(&call, FALSE));
	CHECK_STATUS(end.region->Register(end.bytes, End::size, 0, &call), ND_INVALID_DEVICE_STATE);
	CHECK_OK(end.region->Deregister(nullptr));
	CHECK_OK(end.region->Register(end.bytes, End::size, 0, nullptr));
	CHECK(port.empty());
}
