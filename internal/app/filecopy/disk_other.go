//go:build !linux

package filecopy

import (
	"errors"
	"os"
)

// Only Linux has files without names, and syncs a whole file system. See disk_linux.go.

func createUnnamed(*folder) (*os.File, error) { return nil, errors.ErrUnsupported }

func linkUnnamed(*os.File, *folder, string) error { return errors.ErrUnsupported }

func startWriteback(*os.File, int64, int64) {}

func syncFileSystem(*os.File) error { return errors.ErrUnsupported }

func canSyncFileSystem(*os.File) bool { return false }

// freeSpace knows no size beyond which files surely don't fit, since NTFS and APFS may compress them.
func freeSpace(*folder) (size int64, known bool) { return 0, false }
