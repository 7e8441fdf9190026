// Version 2's queues and memory.
#ifndef DARTER_ND_TRANSFER_H
#define DARTER_ND_TRANSFER_H

#include "object.h"

#include <stddef.h>

namespace darter {

// Go reads and writes these in place.
static_assert(sizeof(ND2_SGE) == 16 && sizeof(ND2_RESULT) == 32 && offsetof(ND2_RESULT, RequestType) == 24);

// Notifications come from whichever processor the process may use.
inline HRESULT notify_affinity(USHORT *group, KAFFINITY *affinity)
{
	GROUP_AFFINITY thread;
	DWORD_PTR process, system;
	if (!group || !affinity)
		return ND_INVALID_PARAMETER;
	if (!GetThreadGroupAffinity(GetCurrentThread(), &thread) || !GetProcessAffinityMask(GetCurrentProcess(), &process, &system))
		return ND_UNSUCCESSFUL;
	*group = thread.Group;
	*affinity = process ? process : thread.Mask; // A process that spans groups has no mask.
	return ND_SUCCESS;
}

inline bool missing(const ND2_SGE *pieces, ULONG count) { return !pieces && count > 0; }

class CompletionQueue final : public OverlappedObject<CompletionQueue, IND2CompletionQueue, IID_IND2CompletionQueue> {
public:
	using OverlappedObject::OverlappedObject;

	HRESULT WINAPI GetNotifyAffinity(USHORT *group, KAFFINITY *affinity) override { return notify_affinity(group, affinity); }

	HRESULT WINAPI Resize(ULONG depth) override { return nd_cq_resize(handle, depth); }

	HRESULT WINAPI Notify(ULONG type, OVERLAPPED *overlapped) override
	{
		return overlapped ? nd_cq_notify(handle, type, overlapped) : ND_INVALID_PARAMETER_2;
	}

	ULONG WINAPI GetResults(ND2_RESULT *results, ULONG count) override
	{
		return results && !exiting() ? nd_cq_results(handle, results, nullptr, count) : 0;
	}
};

class SharedReceiveQueue final : public OverlappedObject<SharedReceiveQueue, IND2SharedReceiveQueue, IID_IND2SharedReceiveQueue> {
public:
	using OverlappedObject::OverlappedObject;

	HRESULT WINAPI GetNotifyAffinity(USHORT *group, KAFFINITY *affinity) override { return notify_affinity(group, affinity); }

	HRESULT WINAPI Modify(ULONG depth, ULONG threshold) override { return nd_srq_modify(handle, depth, threshold); }

	HRESULT WINAPI Notify(OVERLAPPED *overlapped) override
	{
		return overlapped ? nd_srq_notify(handle, overlapped) : ND_INVALID_PARAMETER_1;
	}

	HRESULT WINAPI Receive(void *context, const ND2_SGE *pieces, ULONG count) override
	{
		return missing(pieces, count) ? ND_INVALID_PARAMETER_2 : nd_srq_receive(handle, word(context), pieces, count);
	}
};

// Its calls are over when they return. Without an OVERLAPPED, they say so.
class MemoryRegion final : public OverlappedObject<MemoryRegion, IND2MemoryRegion, IID_IND2MemoryRegion> {
public:
	using OverlappedObject::OverlappedObject;

	HRESULT WINAPI Register(const void *buffer, SIZE_T size, ULONG flags, OVERLAPPED *overlapped) override
	{
		return nd_register(handle, word(buffer), size, flags, overlapped);
	}

	HRESULT WINAPI Deregister(OVERLAPPED *overlapped) override { return exiting() ? ND_SUCCESS : nd_deregister(handle, overlapped); }

	UINT32 WINAPI GetLocalToken() override { return nd_local_token(handle); }

	UINT32 WINAPI GetRemoteToken() override { return nd_remote_token(handle); }
};

class MemoryWindow final : public Object<MemoryWindow, IND2MemoryWindow, IID_IND2MemoryWindow> {
public:
	using Object::Object;

	UINT32 WINAPI GetRemoteToken() override { return nd_window_token(handle); }
};

class QueuePair final : public Object<QueuePair, IND2QueuePair, IID_IND2QueuePair> {
public:
	using Object::Object;

	HRESULT WINAPI Flush() override { return exiting() ? ND_SUCCESS : nd_flush(handle); }

	HRESULT WINAPI Send(void *context, const ND2_SGE *pieces, ULONG count, ULONG flags) override
	{
		return missing(pieces, count) ? ND_INVALID_PARAMETER_2 : nd_send(handle, word(context), pieces, count, flags);
	}

	HRESULT WINAPI Receive(void *context, const ND2_SGE *pieces, ULONG count) override
	{
		return missing(pieces, count) ? ND_INVALID_PARAMETER_2 : nd_receive(handle, word(context), pieces, count);
	}

	HRESULT WINAPI Bind(void *context, IUnknown *region, IUnknown *window, const void *buffer, SIZE_T size, ULONG flags) override
	{
		return nd_bind_window(handle, word(context), MemoryRegion::handle_of(region), MemoryWindow::handle_of(window), word(buffer),
			size, flags);
	}

	HRESULT WINAPI Invalidate(void *context, IUnknown *window, ULONG flags) override
	{
		return nd_invalidate(handle, word(context), MemoryWindow::handle_of(window), flags);
	}

	HRESULT WINAPI Read(void *context, const ND2_SGE *pieces, ULONG count, UINT64 address, UINT32 token, ULONG flags) override
	{
		return missing(pieces, count) ? ND_INVALID_PARAMETER_2 : nd_read(handle, word(context), pieces, count, address, token, flags);
	}

	HRESULT WINAPI Write(void *context, const ND2_SGE *pieces, ULONG count, UINT64 address, UINT32 token, ULONG flags) override
	{
		return missing(pieces, count) ? ND_INVALID_PARAMETER_2 : nd_write(handle, word(context), pieces, count, address, token, flags);
	}
};

} // namespace darter

#endif
