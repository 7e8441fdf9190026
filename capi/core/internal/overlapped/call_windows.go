package overlapped

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/windows"

	"github.com/darter-rdma/darter/capi/core/internal/nd"
)

// noPacket, in an OVERLAPPED's event, keeps its packet from the completion port.
const noPacket windows.Handle = 1

// pending has the calls that have begun and not finished. Its lock is held from the change of an OVERLAPPED's status to
// that of its event. So whoever has seen the status in [Result] may close the event, and whoever has seen it anywhere may
// begin the next call.
var pending = struct {
	mu    sync.Mutex
	calls map[*windows.Overlapped]*Call
}{calls: make(map[*windows.Overlapped]*Call)}

// A Call implements [nd.Call].
type Call struct {
	file       *File
	overlapped *windows.Overlapped
	event      windows.Handle

	finished sync.WaitGroup
	status   nd.Status
}

// Call returns a call that will report to o, which is in the program's memory.
func (f *File) Call(o *windows.Overlapped) *Call { return &Call{file: f, overlapped: o} }

// Begin marks the OVERLAPPED as pending, and resets its event.
func (c *Call) Begin() {
	c.finished.Add(1)
	c.event = c.overlapped.HEvent
	pending.mu.Lock()
	defer pending.mu.Unlock()
	pending.calls[c.overlapped] = c
	c.publish(nd.Pending, windows.ResetEvent)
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
	if c.event&noPacket == 0 {
		c.file.sendPacket(c.overlapped, !status.Failed())
	}
}

func (c *Call) publish(status nd.Status, change func(windows.Handle) error) {
	c.overlapped.InternalHigh = 0
	atomic.StoreUintptr(&c.overlapped.Internal, uintptr(status))
	if event := c.event &^ noPacket; event != 0 {
		_ = change(event) // a bad handle is the program's loss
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
