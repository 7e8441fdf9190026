// Version 1's connectors and listeners.
#ifndef DARTER_ND_V1_CONNECTION_H
#define DARTER_ND_V1_CONNECTION_H

#include "v1_transfer.h"

namespace darter::v1 {

class Connector final : public InDomain, public OverlappedObject<Connector, INDConnector, IID_INDConnector, IND2Connector> {
public:
	Connector(Domain *domain, Ref<IND2Connector> connector) : InDomain(domain), OverlappedObject(std::move(connector)) {}

	HRESULT WINAPI CreateEndpoint(INDCompletionQueue *inbound_cq, INDCompletionQueue *outbound_cq, SIZE_T inbound_depth,
		SIZE_T outbound_depth, SIZE_T inbound_pieces, SIZE_T outbound_pieces, SIZE_T inbound_reads, SIZE_T outbound_reads,
		SIZE_T *inline_size, INDEndpoint **endpoint) override
	{
		const ND_ADAPTER_INFO &info = domain->info;
		CompletionQueue *inbound = CompletionQueue::from(inbound_cq), *outbound = CompletionQueue::from(outbound_cq);
		if (!cleared(endpoint))
			return ND_INVALID_PARAMETER_10;
		if (HRESULT status = check_parameters({
				inbound && inbound->domain == domain,
				outbound && outbound->domain == domain,
				inbound_depth <= info.MaxInboundRequests,
				outbound_depth <= info.MaxOutboundRequests,
				inbound_pieces <= info.MaxInboundSge,
				outbound_pieces <= info.MaxOutboundSge,
				inbound_reads <= info.MaxInboundReadLimit,
				outbound_reads <= info.MaxOutboundReadLimit,
			}))
			return status;
		Ref<IND2QueuePair> pair;
		if (HRESULT status = domain->adapter->CreateQueuePair(IID_IND2QueuePair, inbound->inner, outbound->inner, nullptr, inbound_depth,
				outbound_depth, inbound_pieces, outbound_pieces, info.MaxInlineData, pair.out()))
			return status;
		if (inline_size)
			*inline_size = info.MaxInlineData;
		return make<Endpoint>(endpoint, domain, std::move(pair), inbound_reads, outbound_reads);
	}

	HRESULT WINAPI Connect(INDEndpoint *endpoint, const sockaddr *address, SIZE_T size, INT protocol, USHORT local_port,
		const void *data, SIZE_T data_size, OVERLAPPED *overlapped) override
	{
		Endpoint *own = Endpoint::from(endpoint);
		if (HRESULT status = check_parameters({own != nullptr, unchecked, unchecked, is_protocol(protocol)}))
			return status;
		if (!overlapped)
			return ND_INVALID_PARAMETER_8;
		if (HRESULT status = domain->bind<IND2Connector>(inner, local_port))
			return renamed(status, address_already_associated, ND_CONNECTION_ACTIVE);
		HRESULT status =
			inner->Connect(own->inner, address, narrow(size), own->inbound_reads, own->outbound_reads, data, narrow(data_size), overlapped);
		return domain->announce(about_data(status), overlapped);
	}

	HRESULT WINAPI CompleteConnect(OVERLAPPED *overlapped) override
	{
		return overlapped ? domain->announce(inner->CompleteConnect(overlapped), overlapped) : ND_INVALID_PARAMETER_1;
	}

	HRESULT WINAPI Accept(INDEndpoint *endpoint, const void *data, SIZE_T data_size, OVERLAPPED *overlapped) override
	{
		Endpoint *own = Endpoint::from(endpoint);
		if (HRESULT status = check_parameters({own != nullptr, unchecked, unchecked, overlapped != nullptr}))
			return status;
		HRESULT status = inner->Accept(own->inner, own->inbound_reads, own->outbound_reads, data, narrow(data_size), overlapped);
		return domain->announce(about_data(status), overlapped);
	}

	HRESULT WINAPI Reject(const void *data, SIZE_T data_size) override { return about_data(inner->Reject(data, narrow(data_size))); }

	HRESULT WINAPI GetConnectionData(SIZE_T *inbound_reads, SIZE_T *outbound_reads, void *data, SIZE_T *data_size) override
	{
		ULONG inbound = 0, outbound = 0; // A rejection has data, but no limits.
		HRESULT status = inner->GetReadLimits(&inbound, &outbound);
		if (data_size)
			status = with_size(data_size, [&](ULONG *size) { return inner->GetPrivateData(data, size); });
		if (inbound_reads)
			*inbound_reads = inbound;
		if (outbound_reads)
			*outbound_reads = outbound;
		return status;
	}

	HRESULT WINAPI GetLocalAddress(sockaddr *address, SIZE_T *size) override
	{
		return with_size(size, [&](ULONG *narrowed) { return inner->GetLocalAddress(address, narrowed); });
	}

	HRESULT WINAPI GetPeerAddress(sockaddr *address, SIZE_T *size) override
	{
		return with_size(size, [&](ULONG *narrowed) { return inner->GetPeerAddress(address, narrowed); });
	}

	HRESULT WINAPI NotifyDisconnect(OVERLAPPED *overlapped) override
	{
		return domain->announce(inner->NotifyDisconnect(overlapped), overlapped);
	}

	HRESULT WINAPI Disconnect(OVERLAPPED *overlapped) override { return domain->announce(inner->Disconnect(overlapped), overlapped); }

private:
	// What version 2's Bind says of a connector that is in use.
	static constexpr HRESULT address_already_associated = HRESULT(0xC0000238);

	static HRESULT about_data(HRESULT status) { return renamed(status, ND_INVALID_BUFFER_SIZE, ND_BUFFER_OVERFLOW); }
};

class Listener final : public InDomain, public OverlappedObject<Listener, INDListen, IID_INDListen, IND2Listener> {
public:
	Listener(Domain *domain, Ref<IND2Listener> listener) : InDomain(domain), OverlappedObject(std::move(listener)) {}

	HRESULT WINAPI GetConnectionRequest(INDConnector *connector, OVERLAPPED *overlapped) override
	{
		Connector *own = Connector::from(connector);
		return own ? domain->announce(inner->GetConnectionRequest(own->inner, overlapped), overlapped) : ND_INVALID_PARAMETER_1;
	}
};

} // namespace darter::v1

#endif
