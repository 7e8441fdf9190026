// What the classes of version 2 have in common: each holds the handle of an object in Go, and forwards to that.
#ifndef DARTER_ND_OBJECT_H
#define DARTER_ND_OBJECT_H

#include "front.h"

#include "darter-nd-core.h"

#include <new>

namespace darter {

// Whether the process is ending. Go's threads are then gone, and a call into it could wait for ever.
bool exiting();

// Answers with the object itself only if it is one of this library's, of version 2.
inline constexpr IID IID_OwnObject = {0x5d0a7c1e, 0x93b4, 0x4f62, {0xa8, 0x17, 0x6e, 0xd2, 0x4b, 0x90, 0x3c, 0xf5}};

class Handle {
public:
	explicit Handle(nd_handle number) : number(number) {}
	Handle(const Handle &) = delete;
	~Handle()
	{
		if (!exiting())
			nd_release(number);
	}
	operator nd_handle() const { return number; }

private:
	const nd_handle number;
};

template <class Self, class Interface, const IID &own_iid> class Object : public Unknown<Self, Interface> {
public:
	explicit Object(nd_handle number) : handle(number) {}

	static bool offers(REFIID iid) { return iid == own_iid || (std::is_base_of_v<IND2Overlapped, Interface> && iid == IID_IND2Overlapped); }
	static bool implements(REFIID iid) { return offers(iid) || iid == IID_OwnObject; }

	// Returns the handle of an object that the program passes in, or zero if it isn't of this class.
	static nd_handle handle_of(IUnknown *object)
	{
		if (!answers(object, IID_OwnObject) || !answers(object, own_iid))
			return 0;
		return static_cast<Self *>(object)->handle;
	}

	// Wraps the object that make(&handle) creates. Its place, out, is parameter number position of the method.
	template <class Make> static HRESULT create(REFIID iid, void **out, int position, Make make)
	{
		if (!out)
			return ND_INVALID_PARAMETER_1 + position - 1;
		*out = nullptr;
		if (iid != __uuidof(IUnknown) && !offers(iid))
			return E_NOINTERFACE;
		nd_handle number;
		if (HRESULT status = make(&number); FAILED(status))
			return status;
		*out = static_cast<Interface *>(new (std::nothrow) Self(number));
		if (!*out)
			nd_release(number);
		return *out ? ND_SUCCESS : ND_NO_MEMORY;
	}

	const Handle handle;
};

template <class Self, class Interface, const IID &own_iid> class OverlappedObject : public Object<Self, Interface, own_iid> {
public:
	using Object<Self, Interface, own_iid>::Object;

	HRESULT WINAPI CancelOverlappedRequests() override
	{
		if (exiting())
			return ND_UNSUCCESSFUL;
		nd_cancel(this->handle);
		return ND_SUCCESS;
	}

	HRESULT WINAPI GetOverlappedResult(OVERLAPPED *overlapped, BOOL wait) override
	{
		if (!overlapped)
			return ND_INVALID_PARAMETER_1;
		if (exiting()) // What is pending will never end.
			return HasOverlappedIoCompleted(overlapped) ? HRESULT(overlapped->Internal) : ND_CANCELED;
		return nd_overlapped_result(overlapped, wait);
	}
};

inline nd_word word(const void *pointer) { return reinterpret_cast<nd_word>(pointer); }

} // namespace darter

#endif
