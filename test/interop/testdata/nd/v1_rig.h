// What the tests of version 1 share.
#ifndef V1_RIG_H
#define V1_RIG_H

#include "harness.h"

#include <stdlib.h>

namespace v1 {

template <class Address> sockaddr *generic(Address &address) { return reinterpret_cast<sockaddr *>(&address); }

// Bytes that differ with the seed, and repeat only after 251.
inline BYTE pattern(int seed, SIZE_T offset) { return BYTE(seed + offset % 251); }

inline void fill(BYTE *bytes, SIZE_T size, int seed)
{
	for (SIZE_T i = 0; i < size; i++)
		bytes[i] = pattern(seed, i);
}

inline bool holds(const BYTE *bytes, SIZE_T size, int seed)
{
	for (SIZE_T i = 0; i < size; i++)
		if (bytes[i] != pattern(seed, i))
			return false;
	return true;
}

inline void open_provider(Ref<INDProvider> &provider)
{
	Ref<IClassFactory> factory;
	CHECK_OK(class_object(IID_IClassFactory, factory.out()));
	CHECK_OK(factory->CreateInstance(nullptr, IID_INDProvider, provider.out()));
}

// An adapter with one of each object, and a registered buffer.
struct End {
	static constexpr SIZE_T size = 100'000, depth = 80, pieces = 4;

	explicit End(SIZE_T inbound_reads = 4, SIZE_T outbound_reads = 4)
	{
		Ref<INDProvider> provider;
		sockaddr_in address = loopback();
		open_provider(provider);
		CHECK_OK(provider->OpenAdapter(generic(address), sizeof address, adapter.put()));
		CHECK_OK(call.result(adapter, adapter->RegisterMemory(bytes, sizeof bytes, &call, &region)));
		CHECK_OK(adapter->CreateCompletionQueue(2 * depth, inbound.put()));
		CHECK_OK(adapter->CreateCompletionQueue(depth, outbound.put()));
		CHECK_OK(adapter->CreateMemoryWindow(&invalidated, window.put()));
		CHECK_OK(adapter->CreateConnector(connector.put()));
		CHECK_OK(connector->CreateEndpoint(inbound, outbound, depth, depth, pieces, pieces, inbound_reads, outbound_reads, &inline_size,
			endpoint.put()));
	}

	ND_SGE piece(SIZE_T offset, SIZE_T length) { return {bytes + offset, length, region}; }

	// Room for small messages, after the first size bytes.
	ND_SGE spare() { return piece(size, sizeof bytes - size); }

	void receive(ND_SGE into) { CHECK_OK(endpoint->Receive(&received, &into, 1)); }

	// Returns the port, in the host's byte order.
	USHORT listen()
	{
		USHORT port;
		CHECK_OK(adapter->Listen(0, IPPROTO_TCP, 0, &port, listener.put()));
		return ntohs(port);
	}

	HRESULT start_connect(USHORT port, const char *data = "")
	{
		sockaddr_in address = loopback(port);
		return connector->Connect(endpoint, generic(address), sizeof address, IPPROTO_TCP, 0, data, strlen(data), &call);
	}

	void finish_connect()
	{
		CHECK_OK(call.result(connector));
		CHECK_OK(call.result(connector, connector->CompleteConnect(&call)));
	}

	void await_request() { CHECK_OK(call.result(listener, listener->GetConnectionRequest(connector, &call))); }

	void start_accept(const char *data = "") { CHECK_STATUS(connector->Accept(endpoint, data, strlen(data), &call), ND_PENDING); }

	void finish_accept() { CHECK_OK(call.result(connector)); }

	ND_RESULT *next(INDCompletionQueue *queue)
	{
		ND_RESULT *result;
		while (queue->GetResults(&result, 1) == 0)
			CHECK_OK(notified.result(queue, queue->Notify(ND_CQ_NOTIFY_ANY, &notified)));
		return result;
	}

	// How a request that was posted with &sent ends.
	HRESULT outcome(HRESULT posted)
	{
		CHECK_OK(posted);
		CHECK(next(outbound) == &sent);
		return sent.Status;
	}

	HRESULT arrival()
	{
		CHECK(next(inbound) == &received);
		return received.Status;
	}

	ND_MW_DESCRIPTOR bind(SIZE_T offset, SIZE_T length, DWORD access)
	{
		ND_MW_DESCRIPTOR descriptor;
		CHECK_OK(outcome(endpoint->Bind(&sent, region, window, bytes + offset, length, access, &descriptor)));
		return descriptor;
	}

	// What the objects may write to comes first, and so goes last.
	BYTE bytes[size + 64] = {};
	ND_RESULT sent, received, invalidated;
	Overlapped call, notified;

	Ref<INDAdapter> adapter;
	ND_MR_HANDLE region;
	Ref<INDCompletionQueue> inbound, outbound;
	Ref<INDMemoryWindow> window;
	Ref<INDConnector> connector;
	Ref<INDEndpoint> endpoint;
	Ref<INDListen> listener;
	SIZE_T inline_size;
};

// Two ends, connected.
struct Link {
	Link()
	{
		CHECK_STATUS(client.start_connect(server.listen()), ND_PENDING);
		server.await_request();
		server.start_accept();
		client.finish_connect();
		server.finish_accept();
	}

	End client, server;
};

constexpr DWORD read_write = ND_OP_FLAG_ALLOW_READ | ND_OP_FLAG_ALLOW_WRITE;

} // namespace v1

#endif
