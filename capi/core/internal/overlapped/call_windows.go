package overlapped

import (
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/windows"

	"github.com/darter-rdma/darter/capi/core/internal/nd"
)

// noPacket, in an OVERLAPPED's event, keeps its packet from the completion port.
const noPacket windows.Handle = 1

// pending has the calls that have begun and not finished. Its lock is held from the change of an OVERLAPPED's status to
// that of its event. So whoever has seen the status may begin the next call with the same event.
var pending = struct {
	mu    sync.Mutex
	calls map[*windows.Overlapped]*Call
}{calls: make(map[*windows.Overlapped]*Call)}

// A Call implements [nd.Call].
type Call struct {
	file        *File
	overlapped  *windows.Overlapped
	event       windows.Handle // or zero
	ownsEvent   bool
	wantsPacket bool

	finished sync.WaitGroup
	status   nd.Status
}

// Call returns a call that will report to o, which is in the program's memory.
func (f *File) Call(o *windows.Overlapped) *Call { return &Call{file: f, overlapped: o} }

// Begin marks the OVERLAPPED as pending, and resets its event.
func (c *Call) Begin() {
	c.finished.Add(1)
	c.wantsPacket = c.overlapped.HEvent&noPacket == 0
	c.holdEvent(c.overlapped.HEvent &^ noPacket)
	pending.mu.Lock()
	defer pending.mu.Unlock()
	pending.calls[c.overlapped] = c
	c.publish(nd.Pending, windows.ResetEvent)
}

// holdEvent keeps the event as the system would: the program may close its handle at any time, and the number may then
// come to mean another object.
func (c *Call) holdEvent(event windows.Handle) {
	if event == 0 {
		return
	}
	self := windows.CurrentProcess()
	err := windows.DuplicateHandle(self, event, self, &c.event, 0, false, windows.DUPLICATE_SAME_ACCESS)
	if c.ownsEvent = err == nil; err != nil && !errors.Is(err, windows.ERROR_INVALID_HANDLE) {
		c.event = event // the process is out of handles, and is waiting for this one
	}
}

// Finish reports the status. The packet says only whether that is a success, as its I/O can't fail in just any way.
func (c *Call) Finish(status nd.Status) {
	pending.mu.Lock()
	if pending.calls[c.overlapped] == c {
		delete(pending.calls, c.overlapped)
	}
	c.status = status
	c.publish(status, windows.SetEvent)
	pending.mu.Unlock()
	c.finished.Done()
	if c.ownsEvent {
		_ = windows.CloseHandle(c.event) // it is valid
	}
	if c.wantsPacket {
		c.file.sendPacket(c.overlapped, !status.Failed())
	}
}

func (c *Call) publish(status nd.Status, change func(windows.Handle) error) {
	c.overlapped.InternalHigh = 0
	atomic.StoreUintptr(&c.overlapped.Internal, uintptr(status))
	if c.event != 0 {
		_ = change(c.event) // a bad handle is the program's loss
	}
}

// Result returns the status of the latest call that was begun on o. It needs no event to wait.
func Result(o *windows.Overlapped, wait bool) nd.Status {
	pending.mu.Lock()
	c, status := pending.calls[o], nd.Status(atomic.LoadUintptr(&o.Internal))
	pending.mu.Unlock()
	if c == nil || !wait {
		return status
	}
	c.finished.Wait()
	return c.status
}
