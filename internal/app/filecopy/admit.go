package filecopy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// An admission is the check of one transfer against what the destination holds.
type admission struct {
	*Destination
	manifest *manifest
	cursor   cursor
	present  []bool // by index, the entries whose name is taken
	volumes  []*volume
	unlocked []lockedFolder
}

// A volume is a file system that a transfer writes to.
type volume struct {
	device uint64
	free   int64
	known  bool  // whether free is
	growth int64 // by the entries so far
	needed int64 // the most that growth has been
}

// A lockedFolder is one whose mode keeps its owner from looking into it, or from writing there.
type lockedFolder struct {
	entry entry
	mode  fs.FileMode
}

// admit refuses a transfer that is bound to fail, before any of it is written.
func (d *Destination) admit(ctx context.Context, m *manifest) error {
	if err := checkNames(m); err != nil {
		return err
	}
	a := &admission{Destination: d, manifest: m, cursor: cursor{base: d.base, manifest: m}, present: make([]bool, len(m.entries))}
	defer a.cursor.close()
	defer a.relock()
	lookalikes := m.lookalikes()
	var v *volume // of the last folder that was there, which holds the new ones after it
	for i, e := range m.entries {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := a.checkLookalikes(ctx, i, lookalikes[i]); err != nil {
			return err
		}
		var freed int64
		if e.parent == top || a.present[e.parent] {
			in, err := a.cursor.at(e.parent)
			if err != nil {
				return err
			}
			if freed, err = a.look(in, i); err != nil {
				return err
			}
			v = a.volumeOf(in)
		}
		// A file frees its space only once its successor is whole.
		v.needed = max(v.needed, v.growth+e.size)
		v.growth += e.size - freed
	}
	for _, v := range a.volumes {
		if v.known && v.needed > v.free {
			return fmt.Errorf("%w: %d bytes are needed, and %d are free; free some space, or choose another --dir",
				ErrDiskFull, v.needed, v.free)
		}
	}
	return nil
}

// look checks what has an entry's name, and returns the space that replacing it may free.
func (a *admission) look(in *folder, index int) (freed int64, _ error) {
	const usable = 0o700
	e := a.manifest.entries[index]
	there, err := in.Lstat(e.name)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, fileError("look for", a.manifest.path(e), err)
	}
	if err := a.checkObstacle(a.manifest, e, there); err != nil {
		return 0, err
	}
	if a.present[index] = true; !there.IsDir() {
		return allocated(there), nil
	}
	// If this fails, entering the folder says why.
	if a.replace && there.Mode()&usable != usable && setFolderMode(in, e.name, there.Mode()|usable) == nil {
		a.unlocked = append(a.unlocked, lockedFolder{e, there.Mode()})
	}
	return 0, nil
}

// relock gives folders their modes back, from the inside out.
func (a *admission) relock() {
	for _, f := range slices.Backward(a.unlocked) {
		if in, err := a.cursor.at(f.entry.parent); err == nil {
			_ = setFolderMode(in, f.entry.name, f.mode) // it has just worked
		}
	}
}

func (a *admission) volumeOf(f *folder) *volume {
	for _, v := range a.volumes {
		if v.device == f.device {
			return v
		}
	}
	v := &volume{device: f.device}
	v.free, v.known = freeSpace(f)
	a.volumes = append(a.volumes, v)
	return v
}
