package iwarp

import (
	"bytes"
	"io"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// Each record takes longer than the timeout, but bytes never stop for long.
func TestSlowRecordIsNotSilence(t *testing.T) {
	t.Parallel()
	const size, timeout = 2*(16<<10) - 100, time.Second
	p := newTapped(t, size, func(to io.Writer, from io.Reader) {
		_, err := io.CopyN(to, from, size/2+1000) // so that a frame is under way
		for ; err == nil; time.Sleep(timeout / 100) {
			_, err = io.CopyN(to, from, 100)
		}
	})
	p.server.SetTimeout(timeout)
	p.client.Do(p.write(size))
	rig.Check(t, p.client.QP.Disconnect(rig.Context(t)))
	rig.Is(t, p.server.Failure(), verbs.ErrDisconnected)
	if !bytes.Equal(rig.Snapshot(p.remote, p.server), p.local.Bytes()) {
		t.Error("the write arrived changed")
	}
}
