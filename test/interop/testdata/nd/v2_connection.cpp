// Listeners and connectors.
#include "v2_rig.h"

#include <stdlib.h>

using namespace v2;

static void check_private_data(IND2Connector *connector, const char *text)
{
	char data[16] = {};
	ULONG size = 2;
	CHECK_STATUS(connector->GetPrivateData(data, &size), ND_BUFFER_OVERFLOW);
	CHECK(size == strlen(text) && memcmp(data, text, 2) == 0 && data[2] == 0);
	size = sizeof data;
	CHECK_OK(connector->GetPrivateData(data, &size));
	CHECK(size == strlen(text) && strcmp(data, text) == 0);
}

static void check_addresses_match(IND2Connector *local, IND2Connector *remote)
{
	sockaddr_storage own, seen;
	ULONG own_size = 0, seen_size = sizeof seen;
	CHECK_STATUS(local->GetLocalAddress(nullptr, &own_size), ND_BUFFER_OVERFLOW);
	CHECK_OK(local->GetLocalAddress(generic(own), &own_size));
	CHECK_OK(remote->GetPeerAddress(generic(seen), &seen_size));
	CHECK(own_size == sizeof(sockaddr_in) && seen_size == own_size && memcmp(&own, &seen, own_size) == 0);
}

TEST(handshake)
{
	Host host;
	End client(host), server(host);
	Door door(host);
	sockaddr_in source = loopback();
	ULONG inbound, outbound;
	CHECK_OK(client.connector->Bind(generic(source), sizeof source));
	CHECK_STATUS(client.connector->Connect(client.pair, generic(door.address), sizeof door.address, 3, 1000, "hello", 5, &client.call), ND_PENDING);
	CHECK_OK(server.call.result(door.listener, door.listener->GetConnectionRequest(server.connector, &server.call)));
	check_private_data(server.connector, "hello");
	CHECK_OK(server.connector->GetReadLimits(&inbound, &outbound));
	CHECK(inbound == host.info().MaxInboundReadLimit && outbound == 3);

	CHECK_STATUS(server.connector->Accept(server.pair, 5, 9, "welcome", 7, &server.call), ND_PENDING);
	CHECK_OK(client.finish());
	check_private_data(client.connector, "welcome");
	CHECK_OK(client.connector->GetReadLimits(&inbound, nullptr));
	CHECK_OK(client.connector->GetReadLimits(nullptr, &outbound));
	CHECK(inbound == 3 && outbound == 5);
	CHECK_STATUS(client.pair->Send(nullptr, nullptr, 0, 0), ND_CONNECTION_INVALID);
	CHECK_STATUS(server.pair->Send(nullptr, nullptr, 0, 0), ND_CONNECTION_INVALID);
	CHECK_STATUS(server.connector->GetOverlappedResult(&server.call, FALSE), ND_PENDING);
	CHECK_OK(client.connector->CompleteConnect(&client.call));
	CHECK_OK(server.finish());
	check_addresses_match(client.connector, server.connector);
	check_addresses_match(server.connector, client.connector);

	CHECK_STATUS(client.dial(door.address), ND_CONNECTION_ACTIVE);
	CHECK_STATUS(client.connector->CompleteConnect(&client.call), ND_CONNECTION_INVALID);
	CHECK_STATUS(server.connector->Accept(server.pair, 0, 0, nullptr, 0, &server.call), ND_CONNECTION_ACTIVE);
	End third(host);
	CHECK_STATUS(third.connector->Connect(client.pair, generic(door.address), sizeof door.address, 0, 0, nullptr, 0, &third.call), ND_CONNECTION_ACTIVE);

	CHECK_OK(server.pair->Receive(context(1), nullptr, 0));
	CHECK_STATUS(server.connector->NotifyDisconnect(&server.call), ND_PENDING);
	CHECK_OK(client.finish(client.connector->Disconnect(&client.call)));
	CHECK_OK(server.finish());
	server.expect(1, Nd2RequestTypeReceive, ND_CANCELED);
	CHECK_OK(server.finish(server.connector->Disconnect(&server.call)));
	CHECK_STATUS(server.connector->Disconnect(&server.call), ND_CONNECTION_INVALID);
}

TEST(calls_without_a_connection)
{
	Host host;
	End end(host);
	sockaddr_in address = loopback(1);
	ULONG size = sizeof address;
	IND2Connector *c = end.connector;
	CHECK_STATUS(c->CompleteConnect(&end.call), ND_CONNECTION_INVALID);
	CHECK_STATUS(c->Accept(end.pair, 0, 0, nullptr, 0, &end.call), ND_CONNECTION_INVALID);
	CHECK_STATUS(c->Reject(nullptr, 0), ND_CONNECTION_INVALID);
	CHECK_STATUS(c->GetReadLimits(&size, &size), ND_CONNECTION_INVALID);
	CHECK_STATUS(c->GetPrivateData(&address, &size), ND_CONNECTION_INVALID);
	CHECK_STATUS(c->GetLocalAddress(generic(address), &size), ND_CONNECTION_INVALID);
	CHECK_STATUS(c->GetPeerAddress(generic(address), &size), ND_CONNECTION_INVALID);
	CHECK_STATUS(c->NotifyDisconnect(&end.call), ND_CONNECTION_INVALID);
	CHECK_STATUS(end.pair->Write(nullptr, nullptr, 0, 0, 0, 0), ND_CONNECTION_INVALID);
}

TEST(bad_arguments_of_connect)
{
	Host host;
	End end(host);
	Door door(host);
	auto connect = [&](IUnknown *pair, ULONG address_size, const void *data, ULONG size) {
		return end.connector->Connect(pair, generic(door.address), address_size, 0, 0, data, size, &end.call);
	};
	void *nothing = VirtualAlloc(nullptr, 1, MEM_RESERVE, PAGE_NOACCESS);
	CHECK_STATUS(connect(end.cq, sizeof door.address, nullptr, 0), ND_INVALID_PARAMETER_1);
	CHECK_STATUS(connect(end.pair, 4, nullptr, 0), ND_INVALID_ADDRESS);
	CHECK_STATUS(connect(end.pair, sizeof door.address, nullptr, 1), ND_ACCESS_VIOLATION);
	CHECK_STATUS(connect(end.pair, sizeof door.address, nothing, 1), ND_ACCESS_VIOLATION);
	CHECK_STATUS(connect(end.pair, sizeof door.address, end.bytes, host.info().MaxCallerData + 1), ND_INVALID_BUFFER_SIZE);
	CHECK_STATUS(connect(end.pair, sizeof door.address, end.bytes, host.info().MaxCallerData), ND_PENDING);
	CHECK_OK(end.connector->CancelOverlappedRequests());
	CHECK_STATUS(end.connector->GetOverlappedResult(&end.call, FALSE), ND_CANCELED);
	VirtualFree(nothing, 0, MEM_RELEASE);
}

TEST(listener_states)
{
	Host host;
	End end(host);
	Door door(host);
	Ref<IND2Listener> second;
	sockaddr_in address = loopback();
	ULONG size = sizeof address;
	CHECK_OK(host.adapter->CreateListener(IID_IND2Listener, host.file, second.out()));
	CHECK_STATUS(second->Listen(0), ND_INVALID_DEVICE_STATE);
	CHECK_STATUS(second->Bind(generic(door.address), size), ND_SHARING_VIOLATION);
	CHECK_STATUS(end.connector->Bind(generic(door.address), size), ND_SHARING_VIOLATION);
	CHECK_STATUS(second->Bind(nullptr, 0), ND_INVALID_ADDRESS);
	CHECK_OK(second->Bind(generic(address), size));
	CHECK_STATUS(second->GetLocalAddress(generic(address), &size), ND_INVALID_DEVICE_STATE);
	CHECK_STATUS(second->GetConnectionRequest(end.connector, &end.call), ND_INVALID_DEVICE_STATE);

	CHECK_STATUS(door.listener->GetConnectionRequest(end.pair, &end.call), ND_INVALID_PARAMETER_1);
	CHECK_STATUS(door.listener->GetConnectionRequest(end.connector, &end.call), ND_PENDING);
	CHECK_STATUS(door.listener->GetConnectionRequest(end.connector, &end.notification), ND_CONNECTION_ACTIVE);
	CHECK_OK(door.listener->CancelOverlappedRequests());
	CHECK_STATUS(door.listener->GetOverlappedResult(&end.call, FALSE), ND_CANCELED);
	CHECK_STATUS(door.listener->GetConnectionRequest(end.connector, &end.call), ND_PENDING);
	door.listener.reset();
	CHECK_STATUS(end.finish(), ND_CANCELED);
}

TEST(refusals)
{
	Host host;
	End client(host), server(host);
	Door door(host);
	CHECK_STATUS(client.dial(door.address), ND_PENDING);
	CHECK_OK(server.finish(door.listener->GetConnectionRequest(server.connector, &server.call)));
	CHECK_STATUS(server.connector->Reject(server.bytes, host.info().MaxCalleeData + 1), ND_INVALID_BUFFER_SIZE);
	CHECK_OK(server.connector->Reject("busy", 4));
	CHECK_STATUS(client.finish(), ND_CONNECTION_REFUSED);
	check_private_data(client.connector, "busy");

	End changes_its_mind(host);
	CHECK_STATUS(changes_its_mind.dial(door.address), ND_PENDING);
	server.admit(door);
	CHECK_OK(changes_its_mind.finish());
	CHECK_OK(changes_its_mind.connector->Reject(nullptr, 0));
	CHECK_STATUS(server.finish(), ND_CONNECTION_ABORTED);

	// This socket keeps a port at which nobody listens.
	WSADATA winsock;
	sockaddr_in closed = loopback();
	int size = sizeof closed;
	CHECK(WSAStartup(MAKEWORD(2, 2), &winsock) == 0);
	SOCKET holder = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(bind(holder, generic(closed), size) == 0 && getsockname(holder, generic(closed), &size) == 0);
	CHECK_STATUS(client.finish(client.dial(closed)), ND_CONNECTION_REFUSED);
	closesocket(holder);
	WSACleanup();
}

TEST(cancelled_accept)
{
	Host host;
	End client(host), server(host);
	Door door(host);
	CHECK_STATUS(client.dial(door.address), ND_PENDING);
	server.admit(door);
	CHECK_OK(client.finish());
	CHECK_OK(server.connector->CancelOverlappedRequests());
	CHECK_STATUS(server.connector->GetOverlappedResult(&server.call, FALSE), ND_CANCELED);
	CHECK_OK(client.finish(client.connector->NotifyDisconnect(&client.call)));
}

TEST(dead_peer)
{
	Host host;
	End end(host);
	Door door(host);
	Mortal peer(ntohs(door.address.sin_port));
	CHECK_OK(end.pair->Receive(context(2), nullptr, 0));
	end.admit(door);
	CHECK_OK(end.finish());
	CHECK_STATUS(end.connector->NotifyDisconnect(&end.call), ND_PENDING);
	peer.die();
	CHECK_OK(end.finish());
	end.expect(2, Nd2RequestTypeReceive, ND_IO_TIMEOUT);
	CHECK_OK(end.pair->Send(context(3), nullptr, 0, ND_OP_FLAG_SILENT_SUCCESS));
	end.expect(3, Nd2RequestTypeSend, ND_CANCELED);
	CHECK_OK(end.finish(end.connector->Disconnect(&end.call)));
}
