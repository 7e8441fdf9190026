// Version 1's class factory, provider and adapter.
#include "v1_connection.h"

#include <string.h>

namespace darter::v1 {
namespace {

ULONG at_most(ULONG a, ULONG b) { return a < b ? a : b; }

ND_ADAPTER_INFO translate(const ND2_ADAPTER_INFO &from)
{
	ND_ADAPTER_INFO info{};
	info.VendorId = from.VendorId;
	info.DeviceId = from.DeviceId;
	info.MaxInboundSge = at_most(from.MaxReceiveSge, Domain::max_pieces);
	info.MaxInboundRequests = from.MaxReceiveQueueDepth;
	info.MaxInboundLength = info.MaxOutboundLength = from.MaxTransferLength;
	info.MaxOutboundSge = at_most(at_most(from.MaxInitiatorSge, from.MaxReadSge), Domain::max_pieces);
	info.MaxOutboundRequests = from.MaxInitiatorQueueDepth;
	info.MaxInlineData = at_most(from.MaxInlineDataSize, Domain::max_inline);
	info.MaxInboundReadLimit = from.MaxInboundReadLimit;
	info.MaxOutboundReadLimit = from.MaxOutboundReadLimit;
	info.MaxCqEntries = from.MaxCompletionQueueDepth;
	info.MaxRegistrationSize = from.MaxRegistrationSize;
	info.MaxWindowSize = from.MaxWindowSize;
	info.LargeRequestThreshold = from.LargeRequestThreshold;
	info.MaxCallerData = from.MaxCallerData;
	info.MaxCalleeData = from.MaxCalleeData;
	return info;
}

// As the adapter's first base, looks for the program's objects once the adapter's own has gone.
struct DomainOwner : InDomain {
	using InDomain::InDomain;
	~DomainOwner() { report_leaks(domain->adapter); }
};

// An adapter of version 2 has no overlapped calls, so those that wait and cancel go to a region without a buffer.
class Adapter final : public DomainOwner, public OverlappedObject<Adapter, INDAdapter, IID_INDAdapter, IND2MemoryRegion> {
public:
	Adapter(Domain *domain, Ref<IND2MemoryRegion> empty) : DomainOwner(domain), OverlappedObject(std::move(empty)) {}

	HANDLE WINAPI GetFileHandle() override { return domain->file; }

	HRESULT WINAPI Query(DWORD version, ND_ADAPTER_INFO *info, SIZE_T *size) override
	{
		if (version != ND_VERSION_1)
			return ND_NOT_SUPPORTED;
		if (!size)
			return ND_INVALID_PARAMETER_3;
		if (std::exchange(*size, sizeof *info) < sizeof *info || !info)
			return ND_BUFFER_OVERFLOW;
		*info = domain->info;
		return ND_SUCCESS;
	}

	// The codes are each vendor's own, and Darter has none.
	HRESULT WINAPI Control(DWORD, const void *, SIZE_T, void *, SIZE_T, SIZE_T *, OVERLAPPED *) override { return ND_NOT_SUPPORTED; }

	HRESULT WINAPI CreateCompletionQueue(SIZE_T depth, INDCompletionQueue **queue) override
	{
		if (!cleared(queue))
			return ND_INVALID_PARAMETER_2;
		Ref<IND2CompletionQueue> made;
		if (HRESULT status = adapter->CreateCompletionQueue(IID_IND2CompletionQueue, domain->file, narrow(depth), 0, 0, made.out()))
			return renamed(status, ND_INVALID_PARAMETER_3, ND_INVALID_PARAMETER_1);
		return make<CompletionQueue>(queue, domain, std::move(made));
	}

	HRESULT WINAPI RegisterMemory(const void *buffer, SIZE_T size, OVERLAPPED *overlapped, ND_MR_HANDLE *handle) override
	{
		if (HRESULT status = check_parameters({unchecked, unchecked, overlapped != nullptr, cleared(handle)}))
			return status;
		Ref<IND2MemoryRegion> region;
		if (HRESULT status = adapter->CreateMemoryRegion(IID_IND2MemoryRegion, domain->file, region.out()))
			return status;
		// The program doesn't say what the buffer is for, and may send from one that is read-only.
		HRESULT status = region->Register(buffer, size, ND_MR_FLAG_ALLOW_LOCAL_WRITE | ND_MR_FLAG_RDMA_READ_SINK, nullptr);
		if (status == ND_ACCESS_VIOLATION)
			status = region->Register(buffer, size, 0, nullptr);
		if (status != ND_SUCCESS)
			return status;

		UINT32 token = region->GetLocalToken();
		auto *registration = new (std::nothrow) Registration{std::move(region), token, nullptr};
		if (!registration)
			return ND_NO_MEMORY;
		Locked locked(domain->memory); // Another thread may hear of it at once.
		*handle = handle_for(token);
		if (status = complete_later(domain->file, overlapped); SUCCEEDED(status)) {
			domain->registrations.add(registration);
		} else {
			*handle = nullptr;
			delete registration;
		}
		return status;
	}

	HRESULT WINAPI DeregisterMemory(ND_MR_HANDLE handle, OVERLAPPED *overlapped) override
	{
		Locked locked(domain->memory);
		Registration *registration = domain->registrations.find(token_of(handle));
		if (HRESULT status = check_parameters({registration != nullptr, overlapped != nullptr}))
			return status;
		HRESULT status = registration->region->Deregister(overlapped);
		if (SUCCEEDED(status)) {
			domain->registrations.remove(registration);
			delete registration;
		}
		return status;
	}

	HRESULT WINAPI CreateMemoryWindow(ND_RESULT *invalidated, INDMemoryWindow **window) override
	{
		if (HRESULT status = check_parameters({invalidated != nullptr, cleared(window)}))
			return status;
		Ref<IND2MemoryWindow> made;
		if (HRESULT status = adapter->CreateMemoryWindow(IID_IND2MemoryWindow, made.out()))
			return status;
		return make<MemoryWindow>(window, domain, std::move(made), invalidated);
	}

	HRESULT WINAPI CreateConnector(INDConnector **connector) override
	{
		if (!cleared(connector))
			return ND_INVALID_PARAMETER_1;
		Ref<IND2Connector> made;
		if (HRESULT status = adapter->CreateConnector(IID_IND2Connector, domain->file, made.out()))
			return status;
		return make<Connector>(connector, domain, std::move(made));
	}

	HRESULT WINAPI Listen(SIZE_T backlog, INT protocol, USHORT port, USHORT *assigned_port, INDListen **listener) override
	{
		if (HRESULT status = check_parameters({unchecked, is_protocol(protocol), unchecked, unchecked, cleared(listener)}))
			return status;
		if (port == 0 && !assigned_port)
			return ND_INVALID_PARAMETER_MIX;
		Ref<IND2Listener> made;
		SOCKADDR_INET local;
		ULONG size = sizeof local;
		if (HRESULT status = adapter->CreateListener(IID_IND2Listener, domain->file, made.out()))
			return status;
		if (HRESULT status = domain->bind<IND2Listener>(made, port))
			return status;
		if (HRESULT status = made->Listen(narrow(backlog)))
			return status;
		if (HRESULT status = made->GetLocalAddress(reinterpret_cast<sockaddr *>(&local), &size))
			return status;
		if (assigned_port)
			*assigned_port = local.Ipv4.sin_port;
		return make<Listener>(listener, domain, std::move(made));
	}

private:
	IND2Adapter *const adapter = domain->adapter;
};

HRESULT open_domain(IND2Adapter *adapter, const sockaddr *address, Domain **domain)
{
	SOCKADDR_INET local{};
	memcpy(&local, address, address->sa_family == AF_INET ? sizeof local.Ipv4 : sizeof local.Ipv6);
	ND2_ADAPTER_INFO info{};
	info.InfoVersion = ND_VERSION_2;
	ULONG size = sizeof info;
	HANDLE file;
	if (HRESULT status = adapter->Query(&info, &size))
		return status;
	if (HRESULT status = adapter->CreateOverlappedFile(&file))
		return status;
	HRESULT status = make<Domain>(domain, adapter, file, local, translate(info));
	if (FAILED(status))
		CloseHandle(file);
	return status;
}

class Provider final : public Object<Provider, INDProvider, IID_INDProvider> {
public:
	explicit Provider(Ref<IND2Provider> inner) : inner(std::move(inner)) {}

	HRESULT WINAPI QueryAddressList(SOCKET_ADDRESS_LIST *list, SIZE_T *size) override
	{
		return with_size(size, [&](ULONG *narrowed) { return inner->QueryAddressList(list, narrowed); });
	}

	HRESULT WINAPI OpenAdapter(const sockaddr *address, SIZE_T size, INDAdapter **adapter) override
	{
		if (!cleared(adapter))
			return ND_INVALID_PARAMETER_3;
		UINT64 id;
		Ref<IND2Adapter> opened;
		Ref<Domain> domain;
		Ref<IND2MemoryRegion> empty;
		if (HRESULT status = inner->ResolveAddress(address, narrow(size), &id))
			return status;
		if (HRESULT status = inner->OpenAdapter(IID_IND2Adapter, id, opened.out()))
			return status;
		if (HRESULT status = open_domain(opened, address, domain.put()))
			return status;
		if (HRESULT status = opened->CreateMemoryRegion(IID_IND2MemoryRegion, domain->file, empty.out()))
			return status;
		return make<Adapter>(adapter, domain, std::move(empty));
	}

private:
	const Ref<IND2Provider> inner;
};

class Factory final : public Unknown<Factory, IClassFactory> {
public:
	static bool implements(REFIID iid) { return iid == __uuidof(IClassFactory); }

	HRESULT WINAPI CreateInstance(IUnknown *outer, REFIID iid, void **object) override
	{
		if (!cleared(object))
			return E_POINTER;
		if (outer)
			return CLASS_E_NOAGGREGATION;
		Ref<IND2Provider> inner;
		Ref<INDProvider> provider;
		if (HRESULT status = new_provider(IID_IND2Provider, inner.out()))
			return status;
		if (HRESULT status = make<Provider>(provider.put(), std::move(inner)))
			return status;
		return provider->QueryInterface(iid, object);
	}

	// The library stays loaded in any case.
	HRESULT WINAPI LockServer(BOOL) override { return S_OK; }
};

} // namespace

HRESULT new_factory(void **factory) { return make<Factory>(reinterpret_cast<IClassFactory **>(factory)); }

} // namespace darter::v1
