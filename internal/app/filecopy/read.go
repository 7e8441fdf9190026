package filecopy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// An outflow takes a stream, and lets files be read straight into its buffers.
type outflow interface {
	io.Writer
	// space returns the room that is left in the current buffer, at least a byte.
	space() ([]byte, error)
	// filled adds the first n bytes of that room to the stream.
	filled(n int) error
}

// sendContents writes each file and its checksum.
func (s *Source) sendContents(ctx context.Context, out outflow, moved func(n int)) error {
	for _, e := range s.manifest.entries {
		if e.kind != kindFile {
			continue
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := sendFile(ctx, out, s.path(e), e, moved); err != nil {
			return err
		}
	}
	return nil
}

// path returns where an entry is on this host.
func (s *Source) path(e entry) string {
	first, rest, nested := strings.Cut(s.manifest.path(e), "/")
	if !nested {
		return s.paths[first]
	}
	return beneath(s.paths[first], filepath.FromSlash(rest))
}

// sendFile withholds the checksum from a file that changed, so it is never named.
func sendFile(ctx context.Context, out outflow, path string, e entry, moved func(n int)) error {
	changed := func() error {
		return fmt.Errorf("%s %w; send it once nothing writes to it", quote(path), ErrChanged)
	}
	file, err := e.open(ctx, path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ELOOP) {
		return changed()
	}
	if err != nil {
		return fileError("read", path, err)
	}
	defer func() { _ = file.Close() }()
	before, err := file.Stat()
	if err != nil {
		return fileError("read", path, err)
	}
	if !e.describes(before) {
		return changed()
	}

	var sum checksum
	left, lastChange := e.size, changeTime(file, before)
	for {
		room, err := out.space()
		if err != nil {
			return err
		}
		// Asking for a byte too many finds a file that is longer than its size.
		n, err := file.Read(room[:min(int64(len(room)), left+1)])
		if err != nil && !errors.Is(err, io.EOF) {
			return fileError("read", path, err)
		}
		if left -= int64(n); left < 0 || n == 0 {
			break
		}
		_, _ = sum.Write(room[:n])
		if err := out.filled(n); err != nil {
			return err
		}
		moved(n)
	}

	after, err := file.Stat()
	if err != nil {
		return fileError("read", path, err)
	}
	if !e.describes(after) || !lastChange.IsZero() && !changeTime(file, after).Equal(lastChange) {
		return changed()
	}
	if left != 0 {
		return fmt.Errorf("the length of %s differs from its stated size of %d bytes, as in /proc and /sys; send a copy of it",
			quote(path), e.size)
	}
	return sum.send(out)
}

// leaseCheck is how often a file is tried again that another program holds a lease on.
const leaseCheck = 10 * time.Millisecond

// open opens a file for reading. Where a server of NFS or SMB has a lease on it, the attempt fails, but recalls the lease.
// The kernel ends that by itself if it isn't given back.
func (e entry) open(ctx context.Context, path string) (*os.File, error) {
	flags := os.O_RDONLY | syscall.O_NONBLOCK // it might be a pipe by now
	if e.depth > 0 {
		flags |= noFollow
	}
	for {
		if file, err := os.OpenFile(path, flags, 0); !errors.Is(err, syscall.EWOULDBLOCK) {
			return file, err
		}
		select {
		case <-time.After(leaseCheck):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (e entry) describes(file fs.FileInfo) bool {
	return isFile(file.Mode()) && file.Size() == e.size && file.ModTime().Equal(e.modified)
}
