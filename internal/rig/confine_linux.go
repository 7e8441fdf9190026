package rig

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/sys"
)

// ForbidProcessReads has the kernel answer process_vm_readv with an action, in this
// process and its children, as a container's filter does.
func ForbidProcessReads(t *testing.T, action uint32) {
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	Check(t, err)
	filter := sys.View[[4]unix.SockFilter](page[64:])
	*filter = [...]unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PROCESS_VM_READV, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: action},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	*sys.View[unix.SockFprog](page) = unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	Check(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(sys.Address(page))); thread != 0 {
		t.Fatalf("seccomp: %d, %v", thread, errno)
	}
}

// NeedSeccomp checks that [ForbidProcessReads] can work.
func NeedSeccomp(t *testing.T) {
	// A kernel that has filters gets as far as the missing program.
	if err := unix.Prctl(unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, 0, 0, 0); !errors.Is(err, unix.EFAULT) {
		Lacking(t, "seccomp filters", err)
	}
}

// KeepToOneCore confines this process, and its later children, to one core.
func KeepToOneCore(t *testing.T) {
	allowed, err := sys.AllowedCores()
	Check(t, err)
	for range 2 { // again for threads that were started meanwhile
		threads, err := os.ReadDir("/proc/self/task")
		Check(t, err)
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			_ = sys.Confine(id, allowed[0]) // the thread may have ended
		}
	}
}

// LimitLockedMemory gives this process, and its later children, the 64 KiB of a
// typical container.
func LimitLockedMemory(t *testing.T) {
	Check(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: 64 << 10}))
}

// WithLittleMemory runs the rest of a test with one page of /dev/shm and little
// locked memory. It does so in a user namespace, where that limit binds root too.
func WithLittleMemory(t *testing.T, test func()) {
	t.Helper()
	confined := Declare(t, "confined", func(*Pipe) {
		Check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
		Check(t, unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=4k"))
		LimitLockedMemory(t)
		test()
	})
	NeedNamespaces(t, "user namespaces that can mount", syscall.CLONE_NEWNS,
		exec.Command("mount", "-n", "-t", "tmpfs", "tmpfs", "/dev/shm"))
	confined.Start(Unshared(syscall.CLONE_NEWNS)).Wait()
}

// OtherUser returns an option that starts a process as another user. It skips the
// test, also under CI, unless this process may do that.
func OtherUser(t *testing.T) Option {
	t.Helper()
	const other = 65533
	option := func(cmd *exec.Cmd) {
		cmd.Dir, cmd.SysProcAttr.Credential = "/", &syscall.Credential{Uid: other, Gid: other}
	}
	probe := idleCommand()
	if option(probe); probe.Run() != nil {
		t.Skip("this test lacks root's right to become another user")
	}
	return option
}

// OwnPIDs returns an option that starts a process in a new PID namespace, once it
// has checked that this works.
func OwnPIDs(t *testing.T) Option {
	t.Helper()
	NeedNamespaces(t, "user and PID namespaces", syscall.CLONE_NEWPID, idleCommand())
	return Unshared(syscall.CLONE_NEWPID)
}

func idleCommand() *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", "-test.run=^$")
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), "GORACE=atexit_sleep_ms=0"), new(syscall.SysProcAttr)
	return cmd
}
