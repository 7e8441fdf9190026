//go:build linux

package copy

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

var largeMiB = flag.Int("large-mib", 64, "the size of the large file, in MiB")

const (
	receiver = farAddress + ":7471"
	killed   = -1 // the status of a process that a signal ended
)

// plantTree makes a folder of files of up to 4 KiB, a hundred to each inner folder.
func plantTree(t *testing.T, dir string, files int) {
	for i := range files {
		folder := fmt.Sprintf("%s/%d/%d", dir, i/1000, i/100%10)
		rig.Check(t, os.MkdirAll(folder, 0o755),
			os.WriteFile(fmt.Sprintf("%s/file %d", folder, i), rig.Pattern(uint64(i), i*37%4097), 0o600|fs.FileMode(i%64)))
	}
}

// plantLarge makes a file in which every page differs.
func plantLarge(t *testing.T, path string, mib int) {
	file, err := os.Create(path)
	rig.Check(t, err)
	block := rig.Pattern(1, 1<<20)
	for i := range uint64(mib) {
		for page := range uint64(256) {
			binary.BigEndian.PutUint64(block[page<<12:], i<<8|page)
		}
		_, err := file.Write(block)
		rig.Check(t, err)
	}
	rig.Check(t, file.Close())
}

// verify checks each file in a copy against its original, and counts them.
func verify(t *testing.T, original, copied string) (files int) {
	t.Helper()
	buffers := [2][]byte{make([]byte, 1<<20), make([]byte, 1<<20)}
	rig.Check(t, filepath.Walk(copied, func(path string, got fs.FileInfo, err error) error {
		if err != nil || got.IsDir() {
			return err
		}
		files++
		source := original + strings.TrimPrefix(path, copied)
		want, err := os.Stat(source)
		if err != nil {
			return err
		}
		if got.Size() != want.Size() || got.Mode() != want.Mode() || !got.ModTime().Equal(want.ModTime()) {
			return fmt.Errorf("%s is %s, want %s", path, fs.FormatFileInfo(got), fs.FormatFileInfo(want))
		}
		return compare([2]string{source, path}, got.Size(), buffers)
	}))
	return files
}

func compare(paths [2]string, size int64, buffers [2][]byte) (err error) {
	var files [2]*os.File
	for i, path := range paths {
		if files[i], err = os.Open(path); err != nil {
			return err
		}
		defer func() { _ = files[i].Close() }()
	}
	for done := int64(0); done < size; {
		n := min(size-done, int64(len(buffers[0])))
		for i, file := range files {
			if _, err := io.ReadFull(file, buffers[i][:n]); err != nil {
				return err
			}
		}
		if !bytes.Equal(buffers[0][:n], buffers[1][:n]) {
			return fmt.Errorf("%s differs after byte %d", paths[1], done)
		}
		done += n
	}
	return nil
}

func TestTreeAndLargeFile(t *testing.T) {
	near, far := twoHosts(t)
	from, to, secret := t.TempDir(), t.TempDir(), t.TempDir()+"/secret"
	plantTree(t, from+"/tree", 10_000)
	plantLarge(t, from+"/large", *largeMiB)
	rig.Check(t, os.WriteFile(secret, []byte("a secret of these two hosts\n"), 0o600))

	recv := far.recv("--dir", to, "--secret-file", secret)
	near.darter("send", "--verbose", "--secret-file", secret, from+"/tree", from+"/large", receiver).
		want(0, "sent 10001 files, 111 folders", "to "+receiver+" over iwarp", "not shm: ")
	recv.want(0, "received 10001 files, 111 folders", "from 10.1.0.1:")
	if n := verify(t, from, to); n != 10_001 {
		t.Errorf("%d files arrived", n)
	}
}

// writesLargeFile reports whether a process has several MiB in an open file in dir.
func writesLargeFile(p *process, dir string) bool {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.Process.Pid))
	for _, descriptor := range descriptors {
		path, _ := os.Readlink(descriptor)
		if info, err := os.Stat(descriptor); err == nil && strings.HasPrefix(path, dir) && info.Size() > 4<<20 {
			return true
		}
	}
	return false
}

func TestEndingEitherEndLeavesNoPartialFile(t *testing.T) {
	const files = 1100 // more than a batch
	from := t.TempDir()
	plantTree(t, from+"/tree", files)
	// It comes last, takes no space, and lasts until the signal.
	rig.Check(t, os.WriteFile(from+"/tree/unending", nil, 0o644), os.Truncate(from+"/tree/unending", 16<<30))

	for _, victim := range []string{"send", "recv"} {
		for signal, status := range map[syscall.Signal]int{syscall.SIGKILL: killed, syscall.SIGINT: 130} {
			t.Run(victim+" "+signal.String(), func(t *testing.T) {
				near, far := twoHosts(t)
				to, err := filepath.EvalSymlinks(t.TempDir())
				rig.Check(t, err, os.Mkdir(to+"/tree", 0o755)) // or recv would want room for it all
				recv := far.recv("--dir", to, "--insecure")
				send := near.darter("send", from+"/tree", receiver)
				rig.Eventually(t, "some files are stored and the last is under way", func() bool {
					_, err := os.Stat(to + "/tree/0/0/file 0")
					return err == nil && writesLargeFile(recv, to)
				})

				ended, other, reason := send, recv, "10.1.0."
				if victim == "recv" {
					ended, other = recv, send
				}
				if signal == syscall.SIGINT {
					reason = "the other end says: interrupted"
				}
				rig.Check(t, ended.Process.Signal(signal))
				ended.want(status)
				other.want(1, reason)
				if n := verify(t, from, to); n == 0 || n > files {
					t.Errorf("%d files are there", n)
				}
			})
		}
	}
}

func TestWithoutASecretOnlyLoopbackListens(t *testing.T) {
	near, far := twoHosts(t)
	from, to := t.TempDir(), t.TempDir()
	plantTree(t, from+"/tree", 3)
	for _, address := range []string{":7471", "[::]:7471", receiver, "iwarp://" + receiver} {
		far.darter("recv", "--dir", to, "--listen", address).want(2, "/dev/urandom", "--secret-file", "--insecure")
	}

	recv := far.recv("--dir", to)
	near.darter("send", from+"/tree", receiver).want(1, receiver, "start darter recv")
	far.darter("send", from+"/tree", "127.0.0.1:7471").want(0, "over shm")
	recv.want(0)
	if n := verify(t, from, to); n != 3 {
		t.Errorf("%d files arrived", n)
	}
}

func TestTransportThatCannotReach(t *testing.T) {
	near, far := twoHosts(t)
	from := t.TempDir()
	recv := far.recv("--dir", t.TempDir(), "--insecure")
	near.darter("send", "--transport", "shm", from, receiver).want(1, "shm")
	near.darter("send", from, receiver).want(0, "sent 0 files, 1 folder")
	recv.want(0)
}
