#include "v1_rig.h"

using namespace v1;

namespace {

bool peer_said(End &end, const char *text, SIZE_T inbound_reads, SIZE_T outbound_reads)
{
	char data[100];
	SIZE_T size = sizeof data, inbound, outbound;
	CHECK_OK(end.connector->GetConnectionData(&inbound, &outbound, data, &size));
	return size == strlen(text) && memcmp(data, text, size) == 0 && inbound == inbound_reads && outbound == outbound_reads;
}

// A port that refuses connections, and that no other program can take meanwhile.
struct DeafPort : Uncopied {
	DeafPort()
	{
		WSADATA winsock;
		int size = sizeof address;
		CHECK(WSAStartup(MAKEWORD(2, 2), &winsock) == 0);
		holder = socket(AF_INET, SOCK_STREAM, 0);
		CHECK(bind(holder, generic(address), size) == 0 && getsockname(holder, generic(address), &size) == 0);
	}
	~DeafPort() { closesocket(holder); }

	sockaddr_in address = loopback();
	SOCKET holder;
};

} // namespace

TEST(handshake)
{
	End client(3, 5), server(2, 1);
	sockaddr_in local, seen;
	SIZE_T size = sizeof local;
	CHECK_STATUS(client.connector->GetPeerAddress(generic(seen), &size), ND_CONNECTION_INVALID);
	CHECK_STATUS(client.connector->GetConnectionData(nullptr, nullptr, nullptr, nullptr), ND_CONNECTION_INVALID);
	USHORT port = server.listen();
	CHECK_STATUS(client.start_connect(port, "question"), ND_PENDING);
	server.await_request();
	CHECK(peer_said(server, "question", 5, 3));
	char part[3];
	size = sizeof part;
	CHECK_STATUS(server.connector->GetConnectionData(nullptr, nullptr, part, &size), ND_BUFFER_OVERFLOW);
	CHECK(size == 8 && memcmp(part, "que", 3) == 0);
	server.start_accept("answer");
	CHECK_OK(client.call.result(client.connector));
	CHECK(peer_said(client, "answer", 1, 2));
	CHECK_STATUS(server.connector->GetOverlappedResult(&server.call, &size, FALSE), ND_PENDING);
	client.finish_connect();
	server.finish_accept();
	CHECK_STATUS(client.start_connect(port), ND_CONNECTION_ACTIVE);

	size = 0;
	CHECK_STATUS(client.connector->GetLocalAddress(nullptr, &size), ND_BUFFER_OVERFLOW);
	CHECK(size == sizeof local);
	CHECK_OK(client.connector->GetLocalAddress(generic(local), &size));
	CHECK_OK(server.connector->GetPeerAddress(generic(seen), &size));
	CHECK(memcmp(&local, &seen, size) == 0);
	CHECK_OK(client.connector->GetPeerAddress(generic(seen), &size));
	CHECK(seen.sin_port == htons(port));

	CHECK_STATUS(server.connector->NotifyDisconnect(&server.call), ND_PENDING);
	client.receive(client.spare());
	CHECK_OK(client.call.result(client.connector, client.connector->Disconnect(&client.call)));
	CHECK_OK(server.call.result(server.connector));
	CHECK_STATUS(client.arrival(), ND_CANCELED);
}

TEST(refusal_and_rejection_leave_the_endpoint_usable)
{
	End client, server;
	DeafPort deaf;
	CHECK_STATUS(client.call.result(client.connector, client.start_connect(ntohs(deaf.address.sin_port))), ND_CONNECTION_REFUSED);

	USHORT port = server.listen();
	CHECK_STATUS(client.start_connect(port), ND_PENDING);
	server.await_request();
	CHECK_STATUS(server.connector->Reject(server.bytes, End::size), ND_BUFFER_OVERFLOW);
	CHECK_STATUS(server.connector->Accept(server.endpoint, server.bytes, End::size, &server.call), ND_BUFFER_OVERFLOW);
	CHECK_STATUS(server.connector->Accept(nullptr, nullptr, 0, &server.call), ND_INVALID_PARAMETER_1);
	CHECK_OK(server.connector->Reject("later", 5));
	CHECK_STATUS(client.call.result(client.connector), ND_CONNECTION_REFUSED);
	CHECK(peer_said(client, "later", 0, 0));

	CHECK_STATUS(client.start_connect(port), ND_PENDING);
	server.await_request();
	server.start_accept();
	client.finish_connect();
	server.finish_accept();
}

TEST(rejected_acceptance)
{
	End client, server;
	CHECK_STATUS(client.start_connect(server.listen()), ND_PENDING);
	server.await_request();
	server.start_accept();
	CHECK_OK(client.call.result(client.connector));
	CHECK_OK(client.connector->Reject(nullptr, 0));
	CHECK_STATUS(server.call.result(server.connector), ND_CONNECTION_ABORTED);
}

TEST(bad_listens_and_connects)
{
	End end;
	Ref<INDListen> second;
	USHORT port = htons(end.listen()), assigned;
	CHECK_STATUS(end.adapter->Listen(0, IPPROTO_TCP, port, nullptr, second.put()), ND_ADDRESS_ALREADY_EXISTS);
	CHECK_STATUS(end.adapter->Listen(0, 256, 0, &assigned, second.put()), ND_INVALID_PARAMETER_2);
	CHECK_STATUS(end.adapter->Listen(0, IPPROTO_TCP, 0, nullptr, second.put()), ND_INVALID_PARAMETER_MIX);
	CHECK_STATUS(end.listener->GetConnectionRequest(nullptr, &end.call), ND_INVALID_PARAMETER_1);

	sockaddr_in address = loopback(ntohs(port));
	auto connect = [&](INDEndpoint *endpoint, INT protocol, USHORT local_port, SIZE_T data_size) {
		return end.connector->Connect(endpoint, generic(address), sizeof address, protocol, local_port, end.bytes, data_size, &end.call);
	};
	CHECK_STATUS(connect(nullptr, IPPROTO_TCP, 0, 0), ND_INVALID_PARAMETER_1);
	CHECK_STATUS(connect(end.endpoint, -1, 0, 0), ND_INVALID_PARAMETER_4);
	CHECK_STATUS(connect(end.endpoint, IPPROTO_TCP, port, 0), ND_ADDRESS_ALREADY_EXISTS);
	CHECK_STATUS(connect(end.endpoint, IPPROTO_TCP, 0, SIZE_T(1) << 32), ND_BUFFER_OVERFLOW);
	CHECK_STATUS(end.connector->CompleteConnect(&end.call), ND_CONNECTION_INVALID);
	CHECK_STATUS(end.connector->Disconnect(&end.call), ND_CONNECTION_INVALID);
}

TEST(cancel)
{
	End client, server;
	SIZE_T transferred = 1;
	USHORT port = server.listen();
	CHECK_STATUS(server.listener->GetConnectionRequest(server.connector, &server.call), ND_PENDING);
	CHECK_STATUS(server.listener->GetOverlappedResult(&server.call, &transferred, FALSE), ND_PENDING);
	CHECK_OK(server.listener->CancelOverlappedRequests());
	CHECK_STATUS(server.listener->GetOverlappedResult(&server.call, &transferred, TRUE), ND_CANCELED);
	CHECK(transferred == 0);

	CHECK_STATUS(client.start_connect(port), ND_PENDING);
	CHECK_STATUS(client.inbound->Notify(ND_CQ_NOTIFY_ANY, &client.notified), ND_PENDING);
	CHECK_OK(client.connector->CancelOverlappedRequests());
	CHECK_STATUS(client.call.result(client.connector), ND_CANCELED);
	CHECK_OK(client.inbound->CancelOverlappedRequests());
	CHECK_STATUS(client.notified.result(client.inbound), ND_CANCELED);
}

// Programs of version 1 wait at their port for every call that doesn't fail, however quick it is.
TEST(each_call_reaches_the_completion_port)
{
	End client, server;
	HANDLE port = CreateIoCompletionPort(client.adapter->GetFileHandle(), nullptr, 7, 0);
	CHECK(port);
	OVERLAPPED call{};
	auto packet = [&](HRESULT returned) {
		DWORD bytes;
		ULONG_PTR key;
		OVERLAPPED *which;
		CHECK(SUCCEEDED(returned));
		BOOL succeeded = GetQueuedCompletionStatus(port, &bytes, &key, &which, patience_ms);
		CHECK(which == &call && key == 7 && bool(succeeded) == SUCCEEDED(HRESULT(call.Internal)));
		return HRESULT(call.Internal);
	};
	ND_MR_HANDLE region;
	CHECK_OK(packet(client.adapter->RegisterMemory(client.bytes, 1, &call, &region)));

	// An event's low bit keeps a call from the port. If it didn't, the next packet would be the wrong one.
	OVERLAPPED quiet{};
	SIZE_T transferred;
	quiet.hEvent = reinterpret_cast<HANDLE>(reinterpret_cast<ULONG_PTR>(client.call.hEvent) | 1);
	CHECK(SUCCEEDED(client.adapter->DeregisterMemory(region, &quiet)));
	CHECK_OK(client.adapter->GetOverlappedResult(&quiet, &transferred, TRUE));

	sockaddr_in address = loopback(server.listen());
	HRESULT connecting = client.connector->Connect(client.endpoint, generic(address), sizeof address, 123, 0, nullptr, 0, &call);
	server.await_request();
	server.start_accept();
	CHECK_OK(packet(connecting));
	CHECK_OK(packet(client.connector->CompleteConnect(&call)));
	server.finish_accept();
	HRESULT notifying = client.inbound->Notify(ND_CQ_NOTIFY_ANY, &call);
	CHECK_OK(client.inbound->CancelOverlappedRequests());
	CHECK_STATUS(packet(notifying), ND_CANCELED);
	CHECK_OK(packet(client.connector->Disconnect(&call)));
	CloseHandle(port);
}

TEST(dead_peer)
{
	End end;
	Mortal peer(end.listen());
	end.await_request();
	end.receive(end.spare());
	end.start_accept();
	end.finish_accept();
	CHECK_STATUS(end.connector->NotifyDisconnect(&end.call), ND_PENDING);
	peer.die();
	CHECK_OK(end.call.result(end.connector));
	CHECK_STATUS(end.arrival(), ND_IO_TIMEOUT);
}
