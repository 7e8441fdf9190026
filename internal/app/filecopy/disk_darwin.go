package filecopy

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func checkNames(m *manifest) error { return m.checkForMacOS() }

// changeTime moves at every write, even one that puts the modification time back.
func changeTime(_ *os.File, info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctimespec.Unix())
}

// renameExclusive renames, but fails with fs.ErrExist if the new name is taken.
func renameExclusive(in *folder, old, name string) error {
	fd := int(in.file.Fd())
	err := despiteSignals(func() error { return unix.RenameatxNp(fd, old, fd, name, unix.RENAME_EXCL) })
	if !errors.Is(err, unix.ENOTSUP) {
		return err
	}
	return renameInSteps(in, old, name)
}

// setFolderMode sets the mode of a folder that may not be opened. It follows no link.
func setFolderMode(in *folder, name string, mode fs.FileMode) error {
	return despiteSignals(func() error {
		return unix.Fchmodat(int(in.file.Fd()), name, uint32(mode.Perm()), unix.AT_SYMLINK_NOFOLLOW)
	})
}

// setTime sets the times of a name, which it doesn't follow.
func setTime(in *folder, name string, modified time.Time) error {
	spec, err := unix.TimeToTimespec(modified)
	if err != nil {
		return err
	}
	return despiteSignals(func() error {
		return unix.UtimesNanoAt(int(in.file.Fd()), name, []unix.Timespec{spec, spec}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

func setUnnamedTime(*os.File, time.Time) error { return errors.ErrUnsupported }
