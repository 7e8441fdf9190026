package sys

// Await adds a socket.
func (s *Signs) Await(socket *Socket, interest Interest) {
	wanted := SignSocket{int32(socket.fd), int16(interest)} // poll has epoll's bits
	switch n := len(s.Sockets); {
	case n > 0 && s.Sockets[n-1] == wanted: // queue pairs may share one
	case n == MaxSignSockets, socket.secure != nil: // TLS may hold bytes that the socket doesn't show
		s.Busy = true
	default:
		s.Sockets = append(s.Sockets, wanted)
	}
}
