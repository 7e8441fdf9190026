package sys

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestPacketFileAndWaker(t *testing.T) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	in, out := NewPacketFile(fds[0]), NewPacketFile(fds[1])
	defer in.Close()
	defer out.Close()
	w, err := NewWaker()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	wantQuiet := func(f *PacketFile) {
		t.Helper()
		for range 100 { // a signal may end a nap too
			if w.Nap(f, time.Microsecond) {
				return
			}
		}
		t.Fatal("no nap lasts")
	}

	wantQuiet(in)
	w.Wake()
	w.Wait(nil)
	wantQuiet(in)
	if err := out.Write([][]byte{[]byte("one "), nil, []byte("packet")}); err != nil {
		t.Fatal(err)
	}
	w.Wait(in)
	wantQuiet(nil)
	for _, want := range []string{"one packet", ""} {
		b := make([]byte, 16)
		if n, err := in.Read(b); string(b[:n]) != want || err != nil {
			t.Errorf("read %q, %v; want %q", b[:n], err, want)
		}
	}
}
