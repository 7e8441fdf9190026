// The library, the provider and the adapter.
#include "v2_rig.h"

#include <initializer_list>

using namespace v2;

template <class Source> static void check_address_list(Host &host, Source *source)
{
	alignas(SOCKET_ADDRESS_LIST) static char buffer[16384];
	auto list = reinterpret_cast<SOCKET_ADDRESS_LIST *>(buffer);
	ULONG needed = 0;
	CHECK_STATUS(source->QueryAddressList(nullptr, &needed), ND_BUFFER_OVERFLOW);
	ULONG size = needed - 1;
	list->iAddressCount = -1;
	CHECK_STATUS(source->QueryAddressList(list, &size), ND_BUFFER_OVERFLOW);
	CHECK(size == needed && list->iAddressCount == -1);
	size = sizeof buffer;
	CHECK_OK(source->QueryAddressList(list, &size));
	CHECK(size == needed && list->iAddressCount > 0);
	for (SOCKET_ADDRESS *entry = list->Address; entry < list->Address + list->iAddressCount; entry++) {
		UINT64 id = 0;
		char *start = reinterpret_cast<char *>(entry->lpSockaddr);
		CHECK(start > buffer && start + entry->iSockaddrLength <= buffer + size);
		CHECK_OK(host.provider->ResolveAddress(entry->lpSockaddr, entry->iSockaddrLength, &id));
		CHECK(id == host.id);
	}
	CHECK_STATUS(source->QueryAddressList(list, nullptr), ND_INVALID_PARAMETER_2);
}

TEST(addresses)
{
	Host host;
	check_address_list<IND2Provider>(host, host.provider);
	check_address_list<IND2Adapter>(host, host.adapter);

	UINT64 id;
	sockaddr_in address = loopback();
	CHECK_STATUS(host.provider->ResolveAddress(generic(address), sizeof address - 1, &id), ND_INVALID_ADDRESS);
	CHECK_STATUS(host.provider->ResolveAddress(nullptr, sizeof address, &id), ND_INVALID_ADDRESS);
	address.sin_addr.s_addr = htonl(0xcb007107); // 203.0.113.7 is for documentation.
	CHECK_STATUS(host.provider->ResolveAddress(generic(address), sizeof address, &id), ND_INVALID_ADDRESS);
	Ref<IND2Adapter> adapter;
	CHECK_STATUS(host.provider->OpenAdapter(IID_IND2Adapter, host.id + 1, adapter.out()), ND_INVALID_PARAMETER);
	CHECK_STATUS(host.provider->OpenAdapter(IID_IND2Listener, host.id, adapter.out()), E_NOINTERFACE);
	CHECK(!adapter);
}

TEST(query)
{
	Host host;
	ND2_ADAPTER_INFO info = host.info();
	CHECK(info.AdapterId == host.id && info.MaxReadSge <= info.MaxInitiatorSge && info.InlineRequestThreshold <= info.MaxInlineDataSize);
	CHECK(info.MaxTransferLength == 0xffffffff && info.MaxCallerData == 508 && (info.AdapterFlags & ND_ADAPTER_FLAG_CQ_RESIZE_SUPPORTED));
	ULONG size = 0;
	CHECK_STATUS(host.adapter->Query(nullptr, &size), ND_BUFFER_OVERFLOW);
	CHECK(size == sizeof info);
	info.InfoVersion = 3;
	CHECK_STATUS(host.adapter->Query(&info, &size), ND_INVALID_PARAMETER);
}

TEST(interfaces)
{
	Host host;
	End end(host);
	Ref<IUnknown> found;
	CHECK_OK(end.cq->QueryInterface(IID_IND2Overlapped, found.out()));
	CHECK(found == static_cast<IND2CompletionQueue *>(end.cq));
	CHECK_OK(end.pair->QueryInterface(IID_IUnknown, found.out()));
	CHECK(found->AddRef() == 3 && found->Release() == 2);
	CHECK_STATUS(end.pair->QueryInterface(IID_IND2Overlapped, found.out()), E_NOINTERFACE);
	CHECK_STATUS(end.pair->QueryInterface(IID_IUnknown, nullptr), E_POINTER);
	CHECK_STATUS(class_object(IID_IND2Adapter, found.out()), E_NOINTERFACE);
	CHECK_STATUS(can_unload_now(), S_FALSE);
}

TEST(bad_arguments_of_queues)
{
	Host host;
	IND2Adapter *a = host.adapter;
	ND2_ADAPTER_INFO info = host.info();
	Ref<IUnknown> made;
	const IID &cq = IID_IND2CompletionQueue, &srq = IID_IND2SharedReceiveQueue;
	CHECK_STATUS(a->CreateCompletionQueue(cq, host.file, 0, 0, 0, made.out()), ND_INVALID_PARAMETER_3);
	CHECK_STATUS(a->CreateCompletionQueue(cq, host.file, info.MaxCompletionQueueDepth + 1, 0, 0, made.out()), ND_INVALID_PARAMETER_3);
	CHECK_STATUS(a->CreateCompletionQueue(cq, host.file, 1, 0, 0, nullptr), ND_INVALID_PARAMETER_6);
	CHECK_STATUS(a->CreateCompletionQueue(srq, host.file, 1, 0, 0, made.out()), E_NOINTERFACE);
	CHECK_STATUS(a->CreateSharedReceiveQueue(srq, host.file, info.MaxSharedReceiveQueueDepth + 1, 1, 0, 0, 0, made.out()), ND_INVALID_PARAMETER_3);
	CHECK_STATUS(a->CreateSharedReceiveQueue(srq, host.file, 1, info.MaxReceiveSge + 1, 0, 0, 0, made.out()), ND_INVALID_PARAMETER_4);
	Overlapped no_file;
	CHECK_STATUS(a->CreateConnector(IID_IND2Connector, no_file.hEvent, made.out()), ND_INVALID_HANDLE);
	CHECK_STATUS(a->CreateListener(IID_IND2Listener, INVALID_HANDLE_VALUE, made.out()), ND_INVALID_HANDLE);
	CHECK_STATUS(a->CreateMemoryRegion(IID_IND2MemoryRegion, nullptr, made.out()), ND_INVALID_HANDLE);
	CHECK(!made);
}

TEST(bad_arguments_of_queue_pairs)
{
	Host host, other;
	End end(host), foreign(other);
	ND2_ADAPTER_INFO info = host.info();
	Ref<IUnknown> made, shared;
	auto plain = [&](IUnknown *receive, IUnknown *initiator, ULONG n5, ULONG n6, ULONG n7, ULONG n8, ULONG n9) {
		return host.adapter->CreateQueuePair(IID_IND2QueuePair, receive, initiator, nullptr, n5, n6, n7, n8, n9, made.out());
	};
	CHECK_STATUS(plain(nullptr, end.cq, 1, 1, 1, 1, 0), ND_INVALID_PARAMETER_2);
	CHECK_STATUS(plain(foreign.cq, end.cq, 1, 1, 1, 1, 0), ND_INVALID_PARAMETER_2);
	CHECK_STATUS(plain(end.cq, end.region, 1, 1, 1, 1, 0), ND_INVALID_PARAMETER_3);
	CHECK_STATUS(plain(end.cq, end.cq, info.MaxReceiveQueueDepth + 1, 1, 1, 1, 0), ND_INVALID_PARAMETER_5);
	CHECK_STATUS(plain(end.cq, end.cq, 1, info.MaxInitiatorQueueDepth + 1, 1, 1, 0), ND_INVALID_PARAMETER_6);
	CHECK_STATUS(plain(end.cq, end.cq, 1, 1, info.MaxReceiveSge + 1, 1, 0), ND_INVALID_PARAMETER_7);
	CHECK_STATUS(plain(end.cq, end.cq, 1, 1, 1, info.MaxInitiatorSge + 1, 0), ND_INVALID_PARAMETER_8);
	CHECK_STATUS(plain(end.cq, end.cq, 1, 1, 1, 1, info.MaxInlineDataSize + 1), ND_INVALID_PARAMETER_9);
	CHECK_OK(plain(end.cq, end.cq, 0, 0, 0, 0, 0));
	CHECK_OK(plain(end.cq, end.cq, 1, 1, info.MaxReceiveSge, info.MaxInitiatorSge, info.MaxInlineDataSize));

	CHECK_OK(host.adapter->CreateSharedReceiveQueue(IID_IND2SharedReceiveQueue, host.file, 1, 1, 0, 0, 0, shared.out()));
	auto sharing = [&](IUnknown *queue, ULONG n6, ULONG n7, ULONG n8) {
		return host.adapter->CreateQueuePairWithSrq(IID_IND2QueuePair, end.cq, end.cq, queue, nullptr, n6, n7, n8, made.out());
	};
	CHECK_STATUS(sharing(end.cq, 1, 1, 0), ND_INVALID_PARAMETER_4);
	CHECK_STATUS(sharing(shared, ~0UL, 1, 0), ND_INVALID_PARAMETER_6);
	CHECK_STATUS(sharing(shared, 1, ~0UL, 0), ND_INVALID_PARAMETER_7);
	CHECK_STATUS(sharing(shared, 1, 1, ~0UL), ND_INVALID_PARAMETER_8);
}

TEST(release_in_any_order)
{
	for (unsigned round = 0, random = 1; round < 6; round++) {
		Overlapped calls[4];
		Link link;
		Door door(link);
		End &client = link.client, &server = link.server;
		Ref<IND2MemoryWindow> window;
		Ref<IND2SharedReceiveQueue> shared;
		CHECK_OK(link.adapter->CreateMemoryWindow(IID_IND2MemoryWindow, window.out()));
		CHECK_OK(link.adapter->CreateSharedReceiveQueue(IID_IND2SharedReceiveQueue, link.file, 2, 1, 1, 0, 0, shared.out()));
		End waiting(link, shared);
		CHECK_OK(client.pair->Bind(nullptr, client.region, window, client.bytes, 8, ND_OP_FLAG_ALLOW_READ));
		CHECK_OK(client.pair->Receive(nullptr, nullptr, 0));
		CHECK_STATUS(server.cq->Notify(ND_CQ_NOTIFY_ERRORS, &calls[0]), ND_PENDING);
		CHECK_STATUS(server.connector->NotifyDisconnect(&calls[1]), ND_PENDING);
		CHECK_STATUS(door.listener->GetConnectionRequest(waiting.connector, &calls[2]), ND_PENDING);
		CHECK_STATUS(shared->Notify(&calls[3]), ND_PENDING);

		IUnknown *objects[17];
		unsigned count = 0;
		auto take = [&](auto &...refs) { (((objects[count++] = refs)->AddRef(), refs.reset()), ...); };
		take(link.provider, link.adapter, door.listener, window, shared);
		for (End *end : {&client, &server, &waiting})
			take(end->cq, end->region, end->pair, end->connector);
		if (round % 2)
			link.close_file();
		while (count > 0) {
			random = random * 1103515245 + 12345;
			IUnknown *&chosen = objects[(random >> 16) % count];
			CHECK(chosen->Release() == 0);
			chosen = objects[--count];
		}
		for (Overlapped &call : calls)
			CHECK(WaitForSingleObject(call.hEvent, 0) == WAIT_OBJECT_0 && HasOverlappedIoCompleted(&call));
	}
}

static LONG WINAPI unprotect(EXCEPTION_POINTERS *exception)
{
	DWORD old;
	EXCEPTION_RECORD *record = exception->ExceptionRecord;
	bool mended = record->ExceptionCode == EXCEPTION_ACCESS_VIOLATION &&
		VirtualProtect(reinterpret_cast<void *>(record->ExceptionInformation[1]), 1, PAGE_READWRITE, &old);
	return mended ? EXCEPTION_CONTINUE_EXECUTION : EXCEPTION_CONTINUE_SEARCH;
}

// This thread has been in Go, whose handlers come first.
TEST(the_program_keeps_its_exceptions)
{
	Link link;
	CHECK(!(GetErrorMode() & SEM_NOGPFAULTERRORBOX));
	auto page = static_cast<volatile char *>(VirtualAlloc(nullptr, 1, MEM_RESERVE | MEM_COMMIT, PAGE_NOACCESS));
	void *handler = AddVectoredExceptionHandler(0, unprotect);
	*page = 1;
	RemoveVectoredExceptionHandler(handler);

	DWORD old;
	CHECK(VirtualProtect(const_cast<char *>(page), 1, PAGE_NOACCESS, &old));
	auto filter = SetUnhandledExceptionFilter(unprotect);
	*page = *page + 1;
	SetUnhandledExceptionFilter(filter);
	CHECK(*page == 2 && VirtualFree(const_cast<char *>(page), 0, MEM_RELEASE));
	link.client.settle(link.server);
}

ROLE(frees_the_library_and_exits_while_connected)
{
	Link &link = *new Link;
	for (int i = 0; i < 4; i++)
		FreeLibrary(GetModuleHandleW(L"darter-nd.dll"));
	link.client.settle(link.server);
	CHECK_STATUS(link.client.connector->NotifyDisconnect(&link.client.call), ND_PENDING);
	// This runs when the other threads are gone, as the clean-up of another library would.
	auto clean_up = [](void *doomed) {
		End &end = static_cast<Link *>(doomed)->client;
		ND2_RESULT result;
		if (end.pair->Flush() != ND_SUCCESS || end.cq->GetResults(&result, 1) != 0 ||
			end.connector->GetOverlappedResult(&end.call, TRUE) != ND_CANCELED)
			TerminateProcess(GetCurrentProcess(), 1);
		delete static_cast<Link *>(doomed);
	};
	CHECK(FlsSetValue(FlsAlloc(clean_up), &link));
}

TEST(the_library_stays_to_the_end) { CHECK(Child("frees_the_library_and_exits_while_connected", "").succeeds()); }
