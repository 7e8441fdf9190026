package sys

import (
	"net"
	"os"
	"slices"
	"strings"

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
	return int(cred.Pid), int(cred.Uid) == os.Geteuid() && (cred.Uid != overflowUID || allUsersMapped()), nil
}

// overflowUID stands for every user that this user namespace doesn't map.
const overflowUID = 65534

func allUsersMapped() bool {
	mapping, err := os.ReadFile("/proc/self/uid_map")
	return err == nil && slices.Equal(strings.Fields(string(mapping)), []string{"0", "0", "4294967295"})
}

func distinctUser(uid uint32) int64 {
	if uid == overflowUID && !allUsersMapped() {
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
