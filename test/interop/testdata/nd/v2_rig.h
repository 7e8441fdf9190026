// Objects for the tests of version 2.
#ifndef V2_RIG_H
#define V2_RIG_H

#include "harness.h"

namespace v2 {

template <class T> sockaddr *generic(T &address) { return reinterpret_cast<sockaddr *>(&address); }
inline void *context(UINT_PTR n) { return reinterpret_cast<void *>(n); }

// An adapter with an overlapped file.
struct Host {
	Host()
	{
		sockaddr_in address = loopback();
		CHECK_OK(class_object(IID_IND2Provider, provider.out()));
		CHECK_OK(provider->ResolveAddress(generic(address), sizeof address, &id));
		CHECK_OK(provider->OpenAdapter(IID_IND2Adapter, id, adapter.out()));
		CHECK_OK(adapter->CreateOverlappedFile(&file));
	}
	~Host() { close_file(); }

	void close_file()
	{
		if (file)
			CloseHandle(file);
		file = nullptr;
	}

	ND2_ADAPTER_INFO info()
	{
		ND2_ADAPTER_INFO info{};
		ULONG size = sizeof info;
		info.InfoVersion = ND_VERSION_2;
		CHECK_OK(adapter->Query(&info, &size));
		return info;
	}

	Ref<IND2Provider> provider;
	Ref<IND2Adapter> adapter;
	UINT64 id;
	HANDLE file = nullptr;
};

// A listener on a free port of loopback.
struct Door {
	explicit Door(Host &host)
	{
		ULONG size = sizeof address;
		CHECK_OK(host.adapter->CreateListener(IID_IND2Listener, host.file, listener.out()));
		CHECK_OK(listener->Bind(generic(address), size));
		CHECK_OK(listener->Listen(0));
		CHECK_OK(listener->GetLocalAddress(generic(address), &size));
	}

	sockaddr_in address = loopback();
	Ref<IND2Listener> listener;
};

// A queue pair with all that it needs. Members go in reverse, so the memory outlasts whatever may use it.
struct End {
	static constexpr ULONG depth = 8, max_pieces = 2, max_inline = 64, size = 4096;

	explicit End(Host &host, IND2SharedReceiveQueue *shared = nullptr)
	{
		IND2Adapter *a = host.adapter;
		CHECK_OK(a->CreateCompletionQueue(IID_IND2CompletionQueue, host.file, 4 * depth, 0, 0, cq.out()));
		if (shared)
			CHECK_OK(a->CreateQueuePairWithSrq(IID_IND2QueuePair, cq, cq, shared, this, depth, max_pieces, max_inline, pair.out()));
		else
			CHECK_OK(a->CreateQueuePair(IID_IND2QueuePair, cq, cq, this, depth, depth, max_pieces, max_pieces, max_inline, pair.out()));
		CHECK_OK(a->CreateConnector(IID_IND2Connector, host.file, connector.out()));
		CHECK_OK(a->CreateMemoryRegion(IID_IND2MemoryRegion, host.file, region.out()));
		OVERLAPPED quiet{}; // The file may have a port.
		quiet.hEvent = reinterpret_cast<HANDLE>(reinterpret_cast<ULONG_PTR>(call.hEvent) | 1);
		CHECK_STATUS(region->Register(bytes, size, ND_MR_FLAG_ALLOW_REMOTE_READ | ND_MR_FLAG_ALLOW_REMOTE_WRITE, &quiet), ND_PENDING);
		CHECK_OK(region->GetOverlappedResult(&quiet, TRUE));
	}

	ND2_SGE piece(ULONG offset, ULONG length) { return {bytes + offset, length, region->GetLocalToken()}; }
	UINT64 at(ULONG offset) { return reinterpret_cast<UINT64>(bytes + offset); }

	HRESULT dial(sockaddr_in to) { return connector->Connect(pair, generic(to), sizeof to, 4, 4, nullptr, 0, &call); }
	HRESULT finish(HRESULT returned = ND_PENDING) { return call.result(connector, returned); }

	// Leaves the Accept pending.
	void admit(Door &door)
	{
		CHECK_OK(finish(door.listener->GetConnectionRequest(connector, &call)));
		CHECK_STATUS(connector->Accept(pair, 4, 4, nullptr, 0, &call), ND_PENDING);
	}

	void complete()
	{
		CHECK_OK(finish());
		CHECK_OK(connector->CompleteConnect(&call));
	}

	// Waits for the next result, which must be as given.
	ND2_RESULT expect(UINT_PTR request, ND2_REQUEST_TYPE type, HRESULT status = ND_SUCCESS)
	{
		ND2_RESULT result;
		while (cq->GetResults(&result, 1) == 0)
			CHECK_OK(notification.result(cq, cq->Notify(ND_CQ_NOTIFY_ANY, &notification)));
		CHECK_STATUS(result.Status, status);
		CHECK(result.RequestContext == context(request) && result.RequestType == type && result.QueuePairContext == this);
		return result;
	}

	// Returns once the peer has handled all that was posted.
	void settle(End &peer)
	{
		ND2_SGE last = piece(size - 1, 1);
		CHECK_OK(pair->Read(context(99), &last, 1, peer.at(size - 1), peer.region->GetRemoteToken(), 0));
		expect(99, Nd2RequestTypeRead);
	}

	char bytes[size] = {};
	Overlapped call, notification;
	Ref<IND2CompletionQueue> cq;
	Ref<IND2MemoryRegion> region;
	Ref<IND2QueuePair> pair;
	Ref<IND2Connector> connector;
};

inline void join(Host &host, End &client, End &server)
{
	Door door(host);
	CHECK_STATUS(client.dial(door.address), ND_PENDING);
	server.admit(door);
	client.complete();
	CHECK_OK(server.finish());
}

// Two ends that are connected.
struct Link : Host {
	Link() { join(*this, client, server); }
	End client{*this}, server{*this};
};

} // namespace v2

#endif
