package sys

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// LocalPeer identifies the process at the other end of conn. Its pid is zero if
// it is outside this PID namespace.
func LocalPeer(conn *net.UnixConn) (pid int, sameUser bool, err error) {
	var cred *unix.Ucred
	err = control(conn, func(fd int) (err error) {
		cred, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return callError("getsockopt", err)
	})
	if err != nil {
		return 0, false, err
	}
	return int(cred.Pid), distinctUser(cred.Uid) == int64(os.Geteuid()), nil
}

// overflowUID returns the one that stands for every user that this user namespace doesn't map.
var overflowUID = sync.OnceValue(func() uint32 {
	const usual = 65534
	text, _ := os.ReadFile("/proc/sys/kernel/overflowuid") // it is missing without /proc
	if uid, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 32); err == nil {
		return uint32(uid)
	}
	return usual
})

func allUsersMapped() bool {
	mapping, err := os.ReadFile("/proc/self/uid_map")
	return err == nil && slices.Equal(strings.Fields(string(mapping)), []string{"0", "0", "4294967295"})
}

func distinctUser(uid uint32) int64 {
	if uid == overflowUID() && !allUsersMapped() {
		return -1
	}
	return int64(uid)
}

// OwnUser returns what LocalUser says of this process, in its user namespace.
func OwnUser() int64 { return distinctUser(uint32(os.Geteuid())) }

// UserNamespace returns a number that no other user namespace has at present, or 0 without /proc.
func UserNamespace() uint32 {
	var stat unix.Stat_t
	if unix.Stat("/proc/self/ns/user", &stat) != nil {
		return 0
	}
	return uint32(stat.Ino)
}

// WriteMessage sends one message on conn, with a descriptor unless fd is negative.
func WriteMessage(conn *net.UnixConn, b []byte, fd int) error {
	var rights []byte
	if fd >= 0 {
		rights = unix.UnixRights(fd)
	}
	_, _, err := conn.WriteMsgUnix(b, rights, nil)
	if errors.Is(err, unix.ETOOMANYREFS) {
		return fmt.Errorf("this user's processes have sent more descriptors than they may have open, and the receivers haven't taken them: "+
			"%w; raise the limit with ulimit -n", unix.ETOOMANYREFS)
	}
	return err
}

// ReadMessage waits for one message on conn. The caller owns the descriptor that
// came with it; fd is -1 if none did.
func ReadMessage(conn *net.UnixConn, b []byte) (n, fd int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, -1, err
	}
	if waitErr := raw.Read(func(socket uintptr) bool {
		n, fd, err = (&Socket{fd: int(socket)}).Receive(b)
		return n > 0 || err != nil
	}); waitErr != nil {
		return 0, -1, waitErr
	}
	if err != nil {
		CloseFD(fd)
		return 0, -1, err
	}
	return n, fd, nil
}
