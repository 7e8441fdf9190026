package filecopy

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
)

// writebackStep is how much of a file is written before the disk is told to start on it.
const writebackStep = 8 << 20

// An inflow yields a stream, and lets files be written straight from its buffers.
type inflow interface {
	io.Reader
	// next consumes from 1 to limit bytes, which last until the next call.
	next(limit int64) ([]byte, error)
}

// A store is the writing of one transfer.
type store struct {
	*Destination
	manifest *manifest
	cursor   cursor
	made     []bool // by index, the folders that weren't there
	moved    func(n int)
}

// store writes what a manifest lists, and returns once all of it is on disk. After
// a failure, only the files that had their names are left, which it counts.
func (d *Destination) store(ctx context.Context, m *manifest, in inflow, moved func(n int)) (named int, err error) {
	s := &store{d, m, cursor{base: d.base, manifest: m}, make([]bool, len(m.entries)), moved}
	defer s.cursor.close()
	p := newPublisher(d, m)
	err = s.writeEntries(ctx, in, p)
	if named, err = p.finish(err); err == nil {
		err = s.finishFolders(ctx)
	}
	if err != nil {
		s.removeEmptyFolders()
	}
	return named, err
}

func (s *store) writeEntries(ctx context.Context, in inflow, p *publisher) error {
	for i, e := range s.manifest.entries {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		parent, err := s.cursor.at(e.parent)
		if err != nil {
			return err
		}
		switch e.kind {
		case kindFolder:
			err = s.makeFolder(parent, i)
		case kindLink:
			if err = publishLink(parent, e, s.replace); err != nil {
				err = s.namingError(parent, s.manifest, e, err)
			}
		case kindFile:
			err = s.writeFile(parent, e, in, p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// makeFolder leaves a folder writable, whatever mode it is to have in the end.
func (s *store) makeFolder(parent *folder, index int) error {
	const writable = 0o700
	e := s.manifest.entries[index]
	err := parent.Mkdir(e.name, e.mode.Perm()|writable)
	if s.made[index] = err == nil; err == nil {
		return nil
	}
	there, statErr := parent.Lstat(e.name)
	if statErr != nil || !there.IsDir() {
		return s.namingError(parent, s.manifest, e, err)
	}
	if !s.replace || there.Mode()&writable == writable {
		return nil
	}
	if err := ifPossible(setFolderMode(parent, e.name, there.Mode()|writable)); err != nil {
		return fileError("write in", s.manifest.path(e), err)
	}
	return nil
}

func (s *store) writeFile(parent *folder, e entry, in inflow, p *publisher) error {
	d, err := newDraft(parent, e, s.create)
	if err != nil {
		return fileError("create", s.manifest.path(e), err)
	}
	if err := s.fill(d, parent, in); err != nil {
		d.release(&s.cursor)
		return err
	}
	return p.add(d)
}

func (s *store) fill(d *draft, parent *folder, in inflow) error {
	var sum checksum
	for written, started := int64(0), int64(0); written < d.entry.size; {
		piece, err := in.next(d.entry.size - written)
		if err != nil {
			return err
		}
		_, _ = sum.Write(piece)
		if _, err := d.Write(piece); err != nil {
			return fileError("write", s.manifest.path(d.entry), err)
		}
		if written += int64(len(piece)); written-started >= writebackStep {
			startWriteback(d.File, started, writebackStep)
			started += writebackStep
		}
		s.moved(len(piece))
	}
	switch ok, err := sum.matches(in); {
	case err != nil:
		return err
	case !ok:
		return fmt.Errorf("%s was damaged on the way: %w; send it again", quote(s.manifest.path(d.entry)), ErrChecksum)
	}
	if err := d.setAttributes(parent); err != nil {
		return fileError("set the mode and time of", s.manifest.path(d.entry), err)
	}
	return nil
}

// finishFolders gives the folders their modes and times, from the inside out, and
// syncs the names in them.
func (s *store) finishFolders(ctx context.Context) error {
	// The base comes last, so it can stand for all on its file system.
	together := syncsTogether(s.manifest, s.base.file)
	for i, e := range slices.Backward(s.manifest.entries) {
		if e.kind != kindFolder {
			continue
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		f, err := s.cursor.at(i)
		if err != nil {
			return err
		}
		if s.made[i] || s.replace {
			// A folder may have inherited setgid, to keep a group's files the group's.
			mode := e.mode | f.info.Mode()&fs.ModeSetgid
			if err := f.setAttributes(mode, e.modified); err != nil {
				return fileError("set the mode and time of", s.manifest.path(e), err)
			}
		}
		if !together || f.device != s.base.device {
			if err := syncFolder(f.file); err != nil {
				return fileError("sync", s.manifest.path(e), err)
			}
		}
	}
	sync := syncFolder
	if together {
		sync = syncFileSystem
	}
	if err := sync(s.base.file); err != nil {
		return fileError("sync", s.base.Name(), err)
	}
	return nil
}

func (s *store) removeEmptyFolders() {
	for i, e := range slices.Backward(s.manifest.entries) {
		if !s.made[i] {
			continue
		}
		if parent, err := s.cursor.above(e); err == nil {
			_ = removeFolder(parent, e.name) // fails for one that holds something
		}
	}
}
