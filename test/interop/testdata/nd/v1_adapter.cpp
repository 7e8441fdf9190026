#include "v1_rig.h"

#include <initializer_list>

using namespace v1;

namespace {

constexpr SIZE_T beyond_32_bits = (SIZE_T(1) << 32) + 1; // It would be 1 if cut short.

ND_ADAPTER_INFO info_of(INDAdapter *adapter)
{
	ND_ADAPTER_INFO info;
	SIZE_T size = sizeof info;
	CHECK_OK(adapter->Query(1, &info, &size));
	return info;
}

bool answers(IUnknown *object, REFIID iid)
{
	Ref<IUnknown> found;
	return object->QueryInterface(iid, found.out()) == S_OK && found == object;
}

} // namespace

TEST(class_factory)
{
	Ref<IClassFactory> factory;
	Ref<IUnknown> object;
	CHECK_STATUS(class_object(IID_INDAdapter, object.out()), E_NOINTERFACE);
	CHECK_OK(class_object(IID_IClassFactory, factory.out()));
	CHECK_STATUS(factory->CreateInstance(factory, IID_INDProvider, object.out()), CLASS_E_NOAGGREGATION);
	CHECK_STATUS(factory->CreateInstance(nullptr, IID_INDAdapter, object.out()), E_NOINTERFACE);
	CHECK_STATUS(factory->CreateInstance(nullptr, IID_INDProvider, nullptr), E_POINTER);
	CHECK_OK(factory->CreateInstance(nullptr, IID_IUnknown, object.out()));
	CHECK(answers(object, IID_INDProvider));
	CHECK_OK(factory->LockServer(TRUE));
	CHECK_OK(factory->LockServer(FALSE));
	CHECK_STATUS(can_unload_now(), S_FALSE);
}

TEST(interfaces)
{
	End end;
	end.listen();
	CHECK(answers(end.adapter, IID_INDAdapter) && answers(end.adapter, IID_INDOverlapped) && !answers(end.adapter, IID_IND2Adapter));
	CHECK(answers(end.inbound, IID_INDCompletionQueue) && answers(end.inbound, IID_INDOverlapped));
	CHECK(answers(end.connector, IID_INDConnector) && answers(end.listener, IID_INDListen));
	CHECK(answers(end.window, IID_INDMemoryWindow) && answers(end.window, IID_IUnknown));
	CHECK(answers(end.endpoint, IID_INDEndpoint) && !answers(end.endpoint, IID_INDOverlapped));
}

TEST(every_listed_address_opens)
{
	Ref<INDProvider> provider;
	Ref<INDAdapter> adapter;
	open_provider(provider);
	SOCKET_ADDRESS_LIST list[512];
	SIZE_T needed = 0, size = beyond_32_bits;
	CHECK_STATUS(provider->QueryAddressList(nullptr, &needed), ND_BUFFER_OVERFLOW);
	CHECK(needed <= sizeof list);
	CHECK_OK(provider->QueryAddressList(list, &size));
	CHECK(size == needed && list->iAddressCount > 0);
	for (SOCKET_ADDRESS *address = list->Address; address < list->Address + list->iAddressCount; address++)
		CHECK_OK(provider->OpenAdapter(address->lpSockaddr, address->iSockaddrLength, adapter.put()));

	sockaddr_in foreign = loopback();
	foreign.sin_addr.s_addr = inet_addr("203.0.113.9");
	CHECK_STATUS(provider->OpenAdapter(generic(foreign), sizeof foreign, adapter.put()), ND_INVALID_ADDRESS);
	CHECK(FAILED(provider->OpenAdapter(list->Address->lpSockaddr, 4, adapter.put())));
	CHECK(FAILED(provider->OpenAdapter(nullptr, sizeof foreign, adapter.put())) && !adapter);
	CHECK_STATUS(provider->QueryAddressList(list, nullptr), ND_INVALID_PARAMETER_2);
}

TEST(query_and_control)
{
	End end;
	ND_ADAPTER_INFO info{};
	SIZE_T size = sizeof info - 1;
	CHECK_STATUS(end.adapter->Query(1, &info, &size), ND_BUFFER_OVERFLOW);
	CHECK(size == sizeof info && info.MaxCqEntries == 0);
	CHECK_STATUS(end.adapter->Query(2, &info, &size), ND_NOT_SUPPORTED);
	CHECK_STATUS(end.adapter->Query(1, &info, nullptr), ND_INVALID_PARAMETER_3);
	CHECK(info_of(end.adapter).MaxInlineData == end.inline_size);
	CHECK_STATUS(end.adapter->Control(1, nullptr, 0, nullptr, 0, &size, &end.call), ND_NOT_SUPPORTED);
	CHECK_OK(end.adapter->CancelOverlappedRequests());
}

TEST(limits_are_exact)
{
	End end, stranger;
	ND_ADAPTER_INFO info = info_of(end.adapter);
	Ref<INDEndpoint> endpoint;
	const SIZE_T limits[] = {info.MaxInboundRequests, info.MaxOutboundRequests, info.MaxInboundSge, info.MaxOutboundSge,
		info.MaxInboundReadLimit, info.MaxOutboundReadLimit};
	auto create = [&](INDCompletionQueue *inbound, INDCompletionQueue *outbound, int which, SIZE_T value) {
		SIZE_T n[] = {1, 1, 1, 1, 1, 1};
		n[which] = value;
		return end.connector->CreateEndpoint(inbound, outbound, n[0], n[1], n[2], n[3], n[4], n[5], nullptr, endpoint.put());
	};
	for (int i = 0; i < 6; i++) {
		CHECK_OK(create(end.inbound, end.inbound, i, limits[i]));
		CHECK_STATUS(create(end.inbound, end.inbound, i, limits[i] + 1), ND_INVALID_PARAMETER_3 + i);
		CHECK_STATUS(create(end.inbound, end.inbound, i, beyond_32_bits), ND_INVALID_PARAMETER_3 + i);
	}
	IUnknown *no_queue = end.connector;
	CHECK_STATUS(create(nullptr, end.inbound, 0, 1), ND_INVALID_PARAMETER_1);
	CHECK_STATUS(create(reinterpret_cast<INDCompletionQueue *>(no_queue), end.inbound, 0, 1), ND_INVALID_PARAMETER_1);
	CHECK_STATUS(create(end.inbound, stranger.inbound, 0, 1), ND_INVALID_PARAMETER_2);

	Ref<INDCompletionQueue> queue;
	CHECK_STATUS(end.adapter->CreateCompletionQueue(info.MaxCqEntries + 1, queue.put()), ND_INVALID_PARAMETER_1);
	CHECK_STATUS(end.adapter->CreateCompletionQueue(beyond_32_bits, queue.put()), ND_INVALID_PARAMETER_1);
	CHECK_STATUS(end.inbound->Resize(beyond_32_bits), ND_INVALID_PARAMETER);
	CHECK_STATUS(end.adapter->CreateCompletionQueue(1, nullptr), ND_INVALID_PARAMETER_2);
	CHECK_STATUS(end.adapter->CreateConnector(nullptr), ND_INVALID_PARAMETER_1);
	CHECK_STATUS(end.adapter->CreateMemoryWindow(nullptr, end.window.put()), ND_INVALID_PARAMETER_1);
}

TEST(registration)
{
	End end;
	INDAdapter *adapter = end.adapter;
	ND_MR_HANDLE handles[100], refused;
	for (ND_MR_HANDLE &handle : handles)
		CHECK_OK(end.call.result(adapter, adapter->RegisterMemory(end.bytes, 10, &end.call, &handle)));
	for (ND_MR_HANDLE handle : handles) {
		CHECK_OK(end.call.result(adapter, adapter->DeregisterMemory(handle, &end.call)));
		CHECK_STATUS(adapter->DeregisterMemory(handle, &end.call), ND_INVALID_PARAMETER_1);
	}
	CHECK_STATUS(adapter->DeregisterMemory(nullptr, &end.call), ND_INVALID_PARAMETER_1);
	CHECK_STATUS(adapter->DeregisterMemory(end.region, nullptr), ND_INVALID_PARAMETER_2);

	void *uncommitted = VirtualAlloc(nullptr, 4096, MEM_RESERVE, PAGE_NOACCESS);
	CHECK_STATUS(adapter->RegisterMemory(uncommitted, 4096, &end.call, &refused), ND_ACCESS_VIOLATION);
	VirtualFree(uncommitted, 0, MEM_RELEASE);
	CHECK_STATUS(adapter->RegisterMemory(end.bytes, info_of(adapter).MaxRegistrationSize + 1, &end.call, &refused), ND_INVALID_PARAMETER);
	CHECK_STATUS(adapter->RegisterMemory(end.bytes, 1, nullptr, &refused), ND_INVALID_PARAMETER_3);
	CHECK_STATUS(adapter->RegisterMemory(end.bytes, 1, &end.call, nullptr), ND_INVALID_PARAMETER_4);
}

// With a window bound, a receive posted and calls pending. Each object goes first once.
TEST(release_in_any_order)
{
	constexpr int objects = 7;
	for (int first = 0; first < objects; first++) {
		Link link;
		End &end = link.server;
		Overlapped parted;
		end.bind(0, 100, read_write);
		end.receive(end.spare());
		CHECK_STATUS(end.inbound->Notify(ND_CQ_NOTIFY_ANY, &end.notified), ND_PENDING);
		CHECK_STATUS(end.connector->NotifyDisconnect(&parted), ND_PENDING);
		for (int i = 0, step = first % (objects - 1) + 1; i < objects; i++) {
			switch ((first + i * step) % objects) {
			case 0: end.adapter.reset(); break;
			case 1: end.inbound.reset(); break;
			case 2: end.outbound.reset(); break;
			case 3: end.window.reset(); break;
			case 4: end.connector.reset(); break;
			case 5: end.endpoint.reset(); break;
			case 6: end.listener.reset(); break;
			}
		}
		CHECK(WaitForSingleObject(end.notified.hEvent, patience_ms) == WAIT_OBJECT_0);
		CHECK(WaitForSingleObject(parted.hEvent, patience_ms) == WAIT_OBJECT_0);
		CHECK_OK(parted.result(link.client.connector, link.client.connector->NotifyDisconnect(&parted)));
	}
}

ROLE(shuts_down_but_for)
{
	Link link;
	for (End *end : {&link.client, &link.server})
		CHECK_OK(end->call.result(end->adapter, end->adapter->DeregisterMemory(end->region, &end->call)));
	if (strcmp(argument, "queue") == 0)
		link.client.inbound->AddRef();
	if (strcmp(argument, "connector") == 0)
		link.client.connector->AddRef();
}

// What the library prints in a program that leaks that. The text lasts until the next call.
static const char *report_of_leaking(const char *what)
{
	static char text[1 << 14];
	SECURITY_ATTRIBUTES inherited = {sizeof inherited, nullptr, TRUE};
	HANDLE from, to;
	CHECK(CreatePipe(&from, &to, &inherited, sizeof text) && SetEnvironmentVariableW(L"DARTER_DEBUG", L"refs"));
	Child child("shuts_down_but_for", what, to);
	CHECK(SetEnvironmentVariableW(L"DARTER_DEBUG", nullptr) && CloseHandle(to) && child.succeeds());
	DWORD size = 0;
	for (DWORD more; size < sizeof text - 1 && ReadFile(from, text + size, sizeof text - 1 - size, &more, nullptr);)
		size += more;
	text[size] = 0;
	CloseHandle(from);
	return text;
}

TEST(only_real_leaks_are_reported)
{
	CHECK(!strstr(report_of_leaking("nothing"), "darter"));
	CHECK(strstr(report_of_leaking("queue"), "completion queue 1, made at"));
	CHECK(strstr(report_of_leaking("connector"), "(1, connectors: 1)"));
}
