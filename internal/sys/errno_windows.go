package sys

import (
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sys/windows"
)

// spellings has what Windows reports where Linux reports each number. Package syscall invents
// values for the keys, which no call returns.
var spellings = map[syscall.Errno][]syscall.Errno{
	syscall.EACCES:        {windows.WSAEACCES, windows.ERROR_ACCESS_DENIED},
	syscall.EADDRINUSE:    {windows.WSAEADDRINUSE, windows.ERROR_ADDRESS_ALREADY_ASSOCIATED},
	syscall.EADDRNOTAVAIL: {windows.WSAEADDRNOTAVAIL},
	syscall.EAGAIN:        {windows.WSAEWOULDBLOCK},
	syscall.ECONNREFUSED:  {windows.WSAECONNREFUSED, windows.ERROR_CONNECTION_REFUSED},
	syscall.ECONNRESET:    {windows.WSAECONNRESET, windows.ERROR_NETNAME_DELETED},
	syscall.EDQUOT:        {windows.ERROR_DISK_QUOTA_EXCEEDED},
	syscall.EHOSTUNREACH:  {windows.WSAEHOSTUNREACH, windows.WSAEHOSTDOWN, windows.ERROR_HOST_UNREACHABLE},
	syscall.EMFILE:        {windows.WSAEMFILE, windows.ERROR_TOO_MANY_OPEN_FILES},
	syscall.ENETUNREACH:   {windows.WSAENETUNREACH, windows.ERROR_NETWORK_UNREACHABLE},
	syscall.ENOMEM:        {windows.WSAENOBUFS, windows.ERROR_NOT_ENOUGH_MEMORY, windows.ERROR_OUTOFMEMORY, windows.ERROR_COMMITMENT_LIMIT},
	syscall.ENOSPC:        {windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL},
	// A connection is "aborted" when the peer resets it after its own end of the stream.
	syscall.EPIPE:     {windows.WSAECONNABORTED, windows.ERROR_CONNECTION_ABORTED, windows.ERROR_BROKEN_PIPE, windows.ERROR_NO_DATA},
	syscall.ETIMEDOUT: {windows.WSAETIMEDOUT, windows.WSAENETRESET, windows.ERROR_SEM_TIMEOUT},
}

// IsErrno is errors.Is for an error number of POSIX, which Windows spells differently.
func IsErrno(err error, errno syscall.Errno) bool {
	return errors.Is(err, errno) || slices.ContainsFunc(spellings[errno], func(own syscall.Errno) bool { return errors.Is(err, own) })
}
