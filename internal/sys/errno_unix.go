//go:build unix

package sys

import (
	"errors"
	"syscall"
)

// IsErrno is errors.Is for an error number of POSIX, which Windows spells differently.
func IsErrno(err error, errno syscall.Errno) bool { return errors.Is(err, errno) }
