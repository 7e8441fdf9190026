package filecopy

import (
	"errors"
	"io/fs"
	"os"
)

var errReplaced = errors.New("it was replaced during the transfer")

// A folder is an open folder, out of which no name leads.
type folder struct {
	*os.Root
	file   *os.File // the same folder, for the calls that Root lacks
	info   fs.FileInfo
	device uint64
}

// newFolder takes over root.
func newFolder(root *os.Root) (*folder, error) {
	file, err := root.Open(".")
	if err != nil {
		_ = root.Close()
		return nil, err
	}
	f := &folder{Root: root, file: file}
	if f.info, err = file.Stat(); err != nil {
		f.close()
		return nil, err
	}
	f.device = device(f.info)
	return f, nil
}

// enter opens a folder in f. Root would follow a link that stays inside; enter
// follows none, since the links of a transfer are safe only at their own depth.
func (f *folder) enter(name string) (*folder, error) {
	root, err := f.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	inner, err := newFolder(root)
	if err != nil {
		return nil, err
	}
	if named, err := f.Lstat(name); err != nil || !os.SameFile(named, inner.info) {
		inner.close()
		return nil, errReplaced
	}
	return inner, nil
}

func (f *folder) close() {
	_ = f.file.Close() // neither was written through
	_ = f.Close()
}

// A cursor opens the folders of a manifest. It keeps the last one and those above it
// open, so a pass in the manifest's order, or against it, opens each once.
type cursor struct {
	base     *folder
	manifest *manifest
	open     []openFolder // by depth
}

type openFolder struct {
	*folder
	index int
}

// at returns the folder with an index, or the base for top. It lasts until the next call.
func (c *cursor) at(index int) (*folder, error) {
	if index == top {
		return c.base, nil
	}
	e := c.manifest.entries[index]
	depth := int(e.depth)
	if depth < len(c.open) && c.open[depth].index == index {
		return c.open[depth].folder, nil
	}
	parent, err := c.at(e.parent)
	if err != nil {
		return nil, err
	}
	c.closeFrom(depth)
	f, err := parent.enter(e.name)
	if err != nil {
		return nil, fileError("open the folder", c.manifest.path(e), err)
	}
	c.open = append(c.open, openFolder{f, index})
	return f, nil
}

// above is at for an entry's parent, and closes all beneath that. Windows removes a folder only once it is closed.
func (c *cursor) above(e entry) (*folder, error) {
	parent, err := c.at(e.parent)
	if err == nil {
		c.closeFrom(int(e.depth))
	}
	return parent, err
}

func (c *cursor) closeFrom(depth int) {
	for _, f := range c.open[depth:] {
		f.close()
	}
	c.open = c.open[:depth]
}

func (c *cursor) close() { c.closeFrom(0) }
