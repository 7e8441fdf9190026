//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/darter-rdma/darter/dat"
	"golang.org/x/sys/unix"
)

const socketKind C.DAT_HANDLE_TYPE = C.DAT_IW_HANDLE_TYPE_SSP

// onDuplicate calls take with a duplicate of the program's socket, and closes that unless take succeeds.
func onDuplicate(socket C.int, take func(*net.TCPConn) error) (err error) {
	// The duplicate shares the flags, and a program that falls back on TCP expects them as they were.
	if flags, unknown := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0); unknown == nil {
		defer func() {
			if err != nil {
				_, _ = unix.FcntlInt(uintptr(socket), unix.F_SETFL, flags) // it has just had them
			}
		}()
	}
	conn, err := duplicate(int(socket))
	if err != nil {
		reason := fmt.Sprintf("descriptor %d is no connected TCP socket: %v", socket, err)
		return &dat.Error{Code: dat.ErrInvalidParameter, Subtype: dat.SubArg2, Reason: reason}
	}
	if err = take(conn); err != nil {
		_ = conn.Close() // the first failure is the one to report
	}
	return err
}

func duplicate(socket int) (*net.TCPConn, error) {
	if _, err := unix.Getpeername(socket); err != nil {
		return nil, err
	}
	// A file would close the program's own descriptor.
	fd, err := unix.FcntlInt(uintptr(socket), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close() //nolint:errcheck // nothing is written through it
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return nil, errors.Join(errors.New("it is of another protocol"), conn.Close())
	}
	return tcp, nil
}

//export udapl_ssp_create
func udapl_ssp_create(h C.DAT_HANDLE, socket C.int, ep, evd C.DAT_HANDLE, address C.DAT_PVOID, size C.DAT_COUNT, out *C.DAT_HANDLE) C.DAT_RETURN {
	a, e := find[*adapter](h), find[*endpoint](ep)
	final, s := bytesAt(size, address, 4) // so a bad address is the fifth argument, as it is here
	switch {
	case a == nil:
		return badHandle(dat.SubHandleIA)
	case e == nil:
		return badHandle(dat.SubHandleEP)
	case s == badArgument(4):
		return badArgument(6)
	case s != success:
		return s
	}
	return a.listen(&servicePoint{socket: socket}, socketKind, evd, out, 7, func(evd *dat.EVD) (sp *dat.ServicePoint, err error) {
		err = onDuplicate(socket, func(conn *net.TCPConn) (err error) {
			sp, err = a.ia.NewSSP(evd, conn, e.ep, final)
			return err
		})
		return sp, err
	})
}

//export udapl_ssp_query
func udapl_ssp_query(h C.DAT_HANDLE, out *C.DAT_IW_SSP_PARAM) C.DAT_RETURN {
	p, attrs, s := findServicePoint(h, socketKind)
	if s != success {
		return s
	}
	param := C.DAT_IW_SSP_PARAM{ia_handle: p.owner.public(), socket_id: p.socket, evd_handle: handleOf(attrs.EVD), ep_handle: handleOf(attrs.EP)}
	if !attrs.Listening {
		param.ssp_state = C.DAT_IW_SSP_STATE_NON_OPERATIONAL
	}
	return answer(out, param, 3)
}

//export udapl_ssp_free
func udapl_ssp_free(h C.DAT_HANDLE) C.DAT_RETURN { return freeServicePoint(h, socketKind) }

//export udapl_socket_connect
func udapl_socket_connect(h C.DAT_HANDLE, socket C.int, timeout C.DAT_TIMEOUT, size C.DAT_COUNT, private C.DAT_PVOID) C.DAT_RETURN {
	e := find[*endpoint](h)
	if e == nil {
		return badHandle(dat.SubHandleEP)
	}
	options, s := e.connectOptions(timeout, size, private, 3)
	if s != success {
		return s
	}
	return status(onDuplicate(socket, func(conn *net.TCPConn) error { return e.ep.ConnectSocket(conn, options) }))
}
