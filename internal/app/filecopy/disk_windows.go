package filecopy

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/windows"

	"github.com/darter-rdma/darter/internal/sys"
)

// noFollow is nothing, since the flag would also bypass what stores a deduplicated file.
const noFollow = 0

// sentMode returns the type and the permissions that a sender takes a file to have.
func sentMode(path string, info fs.FileInfo) fs.FileMode {
	return modeFromWindows(info.Mode(), func() bool {
		// Stat follows just the tags that are name surrogates. One that no filter serves, such as a
		// pipe of WSL's, can't be opened.
		target, err := os.Stat(path)
		return err == nil && os.SameFile(info, target) && !errors.Is(mayRead(path), windows.ERROR_CANT_ACCESS_FILE)
	})
}

// refusesAttribute reports whether an error is how a file system declines a mode or a time, as FAT does one
// before 1980.
func refusesAttribute(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, windows.ERROR_INVALID_PARAMETER) || errors.Is(err, windows.ERROR_INVALID_FUNCTION)
}

func checkNames(m *manifest) error { return m.checkForWindows() }

func mayRead(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return file.Close()
}

func mayWriteIn(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	return sys.UseAt(dir, "", windows.FILE_WRITE_DATA, func(windows.Handle) error { return nil })
}

// changeTime moves at every write, even one that puts the modification time back. It is zero for a
// file whose content is elsewhere, since reading that fetches it, which is a change too.
func changeTime(file *os.File, info fs.FileInfo) time.Time {
	const elsewhere = windows.FILE_ATTRIBUTE_OFFLINE | windows.FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS
	if info.Sys().(*syscall.Win32FileAttributeData).FileAttributes&elsewhere != 0 {
		return time.Time{}
	}
	return sys.ChangeTime(file)
}

// device is the same for all, since a volume is mounted on a junction, and none is entered.
func device(fs.FileInfo) uint64 { return 0 }

func allocated(info fs.FileInfo) int64 { return info.Size() }

// openFileLimit returns how many files the process may have open.
func openFileLimit() int { return 1 << 20 }

// renameExclusive renames, but fails with fs.ErrExist if the new name is taken.
func renameExclusive(in *folder, old, name string) error {
	return sys.RenameAt(in.file, old, name, false)
}

// renameOver renames, and replaces what has the new name.
func renameOver(in *folder, old, name string) error {
	return despiteReadOnly(in, name, func() error { return sys.RenameAt(in.file, old, name, true) })
}

func removeFile(in *folder, name string) error {
	return despiteReadOnly(in, name, func() error { return sys.RemoveAt(in.file, name) })
}

// despiteReadOnly runs what does away with a file, which Windows refuses while that is read-only.
func despiteReadOnly(in *folder, name string, remove func() error) error {
	const writable = 0o200
	there, err := in.Lstat(name)
	if err != nil || !isFile(there.Mode()) || there.Mode()&writable != 0 || in.Chmod(name, there.Mode()|writable) != nil {
		return remove()
	}
	if err = remove(); err != nil {
		_ = in.Chmod(name, there.Mode()) // it has just worked
	}
	return err
}

// removeFolder removes an empty folder, and nothing else.
func removeFolder(in *folder, name string) error {
	if there, err := in.Lstat(name); err != nil || !there.IsDir() {
		return errReplaced
	}
	return sys.RemoveAt(in.file, name)
}

// setFolderMode does nothing. A folder's only mode is a read-only mark, which forbids nothing.
func setFolderMode(*folder, string, fs.FileMode) error { return nil }

// setTime goes through the handle that wrote, or closing that would move the time again.
func (d *draft) setTime(*folder) error {
	return setHandleTime(windows.Handle(d.Fd()), d.entry.modified)
}

func (f *folder) setAttributes(_ fs.FileMode, modified time.Time) error {
	return ifPossible(setTime(f, "", modified))
}

// setTime sets the modification time of a name, which it doesn't follow, or for none that of the folder.
func setTime(in *folder, name string, modified time.Time) error {
	return sys.UseAt(in.file, name, windows.FILE_WRITE_ATTRIBUTES, func(h windows.Handle) error { return setHandleTime(h, modified) })
}

// setHandleTime takes the nearest time that Windows has.
func setHandleTime(file windows.Handle, modified time.Time) error {
	const secondsBefore1970, ticksPerSecond, lastSecond = 11_644_473_600, 10_000_000, 253_402_300_799 // from 1601, and to 9999
	seconds := min(max(modified.Unix(), 1-secondsBefore1970), lastSecond) + secondsBefore1970
	ticks := seconds*ticksPerSecond + int64(modified.Nanosecond()/100)
	return windows.SetFileTime(file, nil, nil, &windows.Filetime{LowDateTime: uint32(ticks), HighDateTime: uint32(ticks >> 32)})
}

// syncFolder forgives a file system that has no such call for folders, and a folder such as C:\ that
// takes new folders, but can't be opened for writing.
func syncFolder(f *os.File) error {
	return ifPossible(sys.UseAt(f, "", windows.FILE_WRITE_DATA, windows.FlushFileBuffers))
}
