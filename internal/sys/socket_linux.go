package sys

import "golang.org/x/sys/unix"

// Send writes one message to a Unix socket, with a descriptor unless fd is
// negative. It returns unix.EAGAIN if there is no room.
func (s *Socket) Send(b []byte, fd int) error {
	if fd < 0 {
		return unix.Send(s.fd, b, unix.MSG_NOSIGNAL)
	}
	return unix.Sendmsg(s.fd, b, unix.UnixRights(fd), nil, unix.MSG_NOSIGNAL)
}

func unacknowledged(fd int) int {
	n, _ := unix.IoctlGetInt(fd, unix.SIOCOUTQ) // it can't fail on a connected socket
	return n
}

// Retransmitting reports whether TCP is repeating a segment in vain, and the
// size of its segments.
func (s *Socket) Retransmitting() (segmentSize int, stuck bool) {
	info, err := unix.GetsockoptTCPInfo(s.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0, false
	}
	return int(info.Snd_mss), info.Unacked > 0 && info.Retransmits > 0
}
