//go:build unix

package filecopy

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const noFollow = unix.O_NOFOLLOW

// despiteSignals repeats a call that a signal has interrupted, as package os does with its own. FUSE and SMB
// restart none, and Go's scheduler sends signals all the time.
func despiteSignals(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// sentMode returns the type and the permissions that a sender takes a file to have.
func sentMode(_ string, info fs.FileInfo) fs.FileMode { return info.Mode() }

// refusesAttribute reports whether an error is how a file system declines a mode or a time.
func refusesAttribute(err error) bool { return errors.Is(err, syscall.EPERM) }

func mayRead(path string) error {
	return despiteSignals(func() error { return unix.Faccessat(unix.AT_FDCWD, path, unix.R_OK, unix.AT_EACCESS) })
}

func mayWriteIn(path string) error {
	return despiteSignals(func() error { return unix.Faccessat(unix.AT_FDCWD, path, unix.W_OK|unix.X_OK, unix.AT_EACCESS) })
}

func device(info fs.FileInfo) uint64 { return uint64(info.Sys().(*syscall.Stat_t).Dev) } //nolint:unconvert // it is narrower on macOS

// allocated returns the space that a file takes.
func allocated(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * 512 }

// openFileLimit returns how many files the process may have open.
func openFileLimit() int {
	limit := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // fails only for a wrong argument
	return int(min(limit.Cur, 1<<20))
}

// renameOver renames, and replaces what has the new name.
func renameOver(in *folder, old, name string) error { return in.Rename(old, name) }

func removeFile(in *folder, name string) error { return in.Remove(name) }

// removeFolder removes an empty folder, and nothing else.
func removeFolder(in *folder, name string) error {
	return despiteSignals(func() error { return unix.Unlinkat(int(in.file.Fd()), name, unix.AT_REMOVEDIR) })
}

func (d *draft) setTime(in *folder) error {
	if d.hidden == "" {
		return setUnnamedTime(d.File, d.entry.modified)
	}
	return setTime(in, d.hidden, d.entry.modified)
}

func (f *folder) setAttributes(mode fs.FileMode, modified time.Time) error {
	return cmp.Or(ifPossible(setTime(f, ".", modified)), ifPossible(f.file.Chmod(mode)))
}

// syncFolder forgives a file system that has no such call for folders.
func syncFolder(f *os.File) error {
	if err := f.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// renameInSteps is renameExclusive for a file system that can't do that in one step, such as NFS.
func renameInSteps(in *folder, old, name string) error {
	switch err := in.Link(old, name); {
	case errors.Is(err, errors.ErrUnsupported), errors.Is(err, unix.EPERM): // as on exFAT and SMB
		return renameIfFree(in, old, name)
	case err != nil:
		return err
	}
	return in.Remove(old)
}

// renameIfFree is for one that has no links either. It would replace a file that another program
// makes between the look and the rename.
func renameIfFree(in *folder, old, name string) error {
	if _, err := in.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, fs.ErrExist)
	}
	return in.Rename(old, name)
}
