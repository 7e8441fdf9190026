package filecopy

import (
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"
)

// The limits of one transfer.
const (
	maxEntries    = 1 << 22
	maxText       = 256 << 20 // all names and links' targets together
	maxDepth      = 128       // folders above an entry
	maxNameSize   = 255
	maxTargetSize = 4095
	maxBytes      = 1 << 60
)

type kind uint8

const (
	kindFile kind = 1 + iota
	kindFolder
	kindLink
)

// keptMode is the part of a mode that is copied. It lacks setuid and setgid.
const keptMode = fs.ModePerm | fs.ModeSticky

// top is the parent of the entries that arrive directly in the receiver's folder.
const top = -1

// An entry is a file, a folder or a symbolic link.
type entry struct {
	kind     kind
	depth    uint8
	mode     fs.FileMode
	parent   int // an index into the manifest, or top
	name     string
	target   string // of a link
	size     int64  // of a file
	modified time.Time
}

// Totals count what a transfer holds.
type Totals struct {
	Files, Folders, Links int
	Bytes                 int64
}

// A manifest lists a transfer: each folder before what it holds, and the names in
// a folder in ascending order. An entry has a name and a depth but no path, so its
// parent can only be a folder of the same manifest, and never a link.
type manifest struct {
	entries []entry
	Totals
	text   int
	latest []int // by depth, the last entry and the folders above it
}

// add checks an entry and appends it. It sets the parent.
func (m *manifest) add(e entry) error {
	depth := int(e.depth)
	e.parent = top
	if depth > 0 {
		if depth > len(m.latest) || m.entries[m.latest[depth-1]].kind != kindFolder {
			return fmt.Errorf("%w: %s is in no folder", ErrProtocol, quote(e.name))
		}
		e.parent = m.latest[depth-1]
	}
	if err := m.check(e); err != nil {
		return fmt.Errorf("%s: %w", quote(m.path(e)), err)
	}
	m.latest = append(m.latest[:depth], len(m.entries))
	m.entries = append(m.entries, e)
	m.text += len(e.name) + len(e.target)
	m.Bytes += e.size
	switch e.kind {
	case kindFile:
		m.Files++
	case kindFolder:
		m.Folders++
	case kindLink:
		m.Links++
	}
	return nil
}

func (m *manifest) check(e entry) error {
	depth := int(e.depth)
	switch {
	case e.name == ".." || strings.Contains(e.name, "/"):
		return fmt.Errorf("the name %w", ErrUnsafePath)
	case e.name == "" || e.name == "." || strings.Contains(e.name+e.target, "\x00"):
		return fmt.Errorf("%w: no file can have that name", ErrProtocol)
	case e.kind < kindFile || e.kind > kindLink, e.size < 0, e.size > 0 && e.kind != kindFile,
		(e.target != "") != (e.kind == kindLink):
		return fmt.Errorf("%w: neither a file, a folder nor a link", ErrProtocol)
	case e.kind == kindLink && !staysInside(e.target, depth):
		return fmt.Errorf("the link to %s %w", quote(e.target), ErrUnsafePath)
	case depth < len(m.latest) && e.name <= m.entries[m.latest[depth]].name:
		return fmt.Errorf("%w: the name is repeated or out of order", ErrProtocol)
	case len(e.name) > maxNameSize || len(e.target) > maxTargetSize:
		return fmt.Errorf("%w: a name may have %d bytes, and a link's target %d", ErrLimit, maxNameSize, maxTargetSize)
	case depth > maxDepth:
		return fmt.Errorf("%w: it is more than %d folders deep; send it in an archive", ErrLimit, maxDepth)
	case len(m.entries) == maxEntries, m.text+len(e.name)+len(e.target) > maxText, e.size > maxBytes-m.Bytes:
		return fmt.Errorf("%w: %d entries, %d MiB of names and 1 EiB of data; send it in parts", ErrLimit, maxEntries, maxText>>20)
	}
	return nil
}

// staysInside reports whether a link with depth folders above it points into the
// receiver's folder. It may climb only at first: after a name, which may be another
// link, there is no telling where ".." leads.
func staysInside(target string, depth int) bool {
	if strings.HasPrefix(target, "/") {
		return false
	}
	for step := range strings.SplitSeq(target, "/") {
		switch step {
		case "", ".":
		case "..":
			if depth--; depth < 0 {
				return false
			}
		default:
			depth = 0
		}
	}
	return true
}

// path returns where an entry arrives, within the receiver's folder.
func (m *manifest) path(e entry) string {
	names := []string{e.name}
	for i := e.parent; i != top; i = m.entries[i].parent {
		names = append(names, m.entries[i].name)
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}

// On the wire a manifest is its entries, a header of zeros, and a checksum. An entry
// is a header, its name and its target. Numbers are big-endian.
type header struct {
	Kind        kind
	Depth       uint8
	Mode        uint16 // as in chmod
	NameSize    uint16
	TargetSize  uint16
	Size        int64
	Seconds     int64 // since 1970
	Nanoseconds uint32
}

const stickyBit = 0o1000

func (e entry) appendTo(b []byte) []byte {
	h := header{
		Kind: e.kind, Depth: e.depth, Mode: uint16(e.mode.Perm()),
		NameSize: uint16(len(e.name)), TargetSize: uint16(len(e.target)),
		Size: e.size, Seconds: e.modified.Unix(), Nanoseconds: uint32(e.modified.Nanosecond()),
	}
	if e.mode&fs.ModeSticky != 0 {
		h.Mode |= stickyBit
	}
	b, _ = binary.Append(b, binary.BigEndian, &h) // fails only for a type of no fixed size
	return append(append(b, e.name...), e.target...)
}

func (m *manifest) send(w io.Writer) error {
	var sum checksum
	var b []byte
	summed := io.MultiWriter(w, &sum)
	for _, e := range m.entries {
		b = e.appendTo(b[:0])
		if _, err := summed.Write(b); err != nil {
			return err
		}
	}
	if err := binary.Write(summed, binary.BigEndian, header{}); err != nil {
		return err
	}
	return sum.send(w)
}

// readManifest reads exactly one manifest, from a peer that it doesn't trust.
func readManifest(r io.Reader) (*manifest, error) {
	var sum checksum
	m, summed := new(manifest), io.TeeReader(r, &sum)
	for {
		var h header
		if err := binary.Read(summed, binary.BigEndian, &h); err != nil {
			return nil, err
		}
		if h == (header{}) {
			break
		}
		e, err := readEntry(summed, h)
		if err == nil {
			err = m.add(e)
		}
		if err != nil {
			return nil, err
		}
	}
	switch ok, err := sum.matches(r); {
	case err != nil:
		return nil, err
	case !ok:
		return nil, fmt.Errorf("the list of files was damaged on the way: %w; send it again", ErrChecksum)
	}
	return m, nil
}

func readEntry(r io.Reader, h header) (entry, error) {
	if h.Mode&^(0o777|stickyBit) != 0 || h.Nanoseconds >= 1e9 {
		return entry{}, fmt.Errorf("%w: an entry has the mode %#o and %d nanoseconds", ErrProtocol, h.Mode, h.Nanoseconds)
	}
	text := make([]byte, int(h.NameSize)+int(h.TargetSize))
	if _, err := io.ReadFull(r, text); err != nil {
		return entry{}, err
	}
	e := entry{
		kind: h.Kind, depth: h.Depth, mode: fs.FileMode(h.Mode).Perm(),
		name: string(text[:h.NameSize]), target: string(text[h.NameSize:]),
		size: h.Size, modified: time.Unix(h.Seconds, int64(h.Nanoseconds)),
	}
	if h.Mode&stickyBit != 0 {
		e.mode |= fs.ModeSticky
	}
	return e, nil
}
