package filecopy

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
)

// copyWithFailingCalls copies a few files, so that one thread does all the work but the syncs.
func copyWithFailingCalls(t *testing.T, open opener, numbers []uint32, judge func(rig.Call) syscall.Errno) {
	t.Helper()
	from, to := plant(t, "folder/file=content", "link->folder"), t.TempDir()
	d, contents := open(t, to, false), new(tape)
	rig.Check(t, rig.WithFailingCalls(t, numbers, judge, func() error {
		source, err := Scan(t.Context(), []string{from}, nil)
		if err == nil {
			err = source.sendContents(t.Context(), contents, ignore)
		}
		if err == nil {
			_, err = d.store(t.Context(), &source.manifest, contents, ignore)
		}
		return err
	}))
	wantSame(t, from, to+"/"+filepath.Base(from))
}

func TestCallsThatSignalsInterrupt(t *testing.T) {
	withEachDraft(t, func(t *testing.T, open opener) {
		shown := make(map[int32]int)
		numbers := []uint32{unix.SYS_LINKAT, unix.SYS_RENAMEAT2, unix.SYS_UTIMENSAT, unix.SYS_FACCESSAT2}
		copyWithFailingCalls(t, open, numbers, func(call rig.Call) syscall.Errno {
			if shown[call.Number]++; shown[call.Number]%2 == 1 {
				return unix.EINTR
			}
			return 0
		})
	})
}

func TestKernelWithoutUnnamedFiles(t *testing.T) {
	copyWithFailingCalls(t, destination, []uint32{unix.SYS_OPENAT}, func(call rig.Call) syscall.Errno {
		if call.Args[2]&unix.O_TMPFILE == unix.O_TMPFILE {
			return unix.EISDIR
		}
		return 0
	})
}

func TestOldKernelSyncsEachFile(t *testing.T) {
	base := destination(t, t.TempDir(), false).base
	rig.AsOldKernel(t, func() {
		if canSyncFileSystem(base.file) {
			t.Error("syncfs is trusted on Linux 2.6, where it reports no errors")
		}
	})
}

func TestOverlaySyncsEachFile(t *testing.T) {
	const script = `cd "$0" && mount -n -t tmpfs none . && cd "$0" && mkdir lower upper work merged &&
		mount -n -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none merged`
	confined := rig.Declare(t, "confined", func(*rig.Pipe) {
		top := t.TempDir()
		rig.Check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""), exec.Command("sh", "-c", script, top).Run())
		defer func() { rig.Check(t, unix.Unmount(top, unix.MNT_DETACH)) }()
		if canSyncFileSystem(destination(t, top+"/merged", false).base.file) {
			t.Error("syncfs is trusted on an overlay, where it misses failed writes")
		}
		if !canSyncFileSystem(destination(t, top, false).base.file) {
			t.Error("syncfs isn't trusted on the tmpfs beneath")
		}
	})
	rig.NeedNamespaces(t, "user namespaces that can mount an overlay", syscall.CLONE_NEWNS, exec.Command("sh", "-c", script, t.TempDir()))
	confined.Start(rig.Unshared(syscall.CLONE_NEWNS)).Wait()
}

func TestFailureThatOnlyFsyncReports(t *testing.T) {
	base := destination(t, t.TempDir(), false).base
	rig.Is(t, rig.WithFailingCalls(t, []uint32{unix.SYS_FSYNC}, func(rig.Call) syscall.Errno { return unix.EIO }, func() error {
		return syncFileSystem(base.file)
	}), unix.EIO)
}

func TestSenderWaitsForALease(t *testing.T) {
	from := plant(t, "shared=content")
	source := scanAll(t, from)
	holder, err := os.OpenFile(from+"/shared", os.O_RDWR, 0)
	rig.Check(t, err)
	rig.CloseAtEnd(t, holder)
	// A child that another test forks meanwhile has the file open for a moment.
	rig.Eventually(t, "the lease is granted", func() bool {
		_, err = unix.FcntlInt(holder.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
		return !errors.Is(err, unix.EAGAIN)
	})
	if err != nil {
		rig.Lacking(t, "leases on files", err)
	}

	impatient, cancel := context.WithTimeout(t.Context(), 3*leaseCheck)
	defer cancel()
	rig.Is(t, source.sendContents(impatient, new(tape), ignore), context.DeadlineExceeded)

	sent := make(chan error, 1)
	go func() { sent <- source.sendContents(t.Context(), new(tape), ignore) }()
	time.Sleep(2 * leaseCheck)
	_, err = unix.FcntlInt(holder.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	rig.Check(t, err, <-sent)
}
