#include "harness.h"

namespace {

struct Failure {};

Case *cases, **last_case = &cases;
const char *dll_path;
HRESULT(WINAPI *get_class_object)(REFCLSID, REFIID, void **);
HRESULT(WINAPI *dll_can_unload_now)();

template <class Function> void find_export(HMODULE dll, const char *name, Function &function)
{
	function = reinterpret_cast<Function>(reinterpret_cast<void (*)()>(GetProcAddress(dll, name)));
	CHECK(function);
}

void load()
{
	HMODULE dll = LoadLibraryExA(dll_path, nullptr, 0);
	CHECK(dll);
	find_export(dll, "DllGetClassObject", get_class_object);
	find_export(dll, "DllCanUnloadNow", dll_can_unload_now);
}

template <class Body> bool passes(Body body)
{
	try {
		body();
		return true;
	} catch (const Failure &) {
		return false;
	}
}

bool run_tests(const char *prefix)
{
	if (!passes([&] { trace_calls(prefix); }))
		return false;
	int ran = 0, failed = 0;
	for (Case *c = cases; c; c = c->next) {
		char name[200];
		snprintf(name, sizeof name, "%.*s/%s", int(strcspn(c->file, ".")), c->file, c->name);
		if (!c->test || strncmp(name, prefix, strlen(prefix)) != 0)
			continue;
		printf("run %s\n", name);
		DWORD start = GetTickCount();
		bool passed = passes(c->test);
		printf("%s %s (%lu ms)\n", passed ? "pass" : "FAIL", name, GetTickCount() - start);
		ran++;
		failed += !passed;
	}
	print_calls();
	printf("%d of %d tests failed\n", failed, ran);
	return ran > 0 && failed == 0;
}

bool play(const char *role, const char *argument)
{
	for (Case *c = cases; c; c = c->next)
		if (c->role && strcmp(c->name, role) == 0)
			return passes([&] { c->role(argument); });
	printf("there is no role %s\n", role);
	return false;
}

} // namespace

Case::Case(const char *file, const char *name, void (*test)(), void (*role)(const char *))
	: file(file), name(name), test(test), role(role)
{
	*last_case = this;
	last_case = &next;
}

void check(const char *file, int line, const char *condition, bool holds)
{
	if (holds)
		return;
	printf("%s:%d: not so: %s\n", file, line, condition);
	throw Failure();
}

void check_status(const char *file, int line, const char *call, HRESULT got, const char *name, HRESULT want)
{
	if (got == want)
		return;
	printf("%s:%d: %s gave %#lx, and not %s (%#lx)\n", file, line, call, got, name, want);
	throw Failure();
}

HRESULT class_object(REFIID iid, void **object) { return get_class_object(CLSID{}, iid, object); }
HRESULT can_unload_now() { return dll_can_unload_now(); }

sockaddr_in loopback(USHORT port)
{
	sockaddr_in address{};
	address.sin_family = AF_INET;
	address.sin_port = htons(port);
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	return address;
}

HRESULT Overlapped::result(IND2Overlapped *object, HRESULT returned)
{
	if (returned != ND_PENDING || WaitForSingleObject(hEvent, patience_ms) != WAIT_OBJECT_0)
		return returned;
	return object->GetOverlappedResult(this, FALSE);
}

HRESULT Overlapped::result(INDOverlapped *object, HRESULT returned)
{
	if (returned != ND_PENDING || WaitForSingleObject(hEvent, patience_ms) != WAIT_OBJECT_0)
		return returned;
	SIZE_T transferred;
	return object->GetOverlappedResult(this, &transferred, FALSE);
}

Child::Child(const char *role, const char *argument, HANDLE standard_error)
{
	char program[MAX_PATH], command[4 * MAX_PATH];
	CHECK(GetModuleFileNameA(nullptr, program, sizeof program));
	snprintf(command, sizeof command, R"("%s" "%s" role %s "%s")", program, dll_path, role, argument);
	STARTUPINFOA startup{};
	startup.cb = sizeof startup;
	if (standard_error) {
		startup.dwFlags = STARTF_USESTDHANDLES;
		startup.hStdOutput = startup.hStdError = standard_error;
	}
	PROCESS_INFORMATION started;
	CHECK(CreateProcessA(program, command, nullptr, nullptr, standard_error != nullptr, 0, nullptr, nullptr, &startup, &started));
	CloseHandle(started.hThread);
	process = started.hProcess;
}

Child::~Child()
{
	TerminateProcess(process, 1);
	WaitForSingleObject(process, patience_ms);
	CloseHandle(process);
}

bool Child::succeeds()
{
	DWORD code;
	return WaitForSingleObject(process, patience_ms) == WAIT_OBJECT_0 && GetExitCodeProcess(process, &code) && code == 0;
}

Mortal::Mortal(USHORT port)
{
	constexpr char request[] = "MPA ID Req Frame\x40\x01\x00\x00"; // With CRCs, revision 1, no private data.
	constexpr linger reset = {1, 0};
	WSADATA winsock;
	sockaddr_in address = loopback(port);
	CHECK(WSAStartup(MAKEWORD(2, 2), &winsock) == 0);
	stream = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(setsockopt(stream, SOL_SOCKET, SO_LINGER, reinterpret_cast<const char *>(&reset), sizeof reset) == 0);
	CHECK(connect(stream, reinterpret_cast<sockaddr *>(&address), sizeof address) == 0);
	CHECK(send(stream, request, sizeof request - 1, 0) == sizeof request - 1);
}

void Mortal::die()
{
	send(stream, "", 1, 0); // The start of a frame, since wine can show a mere reset as an orderly close.
	closesocket(stream);
	stream = INVALID_SOCKET;
}

int main(int argc, char **argv)
{
	setvbuf(stdout, nullptr, _IONBF, 0);
	bool tests = argc == 4 && strcmp(argv[2], "tests") == 0, role = argc == 5 && strcmp(argv[2], "role") == 0;
	if (!tests && !role) {
		printf("usage: nd.exe DLL tests PREFIX, or nd.exe DLL role NAME ARGUMENT\n");
		return 2;
	}
	dll_path = argv[1];
	return passes(load) && (tests ? run_tests(argv[3]) : play(argv[3], argv[4])) ? 0 : 1;
}
