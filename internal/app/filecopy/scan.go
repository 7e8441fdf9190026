package filecopy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Source is what a sender offers: files, folders and links as [Scan] found them.
// It never changes, and is safe for concurrent use.
type Source struct {
	manifest manifest
	paths    map[string]string // of the top entries, by name
}

// Totals counts what the source holds.
func (s *Source) Totals() Totals { return s.manifest.Totals }

// Scan lists paths and all that is beneath them. Each arrives under its last name.
// A symbolic link is followed if it is one of the paths, and otherwise is sent as a
// link.
//
// Devices, pipes, sockets and links that lead out of the transfer can't be sent. If
// skip is nil, the first fails the scan with [ErrSpecial]. Otherwise each is left
// out, and skip is called with such an error.
func Scan(ctx context.Context, paths []string, skip func(error)) (*Source, error) {
	s := scanner{&Source{paths: make(map[string]string)}, skip}
	var names []string
	for _, path := range paths {
		name, err := arrivalName(path)
		if err != nil {
			return nil, err
		}
		if other, taken := s.paths[name]; taken {
			return nil, fmt.Errorf("%s and %s %w; send them apart, or send a folder that holds both",
				quote(other), quote(path), ErrSameName)
		}
		s.paths[name], names = path, append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		if err := s.visit(ctx, s.paths[name], name, 0); err != nil {
			return nil, err
		}
	}
	return s.Source, nil
}

// arrivalName returns the last name of a path, and for "." and ".." the folder's own.
func arrivalName(path string) (string, error) {
	if _, err := os.Stat(path); err != nil {
		return "", fileError("read", path, err)
	}
	name := filepath.Base(path)
	if name == "." || name == ".." {
		full := path
		if !filepath.IsAbs(path) {
			here, err := os.Getwd()
			if err != nil {
				return "", fileError("read", path, err)
			}
			full = beneath(here, path)
		}
		full, err := filepath.EvalSymlinks(full)
		if err != nil {
			return "", fileError("read", path, err)
		}
		name = filepath.Base(full)
	}
	if name == separator {
		return "", fmt.Errorf("%s has no name to arrive under; name the folders in it", quote(path))
	}
	return name, nil
}

const separator = string(filepath.Separator)

// beneath is filepath.Join, but doesn't cancel ".." against what may be a link.
func beneath(folder, path string) string {
	return strings.TrimSuffix(folder, separator) + separator + path
}

type scanner struct {
	*Source
	skip func(error)
}

func (s scanner) visit(ctx context.Context, path, name string, depth uint8) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	e, err := describe(path, name, depth)
	if errors.Is(err, ErrSpecial) && s.skip != nil {
		s.skip(err)
		return nil
	}
	if err == nil {
		err = s.manifest.add(e)
	}
	if err != nil || e.kind != kindFolder {
		return err
	}
	children, err := os.ReadDir(path) // sorted
	if err != nil {
		return fileError("read", path, err)
	}
	for _, child := range children {
		if err := s.visit(ctx, beneath(path, child.Name()), child.Name(), depth+1); err != nil {
			return err
		}
	}
	return nil
}

func describe(path, name string, depth uint8) (entry, error) {
	stat := os.Lstat
	if depth == 0 {
		stat = os.Stat
	}
	info, err := stat(path)
	if err != nil {
		return entry{}, fileError("read", path, err)
	}
	mode := sentMode(path, info)
	e := entry{name: name, depth: depth, mode: mode & keptMode, modified: info.ModTime()}
	special := func(what string) error { return fmt.Errorf("%s is %s, which %w", quote(path), what, ErrSpecial) }
	switch mode.Type() {
	case 0:
		e.kind, e.size = kindFile, info.Size()
		err = mayRead(path) // now, and not after an hour of copying
	case fs.ModeDir:
		e.kind = kindFolder
	case fs.ModeSymlink:
		e.kind = kindLink
		e.target, err = os.Readlink(path)
		if e.target = filepath.ToSlash(e.target); filepath.VolumeName(e.target) != "" || !staysInside(e.target, int(depth)) {
			return e, special("a link that may lead out of the copy, to " + quote(e.target))
		}
	case fs.ModeNamedPipe:
		return e, special("a pipe")
	case fs.ModeSocket:
		return e, special("a socket")
	case fs.ModeIrregular:
		return e, special("a junction or another reparse point")
	default:
		return e, special("a device")
	}
	if err != nil {
		return e, fileError("read", path, err)
	}
	return e, nil
}
