//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A lookout polls a queue, and passes its signs on to C by the rules of capi/verbs/lookout.h.
type lookout struct {
	queue           driver.Watchable
	shared          *C.struct_darter_lookout
	watchers, state *atomic.Uint32
	signs           sys.Signs
}

// C has room for all the signs that there can be.
var (
	_ [sys.MaxSignWords]C.struct_darter_sign = C.struct_darter_lookout{}.words
	_ [sys.MaxSignSockets]C.struct_pollfd    = C.struct_darter_lookout{}.sockets
)

func (l *lookout) post(cq *verbs.CQ, shared *C.struct_darter_lookout) {
	l.queue, l.shared = driver.BehindCQ(cq).(driver.Watchable), shared
	l.watchers, l.state = cmem.Member[atomic.Uint32](&shared.watchers), cmem.Member[atomic.Uint32](&shared.state)
	l.queue.PostLookout(l.recall)
}

// recall is safe for concurrent use.
func (l *lookout) recall() {
	l.state.Store(C.DARTER_SIGNS_VOID)
	l.awaitWatchers()
}

func (l *lookout) awaitWatchers() {
	for tries := 0; l.watchers.Load() != 0; tries++ {
		progress.Backoff(tries)
	}
}

// glance is for one goroutine at a time.
func (l *lookout) glance(out []verbs.Completion) (int, error) {
	if l.state.Load() != C.DARTER_SIGNS_COMING {
		l.state.Store(C.DARTER_SIGNS_COMING)
	}
	n, err := l.queue.Glance(out, &l.signs)
	if err == nil && !l.signs.Busy {
		l.publish()
	}
	return n, err
}

func (l *lookout) publish() {
	l.awaitWatchers()
	to, from := l.shared, &l.signs
	to.word_count, to.socket_count, to.deadline = C.uint32_t(len(from.Words)), C.uint32_t(len(from.Sockets)), 0
	for i, w := range from.Words {
		to.words[i].word, to.words[i].value = C.uintptr_t(cmem.Address(w.Word)), C.uint32_t(w.Value)
	}
	for i, s := range from.Sockets {
		to.sockets[i].fd, to.sockets[i].events = C.int(s.FD), C.short(s.Events)
	}
	if from.Within != 0 {
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // the arguments are valid
		to.deadline = C.int64_t(now.Nano() + from.Within.Nanoseconds())
	}
	l.state.CompareAndSwap(C.DARTER_SIGNS_COMING, C.DARTER_SIGNS_VALID) // unless they have been recalled meanwhile
}
