// What the tests of darter-nd.dll share. They are one program, which loads the DLL as Windows would:
//
//	nd.exe DLL tests PREFIX    runs each TEST whose "file/name" starts so, such as "v1" or "v2_memory/"
//	nd.exe DLL role NAME ARG   plays a ROLE, as the peer of a test or of another program
#ifndef HARNESS_H
#define HARNESS_H

#include "nd/v1.h"
#include "nd/v2.h"

#include <stdio.h>
#include <string.h>
#include <ws2tcpip.h>

// Cases

struct Case {
	Case(const char *file, const char *name, void (*test)(), void (*role)(const char *));
	const char *file, *name;
	void (*test)();
	void (*role)(const char *argument);
	Case *next = nullptr;
};

#define TEST(name) \
	static void test_##name(); \
	static Case case_##name(__FILE_NAME__, #name, test_##name, nullptr); \
	static void test_##name()

#define ROLE(name) \
	static void role_##name(const char *argument); \
	static Case case_##name(__FILE_NAME__, #name, nullptr, role_##name); \
	static void role_##name([[maybe_unused]] const char *argument)

// A failed check prints itself and ends its case, by an exception.
#define CHECK(condition) check(__FILE_NAME__, __LINE__, #condition, bool(condition))
#define CHECK_STATUS(call, status) check_status(__FILE_NAME__, __LINE__, #call, call, #status, status)
#define CHECK_OK(call) CHECK_STATUS(call, ND_SUCCESS)

void check(const char *file, int line, const char *condition, bool holds);
void check_status(const char *file, int line, const char *call, HRESULT got, const char *name, HRESULT want);

// How long to wait for what must happen, on a crowded machine.
constexpr DWORD patience_ms = 30'000;

// The DLL's exports.
HRESULT class_object(REFIID iid, void **object);
HRESULT can_unload_now();

// 127.0.0.1, with a port in the host's byte order.
sockaddr_in loopback(USHORT port = 0);

// Owners

struct Uncopied {
	Uncopied() = default;
	Uncopied(const Uncopied &) = delete;
	void operator=(const Uncopied &) = delete;
};

// One reference to an object.
template <class T> class Ref : Uncopied {
public:
	~Ref() { reset(); }
	void reset()
	{
		if (object)
			object->Release();
		object = nullptr;
	}
	T *operator->() const { return object; }
	operator T *() const { return object; }

	// Where a call that makes an object puts it.
	T **put() { return reset(), &object; }
	void **out() { return reinterpret_cast<void **>(put()); }

private:
	T *object = nullptr;
};

// An OVERLAPPED with an event of its own.
struct Overlapped : OVERLAPPED, Uncopied {
	Overlapped() : OVERLAPPED{} { hEvent = CreateEventW(nullptr, TRUE, FALSE, nullptr); }
	~Overlapped() { CloseHandle(hEvent); }

	// How a call ended, given what it returned; ND_PENDING if it outlasts our patience.
	HRESULT result(IND2Overlapped *object, HRESULT returned = ND_PENDING);
	HRESULT result(INDOverlapped *object, HRESULT returned = ND_PENDING);
};

// Another process of this program, playing a role. It is killed at the latest when this goes.
class Child : Uncopied {
public:
	Child(const char *role, const char *argument, HANDLE standard_error = nullptr); // That handle must be inheritable.
	~Child();
	bool succeeds(); // Waits for its end.

private:
	HANDLE process;
};

// A client that asks for a connection, and then resets it as the system does for a process that has been killed.
// Wine itself may keep the socket open for ever if it kills a process in the middle of a call.
class Mortal : Uncopied {
public:
	explicit Mortal(USHORT port);
	~Mortal() { die(); }
	void die();

private:
	SOCKET stream;
};

// Tracing

// From now on, notes each call that this program makes to the DLL, in the version that prefix names.
void trace_calls(const char *prefix);
// Prints a line such as "called IND2Adapter 5" for each slot of a virtual table that was used.
void print_calls();

#endif
