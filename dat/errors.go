package dat

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A Code is the type of a DAT return code, with DAT's value. Test for one with [errors.Is].
type Code uint32 //nolint:errname // as syscall.Errno

// The codes.
const (
	// ErrAbort ends a wait whose object is closed.
	ErrAbort Code = (iota + 1) << 16
	// ErrQualifierInUse means that another service point has the qualifier.
	ErrQualifierInUse
	// ErrInsufficientResources means that a limit is reached. A post can be repeated once others have completed.
	ErrInsufficientResources
	// ErrInternal is a failure of the device or the system that no other code describes.
	ErrInternal
	// ErrInvalidHandle means that an object is nil, closed, of another adapter, or unfit for its role.
	ErrInvalidHandle
	// ErrInvalidParameter means that another argument is wrong.
	ErrInvalidParameter
	// ErrInvalidState means that an object's state doesn't allow the call.
	ErrInvalidState
	// ErrLength means that a transfer doesn't fit.
	ErrLength
	// ErrModelNotSupported means that the device lacks the feature.
	ErrModelNotSupported
	// ErrProviderNotFound means that the registry has no such entry, or can't open it.
	ErrProviderNotFound
	// ErrPrivilegesViolation means that a region lacks a right.
	ErrPrivilegesViolation
	// ErrProtectionViolation means that objects are of different protection zones.
	ErrProtectionViolation
	// ErrQueueEmpty means that there is no event yet.
	ErrQueueEmpty
	// ErrQueueFull means that a dispatcher has no room for a software event.
	ErrQueueFull
	// ErrTimeoutExpired means that a wait reached its context's deadline.
	ErrTimeoutExpired
	// ErrProviderAlreadyRegistered means that the registry has an entry of that name.
	ErrProviderAlreadyRegistered
	// ErrProviderInUse means that an adapter of the entry is open.
	ErrProviderInUse
	// ErrInvalidAddress means that an address is malformed, or not one that the adapter can use.
	ErrInvalidAddress
	// ErrInterrupted means that a wait's context was cancelled.
	ErrInterrupted
	// ErrQualifierUnavailable means that no qualifier is free.
	ErrQualifierUnavailable
	_ // only for programs in the kernel
	// ErrPortInUse is ErrQualifierInUse, for a common service point.
	ErrPortInUse
)

var codeNames = [...]string{
	ErrAbort >> 16:                     "aborted",
	ErrQualifierInUse >> 16:            "connection qualifier in use",
	ErrInsufficientResources >> 16:     "insufficient resources",
	ErrInternal >> 16:                  "internal error",
	ErrInvalidHandle >> 16:             "invalid handle",
	ErrInvalidParameter >> 16:          "invalid parameter",
	ErrInvalidState >> 16:              "invalid state",
	ErrLength >> 16:                    "length error",
	ErrModelNotSupported >> 16:         "model not supported",
	ErrProviderNotFound >> 16:          "provider not found",
	ErrPrivilegesViolation >> 16:       "privileges violation",
	ErrProtectionViolation >> 16:       "protection violation",
	ErrQueueEmpty >> 16:                "queue empty",
	ErrQueueFull >> 16:                 "queue full",
	ErrTimeoutExpired >> 16:            "timeout expired",
	ErrProviderAlreadyRegistered >> 16: "provider already registered",
	ErrProviderInUse >> 16:             "provider in use",
	ErrInvalidAddress >> 16:            "invalid address",
	ErrInterrupted >> 16:               "interrupted call",
	ErrQualifierUnavailable >> 16:      "no connection qualifier available",
	ErrPortInUse >> 16:                 "port in use",
}

// Error implements the error interface.
func (c Code) Error() string {
	if i := int(c >> 16); i < len(codeNames) && codeNames[i] != "" {
		return codeNames[i]
	}
	return fmt.Sprintf("return code %#x", uint32(c))
}

// An Error is a [Code] with its particulars. It may be shared, and must not be changed.
type Error struct {
	// Code and Subtype are DAT's.
	Code    Code
	Subtype Subtype
	// Reason gives people the cause and the cure.
	Reason string
	// Err is the error beneath, if there is one.
	Err error
}

// Error implements the error interface.
func (e *Error) Error() string { return e.Code.Error() + ": " + e.Reason }

// Is reports whether target is the error's code.
func (e *Error) Is(target error) bool { return target == error(e.Code) }

// Unwrap returns the error beneath.
func (e *Error) Unwrap() error { return e.Err }

// Return converts an error to C's DAT_RETURN: its class, code and subtype. That of nil is zero, and one from
// elsewhere counts as [ErrInternal]. It allocates nothing, and is safe for concurrent use.
func Return(err error) uint32 {
	const classError = 1 << 31
	if err == nil {
		return 0
	}
	if code, ok := err.(Code); ok { //nolint:errorlint // the short way for an empty poll
		return classError | uint32(code)
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return classError | uint32(e.Code) | uint32(e.Subtype)
	}
	if code, ok := errors.AsType[Code](err); ok {
		return classError | uint32(code)
	}
	return classError | uint32(ErrInternal)
}

func failure(code Code, subtype Subtype, format string, args ...any) error {
	return &Error{Code: code, Subtype: subtype, Reason: fmt.Sprintf(format, args...)}
}

// translate gives an error of the layers below its code. The subtypes are for when it turns out to be
// about a limit, or about an argument.
func translate(err error, resource, argument Subtype) error {
	if err == nil {
		return nil
	}
	e := &Error{Code: ErrInternal, Reason: err.Error(), Err: err}
	switch {
	case errors.Is(err, verbs.ErrLimit), errors.Is(err, verbs.ErrQueueFull), exhausted(err):
		e.Code, e.Subtype = ErrInsufficientResources, resource
	case errors.Is(err, verbs.ErrInvalid):
		e.Code, e.Subtype = ErrInvalidParameter, argument
	case errors.Is(err, verbs.ErrUnsupported):
		e.Code = ErrModelNotSupported
	case errors.Is(err, verbs.ErrClosed):
		e.Code = ErrInvalidHandle
	case errors.Is(err, verbs.ErrState), errors.Is(err, verbs.ErrInUse):
		e.Code = ErrInvalidState
	}
	return e
}

// exhausted reports whether the system is out of memory or descriptors.
func exhausted(err error) bool {
	return sys.IsErrno(err, syscall.ENOMEM) || sys.IsErrno(err, syscall.EMFILE) || sys.IsErrno(err, syscall.ENFILE)
}

var (
	errTimeout   = &Error{Code: ErrTimeoutExpired, Reason: "no event came in time", Err: context.DeadlineExceeded}
	errCancelled = &Error{Code: ErrInterrupted, Subtype: SubInterrupted, Reason: "the wait was cancelled", Err: context.Canceled}
	errAborted   = &Error{Code: ErrAbort, Reason: "the object was closed during the wait"}
)

// waitEnded returns the error of a wait whose context has ended.
func waitEnded(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return errCancelled
	}
	return errTimeout
}

// checkCount refuses a size outside 0 to limit.
func checkCount(what string, n, limit int, argument Subtype) error {
	if n < 0 || n > limit {
		return failure(ErrInvalidParameter, argument, "%s is %d, but this adapter takes at most %d, and nothing below zero", what, n, limit)
	}
	return nil
}
