package filecopy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"syscall"

	"github.com/darter-rdma/darter/internal/sys"
)

// The causes of a failed transfer, for [errors.Is]. Both ends find the same one,
// whichever of them met it.
var (
	ErrVersion     = errors.New("unknown version of the copy protocol")
	ErrProtocol    = errors.New("breach of the copy protocol")
	ErrLimit       = errors.New("beyond the limits of one transfer")
	ErrUnsafePath  = errors.New("leads out of the folder")
	ErrExists      = errors.New("already exists")
	ErrDiskFull    = errors.New("the disk is full")
	ErrChecksum    = errors.New("the checksum is wrong")
	ErrChanged     = errors.New("changed while it was being sent")
	ErrInterrupted = errors.New("interrupted")
	ErrForeign     = errors.New("can't be stored by the receiver")
)

// The causes for which [Scan] refuses its paths, besides [ErrLimit].
var (
	ErrSameName = errors.New("would arrive under the same name")
	ErrSpecial  = errors.New("can't be sent")
)

// quote shows a path as text. It shortens a long one, so that the cause after it
// still fits into a control message.
func quote(path string) string {
	const end = 150
	if len(path) > 2*end {
		path = path[:end] + "..." + path[len(path)-end:]
	}
	return strconv.Quote(path)
}

// fileError describes what the system said about a path. It drops the path that
// package os adds, which is unescaped and may be a temporary one.
func fileError(verb, path string, err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	} else if e, ok := errors.AsType[*os.LinkError](err); ok {
		err = e.Err
	}
	if sys.IsErrno(err, syscall.ENOSPC) || sys.IsErrno(err, syscall.EDQUOT) {
		err = fmt.Errorf("%w (%w); free some space, or choose another --dir", ErrDiskFull, err)
	}
	return fmt.Errorf("%s %s: %w", verb, quote(path), err)
}
