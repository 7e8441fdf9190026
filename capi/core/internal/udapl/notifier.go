//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"errors"
	"sync"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/dat"
	"golang.org/x/sys/unix"
)

type notifier struct {
	object
	cno    *dat.CNO
	agents agentCalls

	mu    sync.Mutex
	agent C.DAT_OS_WAIT_PROXY_AGENT
	bell  int           // an eventfd, or -1
	done  chan struct{} // if it was made with one
}

// optionalCNO returns the notification object of a handle that may be null, and whether it is either.
func optionalCNO(h C.DAT_HANDLE) (*dat.CNO, bool) {
	if n := find[*notifier](h); n != nil {
		return n.cno, true
	}
	return nil, h == 0
}

//export udapl_cno_create
func udapl_cno_create(h C.DAT_HANDLE, agent C.DAT_OS_WAIT_PROXY_AGENT, out *C.DAT_HANDLE) C.DAT_RETURN {
	a := find[*adapter](h)
	switch {
	case a == nil:
		return badHandle(dat.SubHandleIA)
	case !cmem.Writable(out):
		return badArgument(3)
	}
	cno, err := a.ia.NewCNO()
	if err != nil {
		return status(err)
	}
	n := &notifier{cno: cno, bell: -1}
	if s := a.publish(n, C.DAT_HANDLE_TYPE_CNO, cno, out); s != success {
		return s
	}
	return status(n.setAgent(agent))
}

//export udapl_cno_fd_create
func udapl_cno_fd_create(h C.DAT_HANDLE, fd *C.DAT_FD, out *C.DAT_HANDLE) C.DAT_RETURN {
	a := find[*adapter](h)
	switch {
	case a == nil:
		return badHandle(dat.SubHandleIA)
	case !cmem.Writable(fd):
		return badArgument(2)
	case !cmem.Writable(out):
		return badArgument(3)
	}
	bell, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return status(&dat.Error{Code: dat.ErrInsufficientResources, Subtype: dat.SubResourceMemory, Reason: "eventfd: " + err.Error()})
	}
	n := &notifier{bell: bell, done: make(chan struct{})}
	n.cno, err = a.ia.NewCNO()
	s := status(err)
	if s == success {
		s = a.publish(n, C.DAT_HANDLE_TYPE_CNO, n.cno, out)
	}
	if s != success {
		n.retired()
		return s
	}
	go n.ring()
	*fd = C.DAT_FD(bell)
	return success
}

// ring makes the descriptor readable at each notice.
func (n *notifier) ring() {
	for {
		select {
		case <-n.done:
			return
		case <-n.cno.Notified():
			n.useBell(unix.Write)
		}
	}
}

// useBell reads the descriptor or writes to it, if there is one. That fails only if it is silent, or ringing, already.
func (n *notifier) useBell(use func(int, []byte) (int, error)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.bell >= 0 {
		one := toContext(1)
		_, _ = use(n.bell, one[:])
	}
}

func (n *notifier) retired() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.agent = (C.DAT_OS_WAIT_PROXY_AGENT{}); n.bell >= 0 {
		_ = unix.Close(n.bell) // an eventfd has nothing to lose
		n.bell = -1
		close(n.done)
	}
}

//export udapl_cno_modify_agent
func udapl_cno_modify_agent(h C.DAT_HANDLE, agent C.DAT_OS_WAIT_PROXY_AGENT) C.DAT_RETURN {
	n := find[*notifier](h)
	if n == nil {
		return badHandle(dat.SubHandleCNO)
	}
	return status(n.setAgent(agent))
}

//export udapl_cno_query
func udapl_cno_query(h C.DAT_HANDLE, _ C.DAT_CNO_PARAM_MASK, out *C.DAT_CNO_PARAM) C.DAT_RETURN {
	n := find[*notifier](h)
	if n == nil {
		return badHandle(dat.SubHandleCNO)
	}
	param := C.DAT_CNO_PARAM{ia_handle: n.owner.public(), proxy_type: C.DAT_PROXY_TYPE_NONE}
	n.mu.Lock()
	defer n.mu.Unlock()
	switch attrs, err := n.cno.Query(); {
	case err != nil:
		return status(err)
	case n.bell >= 0:
		param.proxy_type, *cmem.Member[C.DAT_FD](&param.proxy) = C.DAT_PROXY_TYPE_FD, C.DAT_FD(n.bell)
	case attrs.HasAgent:
		param.proxy_type, *cmem.Member[C.DAT_OS_WAIT_PROXY_AGENT](&param.proxy) = C.DAT_PROXY_TYPE_AGENT, n.agent
	}
	return answer(out, param, 3)
}

//export udapl_cno_wait
func udapl_cno_wait(h C.DAT_HANDLE, timeout C.DAT_TIMEOUT, out *C.DAT_HANDLE) C.DAT_RETURN {
	n := find[*notifier](h)
	switch {
	case n == nil:
		return badHandle(dat.SubHandleCNO)
	case !cmem.Writable(out):
		return badArgument(3)
	}
	ctx := within(timeout)
	evd, err := n.cno.Wait(ctx)
	stop(ctx)
	if *out = handleOf(evd); errors.Is(err, dat.ErrTimeoutExpired) {
		return C.DAT_QUEUE_EMPTY // DAT's word for it here, and again without the class
	}
	return status(err)
}

//export udapl_cno_trigger
func udapl_cno_trigger(h C.DAT_HANDLE, out *C.DAT_HANDLE) C.DAT_RETURN {
	n := find[*notifier](h)
	switch {
	case n == nil:
		return badHandle(dat.SubHandleCNO)
	case !cmem.Writable(out):
		return badArgument(2)
	}
	// If notices are left, Take has the bell rung again.
	n.useBell(unix.Read)
	evd, err := n.cno.Take()
	*out = handleOf(evd)
	return status(err)
}

//export udapl_cno_free
func udapl_cno_free(h C.DAT_HANDLE) C.DAT_RETURN {
	n := find[*notifier](h)
	if n == nil {
		return badHandle(dat.SubHandleCNO)
	}
	s := n.end(n.cno.Close())
	if s == success {
		n.agents.await()
	}
	return s
}
