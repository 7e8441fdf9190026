package sys

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// SharedMemory is anonymous memory that other processes can map. It has no name
// in any file system, so it vanishes with its last user. Its owner closes it
// once, after the last access; the other methods are safe for concurrent use.
type SharedMemory struct {
	bytes []byte
	fd    int
}

// NewSharedMemory returns size zeroed bytes, sealed against resizing. The label
// shows in /proc/PID/maps.
func NewSharedMemory(label string, size int) (*SharedMemory, error) {
	if err := checkFitsInMemory(size); err != nil {
		return nil, err
	}
	fd, err := NewMemoryFile(label)
	if err != nil {
		return nil, err
	}
	m := &SharedMemory{fd: fd}
	if err = callError("ftruncate", unix.Ftruncate(fd, int64(size))); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
		err = callError("seal", err)
	}
	if err == nil {
		m.bytes, err = mapShared(fd, size)
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return m, nil
}

// NewMemoryFile returns the descriptor of an empty file in memory, which takes seals. The caller must close it.
func NewMemoryFile(label string) (fd int, err error) {
	// Linux 6.3 to 6.5 can be set to refuse one that could be executed, and those before don't know the flag.
	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	if fd, err = unix.MemfdCreate(label, flags|unix.MFD_NOEXEC_SEAL); errors.Is(err, unix.EINVAL) {
		fd, err = unix.MemfdCreate(label, flags)
	}
	return fd, callError("memfd_create", err)
}

// checkFitsInMemory refuses what the kernel would kill the process for, at once or when it is used.
func checkFitsInMemory(size int) error {
	// The kernel counts the memory as a file, and would send SIGXFSZ, which ends a C program.
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_FSIZE, &limit) == nil && uint64(size) > limit.Cur {
		return fmt.Errorf("%d bytes of shared memory count as a file, which may have only %d: %w; raise that with ulimit -f", size, limit.Cur, unix.EFBIG)
	}
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		//nolint:unconvert // the fields are narrower on 32-bit systems
		if total := (uint64(info.Totalram) + uint64(info.Totalswap)) * uint64(info.Unit); uint64(size) > total {
			return fmt.Errorf("%d bytes are more than this host's memory and swap, %d: %w", size, total, unix.ENOMEM)
		}
	}
	return nil
}

// MapSharedMemory maps all of a peer's memory, of at most limit bytes, and closes
// fd. It refuses anything that the peer could make fault later.
func MapSharedMemory(fd, limit int) (*SharedMemory, error) {
	defer CloseFD(fd)
	var fs unix.Statfs_t
	var stat unix.Stat_t
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 || unix.Fstatfs(fd, &fs) != nil || fs.Type != unix.TMPFS_MAGIC {
		return nil, errors.New("the peer's descriptor isn't sealed shared memory")
	}
	if err := unix.Fstat(fd, &stat); err != nil {
		return nil, callError("fstat", err)
	}
	if stat.Size > int64(limit) {
		return nil, fmt.Errorf("the peer's shared memory has %d bytes, more than %d", stat.Size, limit)
	}
	bytes, err := mapShared(fd, int(stat.Size))
	if err != nil {
		return nil, err
	}
	return &SharedMemory{bytes: bytes, fd: -1}, nil
}

func mapShared(fd, size int) ([]byte, error) {
	bytes, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, callError("mmap", err)
	}
	// Both are only advice. The second keeps a forked child from holding the memory.
	_ = unix.Madvise(bytes, unix.MADV_HUGEPAGE)
	_ = unix.Madvise(bytes, unix.MADV_DONTFORK)
	return bytes, nil
}

// Bytes returns the memory, which is valid until Close.
func (m *SharedMemory) Bytes() []byte { return m.bytes }

// FD returns the descriptor to pass to a peer. It remains m's.
func (m *SharedMemory) FD() int { return m.fd }

// CloseFD gives up the descriptor, and keeps the mapping.
func (m *SharedMemory) CloseFD() {
	CloseFD(m.fd)
	m.fd = -1
}

// Close unmaps the memory.
func (m *SharedMemory) Close() error {
	m.CloseFD()
	return callError("munmap", unix.Munmap(m.bytes))
}
