package sys

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func newMemory(t *testing.T, size int) *SharedMemory {
	t.Helper()
	memory, err := NewSharedMemory("test", size)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := memory.Close(); err != nil {
			t.Error(err)
		}
	})
	return memory
}

func TestSharedMemory(t *testing.T) {
	const size = 5000
	memory := newMemory(t, size)
	if unix.Ftruncate(memory.FD(), size-1) == nil || unix.Ftruncate(memory.FD(), size+1) == nil {
		t.Error("the memory can be resized")
	}
	mapAgain := func(limit int) (*SharedMemory, error) {
		fd, err := unix.FcntlInt(uintptr(memory.FD()), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			t.Fatal(err)
		}
		return MapSharedMemory(fd, limit)
	}
	if _, err := mapAgain(size - 1); err == nil {
		t.Error("memory beyond the limit was mapped")
	}
	second, err := mapAgain(size)
	if err != nil {
		t.Fatal(err)
	}
	if memory.Bytes()[size-1] = 1; !bytes.Equal(second.Bytes(), memory.Bytes()) {
		t.Error("the mappings differ")
	}
	if err := second.Close(); err != nil {
		t.Error(err)
	}
}

func TestProcessRead(t *testing.T) {
	memory := newMemory(t, 4096).Bytes()
	copy(memory, "a nonce.the payload")
	self := Process{PID: os.Getpid(), Nonce: binary.NativeEndian.Uint64(memory), NonceAddr: Address(memory)}
	dst, tail := make([]byte, 4), make([]byte, 7)
	err := self.Read(Address(memory[8:]), dst, tail)
	if (errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS)) && os.Getenv("CI") != "true" {
		t.Skipf("this host lacks process_vm_readv: %v", err)
	}
	if err != nil || string(dst) != "the " || string(tail) != "payload" {
		t.Errorf("read %q and %q: %v", dst, tail, err)
	}
	if err := self.Read(0, dst, nil); !errors.Is(err, unix.EFAULT) {
		t.Errorf("reading unmapped memory gave %v", err)
	}
	self.Nonce++
	if err := self.Read(Address(memory), dst, nil); !PeerGone(err) {
		t.Errorf("reading a process with another nonce gave %v", err)
	}
}
