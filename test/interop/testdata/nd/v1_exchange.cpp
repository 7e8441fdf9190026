// A client of version 1 and a server read and write each other's memory. nd_test.go has the same server in Go.
//
// The client lends a window that holds pattern 1, by sending its descriptor. The server reads it, writes pattern 2 in its
// place, and lends its own buffer likewise, which has pattern 2 too. The client reads that, writes pattern 3, and sends an
// empty message, which the server returns. A server whose acceptance says "invalidates" unbinds the window with its loan.
#include "v1_rig.h"

using namespace v1;

ROLE(v1_client)
{
	End end;
	ND_SGE all = end.piece(0, End::size);
	char promise[16] = {};
	SIZE_T size = sizeof promise - 1;
	end.receive(end.spare());
	CHECK_STATUS(end.start_connect(atoi(argument), "version 1"), ND_PENDING);
	end.finish_connect();
	CHECK_OK(end.connector->GetConnectionData(nullptr, nullptr, promise, &size));

	fill(end.bytes, End::size, 1);
	ND_MW_DESCRIPTOR own = end.bind(0, End::size, read_write), remote;
	ND_SGE loan = {&own, sizeof own, nullptr};
	CHECK_OK(end.outcome(end.endpoint->Send(&end.sent, &loan, 1, 0)));
	if (strcmp(promise, "invalidates") == 0)
		CHECK(end.next(end.inbound) == &end.invalidated);
	CHECK_OK(end.arrival());
	CHECK(end.received.BytesTransferred == sizeof remote && holds(end.bytes, End::size, 2));

	memcpy(&remote, end.spare().pAddr, sizeof remote);
	memset(end.bytes, 0, End::size);
	CHECK_OK(end.outcome(end.endpoint->Read(&end.sent, &all, 1, &remote, 0, 0)));
	CHECK(holds(end.bytes, End::size, 2));
	fill(end.bytes, End::size, 3);
	end.receive(end.spare());
	CHECK_OK(end.outcome(end.endpoint->Write(&end.sent, &all, 1, &remote, 0, 0)));
	CHECK_OK(end.outcome(end.endpoint->Send(&end.sent, nullptr, 0, 0)));
	CHECK_OK(end.arrival());
	CHECK_OK(end.call.result(end.connector, end.connector->Disconnect(&end.call)));
}

namespace {

struct Version2Server {
	Version2Server()
	{
		Ref<IND2Provider> provider;
		UINT64 id;
		ULONG size = sizeof address;
		CHECK_OK(class_object(IID_IND2Provider, provider.out()));
		CHECK_OK(provider->ResolveAddress(generic(address), size, &id));
		CHECK_OK(provider->OpenAdapter(IID_IND2Adapter, id, adapter.out()));
		CHECK_OK(adapter->CreateOverlappedFile(&file.handle));
		CHECK_OK(adapter->CreateMemoryRegion(IID_IND2MemoryRegion, file.handle, region.out()));
		ULONG access = ND_MR_FLAG_ALLOW_REMOTE_READ | ND_MR_FLAG_ALLOW_REMOTE_WRITE | ND_MR_FLAG_RDMA_READ_SINK;
		CHECK_OK(call.result(region, region->Register(&memory, sizeof memory, access, &call)));
		CHECK_OK(adapter->CreateCompletionQueue(IID_IND2CompletionQueue, file.handle, 8, 0, 0, queue.out()));
		CHECK_OK(adapter->CreateQueuePair(IID_IND2QueuePair, queue, queue, nullptr, 4, 4, 1, 1, 0, pair.out()));
		CHECK_OK(adapter->CreateConnector(IID_IND2Connector, file.handle, connector.out()));
		CHECK_OK(adapter->CreateListener(IID_IND2Listener, file.handle, listener.out()));
		CHECK_OK(listener->Bind(generic(address), size));
		CHECK_OK(listener->Listen(0));
		CHECK_OK(listener->GetLocalAddress(generic(address), &size));
	}

	void await(ND2_REQUEST_TYPE type)
	{
		ND2_RESULT result;
		while (queue->GetResults(&result, 1) == 0)
			CHECK_OK(call.result(queue, queue->Notify(ND_CQ_NOTIFY_ANY, &call)));
		CHECK_OK(result.Status);
		CHECK(result.RequestType == type);
	}

	struct {
		BYTE bytes[End::size];
		ND_MW_DESCRIPTOR loan;
	} memory;
	struct File {
		~File() { CloseHandle(handle); }
		HANDLE handle = nullptr;
	} file;
	Overlapped call;
	sockaddr_in address = loopback();
	Ref<IND2Adapter> adapter;
	Ref<IND2MemoryRegion> region;
	Ref<IND2CompletionQueue> queue;
	Ref<IND2QueuePair> pair;
	Ref<IND2Connector> connector;
	Ref<IND2Listener> listener;
};

} // namespace

TEST(with_a_version_2_server)
{
	Version2Server s;
	char port[8];
	snprintf(port, sizeof port, "%u", ntohs(s.address.sin_port));
	Child client("v1_client", port);
	ND2_SGE all = {s.memory.bytes, End::size, s.region->GetLocalToken()}, loan = {&s.memory.loan, sizeof s.memory.loan, all.MemoryRegionToken};
	CHECK_OK(s.call.result(s.listener, s.listener->GetConnectionRequest(s.connector, &s.call)));
	CHECK_OK(s.pair->Receive(nullptr, &loan, 1));
	CHECK_OK(s.pair->Receive(nullptr, nullptr, 0));
	CHECK_OK(s.call.result(s.connector, s.connector->Accept(s.pair, 1, 1, nullptr, 0, &s.call)));

	s.await(Nd2RequestTypeReceive);
	ND_MW_DESCRIPTOR remote = s.memory.loan;
	CHECK_OK(s.pair->Read(nullptr, &all, 1, _byteswap_uint64(remote.Base), remote.Token, 0));
	s.await(Nd2RequestTypeRead);
	CHECK(holds(s.memory.bytes, End::size, 1));
	fill(s.memory.bytes, End::size, 2);
	s.memory.loan = {_byteswap_uint64(reinterpret_cast<UINT64>(s.memory.bytes)), _byteswap_uint64(End::size), s.region->GetRemoteToken()};
	CHECK_OK(s.pair->Write(nullptr, &all, 1, _byteswap_uint64(remote.Base), remote.Token, ND_OP_FLAG_SILENT_SUCCESS));
	CHECK_OK(s.pair->Send(nullptr, &loan, 1, ND_OP_FLAG_SILENT_SUCCESS));

	s.await(Nd2RequestTypeReceive);
	CHECK(holds(s.memory.bytes, End::size, 3));
	CHECK_OK(s.pair->Send(nullptr, nullptr, 0, 0));
	CHECK(client.succeeds());
}
