package sys_test

import (
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
)

// These tests meet kernels that are older, larger or stricter than most.

func allocate(size int) error {
	memory, err := sys.NewSharedMemory("test", size)
	if err != nil {
		return err
	}
	return memory.Close()
}

func wantCure(t *testing.T, err, cause error, cure string) {
	t.Helper()
	if !errors.Is(err, cause) || !strings.Contains(err.Error(), cure) {
		t.Errorf("the error is %v, want %v and %q", err, cause, cure)
	}
}

func TestKernelsThatDifferOnExecutableMemory(t *testing.T) {
	for flag, refusal := range map[uint64]syscall.Errno{0: unix.EACCES, unix.MFD_NOEXEC_SEAL: unix.EINVAL} {
		rig.Check(t, rig.WithFailingCalls(t, []uint32{unix.SYS_MEMFD_CREATE}, func(call rig.Call) syscall.Errno {
			if call.Args[1]&unix.MFD_NOEXEC_SEAL == flag {
				return refusal
			}
			return 0
		}, func() error { return allocate(1) }))
	}
}

func TestSharedMemoryUnderALimitOnFiles(t *testing.T) {
	rig.Alone(t, func() {
		const limit = 64 << 20
		rig.Check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: limit, Max: limit}), allocate(limit))
		wantCure(t, allocate(limit+1), unix.EFBIG, "ulimit -f")
	})
}

func TestKernelWithThousandsOfCores(t *testing.T) {
	const cores = 2048
	rig.RefuseCallsBelow(t, unix.SYS_SCHED_GETAFFINITY, 1, cores/8, unix.EINVAL)
	rig.Is(t, unix.SchedGetaffinity(0, new(unix.CPUSet)), unix.EINVAL)
	allowed, err := sys.AllowedCores()
	rig.Check(t, err)
	unpin, err := sys.PinThread(allowed[0])
	rig.Check(t, err)
	rig.Check(t, unpin())
}

func TestAnotherUserForTheUnmapped(t *testing.T) {
	const setting = "/proc/sys/kernel/overflowuid"
	confined := rig.Declare(t, "confined", func(*rig.Pipe) {
		own := t.TempDir() + "/overflowuid"
		rig.Check(t, os.WriteFile(own, []byte("0\n"), 0o644), unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
		rig.Check(t, unix.Mount(own, setting, "", unix.MS_BIND, ""))
		if user := sys.OwnUser(); user != -1 {
			t.Errorf("the user is %d, though all that aren't mapped look the same", user)
		}
	})
	rig.NeedNamespaces(t, "user namespaces that can mount", syscall.CLONE_NEWNS, exec.Command("mount", "-n", "--bind", setting, setting))
	confined.Start(rig.Unshared(syscall.CLONE_NEWNS)).Wait()
}

func TestProcessorsThatDifferOnCopying(t *testing.T) {
	const file = "/proc/cpuinfo"
	for flags, want := range map[string]bool{"erms": false, "erms fsrm md_clear": runtime.GOARCH == "amd64"} {
		t.Run(flags, func(t *testing.T) {
			confined := rig.Declare(t, "confined", func(*rig.Pipe) {
				own := t.TempDir() + "/cpuinfo"
				rig.Check(t, os.WriteFile(own, []byte("processor\t: 0\nflags\t\t: fpu "+flags+"\n"), 0o644))
				rig.Check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""), unix.Mount(own, file, "", unix.MS_BIND, ""))
				if got := sys.KernelStoresInOrder(); got != want {
					t.Errorf("the kernel is thought to store in order: %t", got)
				}
			})
			rig.NeedNamespaces(t, "user namespaces that can mount", syscall.CLONE_NEWNS, exec.Command("mount", "-n", "--bind", file, file))
			confined.Start(rig.Unshared(syscall.CLONE_NEWNS)).Wait()
		})
	}
}

func TestKernelThatCountsHeadersInATrain(t *testing.T) {
	const headers, shortest, limit = 40 + 8, 16, 64
	var socket *sys.UDPSocket
	var err error
	rig.AsOldKernel(t, func() { socket, err = sys.OpenUDP(netip.MustParseAddrPort("127.0.0.1:0"), 0) })
	rig.Check(t, err)
	defer socket.Close()
	if n := socket.MaxSegments(); headers+n*shortest > limit*shortest {
		t.Errorf("such a kernel refuses a train of %d", n)
	}
}

func TestTooManyDescriptorsOnTheirWay(t *testing.T) {
	conn, peer := localPair(t)
	// The count is the user's, so really reaching it would fail other tests.
	wantCure(t, rig.WithFailingCalls(t, []uint32{unix.SYS_SENDMSG}, func(rig.Call) syscall.Errno { return unix.ETOOMANYREFS }, func() error {
		return sys.WriteMessage(conn, []byte{0}, peer)
	}), unix.ETOOMANYREFS, "ulimit -n")
}
