package nd

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A Status is the outcome of a call or a request. Its values are those of NTSTATUS.
type Status uint32

// The statuses.
const (
	Success                  Status = 0
	Pending                  Status = 0x00000103
	BufferOverflow           Status = 0x80000005
	DeviceBusy               Status = 0x80000011
	NoMoreEntries            Status = 0x8000001a
	Unsuccessful             Status = 0xc0000001
	AccessViolation          Status = 0xc0000005
	InvalidHandle            Status = 0xc0000008
	InvalidParameter         Status = 0xc000000d
	InvalidDeviceRequest     Status = 0xc0000010
	DataOverrun              Status = 0xc000003c
	SharingViolation         Status = 0xc0000043
	InsufficientResources    Status = 0xc000009a
	IOTimeout                Status = 0xc00000b5
	NotSupported             Status = 0xc00000bb
	Canceled                 Status = 0xc0000120
	RemoteError              Status = 0xc000013d
	InvalidAddress           Status = 0xc0000141
	InvalidDeviceState       Status = 0xc0000184
	InvalidBufferSize        Status = 0xc0000206
	ConnectionRefused        Status = 0xc0000236
	AddressAlreadyAssociated Status = 0xc0000238
	ConnectionInvalid        Status = 0xc000023a
	ConnectionActive         Status = 0xc000023b
	NetworkUnreachable       Status = 0xc000023c
	HostUnreachable          Status = 0xc000023d
	ConnectionAborted        Status = 0xc0000241
)

// InvalidArgument returns the status that blames a method's nth parameter, counted from 1.
func InvalidArgument(n int) Status { return 0xc00000ee + Status(n) }

// Failed reports whether the status is a warning or an error.
func (s Status) Failed() bool { return int32(s) < 0 }

// String returns the number, as Windows prints it.
func (s Status) String() string { return fmt.Sprintf("%#08x", uint32(s)) }

// causes has the most telling first, since an error may wrap several.
var causes = []struct {
	err    error
	status Status
}{
	{context.Canceled, Canceled},
	{context.DeadlineExceeded, IOTimeout},
	{verbs.ErrTimeout, IOTimeout},
	{verbs.ErrClosed, Canceled},
	{verbs.ErrRefused, ConnectionRefused},
	{verbs.ErrDisconnected, ConnectionAborted},
	{verbs.ErrInUse, SharingViolation},
	{verbs.ErrQueueFull, NoMoreEntries},
	{verbs.ErrState, ConnectionInvalid},
	{verbs.ErrLimit, InsufficientResources},
	{verbs.ErrInvalid, InvalidParameter},
	{verbs.ErrUnsupported, NotSupported},
}

var systemCauses = map[syscall.Errno]Status{
	syscall.EACCES:       SharingViolation, // a port that is reserved, or bound exclusively
	syscall.ENOMEM:       InsufficientResources,
	syscall.EMFILE:       InsufficientResources,
	syscall.ETIMEDOUT:    IOTimeout,
	syscall.ENETUNREACH:  NetworkUnreachable,
	syscall.EHOSTUNREACH: HostUnreachable,
}

func statusOf(err error) Status {
	if err == nil {
		return Success
	}
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			return cause.status
		}
	}
	for errno, status := range systemCauses {
		if sys.IsErrno(err, errno) {
			return status
		}
	}
	if _, rejected := errors.AsType[*verbs.RejectError](err); rejected {
		return ConnectionRefused
	}
	if fault, ok := errors.AsType[*verbs.QPError](err); ok {
		return requestStatus(fault.Status)
	}
	return Unsuccessful
}

func requestStatus(status verbs.Status) Status {
	switch status {
	case verbs.StatusSuccess:
		return Success
	case verbs.StatusFlushed:
		return Canceled
	case verbs.StatusLocalLength:
		return BufferOverflow
	case verbs.StatusLocalProtection, verbs.StatusLocalAccess:
		return AccessViolation
	case verbs.StatusLocalOperation, verbs.StatusBind:
		return InvalidDeviceRequest
	case verbs.StatusRetryExceeded, verbs.StatusReceiverNotReady:
		return IOTimeout
	default:
		return RemoteError
	}
}

// failureStatus returns what a connection's end means for a request that it cut short. That is [Canceled] after an
// orderly close, and after a fault at this end.
func failureStatus(end error) Status {
	if errors.Is(end, soft.ErrAbrupt) {
		return IOTimeout
	}
	if fault, ok := errors.AsType[*verbs.QPError](end); ok {
		if status := requestStatus(fault.Status); status == IOTimeout || status == RemoteError {
			return status
		}
	}
	return Canceled
}

// resizeStatus is for a depth within the limits, which can be invalid only by being too small for the queue's contents.
func (p *Provider) resizeStatus(err error) Status {
	switch {
	case err == nil:
		return Success
	case errors.Is(err, verbs.ErrInvalid):
		return BufferOverflow
	}
	p.log.Info("NetworkDirect queue not resized", "error", err)
	return InsufficientResources
}
