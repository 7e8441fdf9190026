//go:build linux

package filecopy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

// A tape is a stream in memory, cut into pieces of an awkward size.
type tape struct {
	bytes.Buffer
	room [1000]byte
}

func (t *tape) space() ([]byte, error) { return t.room[:], nil }

func (t *tape) filled(n int) error {
	_, err := t.Write(t.room[:n])
	return err
}

func (t *tape) next(limit int64) ([]byte, error) {
	if t.Len() == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return t.Next(int(min(limit, 777))), nil
}

func ignore(int) {}

// plant makes a new folder with "name/" for a folder, "name->target" for a link, and
// "name=content" for a file.
func plant(t *testing.T, items ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, item := range items {
		name, content, isFile := strings.Cut(item, "=")
		name, target, isLink := strings.Cut(name, "->")
		path := dir + "/" + name
		rig.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if isLink {
			rig.Check(t, os.Symlink(target, path))
		} else if isFile {
			rig.Check(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return dir
}

// list describes a folder as plant would be told to make it, perhaps with attributes.
func list(t *testing.T, dir string, attributes bool) (items []string) {
	t.Helper()
	rig.Check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		item := path[len(dir)+1:]
		switch info.Mode().Type() {
		case fs.ModeDir:
			item += "/"
		case fs.ModeSymlink:
			target, err := os.Readlink(path)
			rig.Check(t, err)
			item += "->" + target
		default:
			content, err := os.ReadFile(path)
			rig.Check(t, err)
			item += "=" + string(content)
		}
		if attributes {
			item = fmt.Sprint(info.Mode(), " ", info.ModTime().Format(time.RFC3339Nano), " ", item)
		}
		items = append(items, item)
		return nil
	}))
	return items
}

func wantItems(t *testing.T, dir string, want ...string) {
	t.Helper()
	if got := list(t, dir, false); !slices.Equal(got, want) {
		t.Errorf("the folder holds %.80q, want %.80q", got, want)
	}
}

func wantSame(t *testing.T, original, copied string) {
	t.Helper()
	if got, want := list(t, copied, true), list(t, original, true); !slices.Equal(got, want) {
		t.Errorf("the copy is\n%.120q, want\n%.120q", got, want)
	}
}

// scanAll scans all that is in a folder.
func scanAll(t *testing.T, dir string) *Source {
	t.Helper()
	children, err := os.ReadDir(dir)
	rig.Check(t, err)
	var paths []string
	for _, child := range children {
		paths = append(paths, dir+"/"+child.Name())
	}
	source, err := Scan(t.Context(), paths, nil)
	rig.Check(t, err)
	return source
}

// record returns the contents of a source, as they are on the wire.
func record(t *testing.T, source *Source) *tape {
	t.Helper()
	contents := new(tape)
	rig.Check(t, source.sendContents(t.Context(), contents, ignore))
	return contents
}

func destination(t *testing.T, dir string, replace bool) *Destination {
	t.Helper()
	d, err := OpenDestination(dir, replace)
	rig.Check(t, err)
	t.Cleanup(d.Close)
	return d
}

// An opener opens a destination.
type opener func(t *testing.T, dir string, replace bool) *Destination

// withEachDraft runs a test with unnamed drafts, and with hidden ones.
func withEachDraft(t *testing.T, test func(*testing.T, opener)) {
	t.Run("unnamed", func(t *testing.T) { test(t, destination) })
	t.Run("hidden", func(t *testing.T) {
		test(t, func(t *testing.T, dir string, replace bool) *Destination {
			d := destination(t, dir, replace)
			d.create = func(*folder) (*os.File, error) { return nil, errors.ErrUnsupported }
			return d
		})
	})
}

// copyLocally does both ends' work without a connection. It calls meddle, if there is
// one, between the receiver's check and its first write.
func copyLocally(t *testing.T, source *Source, to *Destination, meddle func(*tape)) error {
	t.Helper()
	var wire bytes.Buffer
	rig.Check(t, source.manifest.send(&wire))
	m, err := readManifest(&wire)
	rig.Check(t, err)
	if err := to.admit(t.Context(), m); err != nil {
		return err
	}
	contents := record(t, source)
	if meddle != nil {
		meddle(contents)
	}
	_, err = to.store(t.Context(), m, contents, ignore)
	return err
}

// oddTree holds one of everything that can be sent.
func oddTree(t *testing.T) string {
	t.Helper()
	dir := plant(t, "empty=", "hollow/", "large="+string(rig.Pattern(1, 3<<20+17)), "tree/-rf=dash", "tree/a b=space",
		"tree/line\nbreak=newline", "tree/caf\xe9/\xff\x1b[2J=not UTF-8", `tree/back\slash=b`, "tree/.hidden=dot",
		"tree/"+strings.Repeat("n", maxNameSize)+"=long", "tree/run=#!/bin/sh", "tree/locked/kept=read-only",
		"tree/shared/", "tree/near->a b", "tree/up->../empty", "tree/dangling->nothing", "tree/loop->loop")
	for name, mode := range map[string]fs.FileMode{
		"empty": 0o666, "tree/run": 0o751, "tree/locked/kept": 0o400, "tree/locked": 0o555, "tree/shared": 0o777 | fs.ModeSticky,
	} {
		rig.Check(t, os.Chmod(dir+"/"+name, mode))
	}
	rig.Check(t, os.Chtimes(dir+"/large", time.Time{}, time.Unix(1e9, 123456789)),
		os.Chtimes(dir+"/tree/run", time.Time{}, time.Unix(-1e6, 5)), os.Chtimes(dir+"/tree", time.Time{}, time.Unix(0, 0)))
	unlockAtEnd(t, dir)
	return dir
}

// unlockAtEnd lets a user other than root remove an oddTree.
func unlockAtEnd(t *testing.T, dir string) {
	t.Cleanup(func() { _ = os.Chmod(dir+"/tree/locked", 0o755) })
}
