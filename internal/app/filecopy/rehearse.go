package filecopy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// On Linux each file system has its own idea of when two names are the same, and on ext4 each folder. No call tells it,
// so names that may be are tried out. Otherwise --force would replace one file of a transfer with the next.

// aliased is a long name, and the short one that FAT would give it in an empty folder.
var aliased = []string{"darteralias", "DARTER~1"}

// checkLookalikes refuses an entry if the file system would take another's name for its own.
func (a *admission) checkLookalikes(ctx context.Context, index int, group []int) error {
	m, e := a.manifest, a.manifest.entries[index]
	mayBeAlias := mayBeShortName(e.name)
	if group == nil && !mayBeAlias {
		return nil
	}
	nearest := e.parent // of the folders that are there, from which a new one inherits its rules
	for nearest != top && !a.present[nearest] {
		nearest = m.entries[nearest].parent
	}
	in, err := a.cursor.at(nearest)
	if err != nil {
		return err
	}
	refuse := func(cause string) error {
		return fmt.Errorf("%s %w, on whose file system %s; %s", quote(m.path(e)), ErrForeign, cause, foreignCure)
	}
	if mayBeAlias {
		if first, _, _ := a.rehearse(ctx, in, aliased); first != "" { // after an error, no file can be made there either
			return refuse("the name may be another file's short name")
		}
	}
	if group == nil {
		return nil
	}
	names := make([]string, len(group))
	for i, member := range group {
		names[i] = m.entries[member].name
	}
	first, second, err := a.rehearse(ctx, in, names)
	if errors.Is(err, fs.ErrPermission) { // then only folders that are there can be used
		first, second = sameFolders(in, names)
	} else if err != nil {
		return fileError("create", m.path(e), err)
	}
	if first == "" {
		return nil
	}
	e.name = second
	return refuse("it would have the same name as " + quote(first))
}

// rehearse makes files in a folder of their own, which it removes. It returns two whose names are the same there, if any are.
func (d *Destination) rehearse(ctx context.Context, in *folder, names []string) (first, second string, err error) {
	hidden := hiddenName()
	if err := in.Mkdir(hidden, 0o700); err != nil {
		return "", "", err
	}
	defer func() { err = errors.Join(err, in.RemoveAll(hidden)) }()
	for _, name := range names {
		if err := context.Cause(ctx); err != nil {
			return "", "", err
		}
		path := hidden + "/" + d.spell(name)
		if earlier, err := in.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
			return string(earlier), name, err
		}
		if err := in.WriteFile(path, []byte(name), 0o600); err != nil {
			return "", "", err
		}
	}
	return "", "", nil
}

// sameFolders returns two names that lead to the same folder, if any do.
func sameFolders(in *folder, names []string) (first, second string) {
	var seen []fs.FileInfo
	for _, name := range names {
		there, err := in.Lstat(name)
		if err != nil || !there.IsDir() {
			continue
		}
		for _, other := range seen {
			if os.SameFile(other, there) {
				return other.Name(), name
			}
		}
		seen = append(seen, there)
	}
	return "", ""
}
