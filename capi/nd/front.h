// What version 2 of the provider offers to the rest of darter-nd.dll.
#ifndef DARTER_ND_FRONT_H
#define DARTER_ND_FRONT_H

#include "nd/v2.h"

#include <atomic>
#include <type_traits>

namespace darter {

// Implements IUnknown for the class Self, which is made by new and has one interface. It starts with one reference.
// Self::implements(iid) says which IIDs it answers to, beside IUnknown's.
template <class Self, class Interface> class Unknown : public Interface {
public:
	HRESULT WINAPI QueryInterface(REFIID iid, void **object) override
	{
		if (!object)
			return E_POINTER;
		*object = nullptr;
		if (iid != __uuidof(IUnknown) && !Self::implements(iid))
			return E_NOINTERFACE;
		AddRef();
		*object = static_cast<Interface *>(this);
		return S_OK;
	}

	ULONG WINAPI AddRef() override { return ++references; }

	ULONG WINAPI Release() override
	{
		ULONG left = --references;
		if (left == 0)
			delete static_cast<Self *>(this);
		return left;
	}

private:
	std::atomic<ULONG> references{1};
};

// Makes an IND2Provider.
HRESULT new_provider(REFIID iid, void **provider);

namespace v1 {
// Makes the IClassFactory of INDProvider.
HRESULT new_factory(void **factory);
} // namespace v1

// Whether an object that the program passes in, or null, is itself that interface.
inline bool answers(IUnknown *object, REFIID iid)
{
	void *found;
	if (!object || FAILED(object->QueryInterface(iid, &found)))
		return false;
	static_cast<IUnknown *>(found)->Release();
	return found == object;
}

// Version 1 needs the rest, which version 2 has no methods for. The objects must be this library's own.

// Sends a message that unbinds the peer's window with that token.
HRESULT send_and_invalidate(IND2QueuePair *pair, void *context, const ND2_SGE *pieces, ULONG count, UINT32 token, ULONG flags);

// GetResults, which also gives for each result the token of the window that its message unbound, or zero.
ULONG get_results(IND2CompletionQueue *queue, ND2_RESULT *results, UINT32 *invalidated, ULONG count);

// With DARTER_DEBUG=refs, lists the adapter's objects as its last Release would.
void report_leaks(IND2Adapter *adapter);

// Reports a success as that of a call that had to wait, to the event and the file's port. It returns ND_PENDING.
HRESULT complete_later(HANDLE file, OVERLAPPED *overlapped);

} // namespace darter

#endif
