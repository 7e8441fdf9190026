package filecopy

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/windows"

	"github.com/darter-rdma/darter/internal/rig"
)

type brokenInflow struct{ io.Reader }

func (brokenInflow) next(int64) ([]byte, error) { return nil, io.ErrUnexpectedEOF }

func TestFailureLeavesNoFolders(t *testing.T) {
	var m manifest
	for depth := range uint8(3) {
		rig.Check(t, m.add(entry{kind: kindFolder, depth: depth, name: "folder", mode: 0o755}))
	}
	rig.Check(t, m.add(entry{kind: kindFile, depth: 3, name: "file", size: 1}))
	dir := filepath.Join(os.TempDir(), hiddenName()) // wine can't remove a t.TempDir that isn't empty
	to, err := OpenDestination(dir, false)
	rig.Check(t, err)
	_, err = to.store(t.Context(), &m, brokenInflow{}, func(int) {})
	rig.Is(t, err, io.ErrUnexpectedEOF)
	to.Close()
	rig.Check(t, os.Remove(dir))
}

func TestRefusedAttributesAreForgiven(t *testing.T) {
	for _, refusal := range []error{windows.ERROR_ACCESS_DENIED, windows.ERROR_INVALID_PARAMETER, windows.ERROR_NOT_SUPPORTED} {
		rig.Check(t, ifPossible(&fs.PathError{Err: refusal}))
	}
	rig.Is(t, ifPossible(windows.ERROR_DISK_FULL), windows.ERROR_DISK_FULL)
}
