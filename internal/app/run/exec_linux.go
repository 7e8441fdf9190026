package run

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/sys"
)

// errSystem says why nothing can be run on this system.
var errSystem error

// Exec replaces this process with a program, which it looks for as a shell does. If Darter's libraries
// can't get into that program, it first calls warn with a line that says why. The program's children may still get them.
func Exec(args []string, warn func(string)) error {
	path, err := exec.LookPath(args[0])
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %q; check its name and PATH, or write ./ before one that is here", ErrNotFound, args[0])
	}
	if err == nil || errors.Is(err, exec.ErrDot) { // the user's own PATH says so
		if line := warning(path); line != "" {
			warn(line)
		}
		err = syscall.Exec(path, args, os.Environ())
	}
	cause := err.Error()
	switch {
	case errors.Is(err, syscall.EISDIR):
		cause = "it is a folder"
	case errors.Is(err, fs.ErrPermission):
		cause = "permission denied; see chmod +x"
	case errors.Is(err, syscall.ENOEXEC):
		cause = "it is for another processor, or a script that lacks its #! line"
	case errors.Is(err, fs.ErrNotExist):
		cause = "its interpreter or loader is missing; check its #! line, also for a carriage return"
	}
	return fmt.Errorf("%w: %q: %s", ErrCannotRun, args[0], cause)
}

// farDescriptor is beyond those that scripts redirect, and short of bash's own 255.
const farDescriptor = 200

// publish returns a path that has the content for as long as this process lives, whatever it becomes.
// It names the process, so it also serves children that don't inherit the descriptor.
func publish(content []byte) (path string, _ error) {
	self, err := os.Readlink("/proc/self") // the id as /proc knows it, whatever the namespace
	if err != nil {
		return "", err
	}
	fd, err := sys.NewMemoryFile("dat.conf")
	if err != nil {
		return "", err
	}
	file := os.NewFile(uintptr(fd), "dat.conf")
	if _, err = file.Write(content); err == nil {
		if fd, err = unix.FcntlInt(file.Fd(), unix.F_DUPFD, farDescriptor); err != nil { // under a low ulimit -n
			fd, err = unix.Dup(int(file.Fd()))
		}
	}
	return fmt.Sprintf("/proc/%s/fd/%d", self, fd), errors.Join(err, file.Close())
}
