// Finds out which methods the tests call, by putting a spy in each slot of the DLL's virtual tables.
#include "harness.h"

#include <utility>

extern "C" IMAGE_DOS_HEADER __ImageBase;

namespace {

// Every argument is an integer or a pointer, and no method has more than eleven. A spy passes on that many:
// those that the caller didn't give are only read from its stack.
using Word = UINT64;
using Method = Word(WINAPI *)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

struct Slot {
	const char *owner;
	int index;
	Method original;
	bool called;
};

constexpr int unknown_methods = 3, max_slots = 128;
Slot slots[max_slots];
int slot_count;

// Calls that the DLL makes to itself don't count.
bool in_program(const void *code)
{
	auto base = reinterpret_cast<const char *>(&__ImageBase);
	auto headers = reinterpret_cast<const IMAGE_NT_HEADERS *>(base + __ImageBase.e_lfanew);
	return code >= base && code < base + headers->OptionalHeader.SizeOfImage;
}

template <int n> Word WINAPI spy(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k)
{
	if (in_program(__builtin_return_address(0)))
		__atomic_store_n(&slots[n].called, true, __ATOMIC_RELAXED);
	return slots[n].original(a, b, c, d, e, f, g, h, i, j, k);
}

template <int... n> Method spy_for(int slot, std::integer_sequence<int, n...>)
{
	static constexpr Method spies[] = {spy<n>...};
	return spies[slot];
}

// The table is its class's, so one object stands for all.
void trace(const char *owner, IUnknown *object, int methods)
{
	Method *table = *reinterpret_cast<Method **>(object);
	SIZE_T size = (unknown_methods + methods) * sizeof *table;
	DWORD protection;
	CHECK(VirtualProtect(table, size, PAGE_READWRITE, &protection));
	for (int index = unknown_methods; index < unknown_methods + methods; index++) {
		CHECK(slot_count < max_slots);
		slots[slot_count] = {owner, index, table[index], false};
		table[index] = spy_for(slot_count++, std::make_integer_sequence<int, max_slots>());
	}
	CHECK(VirtualProtect(table, size, protection, &protection));
}

// Each of the next two makes all of its objects before it sets a spy, so that making them doesn't count.

void trace_version_2()
{
	Ref<IND2Provider> provider;
	Ref<IND2Adapter> adapter;
	Ref<IUnknown> cq, srq, region, window, pair, connector, listener;
	sockaddr_in address = loopback();
	UINT64 id;
	HANDLE file;
	CHECK_OK(class_object(IID_IND2Provider, provider.out()));
	CHECK_OK(provider->ResolveAddress(reinterpret_cast<sockaddr *>(&address), sizeof address, &id));
	CHECK_OK(provider->OpenAdapter(IID_IND2Adapter, id, adapter.out()));
	CHECK_OK(adapter->CreateOverlappedFile(&file));
	CHECK_OK(adapter->CreateCompletionQueue(IID_IND2CompletionQueue, file, 2, 0, 0, cq.out()));
	CHECK_OK(adapter->CreateSharedReceiveQueue(IID_IND2SharedReceiveQueue, file, 1, 1, 0, 0, 0, srq.out()));
	CHECK_OK(adapter->CreateMemoryRegion(IID_IND2MemoryRegion, file, region.out()));
	CHECK_OK(adapter->CreateMemoryWindow(IID_IND2MemoryWindow, window.out()));
	CHECK_OK(adapter->CreateQueuePair(IID_IND2QueuePair, cq, cq, nullptr, 1, 1, 1, 1, 0, pair.out()));
	CHECK_OK(adapter->CreateConnector(IID_IND2Connector, file, connector.out()));
	CHECK_OK(adapter->CreateListener(IID_IND2Listener, file, listener.out()));
	CloseHandle(file);

	trace("IND2Provider", provider, 3);
	trace("IND2Adapter", adapter, 11);
	trace("IND2CompletionQueue", cq, 6);
	trace("IND2SharedReceiveQueue", srq, 6);
	trace("IND2MemoryRegion", region, 6);
	trace("IND2MemoryWindow", window, 1);
	trace("IND2QueuePair", pair, 7);
	trace("IND2Connector", connector, 13);
	trace("IND2Listener", listener, 6);
}

void trace_version_1()
{
	Ref<IClassFactory> factory;
	Ref<INDProvider> provider;
	Ref<INDAdapter> adapter;
	Ref<INDCompletionQueue> cq;
	Ref<INDConnector> connector;
	Ref<INDEndpoint> endpoint;
	Ref<INDListen> listener;
	sockaddr_in address = loopback();
	USHORT port;
	CHECK_OK(class_object(IID_IClassFactory, factory.out()));
	CHECK_OK(factory->CreateInstance(nullptr, IID_INDProvider, provider.out()));
	CHECK_OK(provider->OpenAdapter(reinterpret_cast<sockaddr *>(&address), sizeof address, adapter.put()));
	CHECK_OK(adapter->CreateCompletionQueue(2, cq.put()));
	CHECK_OK(adapter->CreateConnector(connector.put()));
	CHECK_OK(connector->CreateEndpoint(cq, cq, 1, 1, 1, 1, 0, 0, nullptr, endpoint.put()));
	CHECK_OK(adapter->Listen(0, IPPROTO_TCP, 0, &port, listener.put()));

	trace("INDProvider", provider, 2);
	trace("INDAdapter", adapter, 11);
	trace("INDCompletionQueue", cq, 5);
	trace("INDConnector", connector, 12);
	trace("INDEndpoint", endpoint, 10);
	trace("INDListen", listener, 3);
}

} // namespace

void trace_calls(const char *prefix) { strncmp(prefix, "v1", 2) == 0 ? trace_version_1() : trace_version_2(); }

void print_calls()
{
	for (int n = 0; n < slot_count; n++)
		if (slots[n].called)
			printf("called %s %d\n", slots[n].owner, slots[n].index);
}
