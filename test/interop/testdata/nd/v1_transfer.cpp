#include "v1_rig.h"

using namespace v1;

TEST(scatter_and_gather)
{
	auto [client, server] = Link();
	fill(client.bytes, End::size, 1);
	ND_SGE from[] = {client.piece(0, 7), {nullptr, 0, nullptr}, client.piece(7, End::size - 7)};
	ND_SGE into[] = {server.piece(0, 50'000), server.piece(50'000, 50'010)};
	CHECK_OK(server.endpoint->Receive(&server.received, into, 2));
	CHECK_OK(client.outcome(client.endpoint->Send(&client.sent, from, 3, 0)));
	CHECK_OK(server.arrival());
	CHECK(server.received.BytesTransferred == End::size && holds(server.bytes, End::size, 1));
}

TEST(unregistered_bytes_go_inline)
{
	auto [client, server] = Link();
	BYTE stack[1024];
	fill(stack, sizeof stack, 2);
	ND_SGE piece = {stack, client.inline_size + 1, nullptr};
	CHECK_STATUS(client.endpoint->Send(&client.sent, &piece, 1, 0), ND_BUFFER_OVERFLOW);
	piece.Length--;
	CHECK_STATUS(server.endpoint->Receive(&server.received, &piece, 1), ND_ACCESS_VIOLATION);
	server.receive(server.piece(0, sizeof stack));
	HRESULT posted = client.endpoint->Send(&client.sent, &piece, 1, 0);
	fill(stack, sizeof stack, 3);
	CHECK_OK(client.outcome(posted));
	CHECK_OK(server.arrival());
	CHECK(server.received.BytesTransferred == piece.Length && holds(server.bytes, piece.Length, 2));
}

TEST(read_only_memory)
{
	static const char text[] = "in a section that nobody can write";
	auto [client, server] = Link();
	ND_SGE piece = {const_cast<char *>(text), sizeof text, nullptr};
	ND_MW_DESCRIPTOR descriptor;
	CHECK_OK(client.call.result(client.adapter, client.adapter->RegisterMemory(text, sizeof text, &client.call, &piece.hMr)));
	CHECK_STATUS(client.endpoint->Bind(&client.sent, piece.hMr, client.window, text, 1, read_write, &descriptor), ND_ACCESS_VIOLATION);
	server.receive(server.piece(0, 100));
	CHECK_OK(client.outcome(client.endpoint->Send(&client.sent, &piece, 1, 0)));
	CHECK_OK(server.arrival());
	CHECK(memcmp(server.bytes, text, sizeof text) == 0);
}

TEST(batches_keep_their_order)
{
	auto [client, server] = Link();
	ND_RESULT receives[End::depth], silent[End::depth], *results[End::depth];
	server.endpoint->StartRequestBatch();
	for (SIZE_T i = 0; i < End::depth; i++) {
		ND_SGE piece = server.piece(100 * i, 100);
		CHECK_OK(server.endpoint->Receive(&receives[i], &piece, 1));
	}
	CHECK_STATUS(server.endpoint->Receive(&server.received, nullptr, 0), ND_NO_MORE_ENTRIES);
	server.endpoint->SubmitRequestBatch();
	CHECK_OK(server.inbound->Resize(1000));
	CHECK_STATUS(server.inbound->Notify(ND_CQ_NOTIFY_SOLICITED, &server.notified), ND_PENDING);

	for (SIZE_T i = 0; i < End::depth - 1; i++) {
		ND_SGE piece = client.piece(0, i);
		CHECK_OK(client.endpoint->Send(&silent[i], &piece, 1, ND_OP_FLAG_SILENT_SUCCESS));
	}
	ND_SGE last = client.piece(0, End::depth - 1);
	CHECK_OK(client.outcome(client.endpoint->Send(&client.sent, &last, 1, ND_OP_FLAG_SEND_AND_SOLICIT_EVENT)));
	CHECK_OK(server.notified.result(server.inbound));
	CHECK(server.inbound->GetResults(nullptr, 1) == 0 && server.inbound->GetResults(results, 0) == 0);
	CHECK(server.inbound->GetResults(results, End::depth) == End::depth);
	for (SIZE_T i = 0; i < End::depth; i++)
		CHECK(results[i] == &receives[i] && receives[i].Status == ND_SUCCESS && receives[i].BytesTransferred == i);
}

TEST(window_opens_its_bytes_until_invalidated)
{
	auto [client, server] = Link();
	ND_MW_DESCRIPTOR remote = client.bind(1000, 5000, read_write);
	CHECK(_byteswap_uint64(remote.Base) == reinterpret_cast<UINT64>(client.bytes + 1000) && _byteswap_uint64(remote.Length) == 5000);
	CHECK_STATUS(client.adapter->DeregisterMemory(client.region, &client.call), ND_DEVICE_BUSY);

	fill(server.bytes, 4000, 4);
	ND_SGE from = server.piece(0, 4000), into = server.piece(4000, 4000);
	CHECK_OK(server.outcome(server.endpoint->Write(&server.sent, &from, 1, &remote, 1000, 0)));
	CHECK_OK(server.outcome(server.endpoint->Read(&server.sent, &into, 1, &remote, 1000, 0)));
	CHECK(holds(client.bytes + 2000, 4000, 4) && holds(server.bytes + 4000, 4000, 4));

	CHECK_OK(client.outcome(client.endpoint->Invalidate(&client.sent, client.window, 0)));
	CHECK_OK(client.call.result(client.adapter, client.adapter->DeregisterMemory(client.region, &client.call)));
	CHECK_STATUS(server.outcome(server.endpoint->Read(&server.sent, &into, 1, &remote, 0, 0)), ND_REMOTE_ERROR);
}

TEST(read_beyond_a_window)
{
	auto [client, server] = Link();
	ND_MW_DESCRIPTOR remote = client.bind(0, 100, ND_OP_FLAG_ALLOW_READ);
	ND_SGE into = server.piece(0, 100);
	CHECK_STATUS(server.outcome(server.endpoint->Read(&server.sent, &into, 1, &remote, 1, 0)), ND_REMOTE_ERROR);
}

TEST(send_and_invalidate)
{
	auto [client, server] = Link();
	auto send = [&](End &from, End &to) {
		ND_MW_DESCRIPTOR remote = to.bind(0, 100, read_write);
		to.receive(to.spare());
		to.invalidated.Status = ND_PENDING;
		ND_SGE piece = from.piece(0, 5);
		CHECK_OK(from.outcome(from.endpoint->SendAndInvalidate(&from.sent, &piece, 1, &remote, 0)));
	};
	for (int round = 0; round < 3; round++) { // The window can be bound again.
		send(server, client);
		CHECK(client.next(client.inbound) == &client.invalidated && client.invalidated.Status == ND_SUCCESS);
		// The receive's result is left over, and must not be slept through.
		CHECK_OK(client.notified.result(client.inbound, client.inbound->Notify(ND_CQ_NOTIFY_ANY, &client.notified)));
		CHECK_OK(client.arrival());
		CHECK(client.received.BytesTransferred == 5);
	}

	// A window that has gone has no result.
	CHECK_STATUS(server.inbound->Notify(ND_CQ_NOTIFY_ANY, &server.notified), ND_PENDING);
	send(client, server);
	CHECK_OK(server.notified.result(server.inbound));
	server.window.reset();
	CHECK_OK(server.arrival());
	CHECK(server.invalidated.Status == ND_PENDING);
}

TEST(message_longer_than_its_receive)
{
	auto [client, server] = Link();
	ND_SGE piece = client.piece(0, 11);
	server.receive(server.piece(0, 10));
	CHECK_OK(client.endpoint->Send(&client.sent, &piece, 1, 0));
	CHECK_STATUS(server.arrival(), ND_BUFFER_OVERFLOW);
}

TEST(stale_handle)
{
	auto [client, server] = Link();
	ND_SGE piece = client.piece(0, 10);
	ND_MW_DESCRIPTOR descriptor;
	CHECK_OK(client.call.result(client.adapter, client.adapter->DeregisterMemory(client.region, &client.call)));
	CHECK_STATUS(client.endpoint->Bind(&client.sent, client.region, client.window, client.bytes, 1, read_write, &descriptor),
		ND_INVALID_PARAMETER_2);
	CHECK_STATUS(client.outcome(client.endpoint->Send(&client.sent, &piece, 1, 0)), ND_ACCESS_VIOLATION);
}

TEST(refused_requests)
{
	auto [end, peer] = Link();
	INDEndpoint *endpoint = end.endpoint;
	ND_RESULT *result = &end.sent;
	ND_SGE many[100] = {}, huge = end.piece(0, (SIZE_T(1) << 32) + 1);
	ND_MW_DESCRIPTOR remote{};
	CHECK_STATUS(endpoint->Send(nullptr, many, 1, 0), ND_INVALID_PARAMETER_1);
	CHECK_STATUS(endpoint->Receive(result, nullptr, 1), ND_INVALID_PARAMETER_2);
	CHECK_STATUS(endpoint->Send(result, many, End::pieces + 1, 0), ND_DATA_OVERRUN);
	CHECK_STATUS(endpoint->Send(result, many, 100, 0), ND_DATA_OVERRUN);
	CHECK_STATUS(endpoint->Send(result, &huge, 1, 0), ND_BUFFER_OVERFLOW);
	CHECK_STATUS(endpoint->Send(result, many, 1, 0x8000), ND_INVALID_PARAMETER_4);
	CHECK_STATUS(endpoint->SendAndInvalidate(result, many, 1, nullptr, 0), ND_INVALID_PARAMETER_4);
	CHECK_STATUS(endpoint->Read(result, many, 1, nullptr, 0, 0), ND_INVALID_PARAMETER_4);
	CHECK_STATUS(endpoint->Write(result, many, 1, nullptr, 0, 0), ND_INVALID_PARAMETER_4);
	CHECK_STATUS(endpoint->Bind(result, end.region, peer.window, end.bytes, 1, read_write, &remote), ND_INVALID_PARAMETER_3);
	CHECK_STATUS(endpoint->Bind(result, end.region, end.window, end.bytes, 1, 0, &remote), ND_INVALID_PARAMETER_6);
	CHECK_STATUS(endpoint->Bind(result, end.region, end.window, end.bytes, 1, read_write, nullptr), ND_INVALID_PARAMETER_7);
	CHECK_STATUS(endpoint->Bind(result, end.region, end.window, end.bytes + 1, sizeof end.bytes, read_write, &remote), ND_ACCESS_VIOLATION);
	CHECK_STATUS(endpoint->Invalidate(result, nullptr, 0), ND_INVALID_PARAMETER_2);

	peer.receive(peer.spare()); // None of that has done harm.
	CHECK_OK(end.outcome(endpoint->Send(result, nullptr, 0, 0)));
	CHECK_OK(peer.arrival());
}

TEST(flush)
{
	End end;
	CHECK_STATUS(end.endpoint->Send(&end.sent, nullptr, 0, 0), ND_CONNECTION_INVALID);
	end.receive(end.spare());
	CHECK_OK(end.endpoint->Flush());
	CHECK_STATUS(end.arrival(), ND_CANCELED);
}
