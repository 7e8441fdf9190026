package pmitest

import (
	"net"
	"os"
	"syscall"

	"github.com/darter-rdma/darter/internal/rig"
)

// Socket returns a rank's PMI_FD, which is closed when the test ends.
func (s *Server) Socket() *os.File {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	rig.Check(s.t, err)
	ours, theirs := os.NewFile(uintptr(pair[0]), "launcher"), os.NewFile(uintptr(pair[1]), "rank")
	conn, err := net.FileConn(ours)
	rig.Check(s.t, err, ours.Close())
	rig.CloseAtEnd(s.t, theirs)
	s.start(conn)
	return theirs
}
