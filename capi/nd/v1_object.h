// What the classes of version 1 have in common: each holds an object of version 2, and forwards to that.
#ifndef DARTER_ND_V1_OBJECT_H
#define DARTER_ND_V1_OBJECT_H

#include "front.h"
#include "nd/v1.h"

#include <initializer_list>
#include <limits.h>
#include <new>
#include <utility>

namespace darter::v1 {

// One reference to an object, or none.
template <class T> class Ref {
public:
	Ref() = default;
	explicit Ref(T *shared) : object(shared) { object->AddRef(); }
	Ref(Ref &&other) : object(std::exchange(other.object, nullptr)) {}
	~Ref()
	{
		if (object)
			object->Release();
	}
	T *operator->() const { return object; }
	operator T *() const { return object; }

	// Where a call that makes an object puts it.
	T **put() { return &object; }
	void **out() { return reinterpret_cast<void **>(&object); }

private:
	T *object = nullptr;
};

class Locked {
public:
	explicit Locked(SRWLOCK &lock) : lock(lock) { AcquireSRWLockExclusive(&lock); }
	Locked(const Locked &) = delete;
	~Locked() { ReleaseSRWLockExclusive(&lock); }

private:
	SRWLOCK &lock;
};

// Sizes have 64 bits in version 1, and 32 in version 2. One that doesn't fit must stay too large.
inline ULONG narrow(SIZE_T size) { return size > ULONG_MAX ? ULONG_MAX : ULONG(size); }

// Calls fill(&size) for a method whose second parameter gives the room in a buffer, and gets the size that it takes.
template <class Fill> HRESULT with_size(SIZE_T *size, Fill fill)
{
	if (!size)
		return ND_INVALID_PARAMETER_2;
	ULONG narrowed = narrow(*size);
	HRESULT status = fill(&narrowed);
	if (status == ND_SUCCESS || status == ND_BUFFER_OVERFLOW)
		*size = narrowed;
	return status;
}

// Takes whether each parameter is valid, in order, and returns the status that blames the first that isn't.
inline HRESULT check_parameters(std::initializer_list<bool> valid)
{
	HRESULT blame = ND_INVALID_PARAMETER_1;
	for (bool fine : valid) {
		if (!fine)
			return blame;
		blame++;
	}
	return ND_SUCCESS;
}
constexpr bool unchecked = true; // Version 2 will.

// Reports whether there is a place for a result, and empties it in case the call fails.
template <class T> bool cleared(T **out)
{
	if (out)
		*out = nullptr;
	return out;
}

// For the few faults that the versions name differently.
inline HRESULT renamed(HRESULT status, HRESULT in_v2, HRESULT in_v1) { return status == in_v2 ? in_v1 : status; }

template <class Self, class Interface, class... Arguments> HRESULT make(Interface **out, Arguments &&...arguments)
{
	*out = new (std::nothrow) Self(std::forward<Arguments>(arguments)...);
	return *out ? ND_SUCCESS : ND_NO_MEMORY;
}

// Only this library's objects of version 1 answer to it.
inline constexpr IID IID_OwnObject = {0xc41e96b7, 0x0d58, 0x4a93, {0xb6, 0x2f, 0x81, 0x7c, 0xe5, 0x39, 0xa0, 0x4d}};

template <class Self, class Interface, const IID &own_iid> class Object : public Unknown<Self, Interface> {
public:
	static bool implements(REFIID iid)
	{
		return iid == own_iid || iid == IID_OwnObject || (std::is_base_of_v<INDOverlapped, Interface> && iid == IID_INDOverlapped);
	}

	// Returns an object that the program passes in, or null if it isn't of this class.
	static Self *from(Interface *object)
	{
		return answers(object, IID_OwnObject) && answers(object, own_iid) ? static_cast<Self *>(object) : nullptr;
	}
};

template <class Self, class Interface, const IID &own_iid, class Inner> class OverlappedObject : public Object<Self, Interface, own_iid> {
public:
	explicit OverlappedObject(Ref<Inner> inner) : inner(std::move(inner)) {}

	HRESULT WINAPI CancelOverlappedRequests() override { return inner->CancelOverlappedRequests(); }

	HRESULT WINAPI GetOverlappedResult(OVERLAPPED *overlapped, SIZE_T *transferred, BOOL wait) override
	{
		if (transferred)
			*transferred = 0; // Only Control could have any.
		return inner->GetOverlappedResult(overlapped, wait);
	}

	const Ref<Inner> inner;
};

} // namespace darter::v1

#endif
