package filecopy

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/sys"
)

// changeTime moves at every write, even one that puts the modification time back.
func changeTime(_ *os.File, info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}

const descriptorFolder = "/proc/self/fd/"

var haveDescriptorPaths = sync.OnceValue(func() bool {
	_, err := os.Stat(descriptorFolder)
	return err == nil
})

func descriptorPath(file *os.File) string { return descriptorFolder + strconv.Itoa(int(file.Fd())) }

// createUnnamed makes a file that vanishes with the process, unless linkUnnamed names
// it. It fails with errors.ErrUnsupported where there are no such files.
func createUnnamed(in *folder) (*os.File, error) {
	if !haveDescriptorPaths() {
		return nil, errors.ErrUnsupported
	}
	file, err := in.OpenFile(".", os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if errors.Is(err, unix.EISDIR) { // from a kernel that doesn't know the flag
		return nil, errors.ErrUnsupported
	}
	return file, err
}

func linkUnnamed(file *os.File, in *folder, name string) error {
	return despiteSignals(func() error {
		return unix.Linkat(unix.AT_FDCWD, descriptorPath(file), int(in.file.Fd()), name, unix.AT_SYMLINK_FOLLOW)
	})
}

// renameExclusive renames, but fails with fs.ErrExist if the new name is taken.
func renameExclusive(in *folder, old, name string) error {
	fd := int(in.file.Fd())
	err := despiteSignals(func() error { return unix.Renameat2(fd, old, fd, name, unix.RENAME_NOREPLACE) })
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOSYS) {
		return err
	}
	return renameInSteps(in, old, name)
}

// setFolderMode sets the mode of a folder that may not be opened. It follows no link.
func setFolderMode(in *folder, name string, mode fs.FileMode) error {
	var fd int
	err := despiteSignals(func() (err error) {
		fd, err = unix.Openat(int(in.file.Fd()), name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if !haveDescriptorPaths() {
		return in.Chmod(name, mode)
	}
	return os.Chmod(descriptorFolder+strconv.Itoa(fd), mode)
}

// setTime sets the modification time of a name, which it doesn't follow.
func setTime(in *folder, name string, modified time.Time) error {
	return setTimeAt(int(in.file.Fd()), name, modified, unix.AT_SYMLINK_NOFOLLOW)
}

func setUnnamedTime(file *os.File, modified time.Time) error {
	return setTimeAt(unix.AT_FDCWD, descriptorPath(file), modified, 0)
}

func setTimeAt(fd int, path string, modified time.Time, flags int) error {
	spec, err := unix.TimeToTimespec(modified)
	if err != nil {
		return err
	}
	return despiteSignals(func() error {
		return unix.UtimesNanoAt(fd, path, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, spec}, flags)
	})
}

// startWriteback has the disk begin on a range, so that little is left for the sync.
func startWriteback(file *os.File, offset, n int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, n, unix.SYNC_FILE_RANGE_WRITE) // the sync reports errors
}

// syncFileSystem syncs all that is on a file's file system, and reports the errors since that file was opened.
func syncFileSystem(file *os.File) error {
	if err := unix.Syncfs(int(file.Fd())); err != nil {
		return err
	}
	// Syncfs succeeds on a file system that an error has made read-only, and before Linux 5.17 despite a failed journal.
	return file.Sync()
}

// canSyncFileSystem reports whether syncFileSystem is known to be as good as syncing each file. On FUSE it isn't, nor on
// an overlay, which isn't told of the writes that fail beneath it. Before Linux 5.8, syncfs reported no errors at all.
func canSyncFileSystem(file *os.File) bool {
	var stat unix.Statfs_t
	if !sys.LinuxAtLeast(5, 8) || unix.Fstatfs(int(file.Fd()), &stat) != nil {
		return false
	}
	switch stat.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC:
		return true
	}
	return false
}

// freeSpace returns a size beyond which files surely don't fit. There is none on a
// file system that may compress them.
func freeSpace(in *folder) (size int64, known bool) {
	var stat unix.Statfs_t
	if unix.Fstatfs(int(in.file.Fd()), &stat) != nil || stat.Blocks == 0 {
		return 0, false
	}
	if os.Geteuid() == 0 {
		stat.Bavail = stat.Bfree
	}
	known = stat.Type == unix.EXT4_SUPER_MAGIC || stat.Type == unix.XFS_SUPER_MAGIC || stat.Type == unix.TMPFS_MAGIC
	return int64(stat.Bavail) * stat.Bsize, known
}

// checkNames accepts all, since on Linux that depends on the file system. See rehearse.go.
func checkNames(*manifest) error { return nil }
