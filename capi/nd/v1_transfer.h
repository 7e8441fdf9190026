// Version 1's completion queues, windows and endpoints. A request's context in version 2 is its ND_RESULT.
#ifndef DARTER_ND_V1_TRANSFER_H
#define DARTER_ND_V1_TRANSFER_H

#include "v1_domain.h"

#include <stdlib.h>

namespace darter::v1 {

class CompletionQueue final : public InDomain,
							  public OverlappedObject<CompletionQueue, INDCompletionQueue, IID_INDCompletionQueue, IND2CompletionQueue> {
public:
	CompletionQueue(Domain *domain, Ref<IND2CompletionQueue> queue) : InDomain(domain), OverlappedObject(std::move(queue)) {}

	HRESULT WINAPI Resize(SIZE_T depth) override { return inner->Resize(narrow(depth)); }

	HRESULT WINAPI Notify(DWORD type, OVERLAPPED *overlapped) override
	{
		if (!overlapped)
			return ND_INVALID_PARAMETER_2;
		Locked locked(lock);
		bool overdue = next < taken && (type == ND_CQ_NOTIFY_ANY || type == ND_CQ_NOTIFY_SOLICITED);
		return domain->announce(overdue ? ND_SUCCESS : inner->Notify(type, overlapped), overlapped);
	}

	SIZE_T WINAPI GetResults(ND_RESULT **results, SIZE_T count) override
	{
		Locked locked(lock);
		SIZE_T n = 0;
		while (results && n < count && (next < taken || take(count - n))) {
			if (UINT32 token = std::exchange(invalidated[next], 0)) {
				if (ND_RESULT *result = report_invalidation(token))
					results[n++] = result;
				continue;
			}
			const ND2_RESULT &ended = held[next++];
			results[n] = static_cast<ND_RESULT *>(ended.RequestContext);
			*results[n++] = {ended.Status, ended.BytesTransferred};
		}
		return n;
	}

private:
	static constexpr ULONG batch = 32;

	bool take(SIZE_T wanted)
	{
		next = 0;
		taken = get_results(inner, held, invalidated, wanted < batch ? ULONG(wanted) : batch);
		return taken > 0;
	}

	// Returns null if the window has been released since.
	ND_RESULT *report_invalidation(UINT32 token)
	{
		Locked locked(domain->memory);
		Binding *binding = domain->bindings.find(token);
		if (!binding)
			return nullptr;
		*binding->invalidated = {ND_SUCCESS, 0};
		return binding->invalidated;
	}

	// A message that unbinds a window makes two results of one, so some may be left over for the next call.
	SRWLOCK lock = SRWLOCK_INIT;
	ND2_RESULT held[batch];
	UINT32 invalidated[batch];
	ULONG next = 0, taken = 0;
};

class MemoryWindow final : public InDomain, public Object<MemoryWindow, INDMemoryWindow, IID_INDMemoryWindow> {
public:
	MemoryWindow(Domain *domain, Ref<IND2MemoryWindow> window, ND_RESULT *invalidated)
		: InDomain(domain), inner(std::move(window)), binding{invalidated, 0, nullptr}
	{
	}

	~MemoryWindow()
	{
		Locked locked(domain->memory);
		domain->bindings.remove(&binding);
	}

	// Returns the token of a bind that has just been posted. The caller holds the domain's lock.
	UINT32 note_bind()
	{
		domain->bindings.remove(&binding);
		binding.token = inner->GetRemoteToken();
		domain->bindings.add(&binding);
		return binding.token;
	}

	const Ref<IND2MemoryWindow> inner;

private:
	Binding binding;
};

class Endpoint final : public InDomain, public Object<Endpoint, INDEndpoint, IID_INDEndpoint> {
public:
	Endpoint(Domain *domain, Ref<IND2QueuePair> pair, ULONG inbound_reads, ULONG outbound_reads)
		: InDomain(domain), inner(std::move(pair)), inbound_reads(inbound_reads), outbound_reads(outbound_reads)
	{
	}

	HRESULT WINAPI Flush() override { return inner->Flush(); }

	// A batch allows requests to be held back. They aren't, so that each call still reports its own refusal.
	void WINAPI StartRequestBatch() override {}
	void WINAPI SubmitRequestBatch() override {}

	HRESULT WINAPI Send(ND_RESULT *result, const ND_SGE *pieces, SIZE_T count, DWORD flags) override
	{
		return post(result, pieces, count, [&](const List &l) { return inner->Send(result, l.pieces, l.count, flags | l.inlined); });
	}

	HRESULT WINAPI SendAndInvalidate(ND_RESULT *result, const ND_SGE *pieces, SIZE_T count, const ND_MW_DESCRIPTOR *remote,
		DWORD flags) override
	{
		if (!remote)
			return ND_INVALID_PARAMETER_4;
		return post(result, pieces, count,
			[&](const List &l) { return send_and_invalidate(inner, result, l.pieces, l.count, remote->Token, flags | l.inlined); });
	}

	HRESULT WINAPI Receive(ND_RESULT *result, const ND_SGE *pieces, SIZE_T count) override
	{
		return post(result, pieces, count,
			[&](const List &l) { return l.inlined ? ND_ACCESS_VIOLATION : inner->Receive(result, l.pieces, l.count); });
	}

	HRESULT WINAPI Bind(ND_RESULT *result, ND_MR_HANDLE region, INDMemoryWindow *window, const void *buffer, SIZE_T size, DWORD flags,
		ND_MW_DESCRIPTOR *descriptor) override
	{
		MemoryWindow *own = MemoryWindow::from(window);
		Locked locked(domain->memory);
		Registration *registration = domain->registrations.find(token_of(region));
		if (HRESULT status = check_parameters({result != nullptr, registration != nullptr, own != nullptr, unchecked, unchecked,
				(flags & any_access) != 0, descriptor != nullptr}))
			return status;
		HRESULT status = inner->Bind(result, registration->region, own->inner, buffer, size, flags);
		if (SUCCEEDED(status))
			*descriptor = {_byteswap_uint64(reinterpret_cast<UINT64>(buffer)), _byteswap_uint64(size), own->note_bind()};
		return status;
	}

	HRESULT WINAPI Invalidate(ND_RESULT *result, INDMemoryWindow *window, DWORD flags) override
	{
		MemoryWindow *own = MemoryWindow::from(window);
		if (HRESULT status = check_parameters({result != nullptr, own != nullptr}))
			return status;
		return inner->Invalidate(result, own->inner, flags);
	}

	HRESULT WINAPI Read(ND_RESULT *result, const ND_SGE *pieces, SIZE_T count, const ND_MW_DESCRIPTOR *remote, ULONGLONG offset,
		DWORD flags) override
	{
		if (!remote)
			return ND_INVALID_PARAMETER_4;
		return post(result, pieces, count, [&](const List &l) {
			return l.inlined ? ND_ACCESS_VIOLATION : inner->Read(result, l.pieces, l.count, address_in(remote, offset), remote->Token, flags);
		});
	}

	HRESULT WINAPI Write(ND_RESULT *result, const ND_SGE *pieces, SIZE_T count, const ND_MW_DESCRIPTOR *remote, ULONGLONG offset,
		DWORD flags) override
	{
		if (!remote)
			return ND_INVALID_PARAMETER_4;
		return post(result, pieces, count, [&](const List &l) {
			return inner->Write(result, l.pieces, l.count, address_in(remote, offset), remote->Token, flags | l.inlined);
		});
	}

	const Ref<IND2QueuePair> inner;
	const ULONG inbound_reads, outbound_reads; // Version 2 takes them when connecting.

private:
	static constexpr DWORD any_access = ND_OP_FLAG_ALLOW_READ | ND_OP_FLAG_ALLOW_WRITE;

	struct List {
		ND2_SGE pieces[Domain::max_pieces];
		ULONG count = 0;
		ULONG inlined = 0; // The flag, if any bytes have no registration.
	};

	// Only the peer knows the window's true bounds, and refuses what is outside them.
	static UINT64 address_in(const ND_MW_DESCRIPTOR *remote, ULONGLONG offset) { return _byteswap_uint64(remote->Base) + offset; }

	template <class Post> static HRESULT post(ND_RESULT *result, const ND_SGE *pieces, SIZE_T count, Post post_list)
	{
		if (HRESULT status = check_parameters({result != nullptr, pieces || count == 0}))
			return status;
		if (count > Domain::max_pieces)
			return ND_DATA_OVERRUN;
		List list;
		for (; list.count < count; list.count++) {
			const ND_SGE &piece = pieces[list.count];
			if (piece.Length > ULONG_MAX)
				return ND_BUFFER_OVERFLOW;
			if (piece.Length > 0 && !piece.hMr)
				list.inlined = ND_OP_FLAG_INLINE;
			list.pieces[list.count] = {piece.pAddr, ULONG(piece.Length), token_of(piece.hMr)};
		}
		return post_list(list);
	}
};

} // namespace darter::v1

#endif
