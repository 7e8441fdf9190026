package ibverbs

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"syscall"

	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// The kernel serves an adapter's files only to threads with the very credentials that opened them. After
// setuid and its like, each thread has its own.
const changedUser = "the kernel refuses a process that has changed its user or groups; start it as the user that it is to run as"

// explain adds to the errno of a failed call its likely cause, and the cure.
func (d *device) explain(action string, err error) error {
	limit, limited := sys.LockedMemoryLimit()
	switch {
	case d.fatal.Load():
		return fmt.Errorf("%s: %w", action, d.errFatal())
	// With a limit of zero the kernel denies permission.
	case limited && (errors.Is(err, syscall.ENOMEM) || limit == 0 && errors.Is(err, syscall.EPERM)):
		return fmt.Errorf("%w: %s on %s: the process may lock only %d KiB of memory; raise that with "+
			"ulimit -l unlimited, once root has allowed it in /etc/security/limits.conf, or with LimitMEMLOCK=infinity for a service", verbs.ErrLimit, action, d.name, limit>>10)
	case errors.Is(err, syscall.ENOMEM):
		return fmt.Errorf("%w: %s on %s: the adapter or the host is out of memory; ask for less", verbs.ErrLimit, action, d.name)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("%s on %s: %w: %s", action, d.name, err, changedUser)
	case errors.Is(err, syscall.EMFILE):
		return fmt.Errorf("%s on %s: %w; raise the limit with ulimit -n", action, d.name, err)
	case errors.Is(err, syscall.EINVAL):
		return fmt.Errorf("%w: %s: %s refuses the arguments; dmesg may say why", verbs.ErrInvalid, action, d.name)
	}
	return fmt.Errorf("%s on %s: %w", action, d.name, err)
}

// explainNode is for a failure to open a file in /dev/infiniband, whose errno the libraries may lose.
func explainNode(what, node, module string, err error) error {
	path := "/dev/infiniband/" + node
	if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EMFILE) {
		if file, cause := os.OpenFile(path, os.O_RDWR, 0); cause == nil {
			_ = file.Close()
		} else {
			err = errors.Unwrap(cause)
		}
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%s: open %s: %w; run chmod a+rw %[2]s as root, or give a container --device %[2]s", what, path, err)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s: open %s: %w; run modprobe %s as root, or give a container --device %[2]s", what, path, err, module)
	case errors.Is(err, syscall.EMFILE):
		return fmt.Errorf("%s: %w; raise the limit with ulimit -n", what, err)
	}
	return fmt.Errorf("%s: %w; dmesg may say why", what, err)
}

func (d *device) errFatal() *verbs.QPError {
	if d.disowned.Load() {
		return &verbs.QPError{Status: verbs.StatusLocalOperation, Reason: fmt.Sprintf("%s can't be used: %s", d.name, changedUser)}
	}
	return &verbs.QPError{
		Status: verbs.StatusLocalOperation,
		Reason: fmt.Sprintf("the adapter %s has failed or was removed; see dmesg, and open it again", d.name),
	}
}

// explainMove is explain for the change of a queue pair's state.
func (d *device) explainMove(attr ibv.QPAttr, mask uint32, err error) error {
	switch {
	case mask&ibv.AttrPath != 0 && unreachable(err):
		return d.errUnreachable(addrOf(attr.Path.GID), err)
	case mask&ibv.AttrQKey != 0 && errors.Is(err, syscall.EPERM):
		return fmt.Errorf("a QKey with the high bit needs CAP_NET_RAW: %w; choose a lower one", err)
	}
	return d.explain("change the state of a queue pair", err)
}

// unreachable reports whether the kernel found no route or no neighbour.
func unreachable(err error) bool {
	return errors.Is(err, syscall.ETIMEDOUT) || errors.Is(err, syscall.ENETUNREACH) ||
		errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENODATA)
}

func (d *device) errUnreachable(peer netip.Addr, cause error) error {
	if errors.Is(cause, syscall.EACCES) {
		return d.explain("find a route", cause)
	}
	if _, err := d.homePort(); err != nil {
		return err
	}
	if errors.Is(cause, syscall.ETIMEDOUT) {
		cause = verbs.ErrTimeout
	}
	return fmt.Errorf("%s finds no way to %v: %w; check with ip route get %[2]v that it is reached through the adapter", d.name, peer, cause)
}
