//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

// logger is that of DARTER_LOG at the last open.
var logger atomic.Pointer[slog.Logger]

func init() { logger.Store(slog.New(slog.DiscardHandler)) }

// Logger returns the one that DARTER_LOG has asked for.
func Logger() *slog.Logger { return logger.Load() }

// Errno returns the number for an error of package verbs or of the system, or zero for nil. It logs the reason, for which
// a number has no room.
func Errno(err error) syscall.Errno {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, verbs.ErrQueueFull): // some programs post until they get this
		return syscall.ENOMEM
	}
	if exiting.Load() {
		time.Sleep(exitPatience) // the exit has caused it, and the program would take it for a fault
	}
	Logger().Info("a call failed", "error", err)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	switch {
	case errors.Is(err, verbs.ErrUnsupported):
		return syscall.EOPNOTSUPP
	case errors.Is(err, verbs.ErrInUse):
		return syscall.EBUSY
	case errors.Is(err, verbs.ErrTimeout):
		return syscall.ETIMEDOUT
	}
	return syscall.EINVAL
}

func status(err error) C.int { return C.int(Errno(err)) }

// unmade is status, for an object that package verbs has refused. Its sizes have been checked, so a limit is that on their number.
func unmade(err error) C.int {
	if errors.Is(err, verbs.ErrLimit) {
		err = fmt.Errorf("%w: %w", syscall.ENOMEM, err)
	}
	return status(err)
}

var errStale = fmt.Errorf("%w: an object is null, has been destroyed, or belongs to another context", verbs.ErrInvalid)

func stale() C.int { return status(errStale) }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", verbs.ErrInvalid, fmt.Sprintf(format, args...))
}

func unsupported(what string) error { return fmt.Errorf("%w: %s", verbs.ErrUnsupported, what) }

type integer interface {
	~uint8 | ~uint16 | ~int32 | ~uint32
}

// within returns an error unless an attribute is in a range.
func within[T integer](name string, value T, least, most int) error {
	if int64(value) < int64(least) || int64(value) > int64(most) {
		return invalid("%s is %d, but must be from %d to %d", name, value, least, most)
	}
	return nil
}
