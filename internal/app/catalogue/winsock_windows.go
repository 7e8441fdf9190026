package catalogue

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	ws2                  = windows.NewLazySystemDLL("ws2_32.dll")
	wscEnumProtocols     = ws2.NewProc("WSCEnumProtocols")
	wscGetProviderPath   = ws2.NewProc("WSCGetProviderPath")
	wscInstallProvider   = ws2.NewProc("WSCInstallProvider")
	wscDeinstallProvider = ws2.NewProc("WSCDeinstallProvider")
)

// Open returns the catalogue of the programs that have this one's word size.
func Open() (Catalogue, error) {
	const version = 0x0202
	if err := windows.WSAStartup(version, new(windows.WSAData)); err != nil {
		return Catalogue{}, fmt.Errorf("can't start Winsock: %w", err)
	}
	return Catalogue{system{}}, nil
}

type system struct{}

// call makes one of the calls whose last argument takes the error's number.
//
//go:uintptrescapes
func call(proc *windows.LazyProc, args ...uintptr) (int, error) {
	var code int32
	var pinner runtime.Pinner
	pinner.Pin(&code)
	defer pinner.Unpin()
	if result, _, _ := proc.Call(append(args, uintptr(unsafe.Pointer(&code)))...); int32(result) >= 0 {
		return int(int32(result)), nil
	}
	return 0, windows.Errno(code)
}

func (system) protocols() ([]protocol, error) {
	const infoSize = unsafe.Sizeof(windows.WSAProtocolInfo{})
	for room := 16; ; {
		infos, size := make([]windows.WSAProtocolInfo, room), uint32(uintptr(room)*infoSize)
		n, err := call(wscEnumProtocols, 0, uintptr(unsafe.Pointer(&infos[0])), uintptr(unsafe.Pointer(&size)))
		if needed := int(uintptr(size) / infoSize); errors.Is(err, windows.WSAENOBUFS) && needed > room {
			room = needed
			continue
		}
		var protocols []protocol
		for _, info := range infos[:n] {
			protocols = append(protocols, protocol{
				provider: GUID(info.ProviderId), name: windows.UTF16ToString(info.ProtocolName[:]),
				serviceFlags: info.ServiceFlags1, providerFlags: info.ProviderFlags,
				version: info.Version, family: info.AddressFamily, socketType: info.SocketType,
				number: info.Protocol, maxOffset: info.ProtocolMaxOffset,
			})
		}
		return protocols, err
	}
}

func (system) path(provider GUID) (string, error) {
	var path [maxPath + 1]uint16
	length := int32(len(path))
	_, err := call(wscGetProviderPath, uintptr(unsafe.Pointer(&provider)), uintptr(unsafe.Pointer(&path)), uintptr(unsafe.Pointer(&length)))
	return windows.UTF16ToString(path[:]), err
}

func (system) install(p protocol, dll string) error {
	path, err := windows.UTF16PtrFromString(dll)
	if err != nil {
		return err
	}
	info := windows.WSAProtocolInfo{
		ProviderId: windows.GUID(p.provider), ServiceFlags1: p.serviceFlags, ProviderFlags: p.providerFlags,
		Version: p.version, AddressFamily: p.family, SocketType: p.socketType,
		Protocol: p.number, ProtocolMaxOffset: p.maxOffset,
		ProtocolChain: windows.WSAProtocolChain{ChainLen: 1}, // layered on no other provider
		MinSockAddr:   int32(unsafe.Sizeof(windows.RawSockaddrInet4{})),
		MaxSockAddr:   int32(unsafe.Sizeof(windows.RawSockaddrInet6{})),
		MessageSize:   math.MaxUint32, // the adapter states the limit
	}
	copy(info.ProtocolName[:], windows.StringToUTF16(p.name))
	_, err = call(wscInstallProvider, uintptr(unsafe.Pointer(&p.provider)), uintptr(unsafe.Pointer(path)), uintptr(unsafe.Pointer(&info)), 1)
	return explainRefusal(err)
}

func (system) remove(provider GUID) error {
	_, err := call(wscDeinstallProvider, uintptr(unsafe.Pointer(&provider)))
	return explainRefusal(err)
}

// explainRefusal picks out the lack of rights, for which Winsock has no error of its own.
func explainRefusal(err error) error {
	if errors.Is(err, windows.WSAEACCES) || errors.Is(err, windows.WSANO_RECOVERY) && !windows.GetCurrentProcessToken().IsElevated() {
		return fs.ErrPermission
	}
	return err
}

// checkDLL runs none of the file's code.
func (system) checkDLL(path string) error {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s doesn't exist; build %s with make nd, and give its path to darter nd install", path, DLLName)
	}
	dll, err := windows.LoadLibraryEx(path, 0, windows.DONT_RESOLVE_DLL_REFERENCES)
	if err != nil {
		return fmt.Errorf("%s can't be loaded as a DLL for %s: %w", path, runtime.GOARCH, err)
	}
	defer windows.FreeLibrary(dll) //nolint:errcheck // The handle is good.
	for _, export := range []string{"DllGetClassObject", "DllCanUnloadNow"} {
		if _, err := windows.GetProcAddress(dll, export); err != nil {
			return fmt.Errorf("%s is no provider, for it lacks %s; name %s", path, export, DLLName)
		}
	}
	return nil
}
