// The entry points of darter-nd.dll, and its life in the process.
#include "object.h"

extern "C" BOOLEAN NTAPI RtlDllShutdownInProgress();

// mingw's werapi.h doesn't compile.
extern "C" HRESULT WINAPI WerGetFlags(HANDLE process, DWORD *flags);
extern "C" HRESULT WINAPI WerSetFlags(DWORD flags);

namespace {

UINT program_error_mode;
DWORD program_report_flags;

DWORD report_flags()
{
	DWORD flags;
	return SUCCEEDED(WerGetFlags(GetCurrentProcess(), &flags)) ? flags : 0; // It fails until some have been set.
}

// Go's runtime starts on a thread of its own when the library is loaded, and turns off the system's reports of crashes.
// That choice is the program's.
BOOL CALLBACK restore_error_mode(INIT_ONCE *, void *, void **)
{
	constexpr UINT set_by_go = SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX;
	constexpr DWORD no_report_dialog = 0x20; // WER_FAULT_REPORTING_NO_UI
	nd_start(); // This waits for the runtime. The status comes again with each provider.
	SetErrorMode(GetErrorMode() & ~(set_by_go & ~program_error_mode));
	if (DWORD flags = report_flags(); flags & no_report_dialog & ~program_report_flags)
		WerSetFlags(flags & ~no_report_dialog);
	return TRUE;
}

} // namespace

bool darter::exiting() { return RtlDllShutdownInProgress(); }

extern "C" BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *)
{
	if (reason != DLL_PROCESS_ATTACH)
		return TRUE;
	program_error_mode = GetErrorMode();
	program_report_flags = report_flags();
	// Go can't be stopped, so not even FreeLibrary may take its code away.
	return GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, reinterpret_cast<LPCWSTR>(module),
		&module);
}

// The class is the catalogue entry's GUID, whatever that is.
extern "C" HRESULT WINAPI DllGetClassObject(REFCLSID, REFIID iid, void **object)
{
	static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
	if (!object)
		return E_POINTER;
	InitOnceExecuteOnce(&once, restore_error_mode, nullptr, nullptr);
	return iid == __uuidof(IClassFactory) ? darter::v1::new_factory(object) : darter::new_provider(iid, object);
}

extern "C" HRESULT WINAPI DllCanUnloadNow() { return S_FALSE; }
