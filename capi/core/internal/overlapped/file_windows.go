package overlapped

import (
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/windows"
)

// A File is what a handle from [Create] stands for: one end of a pipe, which the program may tie to a completion port.
// Only real I/O can put a packet there, since nothing tells which port that is.
type File struct {
	far windows.Handle

	// Guarded by files.mu:
	users int
	near  windows.Handle // while it has users, a copy of the program's handle, which that may close

	trigger trigger
}

var files = struct {
	mu     sync.Mutex
	byName map[string]*File
}{byName: make(map[string]*File)}

// Create returns a new handle, which the program must close. Calls that succeed at once leave no packet in its port.
func Create() (windows.Handle, error) {
	// Finding a procedure may take the loader's lock, which the end of a call mustn't wait for.
	if err := errors.Join(ntReadFile.Find(), peekNamedPipe.Find()); err != nil {
		return 0, fmt.Errorf("create an overlapped file: %w", err)
	}
	Sweep()
	name := `\darter-nd-` + rand.Text()
	path := windows.StringToUTF16Ptr(`\\.\pipe` + name)
	// With one instance, nobody else can be connected if the second step succeeds.
	near, err := windows.CreateNamedPipe(path, windows.PIPE_ACCESS_DUPLEX|windows.FILE_FLAG_OVERLAPPED|windows.FILE_FLAG_FIRST_PIPE_INSTANCE,
		windows.PIPE_REJECT_REMOTE_CLIENTS, 1, pipeSize, pipeSize, 0, nil)
	if err != nil {
		return 0, fmt.Errorf("create an overlapped file: %w", err)
	}
	f := new(File)
	if err = f.connect(path, near); err != nil {
		return 0, fmt.Errorf("create an overlapped file: %w", errors.Join(err, windows.CloseHandle(near)))
	}
	files.mu.Lock()
	defer files.mu.Unlock()
	files.byName[name] = f
	return near, nil
}

const pipeSize = 64

func (f *File) connect(path *uint16, near windows.Handle) (err error) {
	err = windows.SetFileCompletionNotificationModes(near, windows.FILE_SKIP_COMPLETION_PORT_ON_SUCCESS|windows.FILE_SKIP_SET_EVENT_ON_HANDLE)
	if err != nil {
		return err
	}
	if f.far, err = windows.CreateFile(path, windows.GENERIC_READ|windows.GENERIC_WRITE, 0, nil, windows.OPEN_EXISTING, 0, 0); err != nil {
		return err
	}
	if f.trigger.done, err = windows.CreateEvent(nil, 1, 0, nil); err != nil {
		return errors.Join(err, windows.CloseHandle(f.far))
	}
	return nil
}

// Sweep frees what is left of the files that nobody uses and the program has closed.
func Sweep() {
	files.mu.Lock()
	defer files.mu.Unlock()
	for name, f := range files.byName {
		if f.users == 0 && abandoned(f.far) {
			_, _ = windows.CloseHandle(f.far), windows.CloseHandle(f.trigger.done) // both are valid
			delete(files.byName, name)
		}
	}
}

// Open returns the file of a handle from [Create], or of a copy of one. The caller must close it.
func Open(handle windows.Handle) (*File, error) {
	name := pipeName(handle)
	files.mu.Lock()
	defer files.mu.Unlock()
	f := files.byName[name]
	if f == nil {
		return nil, fmt.Errorf("handle %#x isn't an open one from CreateOverlappedFile", handle)
	}
	if self := windows.CurrentProcess(); f.users == 0 {
		if err := windows.DuplicateHandle(self, handle, self, &f.near, 0, false, windows.DUPLICATE_SAME_ACCESS); err != nil {
			return nil, fmt.Errorf("copy the overlapped file's handle: %w", err)
		}
	}
	f.users++
	return f, nil
}

// Close undoes [Open], once the calls that were begun have finished.
func (f *File) Close() {
	files.mu.Lock()
	defer files.mu.Unlock()
	if f.users--; f.users == 0 {
		_ = windows.CloseHandle(f.near) // it is valid
	}
}
