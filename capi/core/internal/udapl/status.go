//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/logging"
)

const success C.DAT_RETURN = 0

// logger is that of DARTER_LOG at the last open.
var logger atomic.Pointer[slog.Logger]

func failure(code dat.Code, subtype dat.Subtype) C.DAT_RETURN {
	return C.DAT_CLASS_ERROR | C.DAT_RETURN(code) | C.DAT_RETURN(subtype)
}

func badHandle(subtype dat.Subtype) C.DAT_RETURN { return failure(dat.ErrInvalidHandle, subtype) }

// badArgument counts from 1, as the program's call does.
func badArgument(place int) C.DAT_RETURN {
	return failure(dat.ErrInvalidParameter, dat.SubArg1+dat.Subtype(min(place, 10)-1))
}

// status converts an error of package dat.
func status(err error) C.DAT_RETURN {
	if err == nil {
		return success
	}
	return explained(err)
}

// explained logs the reason, for which a return code has no room.
func explained(err error) C.DAT_RETURN {
	code := dat.Return(err)
	// A poller gets these two all the time.
	if kind := dat.Code(code & C.DAT_TYPE_MASK); kind != dat.ErrTimeoutExpired && kind != dat.ErrQueueEmpty {
		logger.Load().Info("a DAT call failed", "error", err)
	}
	return C.DAT_RETURN(code)
}

// moved is status, for a call that has an argument at another place than package dat counts.
func moved(err error, from, to int) C.DAT_RETURN {
	if s := status(err); s != badArgument(from) {
		return s
	}
	return badArgument(to)
}

// refused is status, for an error that is about an argument.
func refused(err error, place int) C.DAT_RETURN {
	logger.Load().Info("a DAT call failed", "error", err)
	return badArgument(place)
}

// say tells the user of a mistake in the set-up, which no program could.
func say(context string, err error) {
	text := err.Error()
	if e, ok := errors.AsType[*dat.Error](err); ok {
		text = e.Reason
	}
	_, _ = fmt.Fprintf(logging.Stderr{}, "darter: %s%s\n", context, text)
}

func boolean(b bool) C.DAT_BOOLEAN {
	if b {
		return C.DAT_TRUE
	}
	return C.DAT_FALSE
}
