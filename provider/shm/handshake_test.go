//go:build linux

package shm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

func helloOf(kind helloKind, privateData []byte) []byte {
	return (&hello{helloFields{Kind: kind, MaxReads: 1, MaxPeerReads: 2}, privateData}).encode()
}

func ofNextVersion(hello []byte) []byte {
	hello[len(magic)]++
	return hello
}

func FuzzHello(f *testing.F) {
	f.Add(helloOf(helloRequest, nil))
	f.Add(helloOf(helloAccept, make([]byte, soft.MaxPrivateData)))
	f.Add(helloOf(helloReject, make([]byte, soft.MaxPrivateData+1)))
	f.Add(helloOf(helloReject+1, nil))
	f.Add(helloOf(helloRequest, nil)[:20])
	f.Add(ofNextVersion(helloOf(helloRequest, nil)))
	f.Add([]byte(magic))
	f.Fuzz(func(t *testing.T, b []byte) {
		switch h, err := parseHello(b); {
		case err != nil:
			if !errors.Is(err, errNotHello) && !errors.Is(err, errVersion) {
				t.Fatalf("an unexpected error: %v", err)
			}
		case h.Kind < helloRequest || h.Kind > helloReject || len(h.privateData) > soft.MaxPrivateData:
			t.Fatalf("accepted %+v", h)
		case !bytes.Equal(h.encode(), b):
			t.Fatalf("%x comes back as %x", b, h.encode())
		}
	})
}

// connectToImpostor returns the result of connecting to a listener that gives a
// fixed answer, with a descriptor unless fd is negative.
func connectToImpostor(t *testing.T, answer []byte, fd int) error {
	ln, address, err := listen(netip.MustParseAddr("127.0.0.1"), 0, portName)
	rig.Check(t, err)
	answered := make(chan error, 1)
	go func() {
		conn, err := ln.Accept()
		if err == nil {
			_, _, err = readHello(conn.(*net.UnixConn))
			err = errors.Join(err, sys.WriteMessage(conn.(*net.UnixConn), answer, fd), conn.Close())
		}
		answered <- err
	}()
	_, err = newHost(t, Options{}).NewEnd().QP.Connect(rig.Context(t), address.String(), verbs.ConnOptions{})
	rig.Check(t, ln.Close(), <-answered)
	return err
}

func memfd(t *testing.T, size, seals int) int {
	fd, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	rig.Check(t, err)
	t.Cleanup(func() { sys.CloseFD(fd) })
	rig.Check(t, unix.Ftruncate(fd, int64(size)))
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	rig.Check(t, err)
	return fd
}

func TestChannelMemoryIsChecked(t *testing.T) {
	const sealed = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW
	size := sys.SizeOf[shared]()
	file, err := unix.Open(filepath.Join(t.TempDir(), "file"), unix.O_CREAT|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	rig.Check(t, err, unix.Ftruncate(file, int64(size)))
	defer sys.CloseFD(file)

	rig.Check(t, connectToImpostor(t, helloOf(helloAccept, nil), memfd(t, size, sealed)))
	for name, test := range map[string]struct {
		fd   int
		want string
	}{
		"unsealed":   {memfd(t, size, 0), "sealed"},
		"shrinkable": {memfd(t, size, unix.F_SEAL_GROW), "sealed"},
		"file":       {file, "sealed"},
		"read-only":  {memfd(t, size, sealed|unix.F_SEAL_WRITE), "mmap"},
		"empty":      {memfd(t, 0, sealed), "mmap"},
		"short":      {memfd(t, size-1, sealed), "bytes, not"},
		"long":       {memfd(t, size+1, sealed), "more than"},
		"missing":    {-1, "didn't arrive"},
	} {
		if err := connectToImpostor(t, helloOf(helloAccept, nil), test.fd); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: the error is %v, want one with %q", name, err, test.want)
		}
	}
}

// A segment that its owner could shrink would kill the peer with SIGBUS.
func TestOnlySealedSegmentsAreMapped(t *testing.T) {
	owner, peer := join(newHost(t, Options{}), newHost(t, Options{}))
	for place, seals := range []int{0, unix.F_SEAL_SHRINK} {
		id := uint64(segmentCount + place)
		owner.paused(func() {
			owner.conn.own.offered[place].Store(id)
			rig.Check(t, owner.conn.socket.Send(binary.LittleEndian.AppendUint64(nil, id), memfd(t, 4096, seals)))
			owner.conn.raiseAttention()
		})
		owner.Do(rig.Probe, rig.Probe)
		if mapped := peer.conn.own.mapped[place].Load() == id; mapped != (seals != 0) {
			t.Errorf("with the seals %#x, mapped is %v", seals, mapped)
		}
	}
}

func TestListenerOfAnotherVersion(t *testing.T) {
	rig.Is(t, connectToImpostor(t, ofNextVersion(helloOf(helloReject, nil)), -1), errVersion)
}

func TestClientOfAnotherVersion(t *testing.T) {
	h := newHost(t, Options{})
	ln := h.ListenLocally()
	conn, err := dial(rig.Context(t), portName(ln.Addr().Port()))
	rig.Check(t, err)
	defer func() { rig.Check(t, conn.Close()) }()
	rig.Check(t, conn.SetDeadline(time.Now().Add(rig.Patience)), sys.WriteMessage(conn, ofNextVersion(helloOf(helloRequest, nil)), -1))

	// The answer is in the listener's version, which tells the client what that is.
	answer, _, err := readHello(conn)
	if rig.Check(t, err); answer.Kind != helloReject {
		t.Errorf("the answer is %+v", answer)
	}
	_, _, err = readHello(conn)
	rig.Is(t, err, io.EOF)
	h.NewEnd().Join(h.NewEnd(), ln)
}
