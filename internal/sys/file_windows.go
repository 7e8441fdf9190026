package sys

import (
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// This file has what os.Root lacks, or does with calls that older systems and wine refuse.

// UseAt opens a name in a folder, or for no name the folder itself, for the length of use. It follows no link.
func UseAt(folder *os.File, name string, access uint32, use func(windows.Handle) error) error {
	objectName, err := windows.NewNTUnicodeString(name)
	if err != nil {
		return err
	}
	attributes := windows.OBJECT_ATTRIBUTES{RootDirectory: windows.Handle(folder.Fd()), ObjectName: objectName, Attributes: windows.OBJ_CASE_INSENSITIVE}
	attributes.Length = uint32(unsafe.Sizeof(attributes))
	const (
		shared  = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
		options = windows.FILE_OPEN_REPARSE_POINT | windows.FILE_OPEN_FOR_BACKUP_INTENT | windows.FILE_SYNCHRONOUS_IO_NONALERT
	)
	var file windows.Handle
	if err := windows.NtCreateFile(&file, access|windows.SYNCHRONIZE, &attributes, new(windows.IO_STATUS_BLOCK), nil, 0,
		shared, windows.FILE_OPEN, options, 0, 0); err != nil {
		return errnoOf(err)
	}
	return errors.Join(errnoOf(use(file)), windows.CloseHandle(file))
}

func errnoOf(err error) error {
	if status, ok := errors.AsType[windows.NTStatus](err); ok {
		return status.Errno()
	}
	return err
}

// RenameAt renames a file within a folder, in one step. Unless replace is set, it fails with
// fs.ErrExist if the new name is taken.
func RenameAt(folder *os.File, old, name string, replace bool) error {
	units, err := windows.UTF16FromString(name)
	if err != nil {
		return err
	}
	var info struct { // FILE_RENAME_INFORMATION
		replace bool
		folder  windows.Handle
		size    uint32
		name    [windows.MAX_PATH]uint16
	}
	if len(units) > len(info.name) {
		return windows.ERROR_FILENAME_EXCED_RANGE
	}
	info.replace, info.folder, info.size = replace, windows.Handle(folder.Fd()), uint32(2*(copy(info.name[:], units)-1))
	return UseAt(folder, old, windows.DELETE, func(file windows.Handle) error {
		return windows.NtSetInformationFile(file, new(windows.IO_STATUS_BLOCK), (*byte)(unsafe.Pointer(&info)),
			uint32(unsafe.Sizeof(info)), windows.FileRenameInformation)
	})
}

// RemoveAt removes a file or an empty folder from a folder.
func RemoveAt(folder *os.File, name string) error {
	return UseAt(folder, name, windows.DELETE, func(file windows.Handle) error {
		return windows.SetFileInformationByHandle(file, windows.FileDispositionInfo, new(byte(1)), 1)
	})
}

// ChangeTime returns when a file's content or attributes last changed, or zero if its file system doesn't say.
func ChangeTime(file *os.File) time.Time {
	var info struct { // FILE_BASIC_INFO
		_       [3]int64
		changed windows.Filetime
		_       int64
	}
	if windows.GetFileInformationByHandleEx(windows.Handle(file.Fd()), windows.FileBasicInfo, (*byte)(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info))) != nil {
		return time.Time{}
	}
	return time.Unix(0, info.changed.Nanoseconds())
}
