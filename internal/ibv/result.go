package ibv

import (
	"bytes"
	"cmp"
	"syscall"
)

// create calls a function that returns an object, or null with errno set.
func create[T any](fn function, args ...argument) (*T, error) {
	result, errno := invoke(fn, args...)
	if result == 0 {
		return nil, cmp.Or(errno, syscall.EINVAL)
	}
	return at[T](result), nil
}

// do calls a function that returns zero for success.
func do(fn function, args ...argument) error {
	result, errno := invoke(fn, args...)
	if int32(result) == -1 && errno != 0 {
		return errno
	}
	return codeOf(result)
}

// codeOf returns the error that a result stands for. Vendors disagree about its sign.
func codeOf(result uintptr) error {
	code := int32(result)
	if code == 0 {
		return nil
	}
	return syscall.Errno(max(code, -code))
}

func text(terminated []byte) string {
	s, _, _ := bytes.Cut(terminated, []byte{0})
	return string(s)
}
