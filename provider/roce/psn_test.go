//go:build linux

package roce_test

import (
	"testing"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// Programs for libibverbs choose it only as the queue pair becomes ready to send.
func TestChosenPSNIsOnTheWire(t *testing.T) {
	const chosen = 0xabcdef
	s := newScripted(t, roce.Options{})
	peer, numbered := s.qp.Query().Peer, driver.Behind(s.qp).(driver.Numbered)
	rig.Check(t, s.qp.Modify(verbs.QPAttrs{State: verbs.StateReset}, verbs.AttrState), s.qp.Modify(verbs.QPAttrs{State: verbs.StateInit}, verbs.AttrState),
		s.qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToReceive, Peer: peer}, verbs.AttrState|verbs.AttrPeer))
	numbered.SetPSN(chosen)
	rig.Check(t, s.qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToSend}, verbs.AttrState))
	numbered.SetPSN(1)
	_, err := s.qp.PostSend([]verbs.SendRequest{{Op: verbs.OpSend}})
	rig.Check(t, err)
	s.expect(ib.SendOnly, chosen)
}
