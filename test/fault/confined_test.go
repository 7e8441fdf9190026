//go:build linux

package fault

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/provider/shm"
)

func TestLittleLockedMemory(t *testing.T) {
	each(t, providers, func(t *testing.T, tr transport) {
		role := declareServer(t, tr, "server", hugeMessage)
		alone(t, func() {
			rig.Check(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: 64 << 10}))
			visit(t, tr.host(t), role.Start()).exercise()
		})
	})
}

// In a user namespace, the limit on locked memory binds root too.
func TestTinyDevShm(t *testing.T) {
	each(t, providers, func(t *testing.T, tr transport) {
		role := declareServer(t, tr, "server", hugeMessage)
		shrink := func() {
			rig.Check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
			rig.Check(t, unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=4k"))
		}
		confined := rig.Declare(t, "confined", func(*rig.Pipe) {
			shrink()
			rig.Check(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: 64 << 10}))
			visit(t, tr.host(t), role.Start()).exercise()
		})
		needNamespaces(t, "user namespaces that can mount", syscall.CLONE_NEWNS,
			exec.Command("mount", "-n", "-t", "tmpfs", "tmpfs", "/dev/shm"))
		confined.Start(unshared(syscall.CLONE_NEWNS))
	})
}

// forbidProcessReads has the kernel answer process_vm_readv with an action, in this
// process and its children, as a container's filter does.
func forbidProcessReads(t *testing.T, action uint32) {
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	rig.Check(t, err)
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
	rig.Check(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(sys.Address(page))); thread != 0 {
		t.Fatalf("seccomp: %d, %v", thread, errno)
	}
}

func needSeccomp(t *testing.T) {
	// A kernel that has filters gets as far as the missing program.
	if err := unix.Prctl(unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, 0, 0, 0); !errors.Is(err, unix.EFAULT) {
		lacking(t, "seccomp filters", err)
	}
}

func TestProcessReadsRefused(t *testing.T) {
	each(t, []string{"client", "server", "both"}, func(t *testing.T, who string) {
		needSeccomp(t)
		confine := func(end string) {
			if who == end || who == "both" {
				forbidProcessReads(t, unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM))
				rig.Is(t, (&sys.Process{PID: os.Getpid()}).Read(0, nil, nil), unix.EPERM)
			}
		}
		role := rig.Declare(t, "server", func(parent *rig.Pipe) {
			confine("server")
			serve(overShm.host(t), parent, loopback, offerSize)
			parent.Linger()
		})
		alone(t, func() {
			peer := role.Start()
			confine("client")
			visit(t, overShm.host(t), peer).exercise()
		})
	})
}

// The option at one end is enough to keep both from making the call.
func TestProcessReadsFatal(t *testing.T) {
	t.Parallel()
	needSeccomp(t)
	role := declareServer(t, overShm, "server", offerSize)
	alone(t, func() {
		forbidProcessReads(t, unix.SECCOMP_RET_KILL_PROCESS)
		visit(t, sharedMemory("careful", shm.Options{DisableProcessReads: true}).host(t), role.Start()).exercise()
	})
}

func TestDifferentPIDNamespaces(t *testing.T) {
	each(t, providers, func(t *testing.T, tr transport) {
		role := declareServer(t, tr, "server", offerSize)
		sibling := rig.Declare(t, "sibling", func(parent *rig.Pipe) {
			c := client{t: t, host: tr.host(t), offer: rig.Hear[offer](parent)}
			c.End = c.host.NewEnd().Connect(c.Address)
			c.exercise()
		})
		needNamespaces(t, "user and PID namespaces", syscall.CLONE_NEWPID, exec.Command("/proc/self/exe", "-test.run=^$"))

		// A parent sees its child's process, but not the other way round.
		visit(t, tr.host(t), role.Start(unshared(syscall.CLONE_NEWPID))).exercise()

		// Siblings see nothing of each other, and each is process 1.
		server, caller := role.Start(unshared(syscall.CLONE_NEWPID)), sibling.Start(unshared(syscall.CLONE_NEWPID))
		rig.Tell(caller.Pipe, rig.Hear[offer](server.Pipe))
		caller.Wait()
	})
}

func TestDifferentUsers(t *testing.T) {
	each(t, providers, func(t *testing.T, tr transport) {
		role := declareServer(t, tr, "server", offerSize)
		const other = 65533
		asOther := func(cmd *exec.Cmd) {
			cmd.Dir, cmd.SysProcAttr.Credential = "/", &syscall.Credential{Uid: other, Gid: other}
		}
		probe := exec.Command("/proc/self/exe", "-test.run=^$")
		probe.SysProcAttr = new(syscall.SysProcAttr)
		if asOther(probe); probe.Run() != nil {
			t.Skip("this test lacks root's right to become another user")
		}
		peer := role.Start(asOther)
		visit(t, tr.host(t), peer).exercise()
		if n := mappedRegions(t, peer.PID()); n != 1 {
			t.Errorf("another user's process has %d allocations mapped, but owns one", n)
		}
	})
}
