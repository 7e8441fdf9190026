package filecopy

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
)

// A draft is a file that lacks its final name.
type draft struct {
	*os.File
	entry  entry
	device uint64
	hidden string // its name for now; none where files can do without
}

func hiddenName() string { return ".darter-" + rand.Text() }

// newDraft makes an empty file that only its owner can read.
func newDraft(in *folder, e entry, create func(*folder) (*os.File, error)) (*draft, error) {
	d := &draft{entry: e, device: in.device}
	var err error
	if d.File, err = create(in); errors.Is(err, errors.ErrUnsupported) {
		d.hidden = hiddenName()
		d.File, err = in.OpenFile(d.hidden, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	return d, err
}

// setAttributes comes after the last write, which would change the time.
func (d *draft) setAttributes(in *folder) error {
	if err := ifPossible(d.Chmod(d.entry.mode)); err != nil {
		return err
	}
	return ifPossible(d.setTime(in))
}

// ifPossible forgives the refusal of a mode or a time by a file system that has none,
// such as FAT, or by a folder of another user's.
func ifPossible(err error) error {
	if refusesAttribute(err) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// publish gives the draft its name, in one step. If that is taken it replaces what is
// there, or else fails with fs.ErrExist.
func (d *draft) publish(in *folder, replace bool) (err error) {
	if d.hidden == "" {
		if err := linkUnnamed(d.File, in, d.entry.name); !replace || !errors.Is(err, fs.ErrExist) {
			return err
		}
		// Only a rename replaces, and that needs a name to start from.
		hidden := hiddenName()
		if err := linkUnnamed(d.File, in, hidden); err != nil {
			return err
		}
		d.hidden = hidden
	}
	if replace {
		err = renameOver(in, d.hidden, d.entry.name)
	} else {
		err = renameExclusive(in, d.hidden, d.entry.name)
	}
	if err == nil {
		d.hidden = ""
	}
	return err
}

// release closes the draft, and removes it unless it was published.
func (d *draft) release(c *cursor) {
	_ = d.Close() // a file that is kept has been synced
	if d.hidden == "" {
		return
	}
	if in, err := c.at(d.entry.parent); err == nil {
		_ = removeFile(in, d.hidden) // the transfer has failed already
	}
}

// publishLink makes a symbolic link, as publish names a file.
func publishLink(in *folder, e entry, replace bool) error {
	err := in.Symlink(e.target, e.name)
	if replace && errors.Is(err, fs.ErrExist) {
		hidden := hiddenName()
		if err = in.Symlink(e.target, hidden); err != nil {
			return err
		}
		if err = in.Rename(hidden, e.name); err != nil {
			_ = in.Remove(hidden)
		}
	}
	if err != nil {
		return err
	}
	return ifPossible(setTime(in, e.name, e.modified))
}
