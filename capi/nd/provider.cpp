// Version 2's provider and adapter, which make all other objects.
#include "connection.h"
#include "transfer.h"

namespace darter {
namespace {

static_assert(sizeof(ND2_ADAPTER_INFO) == 96 && offsetof(ND2_ADAPTER_INFO, AdapterFlags) == 92, "Go fills it in");

HRESULT address_list(SOCKET_ADDRESS_LIST *list, ULONG *size) { return size ? nd_address_list(list, size) : ND_INVALID_PARAMETER_2; }

class Adapter final : public Object<Adapter, IND2Adapter, IID_IND2Adapter> {
public:
	using Object::Object;

	HRESULT WINAPI CreateOverlappedFile(HANDLE *file) override
	{
		if (!file)
			return ND_INVALID_PARAMETER_1;
		nd_word created = word(INVALID_HANDLE_VALUE);
		HRESULT status = nd_create_file(&created);
		*file = reinterpret_cast<HANDLE>(created);
		return status;
	}

	HRESULT WINAPI Query(ND2_ADAPTER_INFO *info, ULONG *size) override
	{
		if (!size)
			return ND_INVALID_PARAMETER_2;
		ULONG room = *size;
		*size = sizeof *info;
		if (room < sizeof *info)
			return ND_BUFFER_OVERFLOW;
		return info ? nd_query(handle, info) : ND_INVALID_PARAMETER_1;
	}

	HRESULT WINAPI QueryAddressList(SOCKET_ADDRESS_LIST *list, ULONG *size) override { return address_list(list, size); }

	HRESULT WINAPI CreateCompletionQueue(REFIID iid, HANDLE file, ULONG depth, USHORT, KAFFINITY, void **queue) override
	{
		return CompletionQueue::create(iid, queue, 6, [&](nd_handle *out) { return nd_create_cq(handle, word(file), depth, out); });
	}

	HRESULT WINAPI CreateMemoryRegion(REFIID iid, HANDLE file, void **region) override
	{
		return MemoryRegion::create(iid, region, 3, [&](nd_handle *out) { return nd_create_region(handle, word(file), out); });
	}

	HRESULT WINAPI CreateMemoryWindow(REFIID iid, void **window) override
	{
		return MemoryWindow::create(iid, window, 2, [&](nd_handle *out) { return nd_create_window(handle, out); });
	}

	HRESULT WINAPI CreateSharedReceiveQueue(REFIID iid, HANDLE file, ULONG depth, ULONG max_pieces, ULONG threshold, USHORT, KAFFINITY,
		void **queue) override
	{
		return SharedReceiveQueue::create(iid, queue, 8,
			[&](nd_handle *out) { return nd_create_srq(handle, word(file), depth, max_pieces, threshold, out); });
	}

	HRESULT WINAPI CreateQueuePair(REFIID iid, IUnknown *receive_cq, IUnknown *initiator_cq, void *context, ULONG receive_depth,
		ULONG initiator_depth, ULONG receive_pieces, ULONG initiator_pieces, ULONG inline_size, void **pair) override
	{
		return QueuePair::create(iid, pair, 10, [&](nd_handle *out) {
			return nd_create_qp(handle, CompletionQueue::handle_of(receive_cq), CompletionQueue::handle_of(initiator_cq), 0,
				word(context), receive_depth, initiator_depth, receive_pieces, initiator_pieces, inline_size, out);
		});
	}

	HRESULT WINAPI CreateQueuePairWithSrq(REFIID iid, IUnknown *receive_cq, IUnknown *initiator_cq, IUnknown *shared_queue,
		void *context, ULONG initiator_depth, ULONG initiator_pieces, ULONG inline_size, void **pair) override
	{
		return QueuePair::create(iid, pair, 9, [&](nd_handle *out) {
			nd_handle shared = SharedReceiveQueue::handle_of(shared_queue);
			if (!shared)
				return ND_INVALID_PARAMETER_4;
			return nd_create_qp(handle, CompletionQueue::handle_of(receive_cq), CompletionQueue::handle_of(initiator_cq), shared,
				word(context), 0, initiator_depth, 0, initiator_pieces, inline_size, out);
		});
	}

	HRESULT WINAPI CreateConnector(REFIID iid, HANDLE file, void **connector) override
	{
		return Connector::create(iid, connector, 3, [&](nd_handle *out) { return nd_create_connector(handle, word(file), out); });
	}

	HRESULT WINAPI CreateListener(REFIID iid, HANDLE file, void **listener) override
	{
		return Listener::create(iid, listener, 3, [&](nd_handle *out) { return nd_create_listener(handle, word(file), out); });
	}
};

class Provider final : public Unknown<Provider, IND2Provider> {
public:
	static bool implements(REFIID iid) { return iid == IID_IND2Provider; }

	HRESULT WINAPI QueryAddressList(SOCKET_ADDRESS_LIST *list, ULONG *size) override { return address_list(list, size); }

	HRESULT WINAPI ResolveAddress(const sockaddr *address, ULONG size, UINT64 *adapter_id) override
	{
		return adapter_id ? nd_resolve(address, size, adapter_id) : ND_INVALID_PARAMETER_3;
	}

	HRESULT WINAPI OpenAdapter(REFIID iid, UINT64 adapter_id, void **adapter) override
	{
		return Adapter::create(iid, adapter, 3, [&](nd_handle *out) { return nd_open_adapter(adapter_id, out); });
	}
};

} // namespace

HRESULT new_provider(REFIID iid, void **out)
{
	*out = nullptr;
	if (HRESULT status = nd_start(); FAILED(status))
		return status;
	Provider *provider = new (std::nothrow) Provider;
	if (!provider)
		return E_OUTOFMEMORY;
	HRESULT status = provider->QueryInterface(iid, out);
	provider->Release();
	return status;
}

HRESULT send_and_invalidate(IND2QueuePair *pair, void *context, const ND2_SGE *pieces, ULONG count, UINT32 token, ULONG flags)
{
	if (missing(pieces, count))
		return ND_INVALID_PARAMETER_2;
	return nd_send_and_invalidate(static_cast<QueuePair *>(pair)->handle, word(context), pieces, count, token, flags);
}

ULONG get_results(IND2CompletionQueue *queue, ND2_RESULT *results, UINT32 *invalidated, ULONG count)
{
	return exiting() ? 0 : nd_cq_results(static_cast<CompletionQueue *>(queue)->handle, results, invalidated, count);
}

void report_leaks(IND2Adapter *adapter)
{
	if (!exiting())
		nd_report_leaks(static_cast<Adapter *>(adapter)->handle);
}

HRESULT complete_later(HANDLE file, OVERLAPPED *overlapped) { return nd_complete_later(word(file), overlapped); }

} // namespace darter
