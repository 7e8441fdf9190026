package overlapped

import (
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	ntReadFile    = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtReadFile")
	peekNamedPipe = windows.NewLazySystemDLL("kernel32.dll").NewProc("PeekNamedPipe")
)

// A trigger is what the system uses during the read that makes a packet.
type trigger struct {
	mu     sync.Mutex
	done   windows.Handle
	status windows.Overlapped // as an IO_STATUS_BLOCK, which is its start
	buffer [1]byte
}

// sendPacket queues a packet for the program's OVERLAPPED, if the file has a port. It starts a read, and then either feeds
// or cancels it. Unlike ReadFile, NtReadFile can name that OVERLAPPED without storing the read's own status in it.
func (f *File) sendPacket(o *windows.Overlapped, succeeded bool) {
	t := &f.trigger
	t.mu.Lock()
	defer t.mu.Unlock()
	runtime.LockOSThread() // the read ends on the thread that began it
	defer runtime.UnlockOSThread()

	status := windows.STATUS_SUCCESS
	for status == windows.STATUS_SUCCESS { // a byte is left over if the program cancelled a read; taking it makes no packet
		result, _, _ := syscall.SyscallN(ntReadFile.Addr(), uintptr(f.near), uintptr(t.done), 0, uintptr(unsafe.Pointer(o)),
			uintptr(unsafe.Pointer(&t.status)), uintptr(unsafe.Pointer(&t.buffer)), uintptr(len(t.buffer)), 0, 0)
		status = windows.NTStatus(result)
	}
	if status != windows.STATUS_PENDING {
		return
	}
	var written uint32
	if !succeeded || windows.WriteFile(f.far, []byte{0}, &written, nil) != nil {
		_ = windows.CancelIoEx(f.near, &t.status) // fails only if the read has ended
	}
	_, _ = windows.WaitForSingleObject(t.done, windows.INFINITE) // the event is valid
}

// abandoned reports whether every handle of a pipe's other end is closed.
func abandoned(pipe windows.Handle) bool {
	var available uint32
	ok, _, _ := syscall.SyscallN(peekNamedPipe.Addr(), uintptr(pipe), 0, 0, 0, uintptr(unsafe.Pointer(&available)), 0)
	return uint32(ok) == 0
}

// pipeName returns a pipe's name, or nothing for any other handle.
func pipeName(handle windows.Handle) string {
	var info struct {
		size uint32
		name [64]uint16
	}
	if kind, _ := windows.GetFileType(handle); kind != windows.FILE_TYPE_PIPE ||
		windows.GetFileInformationByHandleEx(handle, windows.FileNameInfo, (*byte)(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info))) != nil {
		return ""
	}
	return windows.UTF16ToString(info.name[:])
}
