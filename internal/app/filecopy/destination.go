package filecopy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A Destination is the folder that a receiver fills. It serves one goroutine at a time.
type Destination struct {
	base    *folder
	replace bool
	create  func(*folder) (*os.File, error) // createUnnamed, but for tests
	spell   func(string) string             // leaves a name as it is, but for tests
}

// OpenDestination opens a folder, and makes it if it is missing. Files in it are
// replaced only if replace is set. The caller must close it.
func OpenDestination(path string, replace bool) (*Destination, error) {
	fail := func(err error) (*Destination, error) { return nil, fileError("receive into", path, err) }
	if err := makeSynced(path); err != nil {
		return fail(err)
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return fail(err)
	}
	base, err := newFolder(root)
	if err != nil {
		return fail(err)
	}
	if err := mayWriteIn(path); err != nil {
		base.close()
		return fail(err)
	}
	return &Destination{base, replace, createUnnamed, func(name string) string { return name }}, nil
}

// Close releases the folder.
func (d *Destination) Close() { d.base.close() }

// makeSynced is os.MkdirAll for folders that must outlast a crash.
func makeSynced(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || path == "" {
		return err
	}
	above := filepath.Dir(filepath.Clean(path))
	if err := makeSynced(above); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o777); err != nil {
		return err
	}
	parent, err := os.Open(above)
	if err != nil {
		return err
	}
	return errors.Join(syncFolder(parent), parent.Close())
}

// checkObstacle returns an error unless an entry may go where something is already.
func (d *Destination) checkObstacle(m *manifest, e entry, there fs.FileInfo) error {
	const cure = "move it away, or choose another --dir"
	switch isFolder := e.kind == kindFolder; {
	case isFolder && there.Mode().Type() == fs.ModeSymlink:
		return fmt.Errorf("%s %w as a symbolic link, and none is followed; %s", quote(m.path(e)), ErrExists, cure)
	case isFolder && !there.IsDir():
		return fmt.Errorf("%s %w, and isn't a folder; %s", quote(m.path(e)), ErrExists, cure)
	case !isFolder && there.IsDir():
		return fmt.Errorf("%s %w as a folder; %s", quote(m.path(e)), ErrExists, cure)
	case !isFolder && !d.replace:
		return fmt.Errorf("%s %w; to replace it, give darter recv --force", quote(m.path(e)), ErrExists)
	}
	return nil
}

// namingError explains why an entry couldn't be given its name.
func (d *Destination) namingError(in *folder, m *manifest, e entry, err error) error {
	if there, statErr := in.Lstat(e.name); statErr == nil {
		if obstacle := d.checkObstacle(m, e, there); obstacle != nil {
			return obstacle // which came after admit looked
		}
	}
	return fileError("create", m.path(e), err)
}
