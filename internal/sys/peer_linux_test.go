package sys_test

import (
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
)

// Such a descriptor is open too briefly for a test with a real child to catch it.
func TestReceivedDescriptorIsNotInherited(t *testing.T) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	rig.Check(t, err)
	defer sys.CloseFD(pair[1])
	file := os.NewFile(uintptr(pair[0]), "socket")
	conn, err := net.FileConn(file)
	rig.Check(t, err, file.Close(), unix.Sendmsg(pair[1], []byte{0}, unix.UnixRights(pair[1]), nil, 0))
	rig.CloseAtEnd(t, conn)

	_, fd, err := sys.ReadMessage(conn.(*net.UnixConn), make([]byte, 1))
	rig.Check(t, err)
	defer sys.CloseFD(fd)
	if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC == 0 {
		t.Errorf("its flags are %#x, with the error %v", flags, err)
	}
}
