package sys

import (
	"errors"
	"math"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// AFD is the driver beneath Winsock. Its poll request is what select and WSAPoll are made of, and the
// only way to have a completion port tell that a socket has room. Microsoft doesn't document it, but
// libuv and Rust's mio depend on it too.

const afdPoll = 0x12024

// AFD's events.
const (
	afdReceive    = 0x01
	afdSend       = 0x04
	afdDisconnect = 0x08
	afdAbort      = 0x10
	afdLocalClose = 0x20
)

var (
	kernel32       = windows.NewLazySystemDLL("kernel32.dll")
	getCompletions = kernel32.NewProc("GetQueuedCompletionStatusEx")
)

// A pollRequest asks AFD about one socket. It must stay reachable from submit until its completion.
type pollRequest struct {
	overlapped windows.Overlapped
	query      struct {
		timeout          int64
		count, exclusive uint32
		socket           windows.Handle
		events           uint32
		status           windows.NTStatus
	}
}

// openAFD returns a handle for poll requests, and a new port at which they complete.
func openAFD() (afd, port windows.Handle, err error) {
	name, _ := windows.NewNTUnicodeString(`\Device\Afd\Darter`) // it has no NUL
	attributes := windows.OBJECT_ATTRIBUTES{ObjectName: name}
	attributes.Length = uint32(unsafe.Sizeof(attributes))
	if err := windows.NtCreateFile(&afd, windows.SYNCHRONIZE, &attributes, new(windows.IO_STATUS_BLOCK), nil, 0,
		windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE, windows.FILE_OPEN, 0, 0, 0); err != nil {
		return 0, 0, os.NewSyscallError("open Winsock's driver", err)
	}
	// Windows counts a thread against a port until it next sleeps, and any number of pollers may look.
	if port, err = windows.CreateIoCompletionPort(afd, 0, 0, math.MaxUint32); err != nil {
		return 0, 0, errors.Join(os.NewSyscallError("CreateIoCompletionPort", err), windows.CloseHandle(afd))
	}
	return afd, port, nil
}

// baseSocket returns the handle that AFD knows, which differs if a layered provider is installed.
func baseSocket(socket windows.Handle) (base windows.Handle, err error) {
	const sioBaseHandle, sioHandleForPoll = 0x48000022, 0x4800001d // some such providers refuse the first
	for _, code := range []uint32{sioBaseHandle, sioHandleForPoll} {
		var size uint32
		if err = windows.WSAIoctl(socket, code, nil, 0, (*byte)(unsafe.Pointer(&base)), uint32(unsafe.Sizeof(base)), &size, nil, 0); err == nil {
			return base, nil
		}
	}
	return 0, os.NewSyscallError("find the base socket", err)
}

// submit starts the request. Unless it fails, a completion follows.
func (r *pollRequest) submit(afd, socket windows.Handle, interest Interest) error {
	*r = pollRequest{}
	q := &r.query
	q.timeout, q.count, q.socket, q.events = math.MaxInt64, 1, socket, afdAbort|afdLocalClose
	if interest&Readable != 0 {
		q.events |= afdReceive | afdDisconnect
	}
	if interest&Writable != 0 {
		q.events |= afdSend
	}
	buffer, size := (*byte)(unsafe.Pointer(q)), uint32(unsafe.Sizeof(*q))
	if err := windows.DeviceIoControl(afd, afdPoll, buffer, size, buffer, size, nil, &r.overlapped); !errors.Is(err, windows.ERROR_IO_PENDING) {
		return os.NewSyscallError("poll a socket", err)
	}
	return nil
}

// cancel hastens the completion.
func (r *pollRequest) cancel(afd windows.Handle) {
	_ = windows.CancelIoEx(afd, &r.overlapped) // it fails if that is on its way
}

func (r *pollRequest) cancelled() bool {
	return windows.NTStatus(r.overlapped.Internal) == windows.STATUS_CANCELLED
}

// A completion is an OVERLAPPED_ENTRY.
type completion struct {
	_          uintptr
	overlapped *windows.Overlapped
	_          uintptr
	_          uint32
}

// takeCompletions fills the start of buf, which isn't empty, and returns that.
func takeCompletions(port windows.Handle, buf []completion, milliseconds uint32) []completion {
	var n uint32
	ok, _, _ := syscall.SyscallN(getCompletions.Addr(), uintptr(port), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)),
		uintptr(unsafe.Pointer(&n)), uintptr(milliseconds), 0)
	if uint32(ok) == 0 {
		return nil
	}
	return buf[:n]
}
