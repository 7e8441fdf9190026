// Requests, their queues, and memory.
#include "v2_rig.h"

using namespace v2;

TEST(messages)
{
	Link link;
	End &client = link.client, &server = link.server;
	strcpy(client.bytes, "scattered");
	ND2_SGE from[] = {client.piece(0, 4), client.piece(4, 1), client.piece(5, 5)}, to[] = {server.piece(0, 7), server.piece(100, 50)};
	CHECK_OK(server.pair->Receive(context(~UINT_PTR(0)), to, 2));
	CHECK_OK(client.pair->Send(context(2), from, 3, ND_OP_FLAG_READ_FENCE)); // It has a few more pieces than it asked for.
	client.expect(2, Nd2RequestTypeSend);
	CHECK(server.expect(~UINT_PTR(0), Nd2RequestTypeReceive).BytesTransferred == 10);
	CHECK(strcmp(server.bytes, "scatter") == 0 && strcmp(server.bytes + 100, "ed") == 0);

	// Inline data needs no token, may have any number of pieces, and is copied at once.
	char text[] = "abc";
	ND2_SGE loose[] = {{text + 2, 1, 0}, {text + 1, 1, 0}, {nullptr, 0, 0}, {text, 0, 0}, {text, 1, 0}};
	CHECK_OK(server.pair->Receive(context(3), to + 1, 1));
	CHECK_STATUS(server.cq->Notify(ND_CQ_NOTIFY_SOLICITED, &server.notification), ND_PENDING);
	CHECK_OK(client.pair->Send(nullptr, loose, 5, ND_OP_FLAG_INLINE | ND_OP_FLAG_SILENT_SUCCESS | ND_OP_FLAG_SEND_AND_SOLICIT_EVENT));
	memset(text, 0, sizeof text);
	CHECK_OK(server.notification.result(server.cq));
	server.expect(3, Nd2RequestTypeReceive);
	CHECK(strcmp(server.bytes + 100, "cba") == 0);
	client.settle(server); // The send has left no result.
}

TEST(large_write_and_read)
{
	constexpr ULONG size = 3 << 20;
	static unsigned char memory[3][size];
	Link link;
	Ref<IND2MemoryRegion> region;
	for (ULONG i = 0; i < size; i++)
		memory[0][i] = static_cast<unsigned char>(i % 251);
	CHECK_OK(link.adapter->CreateMemoryRegion(IID_IND2MemoryRegion, link.file, region.out()));
	ULONG rights = ND_MR_FLAG_ALLOW_REMOTE_READ | ND_MR_FLAG_ALLOW_REMOTE_WRITE | ND_MR_FLAG_RDMA_READ_SINK | ND_MR_FLAG_DO_NOT_SECURE_VM;
	CHECK_OK(link.client.call.result(region, region->Register(memory, sizeof memory, rights, &link.client.call)));
	ND2_SGE source{memory[0], size, region->GetLocalToken()}, sink{memory[2], size, region->GetLocalToken()};
	UINT64 middle = reinterpret_cast<UINT64>(memory[1]);
	CHECK_OK(link.client.pair->Write(context(1), &source, 1, middle, region->GetRemoteToken(), 0));
	CHECK_OK(link.client.pair->Read(context(2), &sink, 1, middle, region->GetRemoteToken(), 0));
	link.client.expect(1, Nd2RequestTypeWrite);
	link.client.expect(2, Nd2RequestTypeRead);
	CHECK(memcmp(memory[0], memory[1], size) == 0 && memcmp(memory[0], memory[2], size) == 0);
}

TEST(refused_posts_leave_the_connection_be)
{
	Link link;
	End &end = link.client;
	ND2_SGE five[5] = {}, huge[] = {end.piece(0, ~0UL), end.piece(0, 1)};
	ND2_SGE long_inline = end.piece(0, End::max_inline + 1), null_inline{nullptr, 1, 0};
	CHECK_STATUS(end.pair->Send(nullptr, five, 5, 0), ND_DATA_OVERRUN);
	CHECK_STATUS(end.pair->Receive(nullptr, five, 5), ND_DATA_OVERRUN);
	CHECK_STATUS(end.pair->Read(nullptr, five, 5, 0, 0, 0), ND_DATA_OVERRUN);
	CHECK_STATUS(end.pair->Write(nullptr, huge, 2, 0, 0, 0), ND_BUFFER_OVERFLOW);
	CHECK_STATUS(end.pair->Receive(nullptr, huge, 2), ND_BUFFER_OVERFLOW);
	CHECK_STATUS(end.pair->Send(nullptr, &long_inline, 1, ND_OP_FLAG_INLINE), ND_BUFFER_OVERFLOW);
	CHECK_STATUS(end.pair->Send(nullptr, &null_inline, 1, ND_OP_FLAG_INLINE), ND_ACCESS_VIOLATION);
	CHECK_STATUS(end.pair->Send(nullptr, nullptr, 1, 0), ND_INVALID_PARAMETER_2);
	CHECK_STATUS(end.pair->Send(nullptr, nullptr, 0, ND_OP_FLAG_ALLOW_READ), ND_INVALID_PARAMETER_4);
	CHECK_STATUS(end.pair->Write(nullptr, nullptr, 0, 0, 0, ND_OP_FLAG_SEND_AND_SOLICIT_EVENT), ND_INVALID_PARAMETER_6);
	CHECK_STATUS(end.pair->Read(nullptr, nullptr, 0, 0, 0, ND_OP_FLAG_INLINE), ND_INVALID_PARAMETER_6);
	for (ULONG i = 0; i < End::depth; i++)
		CHECK_OK(end.pair->Receive(context(i), nullptr, 0));
	CHECK_STATUS(end.pair->Receive(nullptr, nullptr, 0), ND_NO_MORE_ENTRIES);
	end.settle(link.server);

	CHECK_OK(end.pair->Flush());
	CHECK_STATUS(end.cq->Resize(End::depth - 1), ND_BUFFER_OVERFLOW);
	CHECK_STATUS(end.cq->Resize(~0UL), ND_INVALID_PARAMETER);
	CHECK_OK(end.cq->Resize(End::depth));
	for (ULONG i = 0; i < End::depth; i++)
		end.expect(i, Nd2RequestTypeReceive, ND_CANCELED);
}

TEST(message_longer_than_its_receive)
{
	Link link;
	ND2_SGE room = link.server.piece(0, 7), message = link.client.piece(0, 8);
	CHECK_OK(link.server.pair->Receive(context(1), &room, 1));
	CHECK_OK(link.server.pair->Receive(context(2), &room, 1));
	CHECK_OK(link.client.pair->Send(nullptr, &message, 1, 0));
	link.server.expect(1, Nd2RequestTypeReceive, ND_BUFFER_OVERFLOW);
	link.server.expect(2, Nd2RequestTypeReceive, ND_CANCELED);
	CHECK_OK(link.client.finish(link.client.connector->Disconnect(&link.client.call)));
}

TEST(piece_outside_its_region)
{
	Link link;
	ND2_SGE outside = link.client.piece(1, End::size);
	CHECK_OK(link.client.pair->Send(context(1), &outside, 1, ND_OP_FLAG_SILENT_SUCCESS));
	link.client.expect(1, Nd2RequestTypeSend, ND_ACCESS_VIOLATION);
}

TEST(registration)
{
	Host host;
	Overlapped call;
	Ref<IND2MemoryRegion> region;
	CHECK_OK(host.adapter->CreateMemoryRegion(IID_IND2MemoryRegion, host.file, region.out()));
	// A writable page, a readable one, and one that isn't there.
	constexpr SIZE_T page = 4096;
	char *pages = static_cast<char *>(VirtualAlloc(nullptr, 3 * page, MEM_RESERVE, PAGE_NOACCESS));
	CHECK(VirtualAlloc(pages, page, MEM_COMMIT, PAGE_READWRITE) && VirtualAlloc(pages + page, page, MEM_COMMIT, PAGE_READONLY));
	CHECK_STATUS(region->Register(nullptr, 1, 0, &call), ND_ACCESS_VIOLATION);
	CHECK_STATUS(region->Register(pages, 0, 0, &call), ND_ACCESS_VIOLATION);
	CHECK_STATUS(region->Register(pages, page + 1, ND_MR_FLAG_ALLOW_LOCAL_WRITE, &call), ND_ACCESS_VIOLATION);
	CHECK_STATUS(region->Register(pages, 2 * page + 1, 0, &call), ND_ACCESS_VIOLATION);
	CHECK_STATUS(region->Register(pages, host.info().MaxRegistrationSize + 1, 0, &call), ND_INVALID_PARAMETER);
	CHECK_STATUS(region->Register(pages, page, 0x100, &call), ND_INVALID_PARAMETER_3);
	CHECK_STATUS(region->Deregister(&call), ND_INVALID_DEVICE_STATE);

	CHECK_OK(call.result(region, region->Register(pages, 2 * page, ND_MR_FLAG_ALLOW_REMOTE_READ, &call)));
	CHECK_STATUS(region->Register(pages, page, 0, &call), ND_INVALID_DEVICE_STATE);
	CHECK_OK(region->CancelOverlappedRequests());
	CHECK_OK(region->GetOverlappedResult(&call, TRUE));
	UINT32 first = region->GetRemoteToken();
	CHECK(first == htonl(region->GetLocalToken()));
	CHECK_OK(call.result(region, region->Deregister(&call)));
	CHECK_OK(call.result(region, region->Register(pages, page, ND_MR_FLAG_ALLOW_LOCAL_WRITE, &call)));
	CHECK(region->GetRemoteToken() != first);
	region.reset();
	VirtualFree(pages, 0, MEM_RELEASE);
}

TEST(windows)
{
	Link link;
	End &client = link.client, &server = link.server;
	Ref<IND2MemoryWindow> window;
	Ref<IND2MemoryRegion> fixed;
	CHECK_OK(link.adapter->CreateMemoryWindow(IID_IND2MemoryWindow, window.out()));
	CHECK_OK(link.adapter->CreateMemoryRegion(IID_IND2MemoryRegion, link.file, fixed.out()));
	CHECK_OK(server.call.result(fixed, fixed->Register(server.bytes, 64, 0, &server.call)));
	CHECK_STATUS(server.pair->Bind(nullptr, window, window, server.bytes, 8, ND_OP_FLAG_ALLOW_READ), ND_INVALID_PARAMETER_2);
	CHECK_STATUS(server.pair->Bind(nullptr, fixed, nullptr, server.bytes, 8, ND_OP_FLAG_ALLOW_READ), ND_INVALID_PARAMETER_3);
	CHECK_STATUS(server.pair->Bind(nullptr, fixed, window, server.bytes, 8, ND_OP_FLAG_ALLOW_WRITE), ND_ACCESS_VIOLATION);
	CHECK_STATUS(server.pair->Bind(nullptr, fixed, window, server.bytes + 1, 64, ND_OP_FLAG_ALLOW_READ), ND_ACCESS_VIOLATION);
	CHECK_STATUS(server.pair->Invalidate(nullptr, fixed, 0), ND_INVALID_PARAMETER_2);

	CHECK_OK(server.pair->Bind(context(1), server.region, window, server.bytes + 8, 8, ND_OP_FLAG_ALLOW_READ | ND_OP_FLAG_ALLOW_WRITE));
	UINT32 token = window->GetRemoteToken();
	server.expect(1, Nd2RequestTypeBind);
	CHECK_STATUS(server.region->Deregister(&server.call), ND_DEVICE_BUSY);
	ND2_SGE text{const_cast<char *>("through"), 8, 0}, sink = client.piece(0, 8);
	CHECK_OK(client.pair->Write(nullptr, &text, 1, server.at(8), token, ND_OP_FLAG_INLINE | ND_OP_FLAG_SILENT_SUCCESS));
	CHECK_OK(client.pair->Read(context(2), &sink, 1, server.at(8), token, 0));
	client.expect(2, Nd2RequestTypeRead);
	CHECK(strcmp(client.bytes, "through") == 0 && strcmp(server.bytes + 8, "through") == 0);

	CHECK_OK(server.pair->Invalidate(context(3), window, 0));
	server.expect(3, Nd2RequestTypeInvalidate);
	CHECK_OK(server.call.result(server.region, server.region->Deregister(&server.call)));
	CHECK_OK(client.pair->Read(context(4), &sink, 1, server.at(8), token, 0));
	client.expect(4, Nd2RequestTypeRead, ND_REMOTE_ERROR);
}

TEST(invalidating_an_unbound_window)
{
	Link link;
	Ref<IND2MemoryWindow> window;
	CHECK_OK(link.adapter->CreateMemoryWindow(IID_IND2MemoryWindow, window.out()));
	CHECK_OK(link.client.pair->Invalidate(context(1), window, 0));
	link.client.expect(1, Nd2RequestTypeInvalidate, ND_INVALID_DEVICE_REQUEST);
}

TEST(shared_receive_queue)
{
	Host host;
	Overlapped low;
	Ref<IND2SharedReceiveQueue> shared;
	CHECK_OK(host.adapter->CreateSharedReceiveQueue(IID_IND2SharedReceiveQueue, host.file, 2, 1, 0, 0, 0, shared.out()));
	End first(host), second(host), first_server(host, shared), second_server(host, shared);
	join(host, first, first_server);
	join(host, second, second_server);
	ND2_SGE room[5] = {first_server.piece(0, 8)};
	CHECK_STATUS(first_server.pair->Receive(nullptr, room, 1), ND_INVALID_DEVICE_REQUEST);
	CHECK_STATUS(shared->Receive(nullptr, room, 5), ND_DATA_OVERRUN);
	CHECK_OK(shared->Receive(context(1), room, 1));
	CHECK_OK(shared->Receive(context(2), room, 1));
	CHECK_STATUS(shared->Receive(context(3), room, 1), ND_NO_MORE_ENTRIES);
	CHECK_STATUS(shared->Modify(1, 0), ND_BUFFER_OVERFLOW);
	CHECK_STATUS(shared->Modify(~0UL, 0), ND_INVALID_PARAMETER);
	CHECK_OK(shared->Modify(3, 2));
	CHECK_OK(shared->Receive(context(3), room, 1));

	CHECK_STATUS(shared->Notify(&low), ND_PENDING);
	CHECK_OK(second.pair->Send(nullptr, nullptr, 0, ND_OP_FLAG_SILENT_SUCCESS));
	second_server.expect(1, Nd2RequestTypeReceive);
	CHECK_STATUS(shared->GetOverlappedResult(&low, FALSE), ND_PENDING);
	CHECK_OK(shared->CancelOverlappedRequests());
	CHECK_STATUS(shared->GetOverlappedResult(&low, FALSE), ND_CANCELED);
	CHECK_STATUS(shared->Notify(&low), ND_PENDING);
	CHECK_OK(first.pair->Send(nullptr, nullptr, 0, ND_OP_FLAG_SILENT_SUCCESS));
	CHECK_OK(low.result(shared));
	first_server.expect(2, Nd2RequestTypeReceive);

	// A message that finds the queue empty waits.
	for (int i = 0; i < 2; i++)
		CHECK_OK(first.pair->Send(nullptr, nullptr, 0, ND_OP_FLAG_SILENT_SUCCESS));
	first_server.expect(3, Nd2RequestTypeReceive);
	second.settle(second_server);
	CHECK_OK(shared->Receive(context(4), room, 1));
	first_server.expect(4, Nd2RequestTypeReceive);

	USHORT group;
	KAFFINITY of_shared = 0, of_completions = 0;
	CHECK_OK(shared->GetNotifyAffinity(&group, &of_shared));
	CHECK_OK(first.cq->GetNotifyAffinity(&group, &of_completions));
	CHECK(of_shared != 0 && of_shared == of_completions);
	CHECK_STATUS(first.cq->GetNotifyAffinity(nullptr, &of_shared), ND_INVALID_PARAMETER);
}
