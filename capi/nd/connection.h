// Version 2's connectors and listeners.
#ifndef DARTER_ND_CONNECTION_H
#define DARTER_ND_CONNECTION_H

#include "transfer.h"

namespace darter {

class Connector final : public OverlappedObject<Connector, IND2Connector, IID_IND2Connector> {
public:
	using OverlappedObject::OverlappedObject;

	HRESULT WINAPI Bind(const sockaddr *address, ULONG size) override { return nd_connector_bind(handle, address, size); }

	HRESULT WINAPI Connect(IUnknown *pair, const sockaddr *address, ULONG size, ULONG inbound_reads, ULONG outbound_reads,
		const void *data, ULONG data_size, OVERLAPPED *overlapped) override
	{
		if (!overlapped)
			return ND_INVALID_PARAMETER_8;
		return nd_connect(handle, QueuePair::handle_of(pair), address, size, inbound_reads, outbound_reads, word(data), data_size,
			overlapped);
	}

	HRESULT WINAPI CompleteConnect(OVERLAPPED *) override { return nd_complete_connect(handle); }

	HRESULT WINAPI Accept(IUnknown *pair, ULONG inbound_reads, ULONG outbound_reads, const void *data, ULONG data_size,
		OVERLAPPED *overlapped) override
	{
		if (!overlapped)
			return ND_INVALID_PARAMETER_6;
		return nd_accept(handle, QueuePair::handle_of(pair), inbound_reads, outbound_reads, word(data), data_size, overlapped);
	}

	HRESULT WINAPI Reject(const void *data, ULONG data_size) override { return nd_reject(handle, word(data), data_size); }

	HRESULT WINAPI GetReadLimits(ULONG *inbound_reads, ULONG *outbound_reads) override
	{
		return nd_read_limits(handle, inbound_reads, outbound_reads);
	}

	HRESULT WINAPI GetPrivateData(void *data, ULONG *size) override
	{
		return size ? nd_private_data(handle, data, size) : ND_INVALID_PARAMETER_2;
	}

	HRESULT WINAPI GetLocalAddress(sockaddr *address, ULONG *size) override
	{
		return size ? nd_connector_address(handle, address, size) : ND_INVALID_PARAMETER_2;
	}

	HRESULT WINAPI GetPeerAddress(sockaddr *address, ULONG *size) override
	{
		return size ? nd_peer_address(handle, address, size) : ND_INVALID_PARAMETER_2;
	}

	HRESULT WINAPI NotifyDisconnect(OVERLAPPED *overlapped) override
	{
		return overlapped ? nd_notify_disconnect(handle, overlapped) : ND_INVALID_PARAMETER_1;
	}

	HRESULT WINAPI Disconnect(OVERLAPPED *overlapped) override
	{
		if (exiting())
			return ND_CANCELED;
		return overlapped ? nd_disconnect(handle, overlapped) : ND_INVALID_PARAMETER_1;
	}
};

class Listener final : public OverlappedObject<Listener, IND2Listener, IID_IND2Listener> {
public:
	using OverlappedObject::OverlappedObject;

	HRESULT WINAPI Bind(const sockaddr *address, ULONG size) override { return nd_listener_bind(handle, address, size); }

	HRESULT WINAPI Listen(ULONG /* backlog */) override { return nd_listen(handle); }

	HRESULT WINAPI GetLocalAddress(sockaddr *address, ULONG *size) override
	{
		return size ? nd_listener_address(handle, address, size) : ND_INVALID_PARAMETER_2;
	}

	HRESULT WINAPI GetConnectionRequest(IUnknown *connector, OVERLAPPED *overlapped) override
	{
		return overlapped ? nd_next_request(handle, Connector::handle_of(connector), overlapped) : ND_INVALID_PARAMETER_2;
	}
};

} // namespace darter

#endif
