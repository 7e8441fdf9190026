package sys_test

import (
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
)

// localPair returns the two ends of a Unix socket, which last as long as the test.
func localPair(t *testing.T) (_ *net.UnixConn, peer int) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	rig.Check(t, err)
	t.Cleanup(func() { sys.CloseFD(pair[1]) })
	file := os.NewFile(uintptr(pair[0]), "socket")
	conn, err := net.FileConn(file)
	rig.Check(t, err, file.Close())
	rig.CloseAtEnd(t, conn)
	return conn.(*net.UnixConn), pair[1]
}

// Such a descriptor is open too briefly for a test with a real child to catch it.
func TestReceivedDescriptorIsNotInherited(t *testing.T) {
	conn, peer := localPair(t)
	rig.Check(t, unix.Sendmsg(peer, []byte{0}, unix.UnixRights(peer), nil, 0))

	_, fd, err := sys.ReadMessage(conn, make([]byte, 1))
	rig.Check(t, err)
	defer sys.CloseFD(fd)
	if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC == 0 {
		t.Errorf("its flags are %#x, with the error %v", flags, err)
	}
}
